/* The contract between the core and a backend. Programs that use Edgewise do not need it.
 *
 * Unlike the other headers, these change between releases, together with EW_BACKEND_ABI.
 *
 * The core checks every argument, makes the device current, and turns tensors into the plain forms
 * of backend/. A backend queues its work on exec->stream, takes memory from exec->scratch alone,
 * and never waits unless an entry says so. */
#ifndef EDGEWISE_BACKEND_H
#define EDGEWISE_BACKEND_H

#include <edgewise/backend/attention.h>
#include <edgewise/backend/device.h>
#include <edgewise/backend/graph.h>
#include <edgewise/backend/making.h>
#include <edgewise/backend/matmul.h>
#include <edgewise/backend/message.h>
#include <edgewise/backend/program.h>
#include <edgewise/backend/sample.h>
#include <edgewise/backend/triples.h>

EW_BEGIN_DECLS

#define EW_BACKEND_ABI 3

typedef struct ew_backend {
    uint32_t abi;  /* EW_BACKEND_ABI */
    uint32_t size; /* sizeof(ew_backend) */
    int32_t device_type;
    const char *targets;
    const ew_device_ops *device;
    const ew_stream_ops *stream;
    const ew_graph_ops *graph;
    /* Two tensors of one shape on the device, with at least one axis and one element. */
    ew_status (*copy)(ew_exec *exec, const ew_tensor *to, const ew_tensor *from);
    ew_status (*reduce)(ew_exec *exec, const ew_reduce_job *job);
    ew_status (*map)(ew_exec *exec, const ew_map_job *job);
    ew_status (*run)(ew_exec *exec, const ew_program_job *job);
    ew_status (*gather)(ew_exec *exec, const ew_gather_job *job);
    ew_status (*matmul)(ew_exec *exec, const ew_matmul_job *job);
    ew_status (*weight_gradient)(ew_exec *exec, const ew_matmul_job *job);
    ew_status (*triples)(ew_exec *exec, const ew_triple_job *job);
    ew_status (*distances)(ew_exec *exec, const ew_distance_job *job);
    ew_status (*rank)(ew_exec *exec, const ew_rank_job *job);
    ew_status (*attention)(ew_exec *exec, const ew_attention_job *job);
    ew_status (*hop)(ew_exec *exec, ew_hop_job *job, ew_hop_step step);
    ew_status (*relabel)(ew_exec *exec, const ew_relabel_job *job);
    ew_status (*negatives)(ew_exec *exec, const ew_negative_job *job);
    ew_status (*walk)(ew_exec *exec, const ew_walk_job *job);
    ew_status (*search)(ew_exec *exec, const ew_search_job *job, ew_making *making);
    ew_status (*farthest)(ew_exec *exec, const ew_farthest_job *job);
    ew_status (*spgemm)(ew_exec *exec, const ew_layout *a, const ew_layout *b, ew_making *making);
    ew_status (*spgemm_values)(ew_exec *exec, const ew_spgemm_job *job);
} ew_backend;

/* The one symbol that a module exports. */
EW_API const ew_backend *ew_backend_table(void);

EW_END_DECLS

#endif
