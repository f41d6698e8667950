/* Graphs and indices in memory that the caller owns.
 *
 * A buffer is a dense vector of i32 on the context's device, aligned to 16 bytes. It holds a whole
 * graph, in both directions, and no address, so a copy on the same kind of device is as good. Its
 * length follows from the sizes alone. It can hold 2^31 - 1 edges.
 *
 * A graph on a buffer borrows it. The caller keeps it unchanged until the graph is freed and the
 * work on it has run, and orders its use on other streams. */
#ifndef EDGEWISE_BUFFER_H
#define EDGEWISE_BUFFER_H

#include <edgewise/graph.h>
#include <edgewise/index.h>

EW_BEGIN_DECLS

typedef struct ew_graph_sizes {
    int64_t num_src, num_dst, num_edges;
    int64_t num_types; /* -1 if it has none */
} ew_graph_sizes;

/* In elements; -1 for sizes that no buffer can hold. */
EW_API int64_t ew_graph_buffer_length(const ew_graph_sizes *sizes);
EW_API int64_t ew_index_buffer_length(int64_t num_rows, int64_t num_groups);

/* Each writes every element of a buffer, and does not wait. See also ew_graph_args.buffer. */
EW_API EW_MUST_USE ew_status ew_graph_store(ew_context *context, const ew_graph *graph,
                                            const ew_tensor *buffer);
EW_API EW_MUST_USE ew_status ew_index_store(ew_context *context, const ew_index *index,
                                            const ew_tensor *buffer);

/* Each trusts a buffer that this library has written, with these sizes and for this kind of device.
 * Nothing waits, and unless the graph has types nothing is launched. */
EW_API EW_MUST_USE ew_status ew_graph_view(ew_context *context, const ew_graph_sizes *sizes,
                                           const ew_tensor *buffer, ew_graph **graph);
EW_API EW_MUST_USE ew_status ew_index_view(ew_context *context, int64_t num_rows,
                                           int64_t num_groups, const ew_tensor *buffer,
                                           ew_index **index);

/* For any other buffer: from a file, another kind of device or an earlier release. It may be on the
 * host. Each checks it and builds anew, in the library's own memory, or fails with EW_ERROR_FORMAT.
 * On a GPU that waits; without waiting, damage is reported like a bad index. */
EW_API EW_MUST_USE ew_status ew_graph_restore(ew_context *context, const ew_graph_sizes *sizes,
                                              const ew_tensor *buffer, ew_graph **graph);
EW_API EW_MUST_USE ew_status ew_index_restore(ew_context *context, int64_t num_rows,
                                              int64_t num_groups, const ew_tensor *buffer,
                                              ew_index **index);

EW_END_DECLS

#endif
