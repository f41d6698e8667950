"""From what a layer is given to a Graph and its weights, by PyG's conventions."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.higher import inverse_power
from edgewise._torch.tensors import plain_index
from edgewise.pyg._cache import derived, values_of

Edges = Tensor | ew.Graph


def graph_of(edges: Edges, num_src: int, num_dst: int) -> ew.Graph:
    if isinstance(edges, ew.Graph):
        return edges
    return derived(
        values_of(edges, edges.is_cuda),
        (num_src, num_dst),
        lambda: ew.Graph.from_edge_index(edges, num_src, num_dst),
    )


def _with_loops(edges: Edges, nodes: int) -> ew.Graph:
    if isinstance(edges, ew.Graph):
        return edges.add_self_loops()
    pairs = plain_index(edges)
    if pairs.dim() != 2 or pairs.shape[0] != 2:
        return graph_of(edges, nodes, nodes)
    loops = torch.arange(nodes, dtype=pairs.dtype, device=pairs.device).expand(2, nodes)
    return ew.Graph.from_edge_index(torch.cat([pairs, loops], 1), nodes)


def ends_of(edges: Edges, device: torch.device) -> tuple[Tensor, Tensor]:
    src, dst = edges.to_coo() if isinstance(edges, ew.Graph) else plain_index(edges).unbind()
    return torch.as_tensor(src, device=device), torch.as_tensor(dst, device=device)


def with_fresh_loops(edges: Edges, num_src: int, num_dst: int) -> ew.Graph:
    """Its own loops become padding. One for each node that both sides have follows the edges."""

    def make() -> ew.Graph:
        if not isinstance(edges, ew.Graph) and (edges.dim() != 2 or edges.shape[0] != 2):
            return graph_of(edges, num_src, num_dst)
        src, dst = ends_of(edges, torch.device(edges.device))
        # A caller's -1 has to stay an error.
        padding = -1 if isinstance(edges, ew.Graph) else -(2**31)
        loops = torch.arange(min(num_src, num_dst), dtype=src.dtype, device=src.device)
        dst = torch.cat([dst.masked_fill(src == dst, padding), loops])
        return ew.Graph.from_coo(
            torch.cat([src, loops]), dst, num_src, num_dst, ignore_index=padding
        )

    on_gpu = not str(edges.device).startswith("cpu")
    return derived(values_of(edges, on_gpu), ("fresh loops", num_src, num_dst), make)


def _one_loop_each(graph: ew.Graph, loops: Tensor, given: Tensor, fill: float) -> Tensor:
    """Weights that leave each node one loop: its last own one, or else the added one."""
    nodes = graph.num_src
    rank = torch.arange(1, loops.shape[0] + 1, dtype=torch.float64, device=loops.device)
    rank = torch.cat([torch.where(loops, rank, -1), rank.new_zeros(nodes)])
    behind = ew.sddmm(
        graph, x_dst=ew.spmm(graph, None, rank, reduce="max"), edge_data=rank, op="sub"
    )
    weights = torch.cat([given, given.new_full((nodes,), fill)])
    return torch.where((rank < 0) | (behind == 0), weights, 0)


def normalised(
    edges: Edges,
    given: Tensor | None,
    x: Tensor,
    nodes: int,
    reverse: bool,
    loop_weight: float | None,
) -> tuple[ew.Graph, Tensor]:
    """PyG's gcn_norm, which divides by the in-degrees of both ends. None adds no loops."""
    device = x.device
    dtype = torch.promote_types(x.dtype if given is None else given.dtype, torch.float32)
    kept = values_of(edges, x.is_cuda)
    if loop_weight is None:
        graph = graph_of(edges, nodes, nodes)
    else:
        graph = derived(kept, ("loops", nodes), lambda: _with_loops(edges, nodes))
    inward = graph.T if reverse else graph

    def weigh() -> Tensor:
        if given is None and loop_weight is not None:
            # As in PyG, every loop then weighs 1. No degree is 0.
            weights = torch.cat([torch.ne(*ends_of(edges, device)), x.new_ones(nodes, dtype=dtype)])
            roots = ew.spmm(inward, None, weights).rsqrt()
        else:
            weights = (
                x.new_ones(graph.num_edges, dtype=dtype)
                if given is None
                else given.reshape(-1).to(dtype)
            )
            if loop_weight is not None:
                weights = _one_loop_each(
                    inward, torch.eq(*ends_of(edges, device)), weights, loop_weight
                )
            roots = inverse_power(ew.spmm(inward, None, weights), 0.5)
        return weights * ew.sddmm(graph, x_src=roots, x_dst=roots, op="mul")

    if kept is None or (given is not None and given.requires_grad and torch.is_grad_enabled()):
        return graph, weigh()
    # Unlike a graph, a tensor is ready only on the stream that made it.
    stream: Any = torch._C._cuda_getCurrentRawStream(device.index) if x.is_cuda else None
    key = ("weights", nodes, reverse, loop_weight, dtype, stream, given is None)
    return graph, derived(kept, key, weigh, given)
