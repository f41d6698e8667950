// The pattern of a sparse product, counted and then filled by the same kernels. A team sorts the
// products of a short row. A thread block marks those of a long one in a window of bits, which it
// then reads in order. Both work in shared memory, so nothing grows with the products.
#include "gpu/spgemm/products.h"

namespace gpu {

namespace {

constexpr int most_sorted = 256;
constexpr int window_words = 8192;
constexpr int marking_teams = 8;
constexpr int marking_threads = marking_teams * team_lanes;

struct Progress {
    unsigned long long listed, taken[2], edges;
};

struct Pattern {
    ew_layout a, b;
    int64_t *offsets;
    int32_t *columns; // null while rows are counted
    int32_t *long_rows;
    Progress *progress;
    int64_t most_edges;
    int window;
};

GPU_KERNEL void short_rows_kernel(Pattern p)
{
    GPU_SHARED int32_t memory[block_teams][most_sorted];
    int32_t *found = memory[team_in_block()];
    const Team team(team_log2);
    for (int64_t row = first_item(); row < p.a.num_rows; row += item_step()) {
        int64_t products = 0;
        for (int64_t at = p.a.offsets[row] + team.rank();
             at < p.a.offsets[row + 1] && products <= most_sorted; at += team_lanes)
            products += p.b.offsets[p.a.columns[at] + 1] - p.b.offsets[p.a.columns[at]];
        if (team.sum(products) > most_sorted) {
            if (!p.columns && team.rank() == 0)
                p.long_rows[atomicAdd(&p.progress->listed, 1ULL)] = static_cast<int32_t>(row);
            continue;
        }
        int count = 0;
        walk_products(team, p.a, p.b, row, 0, team_lanes, [&](bool has, int32_t column) {
            if (has)
                found[count + team.rank()] = column;
            count += __popc(team.votes(has));
        });
        sort_together(team, count, [&](int i, int j) {
            if (found[j] < found[i])
                swap_items(found, i, j);
        });
        int distinct = 0;
        for (int i = team.rank(); i - team.rank() < count; i += team_lanes) {
            const bool is_new = i < count && (i == 0 || found[i] != found[i - 1]);
            const uint32_t votes = team.votes(is_new);
            if (is_new && p.columns)
                p.columns[p.offsets[row] + distinct + votes_below(team, votes)] = found[i];
            distinct += __popc(votes);
        }
        if (!p.columns && team.rank() == 0)
            p.offsets[row + 1] = distinct;
        team.synchronize();
    }
}

struct Marks {
    unsigned words[window_words];
    int counts[marking_teams];
    int beyond[marking_teams]; // INT32_MAX less the first column past the window, or -1
    int64_t row;
};

// Each team takes one run of the words, and leaves them zero. Returns the columns in the window.
GPU_FUNCTION int read_marks(const Team &team, Marks &marks, int words, int first, int32_t *out)
{
    const int share = static_cast<int>(divide_up(words, marking_threads)) * team_lanes;
    const int begin = team_in_block() * share;
    int own = 0;
    for (int at = begin + team.rank(); at < begin + share; at += team_lanes)
        own += __popc(marks.words[at]);
    own = team.sum(own);
    if (team.rank() == 0)
        marks.counts[team_in_block()] = own;
    __syncthreads();
    int before = 0;
    int total = 0;
    for (int other = 0; other < marking_teams; other++) {
        before += other < team_in_block() ? marks.counts[other] : 0;
        total += marks.counts[other];
    }
    for (int at = begin + team.rank(); own > 0 && at < begin + share; at += team_lanes) {
        unsigned word = marks.words[at];
        marks.words[at] = 0;
        if (!out)
            continue;
        const int through = running_sum(team, __popc(word));
        for (int to = before + through - __popc(word); word; word &= word - 1)
            out[to++] = first + at * 32 + lowest_rank(word);
        before += team.from(team_lanes - 1, through);
    }
    return total;
}

GPU_FUNCTION int64_t mark_row(const Team &team, const Pattern &p, Marks &marks, int64_t row)
{
    int64_t count = 0;
    for (int beyond = INT32_MAX; beyond >= 0;) {
        const int first = INT32_MAX - beyond;
        beyond = -1;
        walk_products(team, p.a, p.b, row, team_in_block() * team_lanes, marking_threads,
                      [&](bool has, int32_t column) {
                          const int at = column - first;
                          if (has && at >= p.window)
                              beyond = static_cast<int>(max64(beyond, INT32_MAX - column));
                          else if (has && at >= 0)
                              atomicOr(marks.words + (at >> 5), 1U << (at & 31));
                      });
        beyond = team.largest(beyond);
        if (team.rank() == 0)
            marks.beyond[team_in_block()] = beyond;
        __syncthreads();
        for (const int other : marks.beyond)
            beyond = other > beyond ? other : beyond;
        const int words = static_cast<int>(divide_up(min64(p.window, p.b.num_columns - first), 32));
        count += read_marks(team, marks, words, first,
                            p.columns ? p.columns + p.offsets[row] + count : nullptr);
        __syncthreads();
    }
    return count;
}

GPU_KERNEL void long_rows_kernel(Pattern p)
{
    GPU_SHARED Marks marks;
    const Team team(team_log2);
    if (blockIdx.x >= p.progress->listed)
        return;
    for (unsigned at = threadIdx.x; at < window_words; at += marking_threads)
        marks.words[at] = 0;
    for (;;) {
        if (threadIdx.x == 0) {
            const unsigned long long next =
                atomicAdd(&p.progress->taken[p.columns != nullptr], 1ULL);
            const auto edges = static_cast<int64_t>(atomicAdd(&p.progress->edges, 0ULL));
            marks.row = next < p.progress->listed && edges <= p.most_edges ? p.long_rows[next] : -1;
        }
        __syncthreads();
        const int64_t row = marks.row;
        if (row < 0)
            return;
        const int64_t count = mark_row(team, p, marks, row);
        if (!p.columns && threadIdx.x == 0) {
            p.offsets[row + 1] = count;
            atomicAdd(&p.progress->edges, static_cast<unsigned long long>(count));
        }
    }
}

ew_status take_rows(ew_exec *exec, const Pattern &p)
{
    if (p.a.num_edges == 0 || p.b.num_edges == 0)
        return EW_OK;
    const int64_t blocks = min64(p.a.num_rows, int64_t{exec->traits->processors} * 6);
    TRY(launch_teams(exec, short_rows_kernel, p.a.num_rows, p));
    return launch(exec, long_rows_kernel, dim3(static_cast<unsigned>(blocks)), marking_threads, p);
}

} // namespace

ew_status spgemm(ew_exec *exec, const ew_layout *a, const ew_layout *b, ew_making *making)
{
    const ew_layout &c = *making->layout;
    const int forced = exec->tuning.column_window;
    Pattern p = {*a,
                 *b,
                 c.offsets,
                 nullptr,
                 nullptr,
                 nullptr,
                 making->most_edges,
                 forced ? static_cast<int>(min64(forced, int64_t{window_words} * 32))
                        : window_words * 32};
    TRY(scratch(exec, c.num_rows, p.long_rows));
    TRY(scratch(exec, 1, p.progress));
    TRY(device_ops()->zero(exec, p.progress, sizeof *p.progress));
    TRY(device_ops()->zero(exec, c.offsets,
                           static_cast<size_t>(c.num_rows + 1) * sizeof *c.offsets));
    TRY(take_rows(exec, p));
    TRY(running_sums(exec, c.offsets, c.num_rows + 1));
    ew_row_counts *report = making->report;
    const int64_t *total = c.offsets + c.num_rows;
    TRY(for_each(exec, 1, [=] GPU_LAMBDA(int64_t /*i*/) { report->edges = *total; }));
    TRY(making->counted(exec, making));
    p.columns = c.columns;
    TRY(device_ops()->zero(exec, c.columns + c.num_edges, EW_COLUMN_PADDING * sizeof *c.columns));
    exec->kernel = {};
    exec->kernel.name = "spgemm";
    return take_rows(exec, p);
}

} // namespace gpu
