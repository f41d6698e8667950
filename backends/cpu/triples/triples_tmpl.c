/* Scores, folded queries and ranks of triples. */
#include "common/triples.h"
#include "cpu/device/simd.h"
#include "cpu/kernels.h"

/* A block of a factor, which holds reals or stored elements, or is absent. */
ALWAYS_INLINE vec factor_vec(ew_rows block, int64_t at)
{
    return block.data ? either_load(block, at) : vec_all(1);
}

ALWAYS_INLINE real factor_real(ew_rows block, int64_t at)
{
    return block.data ? load_real(block, at) : 1;
}

static inline ew_rows block_of(const ew_triple_job *job, int factor, const int64_t *rows, int term)
{
    return factor_block(&job->factors[factor], rows[factor], job->terms[term].blocks[factor],
                        job->width);
}

static real score_of(const ew_triple_job *job, const int64_t *rows, int terms)
{
    vec sums = vec_all(0);
    real rest = 0;
    for (int term = 0; term < terms; term++) {
        const stored *a = block_of(job, 0, rows, term).data;
        const stored *b = block_of(job, 1, rows, term).data;
        const stored *c = block_of(job, 2, rows, term).data;
        const real sign = job->terms[term].sign;
        vec own = vec_all(0);
        int64_t at = 0;
        for (; at + LANES <= job->width; at += LANES)
            own += vec_load(a + at) * vec_load(b + at) * vec_load(c + at);
        for (; at < job->width; at++)
            rest += sign * widen(a[at]) * widen(b[at]) * widen(c[at]);
        sums += sign * own;
    }
    return vec_total(sums) + rest;
}

static void fold_block(const ew_triple_job *job, const int64_t *rows, int terms, int block,
                       real scale, real *out)
{
    const ew_rows absent = {0};
    const int64_t width = job->width;
    memset(out, 0, (size_t)width * sizeof *out);
    for (int term = 0; term < terms; term++) {
        if (job->terms[term].blocks[0] != block)
            continue;
        const ew_rows b = job->terms[term].blocks[1] >= 0 ? block_of(job, 1, rows, term) : absent;
        const ew_rows c = job->terms[term].blocks[2] >= 0 ? block_of(job, 2, rows, term) : absent;
        const real factor = scale * (real)job->terms[term].sign;
        int64_t at = 0;
        for (; at + LANES <= width; at += LANES) {
            vec sums;
            memcpy(&sums, out + at, sizeof sums);
            sums += factor * factor_vec(b, at) * factor_vec(c, at);
            memcpy(out + at, &sums, sizeof sums);
        }
        for (; at < width; at++)
            out[at] += factor * factor_real(b, at) * factor_real(c, at);
    }
}

static void triples(const void *shared, int64_t begin, int64_t end)
{
    const ew_triple_job *job = shared;
    for (int64_t i = begin; i < end; i++) {
        const int64_t rows[] = {factor_row(&job->factors[0], i), factor_row(&job->factors[1], i),
                                factor_row(&job->factors[2], i)};
        const int terms = (rows[0] | rows[1] | rows[2]) < 0 ? 0 : job->term_count;
        const real scale = job->scale.data ? load_real(job->scale, i * job->scale.stride) : 1;
        if (!job->fold)
            store_real(job->out, i * job->out.stride, score_of(job, rows, terms));
        for (int block = 0; block < job->fold; block++)
            fold_block(job, rows, terms, block, scale,
                       (real *)job->out.data + i * job->out.stride + block * job->width);
    }
}

static void rank(const void *shared, int64_t begin, int64_t end)
{
    const ew_rank_job *job = shared;
    const real_bits no_rival = (real_bits)(sizeof(real) == 4 ? NO_RIVAL_32 : NO_RIVAL_64);
    for (int64_t query = begin; query < end; query++) {
        const bool valid = query_is_valid(job, query);
        if (valid)
            mark_known(job, query, 0, 1);
        const real truth = ((const real *)job->truths.data)[query * job->truths.stride];
        const real *scores = (const real *)job->scores.data + query * job->scores.stride;
        const int64_t entities = valid ? job->entities : 0;
        real_bits higher = 0;
        real_bits not_lower = 0;
        for (int64_t e = 0; isnan(truth) && e < entities; e++) {
            real_bits bits;
            memcpy(&bits, scores + e, sizeof bits);
            not_lower = higher += bits != no_rival;
        }
        for (int64_t e = 0; e < entities; e++) {
            higher += scores[e] > truth;
            not_lower += scores[e] >= truth;
        }
        add_rivals(job, query, valid, higher, not_lower);
    }
}

const triple_kernels TMPL_NAME(triples) = {triples, rank};
