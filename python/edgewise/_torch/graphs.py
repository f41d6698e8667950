"""From an edge_index to its Graph, built no more often than its contents change."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from edgewise import _core
from edgewise._graph import Graph
from edgewise._structure import GRAPH, NONE, Structure, Unchecked
from edgewise._torch import private
from edgewise._torch.autograd import record_sum
from edgewise._torch.cache import LARGE, Values, count_use, derived, values_of
from edgewise._torch.ends import End, Fusing
from edgewise._torch.place import direct_place
from edgewise._torch.scope import Scope
from edgewise._torch.tensors import plain_index

#: By the id of an edge_index: its version, and its graph.
_built: dict[int, tuple[int, Graph]] = {}


class Prebuilt(dict[Any, Any]):
    """Edge indices whose graphs were built together, and are known for as long as this lives."""

    _own: Iterable[Tensor] = ()

    def build(self, sizes: dict[Any, tuple[int, int]]) -> None:
        """For the entries with those keys, which become aliases that nobody else has."""
        self._own = own = [self[key].detach() for key in sizes]
        graphs = Graph.from_edge_indices(own, [*sizes.values()])
        for key, edges, graph in zip(sizes, own, graphs, strict=True):
            self[key] = edges
            _built[id(edges)] = private.version_of(edges), graph

    def __del__(self) -> None:
        for edges in self._own:
            _built.pop(id(edges), None)


def is_fleeting(edges: Any) -> bool:
    """Whether building its graph takes no longer than finding that it has not changed."""
    return torch.compiler.is_compiling() or (
        isinstance(edges, Tensor) and edges.is_cuda and edges.numel() <= 2 * LARGE
    )


def graph_among(kept: Values | None, edges: Tensor | Graph, num_src: int, num_dst: int) -> Graph:
    if isinstance(edges, Graph):
        return edges
    if kept is not None:
        return derived(
            kept, (num_src, num_dst), lambda: Graph.from_edge_index(edges, num_src, num_dst)
        )
    if not torch.compiler.is_compiling() and id(edges) in _built:
        version, graph = _built[id(edges)]
        if (version, graph.num_src, graph.num_dst) == (private.version_of(edges), num_src, num_dst):
            return graph
    return Graph.from_edge_index(edges, num_src, num_dst)


def graph_of(edges: Tensor | Graph, num_src: int, num_dst: int, owner: object = None) -> Graph:
    """It is kept for as long as the edges live, or else the owner."""
    if isinstance(edges, Graph):
        return edges
    kept = None if is_fleeting(edges) else values_of(edges, edges.device, owner)
    return graph_among(kept, edges, num_src, num_dst)


def counted(graph: Graph) -> Graph:
    """Notes that a layer uses it."""
    count_use(graph._structure)
    return graph


def postponed(edges: Tensor, num_src: int, num_dst: int, owner: object) -> Graph:
    """`graph_of`, once a kernel needs it. That waits for the device, which until then has earlier
    work to do while the host builds an expression. The edges must not change meanwhile."""

    def make() -> Any:
        return counted(graph_of(edges, num_src, num_dst, owner))._structure.array

    sizes = num_src, num_dst, edges.shape[1]
    return Graph(Structure(Unchecked(None, make), GRAPH, sizes, edges.device))


def summed_afresh(edges: Tensor, x: Tensor, num_dst: int) -> Tensor | None:
    """`spmm(Graph.from_edge_index(...), x)` of plain inputs in half the host's time, or None."""
    place = (
        None if private.autocasts() or id(edges) in _built else direct_place((edges, x), x.device)
    )
    if place is None or edges.dim() != 2 or edges.shape[0] != 2:
        return None
    sizes = x.shape[0], num_dst, edges.shape[1]
    (handle,) = place.run(
        _core.make_graph, Structure(None, NONE, sizes), (None, None, None, edges, 0)
    )
    out: Tensor = record_sum(place, Structure(handle, GRAPH, sizes), x)
    return out


def is_eager(device: torch.device) -> bool:
    """Whether no compiler, tracer or transform watches."""
    return not private.is_under_compiler() and direct_place((), device) is not None


def fusing(edges: Tensor | Graph, num_src: int, num_dst: int) -> tuple[Any, Any]:
    graph = counted(graph_of(edges, num_src, num_dst))
    pairs = graph.to_coo() if isinstance(edges, Graph) else plain_index(edges).clone()
    scope = Fusing() if is_eager(pairs[0].device) else Scope()
    return (
        scope.announced(End(pairs[0], graph._structure, "src", scope)),
        scope.announced(End(pairs[1], graph._structure, "dst", scope)),
    )
