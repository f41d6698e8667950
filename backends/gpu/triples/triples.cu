// Scores, folded queries and ranks of triples. A team of lanes takes a triple or a query.
#include "gpu/device/lanes.h"
#include "gpu/device/launch.h"
#include "gpu/device/numeric.h"

#include "common/triples.h"

namespace gpu {

namespace {

constexpr int most_lanes_log2 = 5;

// Adds a term's products of the factors from `first` on, in N elements from `at`.
template <class T, int N>
GPU_FUNCTION void add_term(const ew_triple_job &job, const int64_t *rows, int term, int first,
                           int64_t at, Vector<Real<T>, N> &sums)
{
    Vector<Real<T>, N> product = filled<Real<T>, N>(job.terms[term].sign);
    GPU_UNROLL
    for (int f = 0; f < 3; f++) {
        if (f < first || job.terms[term].blocks[f] < 0)
            continue;
        const auto values = load_reals<T, N>(
            factor_block(&job.factors[f], rows[f], job.terms[term].blocks[f], job.width), at);
        GPU_UNROLL
        for (int i = 0; i < N; i++)
            product.at[i] *= values.at[i];
    }
    GPU_UNROLL
    for (int i = 0; i < N; i++)
        sums.at[i] += product.at[i];
}

// A lane takes every term of its elements in turn, so a block that recurs comes from the L1 cache.
template <class T, int N>
GPU_KERNEL void triple_kernel(ew_triple_job job, int lanes_log2)
{
    const Team team(lanes_log2);
    for (int64_t i = global_thread() >> lanes_log2; i < job.count;
         i += global_threads() >> lanes_log2) {
        const int64_t rows[] = {factor_row(&job.factors[0], i), factor_row(&job.factors[1], i),
                                factor_row(&job.factors[2], i)};
        const int terms = (rows[0] | rows[1] | rows[2]) < 0 ? 0 : job.term_count;
        const Real<T> scale =
            job.scale.data && terms ? load_reals<T, 1>(job.scale, i * job.scale.stride).at[0] : 1;
        Real<T> score = 0;
        for (int64_t at = int64_t{team.rank()} * N; at < job.width; at += int64_t{team.size()} * N)
            for (int block = 0; block < (job.fold ? job.fold : 1); block++) {
                Vector<Real<T>, N> sums = {};
                for (int term = 0; term < terms; term++)
                    if (!job.fold || job.terms[term].blocks[0] == block)
                        add_term<T>(job, rows, term, job.fold ? 1 : 0, at, sums);
                GPU_UNROLL
                for (Real<T> &sum : sums.at) {
                    sum *= scale;
                    score += sum;
                }
                if (job.fold)
                    store_reals<T>(job.out, i * job.out.stride + block * job.width + at, sums);
            }
        if (job.fold)
            continue;
        score = team.sum(score);
        if (team.rank() == 0)
            store_reals<T, 1>(job.out, i * job.out.stride, {score});
    }
}

template <class R>
GPU_KERNEL void rank_kernel(ew_rank_job job)
{
    using Bits = std::conditional_t<sizeof(R) == 4, int32_t, int64_t>;
    constexpr auto no_rival = static_cast<Bits>(sizeof(R) == 4 ? NO_RIVAL_32 : NO_RIVAL_64);
    const Team team(most_lanes_log2);
    for (int64_t query = global_thread() >> most_lanes_log2; query < job.count;
         query += global_threads() >> most_lanes_log2) {
        const bool valid = query_is_valid(&job, query);
        if (valid)
            mark_known(&job, query, team.rank(), team.size());
        team.synchronize();
        const R truth = static_cast<const R *>(job.truths.data)[query * job.truths.stride];
        const R *scores = static_cast<const R *>(job.scores.data) + query * job.scores.stride;
        const bool is_last = truth != truth;
        int higher = 0;
        int not_lower = 0;
        GPU_UNROLL_BY_FOUR
        for (int64_t e = team.rank(); e < (valid ? job.entities : 0); e += team.size()) {
            const R score = scores[e];
            Bits bits;
            __builtin_memcpy(&bits, &score, sizeof bits);
            higher += (is_last ? bits != no_rival : score > truth) ? 1 : 0;
            not_lower += (is_last ? bits != no_rival : score >= truth) ? 1 : 0;
        }
        higher = team.sum(higher);
        not_lower = team.sum(not_lower);
        if (team.rank() == 0)
            add_rivals(&job, query, valid, higher, not_lower);
    }
}

} // namespace

ew_status triples(ew_exec *exec, const ew_triple_job *job)
{
    return with_type(job->dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int widest = 16 / sizeof(Real<T>);
        int width = static_cast<int>(min64(widest_vector<T>(exec), widest));
        if (job->fold)
            width = aligned_elements(job->out, job->width, width);
        for (const ew_factor &factor : job->factors)
            for (int part = 0; part < factor.part_count; part++)
                width = aligned_elements(factor.parts[part], job->width, width);
        width = width == widest ? widest : 1;
        const auto lanes_log2 =
            static_cast<int>(min64(log2_up(job->width / width), most_lanes_log2));
        exec->kernel = {"triples",
                        job->fold ? "fold" : "score",
                        {"elements", "lanes"},
                        {width, 1 << lanes_log2}};
        return launch(exec, width > 1 ? triple_kernel<T, widest> : triple_kernel<T, 1>,
                      striding_grid(exec, job->count << lanes_log2), tuning::stride_threads, *job,
                      lanes_log2);
    });
}

ew_status rank(ew_exec *exec, const ew_rank_job *job)
{
    return launch(exec, job->scores.dtype == EW_F64 ? rank_kernel<double> : rank_kernel<float>,
                  striding_grid(exec, job->count << most_lanes_log2), tuning::stride_threads, *job);
}

} // namespace gpu
