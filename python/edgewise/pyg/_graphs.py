"""From what a layer is given to a Graph and its weights, by PyG's conventions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.higher import inverse_power
from edgewise._torch.tensors import plain_index
from edgewise.pyg._cache import Values, derived, values_of, with_values_of

Edges = Tensor | ew.Graph
T = TypeVar("T")


def _device_of(edges: Edges) -> torch.device:
    return edges.device if isinstance(edges, Tensor) else torch.device(edges.device)


def kept_for(edges: Edges) -> Values | None:
    return values_of(edges, _device_of(edges))


def with_kept(edges: Edges, run: Callable[[Values | None], T]) -> T:
    return with_values_of(edges, _device_of(edges), run)


def graph_among(kept: Values | None, edges: Edges, num_src: int, num_dst: int) -> ew.Graph:
    if isinstance(edges, ew.Graph):
        return edges
    return derived(
        kept, (num_src, num_dst), lambda: ew.Graph.from_edge_index(edges, num_src, num_dst)
    )


def graph_of(edges: Edges, num_src: int, num_dst: int) -> ew.Graph:
    if isinstance(edges, ew.Graph):
        return edges
    return graph_among(kept_for(edges), edges, num_src, num_dst)


def ends_of(edges: Edges, device: torch.device) -> tuple[Tensor, Tensor]:
    src, dst = edges.to_coo() if isinstance(edges, ew.Graph) else plain_index(edges).unbind()
    return torch.as_tensor(src, device=device), torch.as_tensor(dst, device=device)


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
        if not isinstance(edges, ew.Graph) and (edges.dim() != 2 or edges.shape[0] != 2):
            return ew.Graph.from_edge_index(edges, num_src, num_dst)
        is_graph = isinstance(edges, ew.Graph)
        own = torch.stack(ends_of(edges, _device_of(edges))) if is_graph else plain_index(edges)
        loops = torch.arange(min(num_src, num_dst), dtype=own.dtype, device=own.device)
        pairs = torch.cat([own, loops.expand(2, -1)], 1)
        # A caller's -1 has to stay an error, and so has the value that stands for padding.
        padding = -1 if is_graph else -(2**31)
        if not is_graph:
            pairs.masked_fill_(pairs == padding, padding + 1)
        pairs[1, : own.shape[1]].masked_fill_((own[0] == own[1]), padding)
        return ew.Graph.from_edge_index(pairs, num_src, num_dst, ignore_index=padding)

    return derived(kept, ("fresh loops", num_src, num_dst), make)


def _loop_weights(edges: Edges, given: Tensor, nodes: int, fill: float) -> Tensor:
    """For each node, the weight of its last own loop, or else `fill`."""
    src, dst = ends_of(edges, given.device)
    loops = ew.Index(torch.where(src == dst, dst, -1), nodes, ignore_index=-1)
    ids = torch.arange(given.shape[0], dtype=torch.float64, device=given.device)
    last = ew.scatter(ids, loops, reduce="max", return_arg=True)[1]
    weights = ew.gather(given.detach(), last, ignore_index=-1).masked_fill(last == -1, fill)
    if not given.requires_grad:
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
        roots = inverse_power(ew.spmm(graph.T if reverse else graph, None, weights), 0.5)
        return weights * ew.sddmm(graph, x_src=roots, x_dst=roots, op="mul")

    if given is not None and given.requires_grad and torch.is_grad_enabled():
        return graph, weigh()
    key = ("weights", nodes, reverse, loop_weight, dtype, given is None)
    return graph, derived(kept, key, weigh, given)
