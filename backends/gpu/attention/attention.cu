// Attention: the choice of a kernel and of its teams' shape.
#include "gpu/attention/attention.h"

#include "gpu/message/padding.h"
#include "gpu/message/reduce.h"

namespace gpu {

namespace {

// The blocks of a multiprocessor, which sets the registers: as few as hold four edges' rows.
template <class V>
constexpr int attending_blocks()
{
    if (!V::aligned)
        return V::forward && sizeof(typename V::R) == 4 ? 5 : 3;
    if (V::width == 16)
        return V::gat ? 4 - !V::forward : V::gatv2 && V::forward ? 3 : 2;
    if (V::width == 4)
        return V::forward ? (V::gat ? 8 : V::gatv2 ? 7 : 6) : V::gat ? 7 : 5;
    return V::forward ? (V::gat ? 6 : V::gatv2 ? 5 : 4) : V::gat ? 5 : 4;
}

template <class V>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads,
                      attending_blocks<V>()) void attention_kernel(Reduction r, Attention a)
{
    const Piece piece = own_piece(r);
    const int longest = longest_in_warp(r, r.shape.columns_log2 + r.shape.slots_log2,
                                        piece.row < 0 ? -1 : piece.length());
    if (longest < 0)
        return;
    Attender<V> attender(r, a, piece);
    attender.walk(a.ends.needs_edges ? longest : 0);
    attender.finish();
}

struct AttentionKernel {
    void (*function)(Reduction, Attention);
    size_t state_bytes;
    int width, load_bytes;
};

template <class T, int Vectors, ew_scoring Scoring, ew_pass Pass>
AttentionKernel kernel_of()
{
    using V = Variant<T, Vectors, Scoring, Pass>;
    return {attention_kernel<V>, sizeof(AttentionState<V>), V::width, V::chunk * sizeof(T)};
}

template <class T, int Vectors, ew_scoring Scoring>
AttentionKernel kernel_of(ew_pass pass)
{
    return pass == EW_PASS_FORWARD        ? kernel_of<T, Vectors, Scoring, EW_PASS_FORWARD>()
           : pass == EW_PASS_DESTINATIONS ? kernel_of<T, Vectors, Scoring, EW_PASS_DESTINATIONS>()
                                          : kernel_of<T, Vectors, Scoring, EW_PASS_SOURCES>();
}

template <class T, int Vectors>
AttentionKernel kernel_of(const ew_attention_job &job)
{
    return job.scoring == EW_SCORE_GAT     ? kernel_of<T, Vectors, EW_SCORE_GAT>(job.pass)
           : job.scoring == EW_SCORE_GATV2 ? kernel_of<T, Vectors, EW_SCORE_GATV2>(job.pass)
                                           : kernel_of<T, Vectors, EW_SCORE_DOT>(job.pass);
}

int64_t most_lanes(const ew_exec *exec)
{
    const int forced = exec->tuning.tile_vectors;
    return forced ? min64(max64(forced, together), exec->traits->lanes) : exec->traits->lanes;
}

bool are_near(const ew_attention_job &job)
{
    for (const ew_rows &rows :
         {job.values, job.keys, job.queries, job.out, job.grad_out, job.summaries})
        if (rows.stride < 0 || rows.stride > INT32_MAX / 2)
            return false;
    return true;
}

template <class T>
bool is_aligned(const ew_exec *exec, const ew_attention_job &job)
{
    int width = widest_vector<T>(exec);
    for (const ew_rows &rows : {job.values, job.out, job.grad_out, job.grad_other})
        width = aligned_elements(rows, job.value_width, width);
    for (const ew_rows &rows : {job.keys, job.queries, job.att, job.grad_own})
        if (job.scoring != EW_SCORE_GAT)
            width = aligned_elements(rows, job.key_width, width);
    return width * sizeof(T) == 16;
}

bool wants_padding(const ew_exec *exec, const ew_attention_job &job)
{
    const ew_layout &layout = *job.layout;
    if (exec->tuning.vector_bytes || job.heads > 1 << 20)
        return false;
    const int64_t elements =
        layout.num_edges * min64(int64_t{job.heads} * job.value_width, 1 << 20);
    const bool pays = job.value_width > together && elements >= tuning::padding_elements &&
                      layout.num_edges >= layout.num_columns * tuning::least_padding_degree;
    return exec->tuning.padding ? exec->tuning.padding == 2 : pays;
}

template <class T>
ew_status pad_far_ends(ew_exec *exec, Attention &a)
{
    const ew_attention_job &job = a.job;
    const int64_t count = job.layout->num_columns;
    a.is_ragged = true;
    if (!a.ends.needs_edges)
        return EW_OK;
    TRY(pad_rows<T>(exec, count, job.heads, a.far_value_width, a.ends.far_values));
    if (job.scoring == EW_SCORE_DOT ||
        (job.scoring == EW_SCORE_GATV2 && job.pass == EW_PASS_SOURCES))
        TRY(pad_rows<T>(exec, count, job.heads, a.far_key_width, a.ends.far_keys));
    return EW_OK;
}

// Eight elements a lane halve what an edge's scalars cost, if a head has enough for four lanes.
// Doubles are too rare for kernels of their own.
template <class T>
ew_status choose_kernel(ew_exec *exec, Attention &a, AttentionKernel &kernel)
{
    const ew_attention_job &job = a.job;
    const int64_t width = max64(job.key_width, job.value_width);
    kernel = kernel_of<T, 0>(job);
    if constexpr (sizeof(T) < 8) {
        const bool aligned = is_aligned<T>(exec, job);
        if (!are_near(job) || width > most_lanes(exec) * 16 ||
            (!aligned && !wants_padding(exec, job)))
            return EW_OK;
        TRY(aligned ? EW_OK : pad_far_ends<T>(exec, a));
        kernel = width <= int64_t{4} * together  ? kernel_of<T, 1>(job)
                 : width <= most_lanes(exec) * 8 ? kernel_of<T, sizeof(T) / 2>(job)
                                                 : kernel_of<T, sizeof(T)>(job);
    }
    return EW_OK;
}

// A tile twice as wide halves what its indices and scores cost. Dot attention gathers two rows
// already, and a dense graph has more need of a tile that stays in the cache.
bool wants_wider_tile(const ew_exec *exec, const ew_attention_job &job, int64_t tile_bytes)
{
    const ew_layout &layout = *job.layout;
    return job.scoring != EW_SCORE_DOT && !exec->tuning.tile_vectors &&
           tile_bytes <= tuning::tile_bytes &&
           (layout.num_edges / layout.num_rows < tuning::high_degree ||
            cached_row_bytes(exec, layout) >= 2 * tile_bytes);
}

// As for a sum of the gathered rows, but with whole heads, and slots that take four edges.
TeamShape shape_of(const ew_exec *exec, const Attention &a, int64_t vectors, int vector_bytes)
{
    const ew_layout &layout = *a.job.layout;
    const int warp_log2 = log2_up(exec->traits->lanes);
    TeamShape shape = choose_shape(exec, layout, vectors, vector_bytes, true);
    if (1 << shape.columns_log2 < min64(vectors, exec->traits->lanes) &&
        wants_wider_tile(exec, a.job, int64_t{vector_bytes} << shape.columns_log2))
        shape.columns_log2++;
    // GAT gathers a sector of scores for each tile, which is too much beside one head's row.
    const int least_log2 = a.lanes_log2 + (a.job.scoring == EW_SCORE_GAT && a.job.heads > 1);
    shape.columns_log2 = static_cast<int>(max64(shape.columns_log2, min64(least_log2, warp_log2)));
    shape.slots_log2 = static_cast<int>(min64(shape.slots_log2, warp_log2 - shape.columns_log2));
    while (!exec->tuning.edge_slots && shape.slots_log2 > 0 &&
           layout.num_edges / layout.num_rows < together << shape.slots_log2)
        shape.slots_log2--;
    shape.staged = false;
    return shape;
}

} // namespace

ew_status attention(ew_exec *exec, const ew_attention_job *job)
{
    const char *const names[] = {"gat", "gatv2", "dot"};
    const char *name = names[job->scoring];
    return with_type(job->dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        Attention a = {*job,
                       ends_of(job, job->pass),
                       0,
                       0,
                       static_cast<float>(job->factor),
                       static_cast<float>(job->dropout.scale),
                       false,
                       job->key_width,
                       job->value_width};
        AttentionKernel kernel = {};
        TRY(choose_kernel<T>(exec, a, kernel));
        const int64_t shares = divide_up(max64(job->key_width, job->value_width), kernel.width);
        a.lanes_log2 = log2_up(max64(min64(shares, most_lanes(exec)), together));
        a.tiles = static_cast<int>(max64(divide_up(shares, 1 << a.lanes_log2), 1));
        Reduction r = {};
        r.layout = *job->layout;
        r.all_vectors = int64_t{job->heads} * a.tiles << a.lanes_log2;
        r.shape = shape_of(exec, a, r.all_vectors, kernel.width * static_cast<int>(sizeof(T)));
        exec->kernel.name = "attention";
        note_shape(exec, name, r.shape, kernel.load_bytes);
        return run_kernel(exec, r, kernel.state_bytes, kernel.function, a);
    });
}

} // namespace gpu
