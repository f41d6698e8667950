"""What each operation saves, and its gradients.

A plain backward pass runs the library's own gradient kernels. One that has to be differentiable
itself is composed of forward operations, in higher.py.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import edgewise
from edgewise._place import Place, current_check
from edgewise._primitives import ATTENTION, DIV, DOT, LOGSUMEXP, MAX, MIN, MUL, PARTS, SUM
from edgewise._structure import CHECKED, IMMEDIATE, LATE, NONE, Structure, transposed
from edgewise._torch import attention, higher, typed

Options = tuple[Any, ...]
Tensors = Sequence[Any]


class Past(NamedTuple):
    """A forward call, as its backward pass sees it."""

    structure: Structure
    options: Options
    saved: Tensors
    #: The shape and dtype of each input that was given.
    kinds: Sequence[Any]
    wanted: Sequence[bool]
    name: str
    #: The gradients of the outputs after the first.
    further: Tensors

    def operands(self, grad: Tensor) -> tuple[Any, ...]:
        """The inputs, with stand-ins of no memory for those whose values do not matter."""
        return tuple(
            x
            if x is not None or kind is None
            else grad.new_empty((), dtype=kind[1]).expand(kind[0])
            for x, kind in zip(self.saved, self.kinds, strict=False)
        )


def _apply(
    name: str, structure: Structure, inputs: tuple[Any, ...], options: Options, grad: Tensor
) -> tuple[Any, ...]:
    return edgewise._torch.apply(name, structure, inputs, options, grad.device)


def _needed(operands: Tensors, op: int, swap: int) -> list[Any]:
    """The operands whose values some gradient depends on. The others may change in place."""
    needed: list[Any] = [None] * len(operands)
    if op not in (MUL, DOT, DIV) or (len(operands) == 2 and operands[1] is None):
        return needed
    given = [i for i, x in enumerate(operands) if x is not None]
    if len(given) == 2:
        a, b = reversed(given) if swap else given
        if operands[b].requires_grad:
            needed[a] = operands[a]
        if operands[a].requires_grad or op == DIV:
            needed[b] = operands[b]
    return needed


def _arg(outputs: Tensors, reduce: int) -> Any:
    return outputs[1] if reduce in (MAX, MIN) else None


def _spmm(past: Past, grad: Tensor) -> Tensors:
    reduce, op, _ = past.options
    _, weights, arg = past.saved
    edge_kind = past.kinds[1]
    plain = reduce == SUM and (edge_kind is None or (op == MUL and len(edge_kind[0]) == 1))
    if plain and not past.wanted[1]:
        return _apply("spmm", transposed(past.structure), (grad, weights), (SUM, MUL, 0), grad)[
            0
        ], None
    operands = past.operands(grad)
    if torch.is_grad_enabled():
        return higher.spmm(past.structure, operands, reduce, op, arg, grad, past.wanted)
    options = (reduce, op, *map(int, past.wanted))
    return _apply("spmm_backward", past.structure, (*operands, arg, grad), options, grad)


def _sddmm(past: Past, grad: Tensor) -> Tensors:
    op, swap = past.options
    operands = past.operands(grad)
    if torch.is_grad_enabled():
        return higher.sddmm(past.structure, operands, op, swap, grad, past.wanted)
    options = (op, swap, *map(int, past.wanted))
    return _apply("sddmm_backward", past.structure, (*operands, grad), options, grad)


def _softmax(past: Past, grad: Tensor) -> Tensors:
    if torch.is_grad_enabled():
        return (higher.softmax(past.structure, past.saved[0], past.options[0], grad),)
    return _apply("softmax_backward", past.structure, (past.saved[0], grad), past.options, grad)


def _scatter(past: Past, grad: Tensor) -> Tensors:
    if torch.is_grad_enabled():
        return (
            higher.scatter(past.structure, past.saved[0], past.options[0], past.saved[2], grad),
        )
    return _apply("scatter_backward", past.structure, (*past.saved, grad), past.options, grad)


def _gather(past: Past, grad: Tensor) -> Tensors:
    return _apply("scatter", past.structure, (grad,), (SUM, 0), grad)[:1]


def _normalize(past: Past, grad: Tensor) -> Tensors:
    return (higher.normalize(past.structure, past.saved[0], past.options[0], grad),)


def _crosswise(operands: Tensors) -> list[Any]:
    """Each factor of a product is needed for the other's gradient."""
    a, b = operands[:2]
    return [a if b.requires_grad else None, b if a.requires_grad else None]


def _product(groups: Structure, x: Tensor, weight: Tensor) -> Any:
    return _apply("matmul", groups, (x, weight, None), (), x)[0]


def _matmul(past: Past, grad: Tensor) -> Tensors:
    groups, (x, weight) = past.structure, past.saved
    gradients: list[Any] = [None] * 3
    if past.wanted[0]:
        gradients[0] = _product(groups, grad, weight.mT)
    if past.wanted[1]:
        gradients[1] = _apply("weight_gradient", groups, (x, grad), (), grad)[0]
    if past.wanted[2]:
        dense = groups.form == NONE
        gradients[2] = (
            grad.sum(0) if dense else _apply("scatter", groups, (grad,), (SUM, 0), grad)[0]
        )
    return gradients


def _weight_gradient(past: Past, grad: Tensor) -> Tensors:
    x, upstream = past.saved
    return (
        _product(past.structure, upstream, grad.mT) if past.wanted[0] else None,
        _product(past.structure, x, grad) if past.wanted[1] else None,
    )


def _relational_conv(past: Past, grad: Tensor) -> Tensors:
    if torch.is_grad_enabled():
        return typed.relational_conv(past.structure, past.saved, past.options[0], grad, past.wanted)
    options = (past.options[0], 0, *map(int, past.wanted))
    return _apply("relational_conv_backward", past.structure, (*past.saved, grad), options, grad)


def _triple_score(past: Past, grad: Tensor) -> Tensors:
    if torch.is_grad_enabled():
        return typed.triple_score(past.structure.array, past.saved, past.options, grad, past.wanted)
    wanted = (int(any(past.wanted[:PARTS])), int(any(past.wanted[PARTS:])))
    options = (past.options[0], *wanted, *past.options[3:])
    return _apply("triple_score_backward", past.structure, (*past.saved, grad), options, grad)


def _attention(past: Past, grad: Tensor) -> Tensors:
    grads = grad, past.further[0] if past.options[3] else None
    wanted = past.wanted[:4]
    if torch.is_grad_enabled():
        found = attention.gradients(
            past.name, past.structure, past.saved, past.options, grads, wanted
        )
        return *found, None
    options = (*past.options[:3], *map(int, wanted))
    return *_apply(
        f"{past.name}_backward", past.structure, (*past.saved, *grads), options, grad
    ), None


class Rule(NamedTuple):
    #: From the inputs, the options and the outputs.
    saves: Callable[[Tensors, Options, Tensors], Tensors]
    gradients: Callable[[Past, Tensor], Tensors]


RULES = {
    "spmm": Rule(lambda x, o, y: (*_needed(x, o[1], 0), _arg(y, o[0])), _spmm),
    "sddmm": Rule(lambda x, o, _: _needed(x, o[0], o[1]), _sddmm),
    "softmax": Rule(lambda x, o, y: y, _softmax),
    "scatter": Rule(
        lambda x, o, y: (x[0], y[0], None) if o[0] == LOGSUMEXP else (None, None, _arg(y, o[0])),
        _scatter,
    ),
    "gather": Rule(lambda x, o, y: (), _gather),
    "normalize": Rule(lambda x, o, y: x, _normalize),
    "matmul": Rule(lambda x, o, y: _crosswise(x), _matmul),
    "weight_gradient": Rule(lambda x, o, y: _crosswise(x), _weight_gradient),
    "relational_conv": Rule(lambda x, o, y: x, _relational_conv),
    "triple_score": Rule(lambda x, o, y: x, _triple_score),
    **dict.fromkeys(
        ATTENTION, Rule(lambda x, o, y: (*x, y[0], y[1] if o[3] else None, y[2]), _attention)
    ),
}


def with_arg(name: str, structure: Structure, options: Options) -> Options:
    """Makes max and min give the args that their gradients need, as narrow as will do."""
    if name not in ("spmm", "scatter") or options[0] not in (MAX, MIN) or options[-1]:
        return options
    count = structure.sizes[2 if name == "spmm" else 0]
    return (*options[:-1], 32 if count < 2**31 else 64)


def remember(
    ctx: Any,
    name: str,
    structure: Structure,
    inputs: Tensors,
    options: Options,
    outputs: Tensors,
    traced: bool,
) -> None:
    saved = RULES[name].saves(inputs, options, outputs)
    # A token stays out of the saved tensors, since hooks on those may swap it for a copy.
    if traced or not NONE < structure.form <= CHECKED:
        saved = (*saved, structure.array)
        # The forward pass has checked a raw index, so nothing waits for its second check.
        check = (
            (structure.check or current_check() or LATE) if structure.form > CHECKED else IMMEDIATE
        )
        structure = structure._replace(array=None, check=check)
    ctx.save_for_backward(*saved)
    kinds, wanted = [], []
    for x in inputs:
        kinds.append(None if x is None else (x.shape, x.dtype))
        wanted.append(x is not None and x.requires_grad)
    ctx.call = name, structure, options, kinds, wanted


def differentiate(ctx: Any, grads: Tensors) -> Tensors:
    name, structure, options, kinds, wanted = ctx.call
    saved = ctx.saved_tensors
    if structure.array is None:
        structure, saved = structure._replace(array=saved[-1]), saved[:-1]
    past = Past(structure, options, saved, kinds, wanted, name, grads[1:])
    gradients = RULES[name].gradients(past, grads[0])
    return [gradient if want else None for gradient, want in zip(gradients, wanted, strict=True)]


class Edgewise(torch.autograd.Function):
    """Returns the differentiable outputs, and leaves them all in the call's list."""

    @staticmethod
    def forward(
        ctx: Any, call: tuple[str, Place, Structure, Options, list[Any]], *inputs: Any
    ) -> Any:
        name, place, structure, options, outputs = call
        outputs += place.run(name, structure, inputs, options)
        remember(ctx, name, structure, inputs, options, outputs, False)
        return (outputs[0], outputs[1]) if name in ATTENTION and options[3] else outputs[0]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *differentiate(ctx, grads)


# Function.apply first prepares for torch.func, which is not served.
_record: Any = super(torch.autograd.Function, Edgewise).apply


def record(
    name: str, place: Place, structure: Structure, inputs: tuple[Any, ...], options: Options
) -> tuple[Any, ...]:
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError("Edgewise does not work under torch.func; use torch.autograd")
    if name not in RULES:
        return place.run(name, structure, inputs, options)
    # Both passes would sort a raw index.
    if structure.form > CHECKED and (
        name in ("softmax", "matmul") or (name == "scatter" and options[0] != SUM)
    ):
        token = place.run("make_index", structure, (), ())[0]
        structure = Structure(token, CHECKED, structure.sizes)
    outputs: list[Any] = []
    out = _record((name, place, structure, with_arg(name, structure, options), outputs), *inputs)
    return (*out, *outputs[2:]) if type(out) is tuple else (out, *outputs[1:])
