"""What an operation runs over, in a form that a compiler can trace: an array and some integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

# As ew_form, ew_check and ew_dtype.
NONE, GRAPH, TRANSPOSED, CHECKED, INDEX, OFFSETS = range(6)
IMMEDIATE, DEFERRED, LATE = range(3)
DTYPES = ("", "float32", "float64", "float16", "bfloat16", "int32", "int64")


class Structure(NamedTuple):
    #: A raw index or raw offsets. Or, for a graph or an Index: a Handle, a buffer, or an Unchecked.
    array: Any
    form: int
    #: Sources, destinations, edges and any types; or rows and groups.
    sizes: tuple[int, ...]
    #: Where results go if no input says; see _arrays.py.
    home: Any = None
    ignored: int | None = None
    #: Unless IMMEDIATE, it goes before the thread's own mode.
    check: int = IMMEDIATE

    def over(self, array: Any) -> Structure:
        return Structure(array, self.form, self.sizes, self.home, self.ignored, self.check)


class Unchecked:
    """A buffer that may be from a file or from another device, or else what will `make` a graph;
    and its Handle once there is one."""

    def __init__(self, buffer: Any, make: Callable[[], Any] | None = None) -> None:
        self.buffer, self.make = buffer, make
        self.handle: Any = None


def transposed(graph: Structure) -> Structure:
    array, form, sizes, home, _, _ = graph
    return Structure(array, GRAPH + TRANSPOSED - form, (sizes[1], sizes[0]) + sizes[2:], home)
