// Farthest-point sampling. A thread block takes a system, since each step needs the one before.
#include "gpu/points/points.h"

namespace gpu {

namespace {

constexpr int most_teams = 32;

template <class R>
struct Farthest {
    R square;
    int32_t point;

    GPU_FUNCTION void meet(const Farthest &other)
    {
        if (other.square > square || (other.square == square && other.point < point))
            *this = other;
    }

    GPU_FUNCTION void meet_all(const Team &team)
    {
        GPU_UNROLL
        for (int step = 1; step < team_lanes; step *= 2)
            meet(team.from(team.rank() ^ step, *this));
    }
};

// Lowers the distances of this thread's points to those from the one just taken, which gets -1.
template <class R>
GPU_FUNCTION Farthest<R> update(const placing &p, point_range range, int64_t taken, bool is_first,
                                R *squares)
{
    const auto *coordinates = static_cast<const R *>(p.clouds[0].coordinates);
    const R *from = coordinates + placed_at(taken, p.axes);
    Farthest<R> best = {-1, INT32_MAX};
    GPU_UNROLL_BY_FOUR
    for (int64_t i = int64_t{range.begin} + threadIdx.x; i < range.end; i += blockDim.x) {
        const R *own = coordinates + placed_at(i, p.axes);
        R square = 0;
        GPU_UNROLL
        for (int x = 0; x < SPACE * LEAF; x += LEAF)
            square = plus_square(square, own[x] - from[x]);
        for (int x = SPACE * LEAF; x < p.axes * LEAF; x += LEAF)
            square = plus_square(square, own[x] - from[x]);
        square = i == taken ? -1 : is_first || square < squares[i] ? square : squares[i];
        squares[i] = square;
        best.meet({square, static_cast<int32_t>(i)});
    }
    return best;
}

template <class R>
GPU_KERNEL GPU_BOUNDS(most_teams *team_lanes,
                      1) void farthest_kernel(GPU_IN_PLACE const ew_farthest_job job,
                                              GPU_IN_PLACE const placing p, void *squares,
                                              unsigned long long *bad_start)
{
    // Steps take turns, so that one barrier will do.
    GPU_SHARED Farthest<R> bests[2][most_teams];
    const Team team(team_log2);
    int turn = 0;
    for (int64_t system = blockIdx.x; system < job.points.systems; system += gridDim.x) {
        const point_range range = sources_of(&p, system);
        int64_t taken = start_of(&job, system, range);
        int64_t count = p.totals->flaw ? 0 : max64(count_of(&job, system, range), 0);
        if (count > 0 && taken < 0) {
            raise_to(bad_start, flaw_at(EW_FAULT_START, IN_START, system));
            count = 0;
        }
        int32_t *out = job.out + system * job.count;
        for (int64_t n = count + threadIdx.x; n < job.count; n += blockDim.x)
            out[n] = -1;
        for (int64_t n = 0; n < count; n++, turn ^= 1) {
            if (threadIdx.x == 0)
                out[n] = static_cast<int32_t>(taken);
            Farthest<R> best = update(p, range, taken, n == 0, static_cast<R *>(squares));
            best.meet_all(team);
            if (team.rank() == 0)
                bests[turn][team_in_block()] = best;
            __syncthreads();
            best = bests[turn][team.rank() % (blockDim.x >> team_log2)];
            best.meet_all(team);
            taken = best.point;
        }
    }
}

} // namespace

ew_status farthest(ew_exec *exec, const ew_farthest_job *job)
{
    searching s = {};
    s.points = placing_of(&job->points);
    TRY(place_points(exec, s, false));
    const placing p = s.points;
    const int64_t count = point_count(&p, 0);
    const int64_t systems = job->points.systems;
    void *squares = exec->scratch(exec, count, p.is_double ? 8 : 4);
    if (!squares)
        return EW_ERROR_MEMORY;
    // The tally's own flaw has to stay as it is while threads decide by it.
    unsigned long long *bad_start = &p.totals->edges;
    const int64_t teams =
        divide_up(count, max64(systems, 1) * team_lanes * tuning::farthest_points);
    if (systems > 0)
        TRY(launch(exec, p.is_double ? farthest_kernel<double> : farthest_kernel<float>,
                   dim3(static_cast<unsigned>(min64(systems, tuning::launch_blocks / 4))),
                   static_cast<unsigned>(max64(min64(teams, most_teams), 2) * team_lanes), *job, p,
                   squares, bad_start));
    exec->kernel = {};
    exec->kernel.name = "farthest points";
    return for_each(exec, 1, [=] GPU_LAMBDA(int64_t /*i*/) {
        raise_to(&p.totals->flaw, *bad_start);
        report_flaw(p, [&] { return describe_flaw(&p, 0, 0); });
    });
}

} // namespace gpu
