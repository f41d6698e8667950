"""Sends a primitive to the framework of its inputs."""

from __future__ import annotations

from typing import Any

import edgewise
from edgewise import _arrays, _numpy, _tokens
from edgewise._place import Place
from edgewise._primitives import PRIMITIVES
from edgewise._structure import CHECKED, Structure


def apply(
    name: str,
    structure: Structure,
    inputs: tuple[Any, ...] = (),
    options: tuple[Any, ...] = (),
    home: _arrays.Home = None,
) -> tuple[Any, ...]:
    """Returns its outputs. `home` decides where they go if there is no input."""
    first: Any = None
    for given in inputs:
        if given is None:
            continue
        if hasattr(given, _arrays.TORCH_MARK):
            return edgewise._torch.apply(name, structure, inputs, options, given.device)
        first = given if first is None else first
    if first is None and hasattr(home, "type"):
        return edgewise._torch.apply(name, structure, inputs, options, home)
    if any(_arrays.is_foreign(given) for given in inputs):
        borrowed = tuple(_arrays.borrow(x) if _arrays.is_foreign(x) else x for x in inputs)
        outputs = apply(name, structure, borrowed, options)
        if not _arrays.is_foreign(first) or not hasattr(first, "__array_namespace__"):
            return outputs
        return tuple(None if out is None else _arrays.give_back(out, first) for out in outputs)
    place = _place_of(home if first is None else _arrays.home_of(first))
    if structure.form > CHECKED:
        structure = structure._replace(array=_adopt(structure.array))
    outputs = place.run(name, structure, tuple(_adopt(x) for x in inputs), options)
    if PRIMITIVES[name].makes:
        _tokens.number(outputs[-1])
    return outputs


def _place_of(home: int | None) -> Place:
    if home is None:
        return _numpy.HOST
    from edgewise._cupy import place_on

    return place_on(home)


def _adopt(array: Any) -> Any:
    if _arrays.is_torch(array) and array.is_cuda:
        import cupy

        return cupy.from_dlpack(array)
    return (
        array if array is None or isinstance(_arrays.home_of(array), int) else _numpy.adopt(array)
    )
