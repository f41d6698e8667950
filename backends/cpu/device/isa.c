/* Which vector instructions to use. Compiled without any instruction-set flag. */
#include "cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#ifdef __x86_64__
#include <cpuid.h>

static const char *const names[ISA_COUNT] = {"scalar", "baseline", "avx2", "avx512"};

static cpu_isa detect(void)
{
    unsigned registers[4] = {0};
    __get_cpuid(1, &registers[0], &registers[1], &registers[2], &registers[3]);
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !(registers[2] & bit_F16C))
        return ISA_BASELINE;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                   __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")
               ? ISA_AVX512
               : ISA_AVX2;
}
#else
static const char *const names[ISA_COUNT] = {"scalar", "neon", "avx2", "avx512"};

static cpu_isa detect(void)
{
    return ISA_BASELINE;
}
#endif

const char isa_targets[] = EW_CPU_TARGETS;
static const int32_t vector_bytes[ISA_COUNT] = {1, 16, 32, 64};

const char *isa_name(cpu_isa isa)
{
    return names[isa];
}

void isa_probe(ew_device_traits *traits)
{
    cpu_isa isa = (cpu_isa)min64(detect(), EW_CPU_WIDEST);
    const char *wanted = getenv("EDGEWISE_CPU_ISA");
    if (wanted && *wanted && strcasecmp(wanted, "auto") != 0) {
        int found = strcasecmp(wanted, "baseline") == 0 ? ISA_BASELINE : -1;
        for (int i = 0; i <= (int)isa; i++)
            found = strcasecmp(wanted, names[i]) == 0 ? i : found;
        if (found < 0)
            snprintf(traits->reason, sizeof traits->reason,
                     "EDGEWISE_CPU_ISA=%.32s is unknown or beyond this processor or build, so %s "
                     "is used; "
                     "this build has scalar,%s",
                     wanted, names[isa], isa_targets);
        else
            isa = (cpu_isa)found;
    }
    traits->lanes = vector_bytes[isa];
    snprintf(traits->target, sizeof traits->target, "%s", names[isa]);
}

cpu_isa isa_choose(const ew_exec *exec, int64_t row_bytes)
{
    int64_t limit = min64(exec->traits->lanes, row_bytes);
    if (exec->tuning.vector_bytes)
        limit = min64(limit, exec->tuning.vector_bytes);
    int isa = ISA_AVX512;
    while (isa > ISA_SCALAR && vector_bytes[isa] > limit)
        isa--;
    return (cpu_isa)isa;
}
