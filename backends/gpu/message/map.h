// The map engine: writes a message for each edge. Teams take pieces and tiles as in the reduction
// engine, and a Message is the same, but nothing is merged.
#ifndef EW_GPU_MAP_H
#define EW_GPU_MAP_H

#include "gpu/message/reduce.h"

namespace gpu {

template <class Message>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads, 4) void map_kernel(Reduction r, Message message)
{
    constexpr int width = Message::width;
    constexpr int batch = Message::batch;
    const Piece piece = own_piece(r);
    const int rank = Team(r.shape.columns_log2 + r.shape.slots_log2).rank();
    const int64_t vector =
        (int64_t{blockIdx.y} << r.shape.columns_log2) + (rank & ((1 << r.shape.columns_log2) - 1));
    if (piece.row < 0 || vector >= r.vectors)
        return;
    const int64_t column = (r.first_vector + vector) * width;
    const int slots = 1 << r.shape.slots_log2;
    const int length = piece.length();
    message.bind(piece.row, column);
    for (int first = rank >> r.shape.columns_log2; first < length; first += batch * slots) {
        typename Message::Edge edges[batch];
        typename Message::Loaded loaded[batch] = {};
        GPU_UNROLL
        for (int n = 0; n < batch; n++)
            edges[n] = message.edge(piece.begin +
                                    (first + n * slots < length ? first + n * slots : first));
        GPU_UNROLL
        for (int n = 0; n < batch; n++)
            if (first + n * slots < length)
                loaded[n] = message.load(edges[n]);
        GPU_UNROLL
        for (int n = 0; n < batch && first + n * slots < length; n++) {
            Vector<Real<typename Message::Element>, width> result;
            GPU_UNROLL
            for (int i = 0; i < width; i++)
                result.at[i] = message.value(edges[n], loaded[n], i);
            store_reals<typename Message::Element>(r.out, edges[n].id * r.out.stride + column,
                                                   result);
        }
    }
}

// Runs map_kernel, whose lanes spread over the results; or a `folding` kernel, whose lanes spread
// over the columns that one result folds, with a tile for each result.
template <class Message>
ew_status map_with(ew_exec *exec, const ew_map_job &job, const Message &message,
                   void (*folding)(Reduction, Message) = nullptr)
{
    const bool folds = folding != nullptr;
    void (*kernel)(Reduction, Message) = map_kernel<Message>;
    constexpr int vector_bytes = Message::width * sizeof(typename Message::Element);
    Reduction r = {};
    r.layout = *job.layout;
    r.out = job.out;
    r.all_vectors = max64((folds ? job.message.fold : job.width) / Message::width, 1);
    r.shape = choose_shape(exec, r.layout, r.all_vectors, vector_bytes, false);
    r.shape.staged = false;
    note_shape(exec, folds ? "fold" : "each", r.shape, vector_bytes);
    if (folds)
        r.all_vectors = job.width << r.shape.columns_log2;
    return run_kernel(exec, r, 0, folds ? folding : kernel, message);
}

// Each does nothing and returns false unless the job has its form.
bool map_end_products(ew_exec *exec, const ew_map_job &job, ew_status &status);
bool map_normalised(ew_exec *exec, const ew_map_job &job, ew_status &status);

} // namespace gpu

#endif
