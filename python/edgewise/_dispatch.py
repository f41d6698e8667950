"""Sends an operator to the framework of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ParamSpec

from edgewise import _arrays, _core, _frameworks, _numpy
from edgewise._arrays import TORCH_MARK, OnJax, is_foreign, is_jax
from edgewise._core import Handle, Operator
from edgewise._place import Place, wait_for_gpus
from edgewise._structure import Structure, Unchecked

P = ParamSpec("P")


def apply(
    operator: Operator[P], structure: Structure, *arguments: P.args, **_: P.kwargs
) -> tuple[Any, ...]:
    """Takes its inputs and its options by position, and returns its outputs."""
    if type(structure.array) is Unchecked:
        structure = checked(structure)
    inputs: Sequence[Any] = arguments[: operator.num_inputs]
    outputs: tuple[Any, ...]
    first: Any = None
    for given in inputs:
        if given is None:
            continue
        if hasattr(given, TORCH_MARK):
            outputs = _frameworks.torch.apply(operator, structure, arguments, given.device)
            return outputs
        first = given if first is None or is_jax(given) else first
    home = structure.home if first is None else _arrays.home_of(first)
    if hasattr(home, "type"):
        outputs = _frameworks.torch.apply(operator, structure, arguments, home)
    elif isinstance(home, OnJax) or (is_jax(structure.array) and home is None):
        outputs = _frameworks.jax.apply(operator, structure, arguments, home)
    elif any(map(is_foreign, inputs)):
        outputs = _apply_borrowed(operator, structure, arguments, first)
    else:
        adopted = (*map(_adopt, inputs), *arguments[len(inputs) :])
        outputs = _place_of(home).run(operator, structure.over(_adopt(structure.array)), adopted)
    return outputs


def checked(structure: Structure) -> Structure:
    """With a buffer that has been restored. What a tracer restores is not kept."""
    held: Unchecked = structure.array
    if held.handle is not None:
        return structure.over(held.handle)
    restored = held.make() if held.make else apply(_core.restore, structure.over(held.buffer))[0]
    if type(restored) is Handle:
        held.handle = restored
    return made(restored, structure.form, structure.sizes, structure.home)


def handled(structure: Structure) -> Structure:
    """With a Handle, as a graph needs that an operator takes besides its subject."""
    if type(structure.array) in (Handle, Unchecked):
        return structure if type(structure.array) is Handle else checked(structure)
    return structure.over(apply(_core.restore, structure)[0])


def made(array: Any, form: int, sizes: tuple[int, ...], home: Any) -> Structure:
    """Of what an operator has made: a Handle, or under a tracer a buffer."""
    return Structure(array, form, sizes, home if type(array) is Handle else _arrays.home_of(array))


def make_graphs(calls: Sequence[tuple[Any, ...]]) -> Sequence[Any]:
    """`make_graph` with each structure and its arguments; in one call if they share a GPU."""
    place, pairs = None, [call[4] for call in calls]
    if pairs and all(_arrays.is_torch(x) and x.device == pairs[0].device for x in pairs):
        place = _frameworks.torch.direct_place(pairs, pairs[0].device)
    elif pairs and all(isinstance(_arrays.home_of(x), int) for x in pairs):
        place = _place_of(_arrays.home_of(pairs[0]))
    if place is None or place.context().stages:
        return [apply(_core.make_graph, *call)[0] for call in calls]
    return _core.make_graphs(place.context(), tuple(calls))


def _apply_borrowed(
    operator: Operator[...], structure: Structure, arguments: Sequence[Any], first: Any
) -> tuple[Any, ...]:
    borrowed = [_arrays.borrow(x) if is_foreign(x) else x for x in arguments]
    outputs = apply(operator, structure, *borrowed)
    # Their framework does not know of this stream, and could reuse a temporary's memory.
    if any(is_foreign(x) and x.__dlpack_device__()[0] != 1 for x in arguments):
        wait_for_gpus()
    if not is_foreign(first) or not hasattr(first, "__array_namespace__"):
        return outputs
    give_back = first.__array_namespace__().from_dlpack
    return tuple(give_back(out) if hasattr(out, "shape") else out for out in outputs)


def _place_of(home: int | None) -> Place:
    place: Place = _numpy.HOST if home is None else _frameworks.cupy.place_on(home)
    return place


def _adopt(array: Any) -> Any:
    if array is None or type(array) is Handle or isinstance(_arrays.home_of(array), int):
        return array
    on_gpu = _arrays.describe(_arrays.home_of(array))[1] != "cpu"
    return _frameworks.cupy.adopt(array) if on_gpu else _numpy.adopt(array)
