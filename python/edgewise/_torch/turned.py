"""Functions of a tensor that has its edges on a later axis, as rules of its expression, which has
them first. Those apply that work on single elements or along the last axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor

from edgewise._expr import elementwise

_ON_THE_LAST = ("linear", "layer_norm", "contiguous", "clone", "detach")
_ALONG = ("cat", "concat", "sum", "mean", "norm", "unsqueeze", "split", "chunk")


def ruled(
    name: str, given: Any, more: Any, nodes: list[Any], expression: Callable[[Any], Any]
) -> Any:
    lead = max(nodes, key=lambda node: node.axis)
    axis, rank = lead.axis, lead.m.ndim
    after = rank - axis - 1
    is_last = more.get("dim", given[-1] if type(given[-1]) is int else None) == -1
    along = name in _ON_THE_LAST or (name in _ALONG and is_last)
    if not (name in elementwise.RULES or (along and after)):
        return None
    if any(x.m.ndim - x.axis - 1 != after for x in nodes):
        return None

    def turn(x: Any) -> Any:
        if type(x) in (tuple, list):
            return type(x)([turn(item) for item in x])
        if isinstance(x, type(lead)):
            m = expression(x)
            return m if x.axis == axis else m[(slice(None), *[None] * (axis - x.axis))]
        if not isinstance(x, Tensor) or x.dim() <= after or name in _ON_THE_LAST:
            return x
        if x.dim() > rank:
            raise TypeError("it would move the axis of the edges")
        return x[(None,) * (rank - x.dim())].movedim(axis, 0)

    return expression(lead)._ruled(name, turn(given), {k: turn(x) for k, x in more.items()})
