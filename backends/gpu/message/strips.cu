// A block streams the messages of a strip into shared memory, and then reduces its rows from there.
//
// A row that crosses a cut leaves a partial result in each of its strips, and whichever arrives
// last merges them in their fixed order. Strips follow from the graph alone, so a schedule changes
// no bit.
#include "gpu/message/strips.h"

#include "gpu/device/lanes.h"
#include "gpu/message/reducers.h"

namespace gpu {

namespace {

// A strip's loads start at a multiple of this position.
constexpr int aligned_edges = 32;
constexpr int room = tuning::strip_threads * tuning::strip_loads;
constexpr int64_t most_items = ((room - aligned_edges) << slack_log2) / ((1 << slack_log2) + 1);

struct Strips {
    ew_layout layout;
    const Cut *cuts;
    int64_t first; // of this launch
    ew_rows out;
    ew_reduce reduce;
    bool accumulate;
    int warp_log2;
    void *partials;     // [strips][2]: of a row that came in, and of one that starts and goes on
    uint32_t *arrivals; // by a row's first strip
};

template <class T, class State>
class Strip {
    using R = Real<T>;
    using Message = WeightedRow<T, 1>;
    static constexpr int threads = tuning::strip_threads;

    // Counted from the strip's first load.
    struct Range {
        int begin, end;
    };

public:
    GPU_FUNCTION Strip(const Strips &s, R *messages)
        : s_(s), messages_(messages), warp_(Team::in_step(s.warp_log2))
    {
        const Cut from = load_constant(s.cuts + strip());
        const Cut to = load_constant(s.cuts + strip() + 1);
        base_ = from.position & -int64_t{aligned_edges};
        edges_ = {static_cast<int>(from.position - base_), static_cast<int>(to.position - base_)};
        first_row_ = from.row;
        rows_ = to.row - from.row + to.splits;
        comes_in_ = from.splits;
        goes_on_ = to.splits;
    }

    GPU_FUNCTION void run(const Message &message) const
    {
        int slots_log2 = 0;
        GPU_NO_UNROLL
        while (slots_log2 < s_.warp_log2 && rows_ << (slots_log2 + 1) <= threads)
            slots_log2++;
        const int own = static_cast<int>(threadIdx.x) >> slots_log2;
        Bounds next = bounds_of(own);
        stream(message);
        __syncthreads();
        for (int i = own; i - (warp_.rank() >> slots_log2) < rows_; i += threads >> slots_log2) {
            const Range row = range_of(i, next);
            next = bounds_of(i + (threads >> slots_log2));
            reduce(i, row, slots_log2);
        }
    }

private:
    // The low halves of a row's offsets, which are all that differs within a strip.
    using Bounds = Vector<uint32_t, 2>;

    GPU_FUNCTION int64_t strip() const { return s_.first + blockIdx.x; }

    GPU_FUNCTION Bounds bounds_of(int i) const
    {
        if (i >= rows_)
            return {};
        const auto *halves = reinterpret_cast<const uint32_t *>(s_.layout.offsets + first_row_ + i);
        return {load_constant(halves), load_constant(halves + 2)};
    }

    GPU_FUNCTION Range range_of(int i, Bounds bounds) const
    {
        const auto local = [&](uint32_t low) {
            return static_cast<int>(low - static_cast<uint32_t>(base_));
        };
        if (i >= rows_)
            return {0, 0};
        return {i == 0 ? edges_.begin : local(bounds.at[0]),
                i == rows_ - 1 ? edges_.end : local(bounds.at[1])};
    }

    // With pointers to the thread's first edge, the others are at constant distances.
    GPU_FUNCTION void stream(Message message) const
    {
        const auto own = static_cast<int>(threadIdx.x);
        const int64_t first = base_ + own;
        const int left = edges_.end - own;
        const auto present = [&](int n) {
            return (n > 0 || own >= edges_.begin) && n * threads < left;
        };
        typename Message::Edge edges[tuning::strip_loads];
        GPU_UNROLL
        for (int n = 0; n < tuning::strip_loads; n++)
            edges[n] = {static_cast<int32_t>(first + n * int64_t{threads}), 1};
        if (message.weights) {
            message.skip_weights(first);
            GPU_UNROLL
            for (int n = 0; n < tuning::strip_loads; n++)
                if (present(n))
                    edges[n].weight = message.weight(n * threads);
        }
        if (message.sources) {
            const int32_t *sources = vendor::computed_once(message.sources + first);
            GPU_UNROLL
            for (int n = 0; n < tuning::strip_loads; n++)
                if (present(n))
                    edges[n].source = vendor::load_once(sources + n * int64_t{threads});
        }
        message.bind(0, 0);
        typename Message::Loaded loaded[tuning::strip_loads] = {};
        GPU_UNROLL
        for (int n = 0; n < tuning::strip_loads; n++)
            if (present(n))
                loaded[n] = message.load(edges[n]);
        GPU_UNROLL
        for (int n = 0; n < tuning::strip_loads; n++) {
            message.settle(edges[n]);
            messages_[own + n * threads] = message.value(edges[n], loaded[n], 0);
        }
    }

    static GPU_FUNCTION State merged(const Team &team, State state)
    {
        for (int step = 1; step < team.size(); step *= 2)
            state.merge(0, team.from(team.rank() ^ step, state));
        return state;
    }

    GPU_FUNCTION State reduced(const Team &team, int begin, int end) const
    {
        State state;
        state.clear(0);
        GPU_UNROLL_BY_FOUR
        for (int i = begin + team.rank(); i < end; i += team.size())
            state.add(0, messages_[i], 0);
        return merged(team, state);
    }

    // tuning::strip_loads team of the warp has a row. The whole warp takes those that are long or
    // cross a cut.
    GPU_FUNCTION void reduce(int i, Range row, int slots_log2) const
    {
        const Team team = Team::in_step(slots_log2);
        const bool leads = i < rows_ && team.rank() == 0;
        const bool is_long =
            crosses(i) ||
            (slots_log2 < s_.warp_log2 && row.end - row.begin > tuning::short_edges << slots_log2);
        const State state = reduced(team, row.begin, is_long ? row.begin : row.end);
        if (leads && !is_long)
            store(first_row_ + i, state.value, row.end - row.begin);
        bool waits = leads && is_long;
        while (const int lanes = warp_.largest(waits ? warp_.rank() + 1 : 0)) {
            waits &= warp_.rank() != lanes - 1;
            reduce_together(warp_.from(lanes - 1, i), warp_.from(lanes - 1, row));
        }
    }

    GPU_FUNCTION bool crosses(int i) const
    {
        return (i == 0 && comes_in_) || (i == rows_ - 1 && goes_on_);
    }

    GPU_FUNCTION void reduce_together(int i, Range row) const
    {
        const int32_t number = first_row_ + i;
        State state = reduced(warp_, row.begin, row.end);
        int64_t degree = row.end - row.begin;
        if (crosses(i)) {
            const int64_t begin = load_constant(s_.layout.offsets + number);
            degree = load_constant(s_.layout.offsets + number + 1) - begin;
            if (!merge_strips(begin + number, begin + number + degree, state))
                return;
        }
        if (warp_.rank() == 0)
            store(number, state.value, degree);
    }

    // For the row with these items. Says whether `state` is now that of the whole row.
    GPU_FUNCTION bool merge_strips(int64_t begin, int64_t mark, State &state) const
    {
        const int64_t first = quotient(begin + strip_slack(s_.layout), s_.layout.strip_items);
        const int64_t last = quotient(mark, s_.layout.strip_items);
        const auto partial = [&](int64_t of) {
            return static_cast<State *>(s_.partials) + 2 * of + (of == first);
        };
        uint32_t before = 0;
        if (warp_.rank() == 0) {
            *partial(strip()) = state;
            vendor::before_arrival();
            before = vendor::arrive(s_.arrivals + first, static_cast<uint32_t>(last - first));
        }
        if (warp_.from(0, before) != last - first)
            return false;
        vendor::after_arrival();
        warp_.synchronize();
        state.clear(0);
        GPU_UNROLL_BY_FOUR
        for (int64_t of = first + warp_.rank(); of <= last; of += warp_.size())
            state.merge(0, load_arrived(partial(of)));
        state = merged(warp_, state);
        return true;
    }

    GPU_FUNCTION void store(int64_t number, Vector<R, 1> result, int64_t degree) const
    {
        R &value = result.at[0];
        if (State::is_max)
            value = degree == 0 ? 0 : s_.reduce == EW_REDUCE_MIN ? -value : value;
        else if (s_.reduce == EW_REDUCE_MEAN && degree > 0)
            value /= static_cast<R>(degree);
        if (s_.accumulate)
            value += load_reals<T, 1>(s_.out, number * s_.out.stride).at[0];
        store_reals<T>(s_.out, number * s_.out.stride, result);
    }

    const Strips &s_;
    R *messages_;
    Team warp_;
    int64_t base_;
    Range edges_;
    int32_t first_row_;
    int rows_;
    bool comes_in_, goes_on_;
};

template <class T, class State>
GPU_KERNEL GPU_BOUNDS(tuning::strip_threads,
                      tuning::strip_blocks) void strip_kernel(Strips s, WeightedRow<T, 1> message)
{
    GPU_SHARED Real<T> messages[room];
    Strip<T, State>(s, messages).run(message);
}

template <class T, class State>
ew_status run_strips(ew_exec *exec, const ew_reduce_job &job, const WeightedRow<T, 1> &message)
{
    const ew_layout &layout = *job.layout;
    const int64_t count = cut_count(layout) - 1;
    Strips s = {layout,
                cuts_of(layout),
                0,
                job.out,
                job.reduce,
                job.accumulate,
                log2_up(exec->traits->lanes),
                exec->scratch(exec, 2 * count, sizeof(State)),
                nullptr};
    s.arrivals = s.partials ? exec->counters(exec, count) : nullptr;
    if (!s.arrivals)
        return EW_ERROR_MEMORY;
    exec->kernel = {exec->kernel.name, "strips", {"strip_items"}, {layout.strip_items}};
    const int64_t share =
        exec->tuning.launch_blocks ? exec->tuning.launch_blocks : tuning::launch_blocks;
    for (; s.first < count; s.first += share)
        TRY(launch(exec, strip_kernel<T, State>,
                   dim3(static_cast<unsigned>(min64(share, count - s.first))),
                   tuning::strip_threads, s, message));
    return EW_OK;
}

} // namespace

int32_t strip_items(const ew_exec *exec, const ew_layout &layout)
{
    if (exec->tuning.strip_items)
        return static_cast<int32_t>(min64(max64(exec->tuning.strip_items, 0), most_items));
    if (layout.num_edges < tuning::strip_edges ||
        (layout.num_edges / max64(layout.num_rows, 1) >= tuning::strip_degree &&
         layout.num_edges > tuning::dense_strip_edges))
        return 0;
    // As many for each multiprocessor.
    const int64_t items = divide_up(layout.num_rows + layout.num_edges, exec->traits->processors);
    return static_cast<int32_t>(divide_up(items, divide_up(items, most_items)));
}

template <class T>
ew_status reduce_strips(ew_exec *exec, const ew_reduce_job &job, const WeightedRow<T, 1> &message)
{
    return job.reduce == EW_REDUCE_MAX || job.reduce == EW_REDUCE_MIN
               ? run_strips<T, Max<Real<T>, 1>>(exec, job, message)
               : run_strips<T, Sum<Real<T>, 1>>(exec, job, message);
}

template ew_status reduce_strips(ew_exec *, const ew_reduce_job &, const WeightedRow<float, 1> &);
template ew_status reduce_strips(ew_exec *, const ew_reduce_job &, const WeightedRow<double, 1> &);
template ew_status reduce_strips(ew_exec *, const ew_reduce_job &, const WeightedRow<F16, 1> &);
template ew_status reduce_strips(ew_exec *, const ew_reduce_job &, const WeightedRow<BF16, 1> &);

} // namespace gpu
