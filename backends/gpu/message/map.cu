// Maps of any message, and the gather.
#include "gpu/message/map.h"

#include "common/gather.h"
#include "gpu/message/message.h"

namespace gpu {

namespace {

// The lanes of a slot share the columns of one result, and add them up by shuffle.
template <class T, int Width>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads, 4) void fold_kernel(Reduction r,
                                                                  AnyMessage<T, Width> message)
{
    const Piece piece = own_piece(r);
    if (piece.row < 0)
        return;
    const Team slot(r.shape.columns_log2);
    const int64_t result = (r.first_vector >> r.shape.columns_log2) + blockIdx.y;
    const int rank = Team(r.shape.columns_log2 + r.shape.slots_log2).rank();
    message.bind(piece.row, result);
    const int64_t own = int64_t{slot.rank()} * Width;
    const auto first =
        own < message.m.fold ? message.elements(message.first + own) : message.at_first;
    for (int i = rank >> r.shape.columns_log2; i < piece.length(); i += 1 << r.shape.slots_log2) {
        const auto edge = message.edge(piece.begin + i);
        Vector<Real<T>, 1> total = {};
        for (int64_t k = own; k < message.m.fold; k += int64_t{slot.size()} * Width)
            for (const Real<T> value :
                 message.columns(edge, k == own ? first : message.elements(message.first + k)).at)
                total.at[0] += value;
        total.at[0] = slot.sum(total.at[0]);
        if (slot.rank() == 0)
            store_reals<T>(r.out, edge.id * r.out.stride + result, total);
    }
}

template <class T, int Width>
ew_status map_any(ew_exec *exec, const ew_map_job &job)
{
    const AnyMessage<T, Width> message = {job.message, *job.layout};
    if (job.message.fold == 1)
        return map_with(exec, job, message);
    return map_with(exec, job, message, fold_kernel<T, Width>);
}

// How much padding there is, only the device knows.
GPU_KERNEL void clear_padding_kernel(ew_layout layout, ew_rows out, int64_t width)
{
    const int64_t size = dtype_bytes(out.dtype) / 2;
    const int64_t first = layout.offsets[layout.num_rows];
    for (int64_t i = global_thread(); i < (layout.num_edges - first) * width * size;
         i += global_threads())
        static_cast<uint16_t *>(
            out.data)[edge_id_at(&layout, first + i / (width * size)) * out.stride * size +
                      i % (width * size)] = 0;
}

template <class Word>
ew_status gather_words(ew_exec *exec, const ew_gather_job &given)
{
    const ew_gather_job job = given;
    const int64_t size = dtype_bytes(job.out.dtype);
    const int64_t words = job.width * size / static_cast<int64_t>(sizeof(Word));
    return for_each(exec, job.count * words, [=] GPU_LAMBDA(int64_t n) {
        const int64_t i = quotient(n, words);
        const int64_t row = gathered_row(&job, i);
        Word word = {};
        if (row >= 0)
            word =
                load_constant(reinterpret_cast<const Word *>(static_cast<const char *>(job.x.data) +
                                                             row * job.x.stride * size) +
                              (n - i * words));
        reinterpret_cast<Word *>(static_cast<char *>(job.out.data) +
                                 i * job.out.stride * size)[n - i * words] = word;
    });
}

ew_status gather_strided(ew_exec *exec, const ew_gather_job &given)
{
    const ew_gather_job job = given;
    const ew_tensor x = *given.strided;
    exec->kernel = {"gather", "strided", {}, {}};
    return for_each(exec, job.count * job.width, [=] GPU_LAMBDA(int64_t n) {
        const int64_t i = quotient(n, job.width);
        gather_element(&job, &x, i, n - i * job.width);
    });
}

} // namespace

ew_status clear_padding(ew_exec *exec, const ew_layout &layout, ew_rows out, int64_t width)
{
    if (!layout.may_pad || layout.num_edges == 0)
        return EW_OK;
    return launch(exec, clear_padding_kernel, striding_grid(exec, layout.num_edges),
                  tuning::stride_threads, layout, out, width);
}

ew_status map(ew_exec *exec, const ew_map_job *job)
{
    const ew_layout &layout = *job->layout;
    const ew_message &m = job->message;
    TRY(clear_padding(exec, layout, job->out, job->width));
    ew_status status = EW_OK;
    if (layout.num_rows == 0 || map_end_products(exec, *job, status) ||
        map_normalised(exec, *job, status))
        return status;
    exec->kernel.name = "map";
    return with_type(m.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int width = 16 / sizeof(T);
        const bool in_vectors =
            widest_vector<T>(exec) == width &&
            reads_in_vectors(m, m.fold == 1 ? job->width : m.fold, width) &&
            (m.fold != 1 || aligned_elements(job->out, job->width, width) == width);
        return in_vectors ? map_any<T, width>(exec, *job) : map_any<T, 1>(exec, *job);
    });
}

ew_status gather(ew_exec *exec, const ew_gather_job *job)
{
    if (job->strided)
        return gather_strided(exec, *job);
    const auto size = static_cast<int>(dtype_bytes(job->out.dtype));
    const int bytes = size * aligned_elements(job->x, job->width,
                                              aligned_elements(job->out, job->width, 16 / size));
    exec->kernel = {"gather", "rows", {"vector_bytes"}, {bytes}};
    if (bytes >= 8)
        return bytes == 16 ? gather_words<uint4>(exec, *job) : gather_words<uint2>(exec, *job);
    return bytes == 4 ? gather_words<uint32_t>(exec, *job) : gather_words<uint16_t>(exec, *job);
}

} // namespace gpu
