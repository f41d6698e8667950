"""SpMM, SDDMM and softmax on a shard. Each works on the inner edges while the boundary travels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise.distributed._group import together
from edgewise.distributed._shard import Boundary, Shard


@functools.cache
def _no_graph(device: torch.device) -> ew.Graph:
    nothing = torch.empty(0, dtype=torch.int64, device=device)
    return ew.Graph.from_coo(nothing, nothing, 0)


def agree(
    shard: Shard,
    name: str,
    by_node: dict[str, Tensor | None],
    by_edge: dict[str, Tensor | None],
    operation: Callable[..., object],
) -> None:
    """Raises on every rank if the call would fail on one, or if they pass unlike operands.

    The operation is tried on no rows, which finds what the library would refuse.
    """
    if not isinstance(shard, Shard):
        raise TypeError(f"expected an edgewise.distributed.Shard, got {type(shard).__name__}")
    with together(shard.group) as terms:
        terms.append(name)
        for given, x in (by_node | by_edge).items():
            rows, what = (shard.nodes, "nodes") if given in by_node else (shard.edge_ids, "edges")
            if x is None:
                continue
            if not isinstance(x, Tensor):
                raise TypeError(f"{name}: {given} is a {type(x).__name__}, but must be a tensor")
            if x.dim() == 0 or len(x) != len(rows) or x.device != rows.device:
                raise ew.ArgumentError(
                    f"{name}: {given} has shape {list(x.shape)} on {x.device}, but this rank has "
                    f"{len(rows)} {what} on {rows.device}"
                )
            gradient = " with a gradient" if x.requires_grad and torch.is_grad_enabled() else ""
            terms.append(f"{given} in rows of {list(x.shape[1:])} {x.dtype}{gradient}")
        with torch.no_grad():
            empty = [None if x is None else x[:0] for x in (by_node | by_edge).values()]
            operation(_no_graph(shard.nodes.device), *empty)


def _mean(shard: Shard, inner: Tensor, outer: Tensor) -> Tensor:
    """Of the means of the two parts, since a sum of halves may overflow."""
    real = torch.promote_types(inner.dtype, torch.float32)
    own, far = (d.to(real).view(-1, *[1] * (inner.dim() - 1)) for d in shard.degrees)
    total = (own + far).clamp(min=1)
    return torch.addcmul(inner * (own / total), outer, far / total).to(inner.dtype)


def _extreme(shard: Shard, inner: Any, outer: Any, sign: int) -> Tensor:
    """By the library's rule: the first NaN wins, and then the lowest edge id among equals."""
    (a, a_arg), (b, b_arg) = inner, outer
    a_id, b_id = (
        ids[arg] if len(ids) else arg
        for ids, arg in zip(shard.parts(shard.edge_ids), (a_arg, b_arg), strict=True)
    )
    tied = (a == b) | (a.isnan() & b.isnan())
    better = torch.where(tied, b_id < a_id, b.isnan() | (b > a if sign > 0 else b < a))
    return torch.where((b_arg >= 0) & ((a_arg < 0) | better), b, a)


def spmm(
    shard: Shard,
    x: Tensor | None,
    edge_data: Tensor | None = None,
    *,
    op: str = "mul",
    reduce: str = "sum",
) -> Tensor:
    """The rows of `edgewise.spmm` that belong to this rank's nodes."""
    picks = reduce in ("max", "min")
    options: dict[str, Any] = {"op": op, "reduce": reduce, "return_arg": picks}
    local: Any = functools.partial(ew.spmm, **options)
    agree(shard, "spmm", {"x": x}, {"edge_data": edge_data}, local)
    boundary, data = Boundary(shard, x), shard.parts(edge_data)
    inner = local(shard.inner, x, data[0])
    outer = local(shard.outer, boundary.rows(), data[1])
    if picks:
        return _extreme(shard, inner, outer, 1 if reduce == "max" else -1)
    return _mean(shard, inner, outer) if reduce == "mean" else torch.add(inner, outer)


def sddmm(
    shard: Shard,
    *,
    x_src: Tensor | None = None,
    x_dst: Tensor | None = None,
    edge_data: Tensor | None = None,
    op: str = "dot",
    swap: bool = False,
) -> Tensor:
    """The rows of `edgewise.sddmm` that belong to this rank's edges."""
    options: dict[str, Any] = {"op": op, "swap": swap}

    def local(g: ew.Graph, sources: Any, destinations: Any, data: Any) -> Any:
        return ew.sddmm(g, x_src=sources, x_dst=destinations, edge_data=data, **options)

    agree(shard, "sddmm", {"x_src": x_src, "x_dst": x_dst}, {"edge_data": edge_data}, local)
    boundary, data = Boundary(shard, x_src), shard.parts(edge_data)
    inner = local(shard.inner, x_src, x_dst, data[0])
    return torch.cat([inner, local(shard.outer, boundary.rows(), x_dst, data[1])])


def edge_softmax(shard: Shard, logits: Tensor, *, log: bool = False) -> Tensor:
    """Over the edges of each destination, which are all on one rank."""
    agree(shard, "edge_softmax", {}, {"logits": logits}, ew.edge_softmax)
    return ew.scatter_softmax(logits, shard.destinations, log=log)
