// The steps of distance models, but for the distances of all pairs, which are a matmul.
#include "gpu/device/numeric.h"
#include "gpu/device/teams.h"

#include "common/triples.h"

namespace gpu {

namespace {

template <class R>
GPU_FUNCTION R *row_in(const ew_rows &rows, int64_t row)
{
    return static_cast<R *>(rows.data) + row * rows.stride;
}

template <class R>
GPU_FUNCTION R sign_of(R difference)
{
    return difference > 0 ? 1 : difference < 0 ? -1 : difference;
}

template <class R>
GPU_KERNEL void pair_kernel(ew_distance_job job)
{
    const Team team(team_log2);
    const bool is_l1 = job.measure == EW_L1;
    for (int64_t i = first_item(); i < job.count; i += item_step()) {
        R *a = row_in<R>(job.a, i);
        R *b = row_in<R>(job.b, i);
        R sum = 0;
        for (int64_t k = team.rank(); k < job.width; k += team_lanes)
            sum += is_l1 ? fabs(a[k] - b[k]) : (a[k] - b[k]) * (a[k] - b[k]);
        sum = team.sum(sum);
        const R distance = is_l1 ? sum : sqrt(sum);
        if (job.step == EW_PAIR) {
            if (team.rank() == 0)
                *row_in<R>(job.out, i) = 0 - distance;
            continue;
        }
        const R factor = distance == 0 ? 0 : *row_in<R>(job.scale, i) / (is_l1 ? 1 : distance);
        for (int64_t k = team.rank(); k < job.width; k += team_lanes) {
            b[k] = factor * (is_l1 ? sign_of(a[k] - b[k]) : a[k] - b[k]);
            a[k] = -b[k];
        }
    }
}

constexpr int slope_rows = 4, slope_columns = 2, slope_teams = 8;

// A block takes a few rows and columns. Its teams share the other rows, and add up in their order.
template <class R, bool IsL1>
GPU_KERNEL GPU_BOUNDS(slope_teams << team_log2, 3) void slopes_kernel(ew_distance_job job)
{
    constexpr int across = slope_columns * team_lanes;
    GPU_SHARED R shares[slope_teams][slope_rows][across];
    const int lane = static_cast<int>(threadIdx.x) % team_lanes;
    const int64_t tiles = divide_up(job.width, across);
    for (int64_t block = blockIdx.x; block < divide_up(job.count, slope_rows) * tiles;
         block += gridDim.x) {
        const int64_t top = block / tiles * slope_rows;
        const int64_t left = block % tiles * across;
        const auto row = [&](int n) { return min64(top + n, job.count - 1); };
        const auto column = [&](int m) {
            return min64(left + lane + int64_t{m} * team_lanes, job.width - 1);
        };
        R own[slope_rows][slope_columns];
        R sums[slope_rows][slope_columns] = {};
        GPU_UNROLL
        for (int n = 0; n < slope_rows * slope_columns; n++)
            own[n / slope_columns][n % slope_columns] =
                row_in<R>(job.a, row(n / slope_columns))[column(n % slope_columns)];
        GPU_UNROLL_BY_FOUR
        for (int64_t j = team_in_block(); j < job.others; j += slope_teams) {
            GPU_UNROLL
            for (int n = 0; n < slope_rows; n++) {
                const R scale = load_constant(row_in<R>(job.scale, row(n)) + j * job.scale_step);
                GPU_UNROLL
                for (int m = 0; m < slope_columns; m++) {
                    const R difference = load_constant(row_in<R>(job.b, j) + column(m)) - own[n][m];
                    sums[n][m] += scale * (IsL1 ? sign_of(difference) : difference);
                }
            }
        }
        GPU_UNROLL
        for (int n = 0; n < slope_rows * slope_columns; n++)
            shares[team_in_block()][n / slope_columns][lane + n % slope_columns * team_lanes] =
                sums[n / slope_columns][n % slope_columns];
        __syncthreads();
        static_assert(slope_rows * slope_columns == slope_teams);
        const int n = static_cast<int>(threadIdx.x) / across;
        const int k = static_cast<int>(threadIdx.x) % across;
        if (top + n < job.count && left + k < job.width) {
            R *out = row_in<R>(job.out, top + n) + left + k;
            R total = job.accumulate ? *out : 0;
            for (const auto &share : shares)
                total += share[n][k];
            *out = total;
        }
        __syncthreads();
    }
}

template <class R>
ew_status run_step(ew_exec *exec, const ew_distance_job &job)
{
    if (job.step != EW_ALL_SLOPES)
        return launch_teams(exec, pair_kernel<R>, job.count, job);
    const int64_t blocks = divide_up(job.count, slope_rows) *
                           divide_up(job.width, int64_t{slope_columns} * team_lanes);
    const int64_t most =
        exec->tuning.launch_blocks ? exec->tuning.launch_blocks : tuning::launch_blocks;
    return launch(exec, job.measure == EW_L1 ? slopes_kernel<R, true> : slopes_kernel<R, false>,
                  dim3(static_cast<unsigned>(min64(blocks, most))), slope_teams * team_lanes, job);
}

} // namespace

ew_status distances(ew_exec *exec, const ew_distance_job *given)
{
    const ew_distance_job job = *given;
    if (job.step <= EW_WEIGH)
        return for_each(exec, job.count * job.width, [=] GPU_LAMBDA(int64_t n) {
            const int64_t row = quotient(n, job.width);
            map_distance(&job, row, n - row * job.width);
        });
    return job.a.dtype == EW_F64 ? run_step<double>(exec, job) : run_step<float>(exec, job);
}

} // namespace gpu
