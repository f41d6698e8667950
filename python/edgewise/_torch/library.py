"""Each operator in torch.ops.edgewise, for compilers, exported programs and torch.func.

All take a structure's fields first, and run on the device of their first input. An output that is
not wanted is an empty tensor, and a graph that is made is its buffer.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _batching, _core
from edgewise._core import Handle, Operator
from edgewise._errors import FormatError
from edgewise._expr import texts
from edgewise._gradients import Arrays, with_arg
from edgewise._structure import CHECKED, NONE, Structure
from edgewise._torch import buffers, private, reuse
from edgewise._torch.autograd import Call, EdgewiseOperator
from edgewise._torch.place import DTYPES, direct_place, place_on

_library = torch.library.Library("edgewise", "DEF")
_is_recording: Any = torch.jit.is_tracing  # type: ignore[attr-defined, unused-ignore]


def _dispatch(name: str, structure: Structure, arguments: Sequence[Any]) -> tuple[Tensor, ...]:
    array, form, sizes, _, ignored, check = structure
    if name == "expression":
        arguments = list(arguments[:-1]), arguments[-1]
    result = getattr(torch.ops.edgewise, name).v2(
        array, form, list(sizes), ignored, check, *arguments
    )
    return (result,) if isinstance(result, Tensor) else tuple(result)


def call(
    operator: Operator[...], structure: Structure, arguments: Sequence[Any]
) -> tuple[Any, ...]:
    array = structure.array
    structure = structure.over(array.tensor) if type(array) is Handle else structure
    # A constant of a program may come back from a file.
    is_saved = private.is_exporting() or _is_recording()
    if is_saved and NONE < structure.form <= CHECKED and type(structure.array) is Tensor:
        restored = _dispatch("restore", structure, ())
        if operator.name == "restore":
            return restored
        structure = structure.over(restored[0])
    return _dispatch(operator.name, structure, arguments)


def _unpack(given: Sequence[Any]) -> tuple[Structure, Sequence[Any]]:
    array, form, sizes, ignored, check = given[:5]
    is_listed = len(given) > 5 and isinstance(given[5], (list, tuple))
    arguments = (*given[5], given[6]) if is_listed else given[5:]
    return Structure(array, form, tuple(sizes), None, ignored, check), arguments


def _device_of(structure: Structure, arguments: Sequence[Any]) -> torch.device:
    return next(x.device for x in (*arguments, structure.array) if isinstance(x, Tensor))


def _pack(operator: Operator[...], outputs: Sequence[Any], device: torch.device) -> Any:
    tensors = [
        torch.empty(0, dtype=torch.int32, device=device) if x is None else x for x in outputs
    ]
    if operator is _core.expression:
        return tensors
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def _run_on(
    device: torch.device, operator: Operator[...], structure: Structure, arguments: Sequence[Any]
) -> Any:
    if operator.makes:
        return _pack(operator, reuse.make(operator, structure, arguments, device), device)
    return _pack(
        operator, place_on(device).run(operator, buffers.with_handle(structure), arguments), device
    )


def _run(operator: Operator[...], *given: Any) -> Any:
    structure, arguments = _unpack(given)
    return _run_on(_device_of(structure, arguments), operator, structure, arguments)


def _fake(operator: Operator[...], *given: Any) -> Any:
    reuse.share_in_traces(_library)
    structure, arguments = _unpack(given)
    device = _device_of(structure, arguments)
    kinds = operator.describe(structure, *arguments)
    return _pack(
        operator,
        [k and torch.empty(k[0], dtype=DTYPES[k[1]], device=device) for k in kinds],
        device,
    )


class _Call(Call):
    def run(self, array: Any, inputs: Arrays) -> tuple[Tensor, ...]:
        options = self.options[:1] if self.operator is _core.expression else self.options
        return _dispatch(self.operator.name, self.structure.over(array), (*inputs, *options))

    def batch(self, size: int, dims: Any, array: Any, inputs: Arrays) -> tuple[Any, Any]:
        flags = [dim is not None for dim in dims]
        given = [
            x if d is None else x.movedim(d, 0) for x, d in zip((array, *inputs), dims, strict=True)
        ]
        outputs = None
        if not flags[0]:
            arguments, count = (*given[1:], *self.options), len(inputs)
            outputs = _batching.folded(
                torch,
                self.operator,
                self.structure,
                arguments,
                flags[1:],
                lambda x: self.run(array, x[:count]),
            )
        if outputs is None:
            rows = [
                [x[i] if f else x for x, f in zip(given, flags, strict=True)] for i in range(size)
            ]
            outputs = [*map(torch.stack, zip(*[self.run(x[0], x[1:]) for x in rows], strict=True))]
        nothing = given[flags.index(True)].new_empty(size, 0, dtype=torch.int32)
        return tuple(nothing.clone() if x is None else x for x in outputs), (0,) * len(outputs)


def _differentiate(operator: Operator[...], *given: Any) -> Any:
    structure, arguments = _unpack(given)
    arguments = with_arg(operator.name, structure, arguments)
    inputs, options = arguments[: operator.num_inputs], arguments[operator.num_inputs :]
    count = None
    if operator is _core.expression:
        count = texts.outline(options[0])[1]
        options = texts.saving(options[0], structure, inputs, [x.requires_grad for x in inputs])
    apply: Any = EdgewiseOperator.apply
    outputs = apply(_Call(operator, structure.over(None), options), structure.array, *inputs)
    return _pack(operator, outputs[:count], outputs[0].device)


def _autograd(operator: Operator[...], overload: Any, *given: Any) -> Any:
    structure, arguments = _unpack(given)
    tensors = [x for x in (*arguments, structure.array) if isinstance(x, Tensor)]
    if private.has_tangents() or (
        torch.is_grad_enabled() and any([x.requires_grad for x in tensors])
    ):
        return _differentiate(operator, *given)
    # A compiled program comes this way, and a second dispatch would double its time on the host.
    if direct_place(tensors, tensors[0].device):
        return _run_on(tensors[0].device, operator, structure, arguments)
    with private.below_autograd():
        return overload(*given)


@functools.cache
def _unlisted(inputs: int, outputs: int) -> Any:
    """The operator of expressions without its lists of tensors, which PyTorch's loop over a batch
    of gradients does not take."""
    name, start = f"expression_{inputs}_{outputs}", _core.expression.schema.partition("(")[2]
    listed = "".join(f"Tensor x{i}, " for i in range(inputs)) + "str text"
    results = ", ".join(["Tensor"] * outputs)
    _library.define(f"{name}({start.partition('Tensor[]')[0]}{listed}) -> ({results})")

    def run(*given: Any) -> Any:
        found = _dispatch("expression", *_unpack(given))
        return found if outputs > 1 else found[0]

    _library.impl(name, run, "CompositeImplicitAutograd")
    return getattr(torch.ops.edgewise, name).default


def _for_each_gradient(*given: Any) -> list[Tensor]:
    """Under autograd's `is_grads_batched` and `vectorize`."""
    *fields, inputs, text = given
    found = _unlisted(len(inputs), texts.outline(text)[1])(*fields, *inputs, text)
    return [found] if isinstance(found, Tensor) else list(found)


def _refuse_format_1(*_: Any) -> Any:
    raise FormatError(
        "this program was exported with Edgewise 0.1, which saved no graph in it; export it again"
    )


def _register(operator: Operator[...]) -> None:
    name = f"{operator.name}.v2"
    _library.define(operator.schema, tags=[torch.Tag.pt2_compliant_tag])
    overload = getattr(torch.ops.edgewise, operator.name).v2
    _library.impl(name, functools.partial(_run, operator), "CompositeExplicitAutograd")
    _library.impl(name, functools.partial(_autograd, operator, overload), "Autograd")
    _library.impl(
        name, functools.partial(_differentiate, operator), "FuncTorchDynamicLayerFrontMode"
    )
    # DGL holds its users to versions of PyTorch from before 2.4, where eager calls still work.
    if hasattr(torch.library, "register_fake"):
        torch.library.register_fake(overload, functools.partial(_fake, operator), lib=_library)
    _library.define(f"{operator.name}() ->{operator.schema.partition('->')[2]}")
    _library.impl(operator.name, _refuse_format_1, "CompositeImplicitAutograd")


for _operator in vars(_core).values():
    if type(_operator) is Operator and _operator.is_traceable:
        _register(_operator)
_library.impl("expression.v2", _for_each_gradient, "Batched")
