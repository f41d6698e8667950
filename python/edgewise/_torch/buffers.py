"""Graphs and indices as tensors.

A tracer gets a graph's buffer, which says all that an operator needs. A buffer that comes straight
from a Handle also has a link to it, through which an operator finds the rest: that the edges are in
order, a schedule, the plans of types. A copy has none, and gives the same results.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from edgewise._core import Handle
from edgewise._frameworks import never_traced
from edgewise._graph import Graph
from edgewise._index import Index
from edgewise._structure import CHECKED, NONE, Structure, Unchecked
from edgewise._torch import private
from edgewise._torch.place import place_on


class _Link:
    def __init__(self, follow: Callable[[], Handle | None]) -> None:
        self.follow = follow

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved or copied tensor gets False in its place."""
        return bool, ()


def link(buffer: Any, follow: Callable[[], Handle | None]) -> Tensor:
    buffer.edgewise_link = _Link(follow)
    linked: Tensor = buffer
    return linked


def linked(buffer: Any) -> Handle | None:
    own = getattr(buffer, "edgewise_link", None)
    return own.follow() if own and not private.is_inductors_stream(buffer.device) else None


def with_handle(structure: Structure) -> Structure:
    handle = linked(structure.array) if NONE < structure.form <= CHECKED else None
    return structure.over(handle) if handle else structure


def is_traced() -> bool:
    return bool(torch.compiler.is_compiling() or private.is_tracing() or private.is_symbolic())


@never_traced
def buffer_of(handle: Any) -> Tensor:
    """Moves the graph into the tensor that `Handle.tensor` gives from then on."""
    device = torch.device(handle.place.name.replace("hip", "cuda"))
    stream = torch.cuda.current_stream(device) if device.type == "cuda" else None

    def move() -> Any:
        with torch.inference_mode(False), torch.cuda.stream(stream):
            return place_on(device).move(handle)

    # No mode, transform or tracer watches another thread.
    if is_traced() or private.count_modes() or private.is_transformed():
        with ThreadPoolExecutor(1) as unobserved:
            moved, lasts = unobserved.submit(move).result()
    else:
        moved, lasts = move()
    if lasts:
        handle.torch = link(moved, weakref.ref(handle))
    buffer: Tensor = moved
    return buffer


def _flatten(given: Graph | Index) -> tuple[list[Any], tuple[int, ...]]:
    array, form, sizes = given._structure[:3]
    if type(array) is Unchecked:
        array = array.buffer if array.handle is None else array.handle
    return [array.tensor if type(array) is Handle else array], (form, *sizes)


def _unflatten(leaves: Iterable[Any], context: Sequence[int]) -> Any:
    (leaf,) = leaves
    made: Any = object.__new__(Index if context[0] == CHECKED else Graph)
    handle = None if torch.compiler.is_compiling() else linked(leaf)
    home = getattr(leaf, "device", None)
    made._structure = Structure(handle or Unchecked(leaf), context[0], tuple(context[1:]), home)
    return made


def _flatten_with_keys(given: Graph | Index) -> tuple[list[Any], tuple[int, ...]]:
    leaves, context = _flatten(given)
    return [(private.sequence_key(0), leaves[0])], context


for _kind in (Graph, Index):
    private.register_pytree(
        _kind,
        _flatten,
        _unflatten,
        serialized_type_name=f"edgewise.{_kind.__name__}",
        to_dumpable_context=list,
        from_dumpable_context=tuple,
        flatten_with_keys_fn=_flatten_with_keys,
    )
if hasattr(torch.serialization, "add_safe_globals"):
    torch.serialization.add_safe_globals([Graph, Index])
