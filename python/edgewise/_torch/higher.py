"""Gradients that can be differentiated again. On a graph they are those of the operation's
expression, and on an index they are composed of forward operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _core, _ops
from edgewise._dispatch import apply
from edgewise._gradients import Arrays, Past, gradients_of
from edgewise._graph import Graph
from edgewise._structure import TRANSPOSED, Structure
from edgewise._torch import private

_SIGNS = {"mul": "*", "dot": "*", "add": "+", "sub": "-", "div": "/", "copy": ""}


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


def _through(past: Past, text: str, inputs: Arrays, grads: Arrays) -> Arrays:
    """`text` has `{i}` for each input that is given. Those past the operator's own get nothing."""
    given = [i for i, x in enumerate(inputs) if x is not None]
    names = [f"${given.index(i)}" if i in given else "" for i in range(len(inputs))]
    wanted = [i < len(past.wanted) and past.wanted[i] for i in given]
    found = gradients_of(past, text.format(*names), [inputs[i] for i in given], wanted, grads)
    return [found[given.index(i)] if i in given else None for i in range(len(past.wanted))]


def _message(operands: Arrays, places: Sequence[str], op: str, swap: int = 0) -> str:
    parts = [
        f"{{{i}}}[{place}]"
        for i, (x, place) in enumerate(zip(operands, places, strict=True))
        if x is not None
    ]
    rank = max([x.dim() for x in operands if x is not None])
    if len(parts) == 2 and operands[-1] is not None and operands[-1].dim() < rank:
        parts[1] = f"reshape({parts[1]}{', 1' * (rank - 1)})"
    return f" {_SIGNS[op]} ".join(parts[::-1] if swap else parts)


def spmm(past: Past, grad: Tensor, *_: Any) -> Arrays:
    operands, (reduce, op, _bits), arg = past.operands(), past.options, past.saved[2]
    message = _message(operands, ("src", "edge"), op)
    if arg is None:
        return _through(past, f"{reduce}({message}, dst)", operands, (grad,))
    text = f"sum(where(won(rows({{2}}, dst), dst), {message}, 0), dst)"
    return _through(past, text, (*operands, arg.int()), (grad,))


def sddmm(past: Past, grad: Tensor) -> Arrays:
    operands = past.operands()
    message = _message(operands, ("src", "dst", "edge"), *past.options)
    text = f"sum({message}, -1)" if past.options[0] == "dot" else message
    return _through(past, text, operands, (grad,))


def _kept(graph: Structure, like: Tensor, offset: Any, options: Sequence[Any]) -> Tensor:
    """Which weights attention's dropout keeps. Equal scores leave no other weight at 0."""
    (sources, destinations), heads = graph.sizes[:2], like.shape[1]
    shapes = (sources, heads, 0), (sources, heads), (destinations, heads)
    real = torch.promote_types(like.dtype, torch.float32)
    zeros = [torch.zeros(shape, dtype=real, device=like.device) for shape in shapes]
    weights: Tensor = apply(_core.gat, graph, *zeros, None, offset, 0.0, *options[1:3], 1)[1]
    return weights


def attention(past: Past, grad: Tensor, *further: Any) -> Arrays:
    name, (a, b, c, bias, offset), (factor, dropout, _, has_weights) = (
        past.name,
        past.saved[:5],
        past.options,
    )
    plus = "" if bias is None else " + {3}[edge]"
    if name == "gat":
        score = (
            f"s = {{1}}[src] + {{2}}[dst]{plus}; s = where(s == -inf, s, leaky_relu(s, {factor}))"
        )
    elif name == "gatv2":
        score = f"s = sum(leaky_relu({{0}}[src] + {{1}}[dst], {factor}) * {{2}}, -1){plus}"
    else:
        scale = max(int(a.shape[2]), 1) ** -0.5 if math.isnan(factor) else factor
        score = f"s = sum({{0}}[dst] * {{1}}[src], -1) * {scale}{plus}"
    kept = _kept(past.structure, a, offset, past.options) if dropout > 0 else None
    drops = f" * (({{4}}[edge] > 0) * {1 / (1 - dropout) if dropout < 1 else 0})" if dropout else ""
    values = "{2}" if name == "dot_attention" else "{0}"
    text = f"{score}; w = softmax(s, dst){drops}; sum(unsqueeze(w, -1) * {values}[src], dst)"
    grads = (grad, further[0]) if has_weights and further[0] is not None else (grad,)
    return _through(past, text + ", w" * (len(grads) - 1), (a, b, c, bias, kept), grads)


def _divided(grad: Tensor, counts: Tensor) -> Tensor:
    real = torch.promote_types(grad.dtype, torch.float32)
    return (grad / counts.clamp(min=1).to(real).view(-1, *[1] * (grad.dim() - 1))).to(grad.dtype)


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
