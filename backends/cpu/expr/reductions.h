/* A reduction's state for a vector of lanes. An edge is a state too, so one merge serves both. */
#ifndef EW_CPU_REDUCTIONS_H
#define EW_CPU_REDUCTIONS_H

#include "cpu/expr/functions.h"

/* The words: a sum; or an extreme and its edge id's bits; or a peak, the mass of exponentials and
 * their weighted sum; or a mean, a count and the sum of squared deviations. */
typedef struct running {
    vec word[3];
} running;

ALWAYS_INLINE bool is_extreme(ew_opcode op)
{
    return op >= EW_DO_MAX && op <= EW_DO_ARGMIN;
}

ALWAYS_INLINE running running_empty(ew_opcode op)
{
    const bool has_peak = op >= EW_DO_MAX && op <= EW_DO_ATTEND;
    return (running){{vec_all(has_peak ? -INFINITY : 0),
                      is_extreme(op) ? vec_from_bits((ivec){0} - 1) : vec_all(0), vec_all(0)}};
}

/* A minimum is kept negated. */
ALWAYS_INLINE running running_of_edge(ew_opcode op, vec x, vec score, int32_t id)
{
    if (is_extreme(op))
        return (running){
            {op == EW_DO_MIN || op == EW_DO_ARGMIN ? -x : x, vec_from_bits((ivec){0} + id), x}};
    return (running){
        {op == EW_DO_ATTEND ? score : x, vec_all(1), op == EW_DO_ATTEND ? x : vec_all(0)}};
}

/* `b` holds later edges. */
ALWAYS_INLINE running running_merge(ew_opcode op, running a, running b)
{
    const vec old = a.word[0];
    const vec new = b.word[0];
    if (op <= EW_DO_MEAN) {
        a.word[0] += new;
    } else if (op <= EW_DO_PEAK) {
        a.word[0] = vec_larger(old, new);
    } else if (op <= EW_DO_ARGMIN) {
        const ivec beats = (~MASK(new <= old) & MASK(old == old)) | MASK(vec_bits(a.word[1]) < 0);
        a.word[0] = vec_select(beats, new, old);
        a.word[1] = vec_select(beats, b.word[1], a.word[1]);
    } else if (op <= EW_DO_ATTEND) {
        const vec ratio =
            vec_select(MASK(new == -INFINITY), vec_all(0), vec_exp(-vec_abs(new - old)));
        for (int i = 1; i < 3; i++)
            a.word[i] = vec_select(MASK(new > old), a.word[i] * ratio + b.word[i],
                                   a.word[i] + b.word[i] * ratio);
        a.word[0] = vec_larger(old, new);
    } else {
        const vec count = a.word[1] + b.word[1];
        const vec shift = (new - old) * (b.word[1] / vec_larger(count, vec_all(1)));
        a = (running){
            {old + shift, count, a.word[2] + b.word[2] + shift * (new - old) * a.word[1]}};
    }
    return a;
}

/* That of an arg is its bits. */
ALWAYS_INLINE vec running_result(ew_opcode op, running a, int64_t degree)
{
    const vec first = a.word[0];
    const vec mass = vec_select(MASK(first < INFINITY), a.word[1], vec_all(NAN));
    switch (op) {
    case EW_DO_SUM:
        return first;
    case EW_DO_MEAN:
        return first / (real)max64(degree, 1);
    case EW_DO_MAX:
    case EW_DO_MIN:
        return degree == 0 ? vec_all(0) : op == EW_DO_MIN ? -first : first;
    case EW_DO_PEAK:
        return vec_select(MASK(first == -INFINITY), vec_all(0), first);
    case EW_DO_LOGSUMEXP:
        return vec_select(MASK(vec_abs(first) < INFINITY), first + vec_log(mass), first);
    case EW_DO_MASS:
        return mass;
    case EW_DO_ATTEND:
        return a.word[2] / vec_select(MASK(mass == 0), vec_all(1), mass);
    case EW_DO_VAR:
    case EW_DO_STD: {
        const vec variance = a.word[2] / vec_larger(a.word[1], vec_all(1));
        return op == EW_DO_VAR ? variance : vec_apply(EW_DO_SQRT, variance, variance, variance);
    }
    default:
        return a.word[1];
    }
}

#endif
