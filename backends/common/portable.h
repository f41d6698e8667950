/* The headers of this folder are plain C that the CPU backend and GPU kernels both use. */
#ifndef EW_COMMON_PORTABLE_H
#define EW_COMMON_PORTABLE_H

#include <edgewise/backend.h>

/* A vendor.h defines this first, to reach device code too. */
#ifndef PORTABLE_FUNCTION
#define PORTABLE_FUNCTION static inline
#endif

PORTABLE_FUNCTION int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

PORTABLE_FUNCTION int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

PORTABLE_FUNCTION int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

#endif
