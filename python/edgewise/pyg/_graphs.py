"""From what a layer is given to a Graph and its weights, by PyG's conventions."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric.index import ptr2index
from torch_geometric.typing import SparseTensor

import edgewise as ew
from edgewise._torch.cache import Values, can_read, derived, values_of, with_values_of
from edgewise._torch.graphs import graph_among
from edgewise._torch.tensors import plain_index

Edges = Tensor | ew.Graph
T = TypeVar("T")


class _Current(threading.local):
    call: entered | None = None


class _Slot:
    """Owns what is kept for one of the edge indices that a layer derives."""


_current = _Current()
_slots: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]


class entered:  # noqa: N801
    """While a layer's `forward` runs."""

    def __init__(self, layer: Any, arguments: tuple[Any, ...]) -> None:
        self.layer, self.arguments = layer, arguments
        self.derived: list[weakref.ref[Any]] = []

    def __enter__(self) -> None:
        self.outer, _current.call = _current.call, self

    def __exit__(self, *_: object) -> None:
        _current.call = self.outer


def note(what: str) -> None:
    """That the running layer has used a kernel of ours."""
    if _current.call is not None:
        _current.call.layer._record.notes[what] = None


def _holds_edges(x: Any) -> bool:
    if not isinstance(x, Tensor):
        return isinstance(x, (ew.Graph, SparseTensor))
    is_pairs = x.dim() == 2 and x.shape[0] == 2 and not x.is_floating_point()
    return is_pairs or x.layout != torch.strided


def owner_of(edges: Any) -> Any:
    """With what the graph of these edges is kept. A layer that adds loops makes new ones at each
    call, which are compared with the last that it made from the edges that it was given."""
    call = None if torch.compiler.is_compiling() else _current.call
    if call is None:
        return edges
    given = [y for x in call.arguments for y in (x.values() if isinstance(x, dict) else (x,))]
    roots = [x for x in given if _holds_edges(x)]
    if not roots or any(x is edges for x in roots):
        return edges
    known = [at for at, x in enumerate(call.derived) if x() is edges]
    call.derived += [] if known else [weakref.ref(edges)]
    key = type(call.layer), known[0] if known else len(call.derived) - 1
    return _slots.setdefault(roots[-1], {}).setdefault(key, _Slot())


def _device_of(edges: Edges) -> torch.device:
    return edges.device if isinstance(edges, Tensor) else torch.device(edges.device)


def kept_for(edges: Edges) -> Values | None:
    return values_of(edges, _device_of(edges))


def with_kept(edges: Edges, run: Callable[[Values | None], T]) -> T:
    return with_values_of(edges, _device_of(edges), run)


def ends_of(edges: Edges, device: torch.device) -> tuple[Tensor, Tensor]:
    src, dst = edges.to_coo() if isinstance(edges, ew.Graph) else plain_index(edges).unbind()
    return torch.as_tensor(src, device=device), torch.as_tensor(dst, device=device)


def as_edge_index(edges: Any, device: torch.device | None = None) -> Any:
    """Of a Graph. Anything else stays as it is."""
    if not isinstance(edges, ew.Graph):
        return edges
    src, dst = ends_of(edges, device or _device_of(edges))
    if (src < 0).any():
        raise ew.ArgumentError("this call needs an edge_index, which a padded Graph does not have")
    return torch.stack([src, dst]).long()


def sparse_entries(matrix: Any) -> tuple[Tensor, Tensor | None, Tensor | None] | None:
    """Of an `adj_t`: its edge_index, its values and any offsets of its rows. Or None."""
    if isinstance(matrix, SparseTensor):
        rows, columns, values = matrix.coo()
        return torch.stack([columns, rows]), values, matrix.csr()[0]
    if not isinstance(matrix, Tensor) or matrix.layout not in (torch.sparse_coo, torch.sparse_csr):
        return None
    if matrix.dim() - matrix.dense_dim() != 2:
        return None
    if matrix.layout == torch.sparse_coo:
        matrix = matrix.coalesce()
        return matrix.indices().flip(0), matrix.values(), None
    offsets, columns = matrix.crow_indices(), matrix.col_indices()
    return torch.stack([columns, ptr2index(offsets, len(columns))]), matrix.values(), offsets


def without_padding(edges: Edges, rows: Tensor) -> tuple[Tensor, Tensor]:
    """An edge_index, and the rows of its edges."""
    if not isinstance(edges, ew.Graph):
        return edges, rows
    pairs = torch.stack(ends_of(edges, rows.device))
    real = (pairs[0] != -1).nonzero().flatten()
    return pairs[:, real], rows[real]


def with_fresh_loops(kept: Values | None, edges: Edges, num_src: int, num_dst: int) -> ew.Graph:
    """Its own loops become padding. One for each node that both sides have follows the edges."""

    def make() -> ew.Graph:
        if not isinstance(edges, ew.Graph):
            return ew.Graph.from_edge_index(edges, num_src, num_dst, replace_loops=True)
        pairs = torch.stack(ends_of(edges, _device_of(edges)))
        return ew.Graph.from_edge_index(
            pairs, num_src, num_dst, ignore_index=-1, replace_loops=True
        )

    return derived(kept, ("fresh loops", num_src, num_dst), make)


def _loop_weights(edges: Edges, given: Tensor, nodes: int, fill: float) -> Tensor:
    """For each node, the weight of its last own loop, or else `fill`."""
    src, dst = ends_of(edges, given.device)
    loops = ew.Index(torch.where(src == dst, dst, -1), nodes, ignore_index=-1)
    ids = torch.arange(given.shape[0], dtype=torch.float64, device=given.device)
    last = ew.scatter(ids, loops, reduce="max", return_arg=True)[1]
    weights = ew.gather(given.detach(), last, ignore_index=-1).masked_fill(last == -1, fill)
    if not given.requires_grad and can_read(given.device):
        return weights
    # As in PyG, each of a node's loops gets the gradient. This adds zeros.
    return weights + ew.scatter((given - given.detach()).nan_to_num(), loops)


def normalised(
    kept: Values | None,
    edges: Edges,
    given: Tensor | None,
    x: Tensor,
    nodes: int,
    reverse: bool,
    loop_weight: float | None,
) -> tuple[ew.Graph, Tensor]:
    """PyG's gcn_norm, which divides by the in-degrees of both ends. None adds no loops."""
    dtype = torch.promote_types(x.dtype if given is None else given.dtype, torch.float32)
    graph = (graph_among if loop_weight is None else with_fresh_loops)(kept, edges, nodes, nodes)

    def weigh() -> Tensor:
        if given is None:
            # As in PyG, every loop then weighs 1.
            weights = torch.ones(graph.num_edges, dtype=dtype, device=x.device)
        else:
            weights = given.reshape(-1).to(dtype)
        if given is not None and loop_weight is not None:
            weights = torch.cat([weights, _loop_weights(edges, weights, nodes, loop_weight)])
        normal: Tensor = (graph.T if reverse else graph).normalize(weights, norm="gcn")
        return normal

    if given is not None and given.requires_grad and torch.is_grad_enabled():
        return graph, weigh()
    key = ("weights", nodes, reverse, loop_weight, dtype, given is None)
    return graph, derived(kept, key, weigh, given)
