#include "gpu/gpu.h"

const ew_backend *ew_backend_table(void)
{
    static const ew_backend table = [] {
        ew_backend t{};
        t.abi = EW_BACKEND_ABI;
        t.size = sizeof t;
        t.device_type = vendor::device_type;
        t.targets = EW_GPU_TARGETS;
        t.device = gpu::device_ops();
        t.stream = gpu::stream_ops();
        t.graph = gpu::graph_ops();
        t.copy = gpu::copy;
        t.reduce = gpu::reduce;
        t.map = gpu::map;
        t.run = gpu::run;
        t.gather = gpu::gather;
        t.matmul = gpu::matmul;
        t.weight_gradient = gpu::weight_gradient;
        t.triples = gpu::triples;
        t.distances = gpu::distances;
        t.rank = gpu::rank;
        t.attention = gpu::attention;
        t.hop = gpu::hop;
        t.relabel = gpu::relabel;
        t.negatives = gpu::negatives;
        t.walk = gpu::walk;
        t.search = gpu::search;
        t.farthest = gpu::farthest;
        t.spgemm = gpu::spgemm;
        t.spgemm_values = gpu::spgemm_values;
        return t;
    }();
    return &table;
}
