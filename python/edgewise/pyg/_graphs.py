"""From what a layer is given to a Graph and its weights, by PyG's conventions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

import edgewise as ew
from edgewise._gradients import inverse_power
from edgewise._torch.cache import (
    LARGE,
    Values,
    can_read,
    count_use,
    derived,
    values_of,
    with_values_of,
)
from edgewise._torch.tensors import plain_index

Edges = Tensor | ew.Graph
T = TypeVar("T")


def _device_of(edges: Edges) -> torch.device:
    return edges.device if isinstance(edges, Tensor) else torch.device(edges.device)


def counted(graph: ew.Graph) -> ew.Graph:
    """Notes that a layer uses it."""
    count_use(graph._structure)
    return graph


def is_fleeting(edges: Edges) -> bool:
    """Whether building its graph takes no longer than finding that it has not changed."""
    return torch.compiler.is_compiling() or (
        isinstance(edges, Tensor) and edges.is_cuda and edges.numel() <= 2 * LARGE
    )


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
    return graph_among(None if is_fleeting(edges) else kept_for(edges), edges, num_src, num_dst)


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
        roots: Tensor = inverse_power(ew.spmm(graph.T if reverse else graph, None, weights), 0.5)
        return weights * ew.sddmm(graph, x_src=roots, x_dst=roots, op="mul")

    if given is not None and given.requires_grad and torch.is_grad_enabled():
        return graph, weigh()
    key = ("weights", nodes, reverse, loop_weight, dtype, given is None)
    return graph, derived(kept, key, weigh, given)
