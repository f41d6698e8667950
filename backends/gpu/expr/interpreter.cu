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

        GPU_FUNCTION V operator[](int n) const { return same_bits<V>(first[int64_t{n} * step]); }
        GPU_FUNCTION void set(int n, const V &value) const
        {
            first[int64_t{n} * step] = same_bits<Held>(value);
        }
    };

    // One that takes no part reads the first rows, which there are if another does.
    struct Edges {
        int32_t columns[batch], ids[batch];
        unsigned present;

        GPU_FUNCTION bool has(int n) const { return present >> n & 1; }
        GPU_FUNCTION int32_t id(int n) const { return pick(ids, n); }
    };

    const Launch &l;
    const Interpreted &what;
    const Lane &lane;
    Held *own;
    int32_t row;

    GPU_FUNCTION void start() const {}
    GPU_FUNCTION void bind(int32_t number) { row = number; }

    // An index would move the array out of the registers.
    static GPU_FUNCTION int32_t pick(const int32_t (&values)[batch], int n)
    {
        static_assert(batch == 4);
        return n < 2 ? (n ? values[1] : values[0]) : (n == 2 ? values[2] : values[3]);
    }

    GPU_FUNCTION int32_t row_at(int site, const Edges &e, int n) const
    {
        if (site >= EW_AT_LOOKUP)
            return e.has(n) ? load_constant(l.lookups[site - EW_AT_LOOKUP] + e.id(n)) : 0;
        return site == EW_AT_COLUMN ? pick(e.columns, n)
               : site == EW_AT_EDGE ? e.id(n)
               : site == EW_AT_ROW  ? row
                                    : 0;
    }

    GPU_FUNCTION Register memory_at(int at) const
    {
        if (at < own_count)
            return {own + int64_t{at} * tuning::reduce_threads, tuning::reduce_threads};
        const int64_t block = int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
        return {static_cast<Held *>(what.spilled) +
                    (block * what.spilled_vectors + at - own_count) * tuning::reduce_threads +
                    threadIdx.x,
                tuning::reduce_threads};
    }

    // Words of state follow the registers.
    GPU_FUNCTION Held *place(int word, int chunk) const
    {
        return memory_at((what.program.registers + word) * what.geometry.chunks + chunk).first;
    }

    // The steps on the device name a register by twice its first vector, plus 1 if it has one for
    // each edge.
    GPU_FUNCTION Register operand(int code, int chunk) const
    {
        Register found =
            memory_at((code >> 1) * what.geometry.chunks + chunk * (code & 1 ? batch : 1));
        found.step *= code & 1;
        return found;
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
        if (s.at.column_step)
            return lane.read<T, As, U, U, false>(l.ports[s.port], at, s.at, chunk);
        return same_bits<Values<As, U>>(
            filled<As, U>(lane.read<T, As, 1, 1, false>(l.ports[s.port], at, s.at)[0]));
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

    GPU_FUNCTION V summed(const ew_step &s, int n) const
    {
        R share = 0;
        for (int chunk = 0; chunk < what.geometry.chunks; chunk++)
            share += lane.share<U, U>(operand(s.of[0], chunk)[n], chunk);
        return same_bits<V>(filled<R, U>(lane.sum(share, s.op == EW_DO_ROW_SUM)[0]));
    }

    GPU_FUNCTION V value_of(const ew_step &s, const Edges &e, int n, int chunk) const
    {
        if (s.op == EW_DO_LOAD)
            return read(s, row_at(s.site, e, n), chunk);
        if (s.op == EW_DO_CONSTANT)
            return same_bits<V>(filled<R, U>(static_cast<R>(s.value)));
        if (s.op == EW_DO_WON)
            return is_winner<R>(read_as<int32_t, int32_t>(s, row_at(s.site, e, n), chunk), e.id(n));
        if (s.op == EW_DO_RANDOM)
            return lane.draw<R, U, U>(l.ports[s.port], row_at(s.site, e, n), s.at, chunk);
        if (s.op <= EW_DO_ROW_SUM)
            return chunk ? operand(s.slot, 0)[n] : summed(s, n);
        const V a = operand(s.of[0], chunk)[n];
        const V b = s.op >= EW_DO_ADD ? operand(s.of[1], chunk)[n] : a;
        const V c = s.op >= EW_DO_WHERE ? operand(s.of[2], chunk)[n] : a;
#define FUNCTION(name) \
    case EW_DO_##name: \
        return apply<EW_DO_##name, U>(a, b, c);
        switch (s.op) {
            EW_EACH_FUNCTION(FUNCTION)
        default:
            return a;
        }
    }

    template <class Body>
    GPU_FUNCTION void each_step(int lowest_op, Body body) const
    {
        GPU_NO_UNROLL
        for (int i = 0; i < what.program.num_steps; i++) {
            const ew_step s = what.program.steps[i];
            GPU_NO_UNROLL
            for (int chunk = 0; chunk < what.geometry.chunks && s.op >= lowest_op; chunk++)
                body(s, chunk);
        }
    }

    template <class Value>
    static GPU_FUNCTION void fill(const Register &to, Value value)
    {
        V values[batch];
        GPU_UNROLL
        for (int n = 0; n < batch; n++)
            values[n] = value(n);
        GPU_UNROLL
        for (int n = 0; n < batch; n++)
            to.set(n, values[n]);
    }

    // The commonest steps, for all edges at once. Says whether this is one.
    GPU_FUNCTION bool fill_quickly(const ew_step &s, const Edges &e, int chunk,
                                   const Register &to) const
    {
        if (s.op == EW_DO_LOAD && l.ports[s.port].dtype == dtype_of<R>) {
            const ew_rows &port = l.ports[s.port];
            int32_t rows[batch];
            GPU_UNROLL
            for (int n = 0; n < batch; n++)
                rows[n] = row_at(s.site, e, n);
            if (s.reserved)
                fill(to, [&](int n) {
                    return lane.read<R, R, U, U, true>(port, rows[n], s.at, chunk);
                });
            else
                fill(to, [&](int n) {
                    return lane.read<R, R, U, U, false>(port, rows[n], s.at, chunk);
                });
            return true;
        }
        if (s.op != EW_DO_FMA && (s.op < EW_DO_ADD || s.op > EW_DO_MUL))
            return false;
        const Register a = operand(s.of[0], chunk);
        const Register b = operand(s.of[1], chunk);
        const Register c = operand(s.of[s.op == EW_DO_FMA ? 2 : 0], chunk);
#define ARITHMETIC(name)      \
    if (s.op == EW_DO_##name) \
        fill(to, [&](int n) { return apply<EW_DO_##name, U>(a[n], b[n], c[n]); });
        ARITHMETIC(ADD)
        ARITHMETIC(SUB)
        ARITHMETIC(MUL)
        ARITHMETIC(FMA)
        return true;
    }

    GPU_FUNCTION void sink(const ew_step &s, const Edges &e, int chunk) const
    {
        const Register x = operand(s.of[0], chunk);
        const Register other = operand(s.of[s.of[1] < 0 ? 0 : 1], chunk);
        GPU_NO_UNROLL
        for (int n = 0; s.op == EW_DO_STORE && n < batch; n++)
            if (e.has(n))
                write(s, e.id(n), x[n], chunk);
        with_reduction(s, chunk, [&](auto &state) {
            const bool scales = s.op == EW_DO_SUM && s.of[1] >= 0;
            GPU_NO_UNROLL
            for (int n = 0; n < batch; n++) {
                if (!e.has(n))
                    continue;
                const V second = other[n];
                state.add(scales ? apply<EW_DO_MUL, U>(x[n], second, second) : x[n], second,
                          e.id(n));
            }
        });
    }

    GPU_FUNCTION void take(const Edges &e) const
    {
        each_step(0, [&](const ew_step &s, int chunk) {
            if (s.op >= EW_DO_STORE)
                return sink(s, e, chunk);
            const Register to = operand(s.slot, chunk);
            const bool varies = s.varies & EW_BY_EDGE;
            if (varies && fill_quickly(s, e, chunk, to))
                return;
            GPU_NO_UNROLL
            for (int n = 0; n < (varies ? batch : 1); n++)
                to.set(n, value_of(s, e, n, chunk));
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
            for (int n = 0; n < batch && first + n < piece.length(); n++)
                if (!e.has(n))
                    skip(e.id(n));
            if (e.present)
                take(e);
        }
    }

    GPU_FUNCTION void skip(int32_t id) const
    {
        each_step(EW_DO_STORE, [&](const ew_step &s, int chunk) {
            if (s.op == EW_DO_STORE)
                write(s, id, V{}, chunk);
        });
    }

    template <class Body>
    GPU_FUNCTION void each_state(Body body) const
    {
        each_step(EW_DO_SUM, [&](const ew_step &s, int chunk) { with_reduction(s, chunk, body); });
    }

    GPU_FUNCTION void finish(int64_t degree) const
    {
        each_step(EW_DO_SUM, [&](const ew_step &s, int chunk) {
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
    run_pieces(l, what.geometry, what.program.num_lookups, what.program.state_words > 0,
               [&](const Lane &lane) { return Program{l, what, lane, own, 0}; });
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
    ew_step *steps = nullptr;
    TRY(scratch(exec, p.num_steps, steps));
    std::vector<int> firsts;
    const auto code_of = [&](const ew_step &s) {
        return static_cast<int16_t>(2 * firsts[s.slot] + (s.varies & EW_BY_EDGE ? 1 : 0));
    };
    made = {g, p, nullptr, 0};
    made.program.registers = place_registers(p, firsts);
    made.program.steps = steps;
    for (int first = 0; first < p.num_steps; first += Parcel::room) {
        Parcel parcel = {};
        const int count = std::min(int{Parcel::room}, p.num_steps - first);
        for (int i = 0; i < count; i++) {
            ew_step &s = parcel.steps[i] = p.steps[first + i];
            s.reserved = s.at.column_step && moves_in_vectors(s, job.ports[s.port], g.vector);
            for (int16_t &operand : s.of)
                operand = operand < 0 ? operand : code_of(p.steps[operand]);
            s.slot = s.op < EW_DO_STORE ? code_of(s) : s.slot;
        }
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
