"""Stands in for DGL 2 on PyTorch. `edgewise.compat.install` gives it the name `dgl`."""

from __future__ import annotations

from edgewise.compat.dgl import (
    _batching,
    _convert,
    _messages,
    _subgraphs,
    _transforms,
    data,
    dataloading,
    function,
    nn,
    ops,
    sampling,
    sparse,
)
from edgewise.compat.dgl._base import ALL, EID, ETYPE, NID, NTYPE, DGLError, seed
from edgewise.compat.dgl._batching import batch, unbatch
from edgewise.compat.dgl._convert import (
    bipartite_from_scipy,
    create_block,
    from_networkx,
    from_scipy,
    graph,
    heterograph,
    rand_graph,
    to_heterogeneous,
    to_homogeneous,
    to_networkx,
)
from edgewise.compat.dgl._files import load_graphs, save_graphs
from edgewise.compat.dgl._graph import DGLBlock, DGLGraph
from edgewise.compat.dgl._subgraphs import (
    compact_graphs,
    edge_subgraph,
    edge_type_subgraph,
    in_subgraph,
    khop_in_subgraph,
    khop_out_subgraph,
    node_subgraph,
    node_type_subgraph,
    out_subgraph,
    to_block,
)
from edgewise.compat.dgl._transforms import (
    add_edges,
    add_nodes,
    add_reverse_edges,
    add_self_loop,
    knn_graph,
    line_graph,
    radius_graph,
    remove_edges,
    remove_nodes,
    remove_self_loop,
    reverse,
    segmented_knn_graph,
    to_bidirected,
    to_simple,
)

__all__ = [
    "ALL",
    "DGLBlock",
    "DGLError",
    "DGLGraph",
    "DGLHeteroGraph",
    "EID",
    "ETYPE",
    "NID",
    "NTYPE",
    "add_edges",
    "add_nodes",
    "add_reverse_edges",
    "add_self_loop",
    "batch",
    "bipartite_from_scipy",
    "compact_graphs",
    "create_block",
    "data",
    "dataloading",
    "edge_subgraph",
    "edge_type_subgraph",
    "from_networkx",
    "from_scipy",
    "function",
    "graph",
    "heterograph",
    "in_subgraph",
    "khop_in_subgraph",
    "khop_out_subgraph",
    "knn_graph",
    "line_graph",
    "load_graphs",
    "nn",
    "node_subgraph",
    "node_type_subgraph",
    "ops",
    "out_subgraph",
    "radius_graph",
    "rand_graph",
    "remove_edges",
    "remove_nodes",
    "remove_self_loop",
    "reverse",
    "sampling",
    "save_graphs",
    "seed",
    "segmented_knn_graph",
    "sparse",
    "to_bidirected",
    "to_block",
    "to_heterogeneous",
    "to_homogeneous",
    "to_networkx",
    "to_simple",
    "unbatch",
]
#: Of the DGL whose behaviour this has.
__version__ = "2.3.0"
DGLHeteroGraph = DGLGraph
globals().update(_batching.READOUTS)
__all__.extend(_batching.READOUTS)


for _module, _names in (
    (_messages, "apply_edges apply_nodes filter_edges filter_nodes multi_update_all pull"),
    (_messages, "send_and_recv update_all"),
    (_subgraphs, "edge_subgraph edge_type_subgraph in_subgraph node_type_subgraph out_subgraph"),
    (_subgraphs, "khop_in_subgraph khop_out_subgraph"),
    (_transforms, "add_self_loop line_graph remove_self_loop reverse to_simple"),
    (_convert, "adj_external metagraph to_networkx"),
    (sampling, "global_uniform_negative_sampling sample_neighbors"),
    (sparse, "adj"),
):
    for _name in _names.split():
        setattr(DGLGraph, _name, getattr(_module, _name))
for _change in (add_edges, add_nodes, remove_edges, remove_nodes):
    setattr(DGLGraph, _change.__name__, _transforms.in_place(_change))
DGLGraph.subgraph, DGLGraph.adjacency_matrix = node_subgraph, sparse.adj  # type: ignore[attr-defined]
# Pickles then name them as users do.
for _public in (DGLBlock, DGLError, DGLGraph):
    _public.__module__ = __name__
