"""Graphs and indices as pytrees.

The home of a traced one is where its buffer was written: "" in this program, else a device, or
UNCHECKED. JAX moves arrays unasked, so a program restores any that is not from its own platform.
"""

from __future__ import annotations

import contextlib
import dataclasses
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from edgewise import _core
from edgewise._arrays import OnJax, is_jax
from edgewise._core import Handle
from edgewise._dispatch import checked
from edgewise._errors import FormatError
from edgewise._graph import Graph
from edgewise._index import Index
from edgewise._jax.place import default_device, home_of, is_traced, name_of, place_on, put, run
from edgewise._structure import CHECKED, Structure, Unchecked

UNCHECKED = OnJax("unchecked")


def with_buffer(structure: Structure) -> Structure:
    """Of a Handle. One of NumPy's goes to the default device."""
    handle: Any = structure.array
    if not hasattr(handle, "jax"):
        name = handle.place.name.replace("hip", "cuda")
        wanted = name_of(default_device()) if structure.home is None else name
        if name == "cpu":
            buffer = put(place_on(name).run(_core.store, structure, ())[0], wanted)
        else:
            buffer = run(_core.store, structure, (), (), OnJax(name))[0]
        if wanted != name:
            moved = run(_core.restore, structure.over(buffer), (), (), OnJax(wanted))[0]
            buffer = run(_core.store, structure.over(moved), (), (), OnJax(wanted))[0]
        handle.jax = buffer
    return structure._replace(array=handle.jax, home=home_of(handle.jax))


@dataclasses.dataclass(frozen=True)
class _Static:
    form: int
    sizes: tuple[int, ...]
    home: OnJax
    #: Spares a check where the very same leaf comes back.
    origin: Any = dataclasses.field(compare=False, repr=False)


def _flatten(given: Any) -> tuple[list[Any], _Static]:
    own = given._structure
    if type(own.array) is Unchecked and own.home != UNCHECKED:
        with contextlib.suppress(FormatError):
            own = checked(own)
    if type(own.array) is Unchecked:
        return [own.array.buffer], _Static(own.form, own.sizes, UNCHECKED, None)
    if type(own.array) is not Handle:
        return [own.array], _Static(
            own.form, own.sizes, own.home if is_jax(own.array) else UNCHECKED, None
        )
    leaf, _, _, home, _, _ = with_buffer(own)
    return [leaf], _Static(own.form, own.sizes, home, (weakref.ref(own.array), own.home))


def _unflatten(static: _Static, leaves: Sequence[Any]) -> Any:
    (leaf,) = leaves
    handle, home = (static.origin[0](), static.origin[1]) if static.origin else (None, None)
    if handle and handle.jax is leaf:
        array = handle
    elif is_traced(leaf):
        array, home = Unchecked(leaf) if static.home == UNCHECKED else leaf, static.home
    elif isinstance(leaf, (np.ndarray, jax.Array)) and leaf.ndim == 1:
        array, home = Unchecked(leaf), home_of(leaf) if is_jax(leaf) else None
    else:
        array, home = Unchecked(leaf), UNCHECKED
    made: Any = object.__new__(Index if static.form == CHECKED else Graph)
    made._structure = Structure(array, static.form, static.sizes, home)
    return made


for _kind in (Graph, Index):
    jax.tree_util.register_pytree_node(_kind, _flatten, _unflatten)
