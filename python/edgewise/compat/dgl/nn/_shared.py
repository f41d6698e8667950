"""What the layers share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

import edgewise as ew
from edgewise.compat._edges import Edges
from edgewise.compat.dgl import ops
from edgewise.compat.dgl._base import DGLError, per_row
from edgewise.compat.dgl._graph import DGLGraph

RELU_GAIN = nn.init.calculate_gain("relu")


def expand_as_pair(input_: Any, g: DGLGraph | None = None) -> Any:
    """For the sources and for the destinations, which in a block are the first sources."""
    if isinstance(input_, tuple):
        return input_
    if g is None or not g.is_block:
        return input_, input_
    if isinstance(input_, Mapping):
        return input_, {name: x[: g.num_dst_nodes(name)] for name, x in input_.items()}
    return input_, input_[: g.num_dst_nodes()]


def gathered(edges: Edges, x: Tensor, weight: Tensor | None, reducer: str = "sum") -> Any:
    return ops.spmm_on(edges, "copy_lhs" if weight is None else "mul", reducer, x, weight, "u", "e")


def by_degree(degrees: Tensor, power: float, like: Tensor) -> Tensor:
    return per_row(degrees.clamp(min=1).to(like.dtype) ** power, like)


def activated(activation: Any, x: Tensor) -> Any:
    return x if activation is None else activation(x)


class NeedsEdges(nn.Module):
    """A layer whose result is 0 for a node without edges."""

    _allow_zero_in_degree: bool

    def set_allow_zero_in_degree(self, set_value: bool) -> None:
        self._allow_zero_in_degree = set_value

    def _edges_of(self, graph: DGLGraph) -> Edges:
        edges = graph._edges_of()
        if not self._allow_zero_in_degree and not edges.reaches_all:
            raise DGLError(
                "there are 0-in-degree nodes, whose result would mean nothing; "
                "add self loops, or set allow_zero_in_degree"
            )
        return edges


def normalized(edges: Edges, weight: Tensor, norm: str = "both", eps: float = 0) -> Any:
    if weight.dim() > 1:
        raise DGLError(f"edge weights of shape {list(weight.shape)} cannot be normalized")
    if norm == "both" and (weight <= 0).any():
        raise DGLError("norm='both' needs positive edge weights")
    g = edges.graph
    if norm == "none":
        return weight
    into = ew.gather(ew.spmm(g, None, weight) + eps, edges.dst)
    if norm == "right":
        return weight / into
    return weight * into.rsqrt() * ew.gather(ew.spmm(g.T, None, weight) + eps, edges.src).rsqrt()
