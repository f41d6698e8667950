#include "cpu/cpu.h"

const ew_backend *ew_backend_table(void)
{
    static const ew_backend table = {
        .abi = EW_BACKEND_ABI,
        .size = sizeof table,
        .device_type = EW_DEVICE_CPU,
        .targets = isa_targets,
        .device = &cpu_device_ops,
        .graph = &cpu_graph_ops,
        .copy = cpu_copy,
        .reduce = cpu_reduce,
        .map = cpu_map,
        .run = cpu_run,
        .gather = cpu_gather,
        .matmul = cpu_matmul,
        .weight_gradient = cpu_weight_gradient,
        .triples = cpu_triples,
        .distances = cpu_distances,
        .rank = cpu_rank,
        .attention = cpu_attention,
        .hop = cpu_hop,
        .relabel = cpu_relabel,
        .negatives = cpu_negatives,
        .walk = cpu_walk,
        .search = cpu_search,
        .farthest = cpu_farthest,
        .spgemm = cpu_spgemm,
        .spgemm_values = cpu_spgemm_values,
    };
    return &table;
}
