"""Autograd: one function for eager calls, and one for registered operators, which also serves
forward mode and torch.func.

A plain backward pass runs the library's own gradient kernels. One that is differentiated itself is
in higher.py.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from edgewise import _core
from edgewise._core import Handle, Operator
from edgewise._dispatch import apply
from edgewise._expr import texts
from edgewise._gradients import ATTENTION, RULES, Arrays, Flags, Past, with_arg
from edgewise._place import Place
from edgewise._structure import CHECKED, LATE, Structure, transposed
from edgewise._torch import higher, private, typed
from edgewise._torch.place import direct_place

#: From so many edges or rows on, it pays to ask which gradients a backward pass will use.
ASKING_SIZE = 1 << 15
_COMPOSED: dict[str, Callable[..., Arrays]] = {
    "spmm": higher.spmm,
    "sddmm": higher.sddmm,
    "softmax": higher.softmax,
    "scatter": higher.scatter,
    "relational_conv": typed.relational_conv,
    "triple_score": typed.triple_score,
    **dict.fromkeys(ATTENTION, higher.attention),
}


def _blank(kind: tuple[Any, ...]) -> Tensor:
    """It takes no memory."""
    shape, dtype, device = kind
    return torch.empty_strided(shape, (0,) * len(shape), dtype=dtype, device=device)


def _remember(
    ctx: Any,
    name: str,
    structure: Structure,
    inputs: Arrays,
    options: Any,
    outputs: Arrays,
    wanted: Flags,
) -> Arrays:
    """Returns the tensors to save."""
    saved = RULES[name].saves(inputs, wanted, options, outputs)
    if type(structure[0]) is not Handle and structure[0] is not None:
        array, form, sizes, home, ignored, check = structure
        saved = (*saved, array)
        # The forward pass has checked a raw index, so nothing waits for its second check.
        check = (check or _core.check_mode() or LATE) if form > CHECKED else check
        structure = Structure(..., form, sizes, home, ignored, check)
    kinds = [None if x is None else (x.shape, x.dtype, x.device) for x in inputs]
    ctx.past = name, structure, options, kinds
    return saved


def _gradients(ctx: Any, saved: Arrays, wanted: Flags, grads: Arrays, composes: bool) -> Arrays:
    """Those that are not wanted may be anything."""
    name, structure, options, kinds = ctx.past
    if structure[0] is ...:
        structure, saved = structure.over(saved[-1]), saved[:-1]
    rule, run = RULES[name][1], apply
    if composes:
        rule, structure = _COMPOSED.get(name, rule), structure._replace(home=_device_of(kinds))
    elif ctx.place and type(structure[0]) is Handle and direct_place(grads, ctx.place.device):
        run = ctx.place.apply
    return rule(Past((name, structure, options, kinds), saved, wanted, _blank, run), *grads)


def _awaited(ctx: Any, wanted: Flags) -> Flags:
    """Forces are a gradient in the positions alone, though the weights require theirs too."""
    _, structure, _, kinds = ctx.past
    if sum(wanted) < 2 or max(structure.sizes, default=0) < ASKING_SIZE:
        return wanted
    nodes = iter(ctx.next_functions)
    found = [kind and next(nodes)[0] for kind in kinds]
    return tuple([w and private.is_awaited(node) for w, node in zip(wanted, found, strict=True)])


def _device_of(kinds: Arrays) -> Any:
    return next(kind[2] for kind in kinds if kind)


def _chosen(found: Arrays, wanted: Flags) -> list[Any]:
    return [gradient if want else None for gradient, want in zip(found, wanted, strict=True)]


def _composes() -> bool:
    return torch.is_grad_enabled() or private.has_tangents() or private.is_transformed()


class Edgewise(torch.autograd.Function):
    """Returns the differentiable outputs, and leaves them all in the call's list."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *inputs: Any) -> Any:
        operator, place, structure, arguments, outputs = call
        outputs += place.run(operator, structure, arguments)
        name, options = operator.name, arguments[len(inputs) :]
        wanted, ctx.place = ctx.needs_input_grad[1:], place
        ctx.save_for_backward(*_remember(ctx, name, structure, inputs, options, outputs, wanted))
        return (outputs[0], outputs[1]) if name in ATTENTION and options[3] else outputs[0]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        wanted = _awaited(ctx, ctx.needs_input_grad[1:])
        return None, *_chosen(
            _gradients(ctx, ctx.saved_tensors, wanted, grads, _composes()), wanted
        )


class EdgewiseSum(torch.autograd.Function):
    """The commonest call, a sum of features alone. Its gradient is another, so it saves nothing."""

    @staticmethod
    def forward(ctx: Any, place: Place, graph: Structure, x: Tensor) -> Any:
        ctx.past = place, graph
        return place.run(_core.spmm, graph, (x, None, "sum", "copy", 0))[0]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        place, graph = ctx.past
        arguments = grads[0], None, "sum", "copy", 0
        if torch.is_grad_enabled() or not direct_place(grads, place.device):
            return None, None, apply(_core.spmm, transposed(graph), *arguments)[0]
        return None, None, place.run(_core.spmm, transposed(graph), arguments)[0]


class EdgewiseExpression(torch.autograd.Function):
    """Its further results are those that its gradients read."""

    @staticmethod
    def forward(ctx: Any, place: Place, structure: Structure, text: str, *inputs: Tensor) -> Any:
        wanted, ctx.place = ctx.needs_input_grad[3:], place
        options = texts.saving(text, structure, inputs, wanted)
        outputs = place.run(_core.expression, structure, (*inputs, options[0]))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(
            *_remember(ctx, "expression", structure, inputs, options, outputs, wanted)
        )
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        wanted = _awaited(ctx, ctx.needs_input_grad[3:])
        return None, None, None, *_gradients(ctx, ctx.saved_tensors, wanted, grads, _composes())


# Function.apply first prepares for torch.func, which never comes this way.
_record: Any = super(torch.autograd.Function, Edgewise).apply
record_sum: Any = super(torch.autograd.Function, EdgewiseSum).apply
_record_expression: Any = super(torch.autograd.Function, EdgewiseExpression).apply


def record(
    operator: Operator[...], place: Place, structure: Structure, arguments: Sequence[Any]
) -> tuple[Any, ...]:
    name = operator.name
    if name == "spmm" and arguments[1] is None and arguments[2:] == ("sum", "mul", 0):
        return record_sum(place, structure, arguments[0]), None
    if name == "expression":
        return tuple(_record_expression(place, structure, arguments[-1], *arguments[:-1]))
    if name not in RULES:
        return place.run(operator, structure, arguments)
    # Both passes would sort a raw index.
    if structure.form > CHECKED and (
        name in ("softmax", "matmul") or (name == "scatter" and arguments[1] != "sum")
    ):
        structure = Structure(
            place.run(_core.make_index, structure, ())[0], CHECKED, structure.sizes
        )
    outputs: list[Any] = []
    call = operator, place, structure, with_arg(name, structure, arguments), outputs
    out = _record(call, *arguments[: operator.num_inputs])
    return (*out, *outputs[2:]) if type(out) is tuple else (out, *outputs[1:])


class Call:
    """A registered operator's call without its tensors, which torch.func does not look into."""

    def __init__(
        self, operator: Operator[...], structure: Structure, options: Sequence[Any]
    ) -> None:
        self.operator, self.structure, self.options = operator, structure, options
        #: Which derivatives will be asked for is then not known, so all inputs are saved.
        self.is_transformed = private.is_transformed() or private.has_tangents()

    def run(self, array: Any, inputs: Arrays) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def batch(self, size: int, dims: Any, array: Any, inputs: Arrays) -> tuple[Any, Any]:
        raise NotImplementedError


class EdgewiseOperator(torch.autograd.Function):
    @staticmethod
    def forward(call: Call, array: Any, *inputs: Any) -> Any:
        with private.below_autograd():
            return call.run(array, inputs)

    @staticmethod
    def setup_context(ctx: Any, given: Any, outputs: Any) -> None:
        call, array, *inputs = given
        name = ctx.name_of_operator = call.operator.name
        ctx.set_materialize_grads(False)
        ctx.place = None
        ctx.results = [
            (y.shape, y.dtype, y.device)
            if y.is_floating_point() and (i < 2 or name not in ATTENTION)
            else None
            for i, y in enumerate(outputs)
        ]
        ctx.mark_non_differentiable(
            *[y for y, kind in zip(outputs, ctx.results, strict=True) if not kind]
        )
        if name not in RULES:
            return
        wanted = [
            need or (call.is_transformed and x is not None and x.is_floating_point())
            for x, need in zip(inputs, ctx.needs_input_grad[2:], strict=True)
        ]
        structure = call.structure.over(array)
        saved = _remember(ctx, name, structure, inputs, call.options, outputs, wanted)
        ctx.save_for_backward(*saved)
        if call.is_transformed:
            ctx.save_for_forward(*((*inputs, *outputs, array) if name == "expression" else saved))

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        _require_rule(ctx)
        is_needed = grads[0] is None and ctx.name_of_operator != "expression"
        first = _zeros(ctx.results[0]) if is_needed else grads[0]
        wanted = ctx.needs_input_grad[2:]
        found = _gradients(ctx, ctx.saved_tensors, wanted, (first, *grads[1:]), _composes())
        return None, None, *_chosen(found, wanted)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """But for an expression, it is the transpose of the gradients, which are linear."""
        if not any(ctx.results):
            return (None,) * len(ctx.results)
        _require_rule(ctx)
        wanted = [tangent is not None for tangent in tangents[2:]]
        kinds = [kind for kind in ctx.results if kind]

        def pull_back(*grads: Tensor) -> list[Tensor]:
            padded = (*grads, *[None] * (len(ctx.results) - len(grads)))
            return [*itertools.compress(_gradients(ctx, saved, wanted, padded, True), wanted)]

        # PyTorch turns tangents off here, which would lose those of an outer jvp.
        with private.enable_tangents(True):
            saved = [
                x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors
            ]
            if ctx.name_of_operator == "expression":
                return _tangents(ctx, saved, tangents[2:])
            push = torch.func.vjp(pull_back, *map(_zeros, kinds))[1]
            found = push([tangent for tangent in tangents if tangent is not None])
        return (*found, *[None] * (len(ctx.results) - len(found)))

    @staticmethod
    def vmap(info: Any, dims: Any, call: Call, array: Any, *inputs: Any) -> Any:
        return call.batch(info.batch_size, dims[1:], array, inputs)


def _tangents(ctx: Any, saved: Arrays, given: Arrays) -> tuple[Any, ...]:
    *known, array = saved
    _, structure, options, _ = ctx.past
    text, picks = texts.derived(texts.FORWARD, *options, tuple(x is not None for x in given))
    arrays = [(*known, *given)[i] for i in picks] or known[:1]
    found = iter(apply(_core.expression, structure.over(array), *arrays, text))
    return tuple(kind and next(found) for kind in ctx.results)


def _zeros(kind: tuple[Any, ...]) -> Tensor:
    return torch.zeros(kind[0], dtype=kind[1], device=kind[2])


def _require_rule(ctx: Any) -> None:
    if ctx.name_of_operator not in RULES:
        raise NotImplementedError(
            f"{ctx.name_of_operator} has no derivative; take the first with create_graph=True"
        )
