"""PyTorch's tensors. A call takes the shortest of three ways that serves it: straight to the
library, through an autograd function, or through a registered operator, which tracers see."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Size, Tensor

from edgewise._core import Handle, Operator
from edgewise._errors import ArgumentError
from edgewise._expr import texts
from edgewise._expr.value import Expression
from edgewise._gradients import ATTENTION, RULES, with_arg
from edgewise._structure import CHECKED, Structure
from edgewise._torch import autograd, buffers, graphs, library, private
from edgewise._torch.grouped import products
from edgewise._torch.place import direct_place, place_on
from edgewise._torch.private import autocasts, is_inside_function, version_of
from edgewise._torch.tensors import (
    adopt,
    autocast,
    autocast_dtype,
    dtype_named,
    fresh_seed,
    given_seed,
    kept,
    name_of,
    plain_index,
    promoted,
    promoted_heads,
    sparse_parts,
    wait_for_stream,
)

__all__ = [
    "Size",
    "adopt",
    "apply",
    "autocast_dtype",
    "direct_place",
    "dtype_named",
    "fresh_seed",
    "given_seed",
    "graphs",
    "is_compiling",
    "is_dynamo_compiling",
    "is_grad_enabled",
    "is_inside_function",
    "matmul",
    "name_of",
    "plain_index",
    "products",
    "sparse_parts",
    "version_of",
    "wait_for_stream",
]

#: How many of its first inputs autocast applies to.
_CAST = {"matmul": 3, "relational_conv": 2}
is_compiling, is_grad_enabled = torch.compiler.is_compiling, torch.is_grad_enabled
is_dynamo_compiling, matmul = torch.compiler.is_dynamo_compiling, torch.matmul
private.constant(texts.composed)
private.constant(texts.reduced)
for _entry in (Expression.__torch_function__, Expression._call, Expression._fall_back):
    private.never_compile_alone(_entry)
_disabled = functools.cache(lambda function: torch.compiler.disable(function))


def untraced(function: Callable[..., Any]) -> Any:
    """The compiler may skip a frame and still trace those below it."""
    if torch.compiler.is_compiling():
        return torch.compiler.disable(function)
    return _disabled(function) if private.has_compiler() else function


def apply(
    operator: Operator[...], structure: Structure, arguments: Sequence[Any], device: torch.device
) -> tuple[Any, ...]:
    """Each test here is a good part of a microsecond, so the usual call meets few."""
    count, array = operator.num_inputs, structure[0]
    inputs = arguments[:count]
    if autocasts():
        place = None
    elif type(array) is Handle or array is None:
        place = direct_place(inputs, device)
    else:
        place = direct_place((array, *inputs), device) if structure.form > CHECKED else None
    if place is None:
        return _apply_in_general(operator, structure, inputs, arguments[count:], device)
    for x in inputs:
        if x is not None and x.requires_grad and torch.is_grad_enabled():
            return autograd.record(operator, place, structure, arguments)
    outputs: tuple[Any, ...] = place.run(operator, structure, arguments)
    return outputs


def _converted(name: str, inputs: tuple[Any, ...], device: torch.device) -> Sequence[Any]:
    if name in _CAST:
        return autocast(inputs, _CAST[name], device)
    if name in ("spmm", "sddmm"):
        return promoted(inputs)
    return promoted_heads(inputs) if name in ATTENTION else inputs


def _apply_in_general(
    operator: Operator[...],
    structure: Structure,
    inputs: Sequence[Any],
    options: Sequence[Any],
    device: torch.device,
) -> tuple[Any, ...]:
    name = operator.name
    wants_gradient = torch.is_grad_enabled() and any(
        isinstance(x, Tensor) and x.requires_grad for x in inputs
    )
    take = kept if wants_gradient else adopt
    inputs = tuple([take(x) for x in inputs])
    inputs = _converted(name, inputs, device) if autocasts() else inputs
    array = take(structure.array) if structure.form > CHECKED else adopt(structure.array)
    structure, arguments = structure.over(array), (*inputs, *options)
    place = direct_place(inputs if type(array) is Handle else (array, *inputs), device)
    if place is None and operator.is_traceable:
        needs_arg = wants_gradient and name in RULES
        return library.call(
            operator, structure, with_arg(name, structure, arguments) if needs_arg else arguments
        )
    if place is None and name == "prepare":
        return ()
    if place is None and buffers.is_traced():
        raise ArgumentError(f"{name} cannot be traced, since only running it tells its sizes")
    place, structure = place or place_on(device), buffers.with_handle(structure)
    if wants_gradient:
        return autograd.record(operator, place, structure, arguments)
    return tuple(place.run(operator, structure, arguments))
