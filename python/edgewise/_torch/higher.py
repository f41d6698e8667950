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

from edgewise import _dispatch, _ops
from edgewise._graph import Graph
from edgewise._primitives import DIV, DOT, LOGSUMEXP, MAX, MEAN, MIN, MUL, SUB, SUM
from edgewise._structure import TRANSPOSED, Structure

SOURCE, DESTINATION, EDGE = range(3)
_KEYWORDS = ("x_src", "x_dst", "edge_data")


class Placed(NamedTuple):
    at: int
    value: Tensor


def composed_gradients(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    grads: Sequence[Tensor],
    wanted: Sequence[bool],
) -> list[Any]:
    """Halves are widened, as in the kernels. Views keep inputs apart that depend on each other."""
    real = torch.promote_types(grads[0].dtype, torch.float32)
    own = [None if x is None else x.view_as(x) for x in inputs]
    with torch.autocast(grads[0].device.type, enabled=False):
        out = function(*[None if x is None else x.to(real) for x in own])
        leaves: list[Any] = [x for x, want in zip(own, wanted, strict=True) if want]
        found = iter(
            torch.autograd.grad(
                out,
                leaves,
                [grad.to(real) for grad in grads],
                create_graph=True,
                materialize_grads=True,
            )
        )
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
    g: Graph, operands: Sequence[Placed], op: int, grad: Placed, wanted: Sequence[bool]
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
        if len(full) == 2 and op in (MUL, DOT, DIV):
            other = full[1 - i]
            inverts = op == DIV and i == 0
            factors.append(Placed(other.at, 1 / _nonzero(other.value)) if inverts else other)
        total = _total(g, own, factors)
        if i == 1 and op in (SUB, DIV):
            total = -total if op == SUB else -total / _nonzero(own.value) / _nonzero(own.value)
        given = operands[i].value
        gradients[own.at] = total.expand(own.value.shape).reshape(given.shape).to(given.dtype)
    return gradients


def _winner_gradients(
    g: Graph, operands: Sequence[Placed], op: int, arg: Tensor, grad: Tensor, wanted: Sequence[bool]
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
        if len(operands) == 2 and op in (MUL, DIV):
            slope = slope / _nonzero(chosen(1)) if op == DIV else slope * chosen(1 - i)
        if i == 1 and op in (SUB, DIV):
            slope = -slope if op == SUB else -slope * chosen(0) / _nonzero(chosen(1))
        gradients[at] = _ops.scatter(
            slope.to(x.dtype), elements[i], x.numel(), ignore_index=-1
        ).view(x.shape)
    return gradients


def _divided(grad: Tensor, counts: Tensor) -> Tensor:
    real = torch.promote_types(grad.dtype, torch.float32)
    return (grad / counts.clamp(min=1).to(real).view(-1, *[1] * (grad.dim() - 1))).to(grad.dtype)


def spmm(
    structure: Structure,
    operands: Sequence[Any],
    reduce: int,
    op: int,
    arg: Tensor,
    grad: Tensor,
    wanted: Sequence[bool],
) -> list[Any]:
    g = Graph(structure, grad.device)
    placed = [
        Placed(at, x) for at, x in zip((SOURCE, EDGE), operands, strict=True) if x is not None
    ]
    by_place = (wanted[0], False, wanted[1])
    if reduce in (MAX, MIN):
        return _winner_gradients(g, placed, op, arg, grad, by_place)[::2]
    if reduce == MEAN:
        grad = _divided(grad, g.in_degrees())
    return _message_gradients(g, placed, op, Placed(DESTINATION, grad), by_place)[::2]


def sddmm(
    structure: Structure,
    operands: Sequence[Any],
    op: int,
    swap: int,
    grad: Tensor,
    wanted: Sequence[bool],
) -> list[Any]:
    placed = [Placed(at, x) for at, x in enumerate(operands) if x is not None]
    if op == DOT:
        grad = grad.unsqueeze(-1)
    return _message_gradients(
        Graph(structure, grad.device),
        placed[::-1] if swap else placed,
        op,
        Placed(EDGE, grad),
        wanted,
    )


def _sums(groups: Structure, x: Tensor) -> Any:
    if groups.form <= TRANSPOSED:
        return _ops.spmm(Graph(groups, x.device), None, x)
    return _dispatch.apply("scatter", groups, (x,), (SUM, 0))[0]


def _spread(groups: Structure, x: Tensor) -> Any:
    if groups.form <= TRANSPOSED:
        return _ops.sddmm(Graph(groups, x.device), x_dst=x, op="copy")
    return _dispatch.apply("gather", groups, (x,))[0]


def softmax(groups: Structure, result: Tensor, log: int, grad: Tensor) -> Tensor:
    sums = _sums(groups, grad if log else grad * result)
    if not log:
        gradient: Tensor = result * (grad - _spread(groups, sums))
        return gradient
    members = _spread(groups, sums.new_ones(sums.shape[0], *[1] * (sums.dim() - 1)))
    return torch.where(members > 0, grad - result.exp() * _spread(groups, sums), 0)


def scatter(groups: Structure, x: Tensor, reduce: int, arg: Tensor, grad: Tensor) -> Tensor:
    rows = groups.sizes[0]
    if reduce == MEAN:
        grad = _divided(grad, _sums(groups, grad.new_ones(rows, dtype=torch.float64)))
    spread: Tensor = _spread(groups, grad)
    if reduce == LOGSUMEXP:
        shares: Tensor = _dispatch.apply("softmax", groups, (x,), (0,))[0]
        return spread * shares
    if reduce in (MAX, MIN):
        own = torch.arange(rows, device=grad.device).view(rows, *[1] * (grad.dim() - 1))
        return torch.where(_spread(groups, arg) == own, spread, 0)
    return spread


def inverse_power(degrees: Tensor, power: float) -> Tensor:
    """0 for a degree of 0, in the gradient too."""
    return torch.where(degrees == 0, 0, _nonzero(degrees).pow(-power))


def normalize(structure: Structure, weights: Tensor, by_row: int, grad: Tensor) -> Tensor:
    g = Graph(structure, grad.device)
    real = torch.promote_types(grad.dtype, torch.float32)
    w, upstream = weights.to(real), grad.to(real)
    power = 1 if by_row else 0.5
    sides = [(side, _ops.spmm(side, None, w)) for side in ([g] if by_row else [g, g.T])]
    for side, degrees in sides:
        upstream = _ops.sddmm(
            side, x_dst=inverse_power(degrees, power), edge_data=upstream, op="mul"
        )
    total = upstream
    for side, degrees in sides:
        through_degree = _ops.spmm(side, None, upstream * w) * inverse_power(degrees, 1)
        total = total - power * _ops.sddmm(side, x_dst=through_degree, op="copy")
    return total.to(grad.dtype)
