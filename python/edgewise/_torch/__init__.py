"""PyTorch's tensors. A call takes the shortest of three ways that serves it: straight to the
library, through an autograd function, or through a registered operator, which tracers see."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from edgewise import _tokens
from edgewise._primitives import ATTENTION, PRIMITIVES
from edgewise._structure import CHECKED, Structure
from edgewise._torch import autograd, library
from edgewise._torch.place import place_on
from edgewise._torch.tensors import (
    adopt,
    autocast,
    fresh_seed,
    kept,
    plain_index,
    promoted,
    promoted_heads,
    sparse_parts,
    wait_for_stream,
)

__all__ = ["adopt", "apply", "fresh_seed", "plain_index", "sparse_parts", "wait_for_stream"]

_PLAIN = (Tensor, torch.nn.Parameter)
#: How many of its first inputs autocast applies to.
_CAST = {"matmul": 3, "relational_conv": 2}
_is_compiling = torch.compiler.is_compiling
_count_modes = torch._C._len_torch_dispatch_stack
_is_tracing = torch._C._is_tracing


def apply(
    name: str,
    structure: Structure,
    inputs: tuple[Any, ...],
    options: tuple[Any, ...],
    device: torch.device,
) -> tuple[Any, ...]:
    """Each test here is a good part of a microsecond, so the usual call meets few."""
    if name in _CAST and torch._C._is_any_autocast_enabled():
        inputs = autocast(inputs, _CAST[name], device)
    if _is_compiling() or _count_modes() or _is_tracing():
        return _apply_in_general(name, structure, inputs, options, device, False)
    wants_gradient = False
    dtype = None
    for x in inputs:
        if x is None:
            continue
        if (
            type(x) not in _PLAIN
            or x.layout is not torch.strided
            or x.is_neg()
            or x._is_zerotensor()
        ):
            return _apply_in_general(name, structure, inputs, options, device, True)
        if dtype is not None and x.dtype is not dtype and torch._C._is_any_autocast_enabled():
            return _apply_in_general(name, structure, inputs, options, device, True)
        dtype = x.dtype
        wants_gradient = wants_gradient or x.requires_grad
    place = place_on(device)
    if place is None or dtype is None or type(structure.array) is not Tensor:
        return _apply_in_general(name, structure, inputs, options, device, True)
    if (wants_gradient and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
        return autograd.record(name, place, structure, inputs, options)
    return place.run(name, structure, inputs, options)


def _apply_in_general(
    name: str,
    structure: Structure,
    inputs: tuple[Any, ...],
    options: tuple[Any, ...],
    device: torch.device,
    unobserved: bool,
) -> tuple[Any, ...]:
    wants_gradient = torch.is_grad_enabled() and any(
        isinstance(x, Tensor) and x.requires_grad for x in inputs
    )
    take = kept if wants_gradient else adopt
    inputs = tuple([take(x) for x in inputs])
    if name in ("spmm", "sddmm") and torch._C._is_any_autocast_enabled():
        inputs = promoted(inputs)
    if name in ATTENTION and torch._C._is_any_autocast_enabled():
        inputs = promoted_heads(inputs)
    array, form, sizes, ignored, check = structure
    structure = Structure(
        take(array) if form > CHECKED else adopt(array), form, sizes, ignored, check
    )
    plain = unobserved and all(x is None or type(x) in _PLAIN for x in (*inputs, structure.array))
    place = place_on(device) if plain else None
    if place is None:
        options = autograd.with_arg(name, structure, options) if wants_gradient else options
        outputs = library.call(name, structure, inputs, options, device)
    elif wants_gradient or forward_ad._current_level >= 0:
        outputs = autograd.record(name, place, structure, inputs, options)
    else:
        outputs = place.run(name, structure, inputs, options)
    if not _is_compiling() and PRIMITIVES[name].makes and type(outputs[-1]) is Tensor:
        _tokens.number(outputs[-1])
    return outputs
