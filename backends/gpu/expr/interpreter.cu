// The kernel that runs any program, for where there is no compiler. Every register has all of a
// thread's columns, for a few edges: those share the decoding of a step, and their loads overlap.
#include "gpu/expr/program.h"

#include <algorithm>

namespace gpu {

namespace {

// A thread's share of shared memory. Its own memory would be written through to the L2 cache.
constexpr int own_bytes = 384;
constexpr int edges_together = 4;

template <class Real, int U>
struct Interpreter {
    using R = Real;
    using V = Values<R, U>;
    using Held = Vector<R, U>;
    using Loaded = void;
    static constexpr int batch = edges_together, sites = 0;
    static constexpr int own_count = own_bytes / sizeof(Held);

    // A register's vectors, by edge.
    struct Register {
        Held *first;
        int step;

        GPU_FUNCTION Held &of(int n) const
        {
            const int offset = n * step;
            return first[offset];
        }
        GPU_FUNCTION V operator[](int n) const { return same_bits<V>(of(n)); }
        GPU_FUNCTION void set(int n, const V &value) const { of(n) = same_bits<Held>(value); }
    };

    // One that takes no part reads the first rows, which there are if another does.
    struct Edges {
        int32_t columns[batch], ids[batch];
        unsigned present;

        GPU_FUNCTION bool has(int n) const { return present >> n & 1; }
    };

    struct Rows {
        int32_t at[batch];

        // An index would move the array out of the registers.
        GPU_FUNCTION int32_t operator[](int n) const
        {
            static_assert(batch == 4);
            return n < 2 ? (n ? at[1] : at[0]) : (n == 2 ? at[2] : at[3]);
        }
    };

    const Launch &l;
    const Interpreted &what;
    const Lane &lane;
    Held *own, *spilled;
    int32_t row;

    GPU_FUNCTION void start() const {}
    GPU_FUNCTION void bind(int32_t number) { row = number; }

    GPU_FUNCTION Rows rows_at(int site, const Edges &e) const
    {
        const int32_t fixed = site == EW_AT_ROW ? row : 0;
        Rows rows;
        GPU_UNROLL
        for (int n = 0; n < batch; n++)
            rows.at[n] = site == EW_AT_COLUMN ? e.columns[n]
                         : site == EW_AT_EDGE ? e.ids[n]
                                              : fixed;
        if (site >= EW_AT_LOOKUP) {
            GPU_UNROLL
            for (int n = 0; n < batch; n++)
                rows.at[n] =
                    e.has(n) ? load_constant(l.lookups[site - EW_AT_LOOKUP] + e.ids[n]) : 0;
        }
        return rows;
    }

    GPU_FUNCTION Held *memory_at(int at) const
    {
        return (at < own_count ? own : spilled) +
               (at < own_count ? at : at - own_count) * int{tuning::reduce_threads};
    }

    // Words of state follow the registers.
    GPU_FUNCTION Held *place(int word, int chunk) const
    {
        return memory_at((what.program.registers + word) * what.geometry.chunks + chunk);
    }

    // The steps on the device name a register by twice its first vector, plus 1 if it has one for
    // each edge.
    GPU_FUNCTION Register operand(int code, int chunk) const
    {
        return {memory_at((code >> 1) * what.geometry.chunks + chunk * (code & 1 ? batch : 1)),
                code & 1 ? int{tuning::reduce_threads} : 0};
    }

    template <int Op, class Body>
    GPU_FUNCTION void with_state(const ew_step &s, int chunk, Body body) const
    {
        Running<Op, R, U> state = {};
        Held words[3] = {};
        int next[3] = {};
        GPU_UNROLL
        for (int i = 0; i < EW_STATE_WORDS(Op); i++)
            words[i] = *place(s.slot + i, chunk);
        state.each_word([&](R &word, int which) { word = words[which].at[next[which]++]; });
        body(state);
        next[0] = next[1] = next[2] = 0;
        state.each_word([&](const R &word, int which) { words[which].at[next[which]++] = word; });
        GPU_UNROLL
        for (int i = 0; i < EW_STATE_WORDS(Op); i++)
            *place(s.slot + i, chunk) = words[i];
    }

    template <class Body>
    GPU_FUNCTION void with_reduction(const ew_step &s, int chunk, Body body) const
    {
#define REDUCTION(name) \
    case EW_DO_##name:  \
        return with_state<EW_DO_##name>(s, chunk, body);
        switch (s.op) {
            EW_EACH_REDUCTION(REDUCTION)
        default:
            return;
        }
    }

    template <class T, class As = R>
    GPU_FUNCTION Values<As, U> read_as(const ew_step &s, int32_t at, int chunk) const
    {
        if constexpr (sizeof(T) * U <= 16) {
            if (s.reserved)
                return lane.read<T, As, U, U, true>(l.ports[s.port], at, s.at, chunk);
        }
        return lane.read<T, As, U, U, false>(l.ports[s.port], at, s.at, chunk);
    }

    GPU_FUNCTION V read(const ew_step &s, int32_t at, int chunk) const
    {
        const ew_dtype dtype = l.ports[s.port].dtype;
        return dtype == dtype_of<R> ? read_as<R>(s, at, chunk)
               : dtype == EW_BF16   ? read_as<BF16>(s, at, chunk)
               : dtype == EW_F16    ? read_as<F16>(s, at, chunk)
               : dtype == EW_F32    ? read_as<float>(s, at, chunk)
               : dtype == EW_I32    ? read_as<int32_t>(s, at, chunk)
                                    : read_as<int64_t>(s, at, chunk);
    }

    template <class T>
    GPU_FUNCTION void write_as(const ew_step &s, int32_t at, const V &values, int chunk) const
    {
        if (s.reserved)
            lane.write<T, U, U, true>(l.ports[s.port], at, s.at, values, chunk);
        else
            lane.write<T, U, U, false>(l.ports[s.port], at, s.at, values, chunk);
    }

    GPU_FUNCTION void write(const ew_step &s, int32_t at, const V &values, int chunk) const
    {
        const ew_dtype dtype = l.ports[s.port].dtype;
        if (dtype == dtype_of<R>)
            write_as<R>(s, at, values, chunk);
        else if (dtype == EW_BF16)
            write_as<BF16>(s, at, values, chunk);
        else if (dtype == EW_F16)
            write_as<F16>(s, at, values, chunk);
        else if (dtype == EW_F32)
            write_as<float>(s, at, values, chunk);
        else
            write_as<int32_t>(s, at, values, chunk);
    }

    static GPU_FUNCTION V spread(R value) { return same_bits<V>(filled<R, U>(value)); }

    template <class Body>
    GPU_FUNCTION void each_step(int first, int end, Body body) const
    {
        GPU_NO_UNROLL
        for (int i = first; i < end; i++) {
            const ew_step s = what.program.steps[i];
            GPU_NO_UNROLL
            for (int chunk = 0; chunk < what.geometry.chunks; chunk++)
                body(s, chunk);
        }
    }

    template <class Body>
    GPU_FUNCTION void each_sink(Body body) const
    {
        each_step(what.program.num_steps, what.program.num_steps + what.num_sinks, body);
    }

    // For all edges at once, or else for one at a time in less code.
    template <bool AtOnce, class Value>
    static GPU_FUNCTION void fill(const Register &to, Value value)
    {
        if constexpr (AtOnce) {
            V values[batch];
            GPU_UNROLL
            for (int n = 0; n < batch; n++)
                values[n] = value(n);
            GPU_UNROLL
            for (int n = 0; n < batch; n++)
                to.set(n, values[n]);
        } else {
            GPU_NO_UNROLL
            for (int n = 0; n < (to.step ? batch : 1); n++)
                to.set(n, value(n));
        }
    }

    GPU_FUNCTION void load(const ew_step &s, const Edges &e, int chunk, const Register &to) const
    {
        const ew_rows &port = l.ports[s.port];
        const Rows rows = rows_at(s.site, e);
        const bool is_usual = s.op == EW_DO_LOAD && port.dtype == dtype_of<R>;
        const auto vector = [&](int n) {
            return lane.read<R, R, U, U, true>(port, rows.at[n], s.at, chunk);
        };
        if (is_usual && s.reserved && !to.step)
            return to.set(0, vector(0));
        if (is_usual && s.reserved)
            return fill<true>(to, vector);
        if (is_usual && !s.at.column_step)
            return fill<true>(to, [&](int n) {
                return spread(lane.read<R, R, 1, 1, false>(port, rows.at[n], s.at)[0]);
            });
        const Rows ids = rows_at(EW_AT_EDGE, e);
        fill<false>(to, [&](int n) {
            return s.op == EW_DO_LOAD ? read(s, rows[n], chunk)
                   : s.op == EW_DO_WON
                       ? is_winner<R>(read_as<int32_t, int32_t>(s, rows[n], chunk), ids[n])
                       : lane.draw<R, U, U>(port, rows[n], s.at, chunk);
        });
    }

    GPU_FUNCTION void sum(const ew_step &s, int chunk, const Register &to) const
    {
        if (chunk)
            return fill<false>(to, [&](int n) { return operand(s.slot, 0)[n]; });
        R shares[batch] = {};
        GPU_NO_UNROLL
        for (int part = 0; part < what.geometry.chunks; part++) {
            const Register from = operand(s.of[0], part);
            GPU_UNROLL
            for (int n = 0; n < batch; n++)
                shares[n] += lane.share<U, U>(from[n], part);
        }
        const Geometry &g = what.geometry;
        GPU_NO_UNROLL
        for (int bit = 0; bit < (s.op == EW_DO_ROW_SUM ? g.team_log2 : g.threads_log2); bit++) {
            GPU_UNROLL
            for (R &share : shares)
                share += lane.team.from(lane.team.rank() ^ (1 << bit), share);
        }
        fill<true>(to, [&](int n) { return spread(shares[n]); });
    }

    template <int Op>
    static GPU_FUNCTION void compute(const Register &to, const Register &a, const Register &b,
                                     const Register &c)
    {
        constexpr bool is_short = Op >= EW_DO_ADD && Op != EW_DO_DIV && Op != EW_DO_POW;
        fill<is_short>(to, [&](int n) {
            const V x = a[n];
            return apply<Op, U>(x, Op >= EW_DO_ADD ? b[n] : x, Op >= EW_DO_WHERE ? c[n] : x);
        });
    }

    GPU_FUNCTION void sink(const ew_step &s, const Edges &e, int chunk) const
    {
        const Register x = operand(s.of[0], chunk);
        // An index would put the step into local memory, which is written through to the L2 cache.
        const Register other = operand(s.of[1] < 0 ? +s.of[0] : +s.of[1], chunk);
        const bool scales = s.op == EW_DO_SUM && s.of[1] >= 0;
        const auto add = [&](auto &state, int n, int32_t id) {
            if (e.has(n))
                state.add(scales ? apply<EW_DO_MUL, U>(x[n], other[n], other[n]) : x[n], other[n],
                          id);
        };
        if (s.op == EW_DO_SUM)
            return with_state<EW_DO_SUM>(s, chunk, [&](auto &state) {
                GPU_UNROLL
                for (int n = 0; n < batch; n++)
                    add(state, n, 0);
            });
        const Rows ids = rows_at(EW_AT_EDGE, e);
        GPU_NO_UNROLL
        for (int n = 0; s.op == EW_DO_STORE && n < batch; n++)
            if (e.has(n))
                write(s, ids[n], x[n], chunk);
        with_reduction(s, chunk, [&](auto &state) {
            GPU_NO_UNROLL
            for (int n = 0; n < batch; n++)
                add(state, n, ids[n]);
        });
    }

    GPU_FUNCTION void take(const Edges &e) const
    {
        each_step(0, what.program.num_steps, [&](const ew_step &s, int chunk) {
            if (s.op >= EW_DO_STORE)
                return sink(s, e, chunk);
            const Register to = operand(s.slot, chunk);
            if (s.op == EW_DO_CONSTANT)
                return fill<false>(to, [&](int) { return spread(static_cast<R>(s.value)); });
            if (s.op <= EW_DO_RANDOM)
                return load(s, e, chunk, to);
            if (s.op <= EW_DO_ROW_SUM)
                return sum(s, chunk, to);
            const Register a = operand(s.of[0], chunk);
            const Register b = operand(s.of[1], chunk);
            const Register c = operand(s.of[2], chunk);
#define FUNCTION(name) \
    case EW_DO_##name: \
        return compute<EW_DO_##name>(to, a, b, c);
            switch (s.op) {
                EW_EACH_FUNCTION(FUNCTION)
            default:
                return;
            }
        });
    }

    GPU_FUNCTION void walk(const Piece &piece) const
    {
        GPU_NO_UNROLL
        for (int first = 0; first < piece.length(); first += batch) {
            Edges e = {};
            GPU_UNROLL
            for (int n = 0; n < batch; n++) {
                const Edge one = edge_of(l, piece, first + n, what.program.num_lookups);
                e.columns[n] = one.at[EW_AT_COLUMN];
                e.ids[n] = one.at[EW_AT_EDGE];
                e.present |= one.least >= 0 ? 1U << n : 0;
            }
            GPU_NO_UNROLL
            for (int n = 0; what.program.num_lookups && n < batch && first + n < piece.length();
                 n++)
                if (!e.has(n))
                    skip(rows_at(EW_AT_EDGE, e)[n]);
            if (e.present)
                take(e);
        }
    }

    GPU_FUNCTION void skip(int32_t id) const
    {
        each_sink([&](const ew_step &s, int chunk) {
            if (s.op == EW_DO_STORE)
                write(s, id, V{}, chunk);
        });
    }

    template <class Body>
    GPU_FUNCTION void each_state(Body body) const
    {
        each_sink([&](const ew_step &s, int chunk) { with_reduction(s, chunk, body); });
    }

    GPU_FUNCTION void finish(int64_t degree) const
    {
        each_sink([&](const ew_step &s, int chunk) {
            if (s.op == EW_DO_STORE)
                return;
            V result = {};
            with_reduction(s, chunk, [&](const auto &state) { result = state.result(degree); });
            write(s, row, result, chunk);
        });
    }
};

template <class R, int U>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads,
                      4) void interpreter_kernel(const GPU_IN_PLACE Launch l,
                                                 const GPU_IN_PLACE Interpreted what)
{
    using Program = Interpreter<R, U>;
    GPU_SHARED typename Program::Held all[Program::own_count * tuning::reduce_threads];
    typename Program::Held *own = all + threadIdx.x;
    typename Program::Held *spilled = own;
    const int64_t block = int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
    if (what.spilled)
        spilled = static_cast<typename Program::Held *>(what.spilled) +
                  block * what.spilled_vectors * tuning::reduce_threads + threadIdx.x;
    run_pieces(l, what.geometry, what.program.num_lookups, what.program.state_words > 0,
               [&](const Lane &lane) { return Program{l, what, lane, own, spilled, 0}; });
}

// Steps travel as a kernel's arguments, which needs no wait and can be captured.
struct Parcel {
    static constexpr int room = 96;
    ew_step steps[room];
};

GPU_KERNEL void deliver_kernel(ew_step *to, int count, const GPU_IN_PLACE Parcel parcel)
{
    if (static_cast<int>(threadIdx.x) < count)
        to[threadIdx.x] = parcel.steps[threadIdx.x];
}

// Of each slot, its first vector. Slots that ever hold a value for each edge come first. Returns
// how many vectors all have.
int place_registers(const ew_program &p, std::vector<int> &firsts)
{
    std::vector<bool> is_wide(static_cast<size_t>(p.registers));
    for (const ew_step *s = p.steps; s < p.steps + p.num_steps; s++)
        if (s->op < EW_DO_STORE && s->varies & EW_BY_EDGE)
            is_wide[s->slot] = true;
    firsts.resize(is_wide.size());
    int count = 0;
    for (const bool wide : {true, false})
        for (int slot = 0; slot < p.registers; slot++)
            if (is_wide[slot] == wide) {
                firsts[slot] = count;
                count += wide ? edges_together : 1;
            }
    return count;
}

} // namespace

ew_status prepare_interpreter(ew_exec *exec, const ew_program_job &job, const Geometry &g,
                              int64_t tiles, int64_t &blocks, Interpreted &made)
{
    const ew_program &p = *job.program;
    std::vector<int> firsts;
    const auto code_of = [&](const ew_step &s) {
        return static_cast<int16_t>(2 * firsts[s.slot] + (s.varies & EW_BY_EDGE ? 1 : 0));
    };
    made = {g, p, 0, nullptr, 0};
    made.program.registers = place_registers(p, firsts);
    std::vector<ew_step> coded(p.steps, p.steps + p.num_steps);
    for (int i = 0; i < p.num_steps; i++) {
        ew_step s = coded[i];
        s.reserved = s.at.column_step && moves_in_vectors(s, job.ports[s.port], g.vector);
        for (int16_t &operand : s.of)
            operand = operand >= 0         ? code_of(p.steps[operand])
                      : s.op < EW_DO_STORE ? int16_t{0}
                                           : operand;
        s.slot = s.op < EW_DO_STORE ? code_of(s) : s.slot;
        coded[i] = s;
        if (s.op >= EW_DO_STORE)
            coded.push_back(s);
    }
    const int total = static_cast<int>(coded.size());
    ew_step *steps = nullptr;
    TRY(scratch(exec, total, steps));
    made.program.steps = steps;
    made.num_sinks = total - p.num_steps;
    for (int first = 0; first < total; first += Parcel::room) {
        Parcel parcel = {};
        const int count = std::min(int{Parcel::room}, total - first);
        std::copy_n(coded.data() + first, count, parcel.steps);
        TRY(launch(exec, deliver_kernel, dim3(1), Parcel::room, steps + first, count, parcel));
    }
    const int64_t size = g.vector * dtype_bytes(p.real);
    made.spilled_vectors =
        int64_t{p.state_words + made.program.registers} * g.chunks - own_bytes / size;
    if (made.spilled_vectors <= 0)
        return EW_OK;
    const int64_t block_bytes = made.spilled_vectors * size * tuning::reduce_threads * tiles;
    blocks = min64(blocks, max64(tuning::spilled_bytes / block_bytes, 1));
    made.spilled = exec->scratch(exec, blocks, static_cast<size_t>(block_bytes));
    return made.spilled ? EW_OK : EW_ERROR_MEMORY;
}

ew_status interpret(ew_exec *exec, const Interpreted &what, dim3 grid, const Launch &l)
{
    const bool is_wide = what.geometry.vector > 1;
    void (*kernel)(Launch, Interpreted) =
        is_wide ? interpreter_kernel<float, 4> : interpreter_kernel<float, 1>;
    if (what.program.real == EW_F64)
        kernel = is_wide ? interpreter_kernel<double, 2> : interpreter_kernel<double, 1>;
    return launch(exec, kernel, grid, tuning::reduce_threads, l, what);
}

} // namespace gpu
