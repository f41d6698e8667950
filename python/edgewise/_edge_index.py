"""For programs that hold their edges as PyG does: a [2, edges] tensor, with the sources first."""

from __future__ import annotations

from typing import Any

from edgewise import _frameworks
from edgewise._arrays import describe, is_torch
from edgewise._graph import Graph


def cached_graph(edge_index: Any, num_src: int, num_dst: int | None = None) -> Graph:
    """As `Graph.from_edge_index`, but a tensor's graph is kept while the tensor lives, and is built
    again only if its contents differ."""
    if not is_torch(edge_index):
        return Graph.from_edge_index(edge_index, num_src, num_dst)
    graphs = _frameworks.torch.graphs
    graph: Graph = graphs.counted(
        graphs.graph_of(edge_index, num_src, num_src if num_dst is None else num_dst)
    )
    return graph


def fusing(edge_index: Any, num_src: Any = None, num_dst: int | None = None) -> tuple[Any, Any]:
    """The sources and the destinations, as index tensors that fuse what lies between them.

    `x[src]` is then an expression, and `index_add_` or a scatter by `dst` is its one kernel.
    A Graph needs no counts.
    """
    is_graph = isinstance(edge_index, Graph)
    if not (
        describe(edge_index._structure.home)[0] == "torch" if is_graph else is_torch(edge_index)
    ):
        kind = type(edge_index).__name__
        raise TypeError(f"edge_index is {kind}, but must be a tensor, or a Graph made of tensors")
    if not is_graph and num_src is None:
        raise TypeError("an edge_index needs num_src")
    ends: tuple[Any, Any] = _frameworks.torch.graphs.fusing(
        edge_index, num_src, num_src if num_dst is None else num_dst
    )
    return ends
