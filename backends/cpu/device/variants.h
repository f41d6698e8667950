/* Tables of a template's variants, by instruction set and dtype. */
#ifndef EW_CPU_VARIANTS_H
#define EW_CPU_VARIANTS_H

#include "cpu/cpu.h"

/* Meson gives the widest cpu_isa that is built. */
#if EW_CPU_WIDEST == 3
#define EACH_ISA(each, name) \
    each(name##_scalar) each(name##_baseline) each(name##_avx2) each(name##_avx512)
#elif EW_CPU_WIDEST == 2
#define EACH_ISA(each, name) each(name##_scalar) each(name##_baseline) each(name##_avx2)
#else
#define EACH_ISA(each, name) each(name##_scalar) each(name##_baseline)
#endif

#define VARIANT_NAMES(name) name##_f32, name##_f64, name##_f16, name##_bf16,
#define VARIANT_ROW(name) {NULL, &name##_f32, &name##_f64, &name##_f16, &name##_bf16},

/* Declares the variants that TMPL_NAME(name) defines, and name_variants[isa][dtype]. */
#define DECLARE_VARIANTS(type, name)                         \
    extern const type EACH_ISA(VARIANT_NAMES, name) name##_; \
    static const type *const name##_variants[ISA_COUNT][EW_BF16 + 1] = {EACH_ISA(VARIANT_ROW, name)}

#define REAL_NAMES(name) name##_f32, name##_f64,
#define REAL_ROW(name) {&name##_f32, &name##_f64},

/* The same for a template of f32 and f64 alone, and name_variants[isa][is it f64]. */
#define DECLARE_REAL_VARIANTS(type, name)                 \
    extern const type EACH_ISA(REAL_NAMES, name) name##_; \
    static const type *const name##_variants[ISA_COUNT][2] = {EACH_ISA(REAL_ROW, name)}

#endif
