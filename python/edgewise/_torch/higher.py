"""Gradients composed of forward operations, so that they can be differentiated again.

Like the gradient kernels they are deterministic, and keep no row for each edge unless an operand
or the result has one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise import _core, _ops
from edgewise._dispatch import apply
from edgewise._gradients import Arrays, Past
from edgewise._graph import Graph
from edgewise._structure import TRANSPOSED, Structure
from edgewise._torch import private

SOURCE, DESTINATION, EDGE = range(3)
_KEYWORDS = ("x_src", "x_dst", "edge_data")


class Placed(NamedTuple):
    at: int
    value: Tensor


def composed_gradients(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    grads: Sequence[Any],
    wanted: Sequence[bool],
) -> list[Any]:
    """Halves are widened, as in the kernels. Views keep inputs apart that depend on each other."""
    real = torch.promote_types(grads[0].dtype, torch.float32)
    own = [None if x is None else x.view_as(x) for x in inputs]
    leaves: list[Any] = [x for x, want in zip(own, wanted, strict=True) if want]

    def widened(*varied: Tensor) -> list[Tensor]:
        rest = iter(varied)
        given = [next(rest) if want else x for x, want in zip(own, wanted, strict=True)]
        return list(function(*[None if x is None else x.to(real) for x in given]))

    upstream = [grad.to(real) for grad in grads]
    is_recorded = torch.is_grad_enabled() and all(x.requires_grad for x in leaves)
    with torch.autocast(grads[0].device.type, enabled=False):
        if is_recorded and not private.is_transformed():
            found = iter(
                torch.autograd.grad(
                    widened(*leaves), leaves, upstream, create_graph=True, materialize_grads=True
                )
            )
        else:
            found = iter(torch.func.vjp(widened, *leaves)[1](upstream))
    return [next(found) if want else None for want in wanted]


def _summed_to(x: Tensor, like: Tensor) -> Tensor:
    """Sums over the later axes on which `like` has 1."""
    return x.sum_to_size(
        x.shape[0], *(1 if b == 1 else a for a, b in zip(x.shape[1:], like.shape[1:], strict=True))
    )


def _nonzero(x: Tensor) -> Tensor:
    """For divisors: a zero that no edge reads must not leave a NaN."""
    return torch.where(x == 0, 1, x)


def _on_edges(g: Graph, factors: Sequence[Placed], op: Any) -> Tensor:
    operands: dict[str, Any] = {_KEYWORDS[at]: value for at, value in factors}
    out: Tensor = _ops.sddmm(g, op=op, **operands)
    return out


def _total(g: Graph, target: Placed, factors: Sequence[Placed]) -> Tensor:
    """The sum of the product of one or two factors over the edges of each of the target's rows."""
    like = target.value
    if len(factors) == 2 and factors[0].at == factors[1].at:
        factors = [Placed(factors[0].at, factors[0].value * factors[1].value)]
    dtype = factors[0].value.dtype
    if len(factors) == 1:
        factors = [Placed(factors[0].at, _summed_to(factors[0].value, like))]
    else:
        dtype = torch.promote_types(dtype, factors[1].value.dtype)
        factors = [Placed(at, value.to(dtype)) for at, value in factors]
    if target.at != EDGE:
        by_place = dict(factors)
        inward = g if target.at == DESTINATION else g.T
        total = _ops.spmm(
            inward, by_place.get(SOURCE + DESTINATION - target.at), by_place.get(EDGE)
        )
    elif len(factors) == 2 and like.dim() > 1 and like.shape[-1] == 1:
        total = _on_edges(g, factors, "dot").unsqueeze(-1)
    else:
        total = _on_edges(g, factors, "mul" if len(factors) == 2 else "copy")
    return _summed_to(total, like)


def _message_gradients(
    g: Graph, operands: Sequence[Placed], op: str, grad: Placed, wanted: Sequence[bool]
) -> list[Any]:
    """By place. The operands are in the order in which they apply."""
    rank = grad.value.dim()
    full = [
        Placed(at, x if x.dim() == rank else x.reshape(x.shape[0], *[1] * (rank - 1)))
        for at, x in operands
    ]
    gradients: list[Any] = [None] * 3
    for i, own in enumerate(full):
        if not wanted[own.at]:
            continue
        factors = [grad]
        if len(full) == 2 and op in ("mul", "dot", "div"):
            other = full[1 - i]
            inverts = op == "div" and i == 0
            factors.append(Placed(other.at, 1 / _nonzero(other.value)) if inverts else other)
        total = _total(g, own, factors)
        if i == 1 and op in ("sub", "div"):
            total = -total if op == "sub" else -total / _nonzero(own.value) / _nonzero(own.value)
        given = operands[i].value
        gradients[own.at] = total.expand(own.value.shape).reshape(given.shape).to(given.dtype)
    return gradients


def _winner_gradients(
    g: Graph, operands: Sequence[Placed], op: str, arg: Tensor, grad: Tensor, wanted: Sequence[bool]
) -> list[Any]:
    """The same for max and min, where each result came from one element of each operand."""
    arg = arg.long()
    elements = []
    for at, x in operands:
        rows = (
            arg
            if at == EDGE
            else _ops.gather(g.to_coo()[0], arg.flatten(), ignore_index=-1).view_as(arg)
        )
        width = math.prod(x.shape[1:])
        columns = torch.arange(width, device=x.device).view(x.shape[1:])
        elements.append(torch.where(arg < 0, -1, rows * width + columns).flatten())

    def chosen(i: int) -> Tensor:
        return _ops.gather(operands[i].value.flatten(), elements[i], ignore_index=-1)

    gradients: list[Any] = [None] * 3
    for i, (at, x) in enumerate(operands):
        if not wanted[at]:
            continue
        slope = grad.flatten()
        if len(operands) == 2 and op in ("mul", "div"):
            slope = slope / _nonzero(chosen(1)) if op == "div" else slope * chosen(1 - i)
        if i == 1 and op in ("sub", "div"):
            slope = -slope if op == "sub" else -slope * chosen(0) / _nonzero(chosen(1))
        gradients[at] = _ops.scatter(
            slope.to(x.dtype), elements[i], x.numel(), ignore_index=-1
        ).view(x.shape)
    return gradients


def _divided(grad: Tensor, counts: Tensor) -> Tensor:
    real = torch.promote_types(grad.dtype, torch.float32)
    return (grad / counts.clamp(min=1).to(real).view(-1, *[1] * (grad.dim() - 1))).to(grad.dtype)


def spmm(past: Past, grad: Tensor, *_: Any) -> Arrays:
    g, operands, wanted = Graph(past.structure), past.operands(), past.wanted
    (reduce, op, _bits), arg = past.options, past.saved[2]
    placed = [
        Placed(at, x) for at, x in zip((SOURCE, EDGE), operands, strict=True) if x is not None
    ]
    by_place = (wanted[0], False, wanted[1])
    if reduce in ("max", "min"):
        return _winner_gradients(g, placed, op, arg, grad, by_place)[::2]
    if reduce == "mean":
        grad = _divided(grad, g.in_degrees())
    return _message_gradients(g, placed, op, Placed(DESTINATION, grad), by_place)[::2]


def sddmm(past: Past, grad: Tensor) -> Arrays:
    op, swap = past.options
    placed = [Placed(at, x) for at, x in enumerate(past.operands()) if x is not None]
    upstream = Placed(EDGE, grad.unsqueeze(-1) if op == "dot" else grad)
    ordered = placed[::-1] if swap else placed
    return _message_gradients(Graph(past.structure), ordered, op, upstream, past.wanted)


def _sums(groups: Structure, x: Tensor) -> Any:
    if groups.form <= TRANSPOSED:
        return _ops.spmm(Graph(groups), None, x)
    return apply(_core.scatter, groups, x, "sum", 0)[0]


def _spread(groups: Structure, x: Tensor) -> Any:
    if groups.form <= TRANSPOSED:
        return _ops.sddmm(Graph(groups), x_dst=x, op="copy")
    return apply(_core.gather, groups, x)[0]


def softmax(past: Past, grad: Tensor) -> Arrays:
    groups, (result,), (log,) = past.structure, past.saved, past.options
    sums = _sums(groups, grad if log else grad * result)
    if not log:
        return (result * (grad - _spread(groups, sums)),)
    members = _spread(groups, sums.new_ones(sums.shape[0], *[1] * (sums.dim() - 1)))
    return (torch.where(members > 0, grad - result.exp() * _spread(groups, sums), 0),)


def scatter(past: Past, grad: Tensor, *_: Any) -> Arrays:
    groups, (x, _result, arg), reduce = past.structure, past.saved, past.options[0]
    rows = groups.sizes[0]
    if reduce == "mean":
        grad = _divided(
            grad, _sums(groups, torch.ones(rows, dtype=torch.float64, device=grad.device))
        )
    spread = _spread(groups, grad)
    if reduce == "logsumexp":
        return (spread * apply(_core.softmax, groups, x, 0)[0],)
    if reduce in ("max", "min"):
        own = torch.arange(rows, device=grad.device).view(rows, *[1] * (grad.dim() - 1))
        return (torch.where(_spread(groups, arg) == own, spread, 0),)
    return (spread,)
