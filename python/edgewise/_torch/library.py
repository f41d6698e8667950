"""Each primitive as an operator in torch.ops.edgewise, for compilers and other tracers.

All have one shape: the inputs, then a structure, the options and the device of the results. An
output that is not wanted is an empty tensor.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from edgewise._primitives import ATTENTION, PRIMITIVES
from edgewise._structure import Structure
from edgewise._torch import autograd
from edgewise._torch.place import DTYPES, place_on

# The size of what these make is known only once they have run.
_UNTRACEABLE = ("coalesce", "remove_self_loops", "make_symmetric")
_TAIL = (
    "Tensor? subject, int form, SymInt[] sizes, SymInt? ignored, int check, "
    "int[] options, Device device"
)
_TAIL_LENGTH = _TAIL.count(",") + 1

_library = torch.library.Library("edgewise", "DEF")


def _unpack(
    arguments: Sequence[Any],
) -> tuple[Structure, tuple[Any, ...], tuple[int, ...], torch.device]:
    *inputs, subject, form, sizes, ignored, check, options, device = arguments
    return (
        Structure(subject, form, tuple(sizes), ignored, check),
        tuple(inputs),
        tuple(options[:-1]),
        device,
    )


def _pack(outputs: Sequence[Tensor | None], device: torch.device) -> Any:
    tensors = tuple(
        torch.empty(0, dtype=torch.int32, device=device) if output is None else output
        for output in outputs
    )
    return tensors[0] if len(tensors) == 1 else tensors


def _register(name: str) -> None:
    primitive = PRIMITIVES[name]

    def run(*arguments: Any) -> Any:
        structure, inputs, options, device = _unpack(arguments)
        if forward_ad._current_level >= 0 and name in autograd.RULES:
            raise NotImplementedError("Edgewise has no forward-mode derivatives; use backward mode")
        place = place_on(device)
        assert place is not None
        return _pack(place.run(name, structure, inputs, options), device)

    def fake(*arguments: Any) -> Any:
        structure, inputs, options, device = _unpack(arguments)
        outputs = [
            torch.empty(output[0], dtype=DTYPES.get(output[1], output[1]), device=device)
            if output
            else None
            for output in primitive.plan(structure.sizes, inputs, options)
        ]
        if primitive.makes:
            outputs.append(torch.empty(1, dtype=torch.int64, device="cpu"))
        return _pack(outputs, device)

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        structure, values, options, _ = _unpack(inputs)
        outputs = output if isinstance(output, tuple) else (output,)
        autograd.remember(ctx, name, structure, values, options, outputs, traced=True)
        if name in ATTENTION:
            ctx.mark_non_differentiable(outputs[2])

    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        return (*autograd.differentiate(ctx, grads), *[None] * _TAIL_LENGTH)

    inputs = "".join(f"Tensor? {argument}, " for argument in primitive.inputs)
    returns = ", ".join(["Tensor"] * (len(primitive.outputs) + primitive.makes))
    # Inductor's own CUDA graphs allow no memory that outlives a call and is not an output.
    tags = [
        getattr(torch.Tag, tag)
        for tag in ("pt2_compliant_tag", "cudagraph_unsafe")
        if hasattr(torch.Tag, tag)
    ]
    tail = _TAIL.replace("int[] options", "Scalar[] options") if primitive.has_floats else _TAIL
    _library.define(f"{name}({inputs}{tail}) -> ({returns})", tags=tags)
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"edgewise::{name}", fake, lib=_library)
    if name in autograd.RULES:
        torch.library.register_autograd(
            f"edgewise::{name}", backward, setup_context=setup_context, lib=_library
        )


# DGL holds its users to versions of PyTorch from before 2.4, where eager calls still work.
for _name in PRIMITIVES:
    if _name != "prepare" and hasattr(torch.library, "register_fake"):
        _register(_name)


def call(
    name: str,
    structure: Structure,
    inputs: tuple[Any, ...],
    options: tuple[Any, ...],
    device: torch.device,
) -> tuple[Any, ...]:
    if name == "prepare":
        return ()
    if name in _UNTRACEABLE and torch.compiler.is_compiling():
        torch._dynamo.graph_break()
    subject, form, sizes, ignored, check = structure
    # PyTorch would take an empty list of options for one of tensors.
    result = getattr(torch.ops.edgewise, name)(
        *inputs, subject, form, list(sizes), ignored, check, [*options, 0], device
    )
    return (result,) if isinstance(result, Tensor) else tuple(result)
