"""What an operation runs over, in a form that a compiler can trace: an array and some integers."""

from __future__ import annotations

from typing import Any, NamedTuple

# What a structure's array is: nothing, the token of a graph or of an Index, or a raw index.
NONE, GRAPH, TRANSPOSED, CHECKED, INDEX, OFFSETS = range(6)
# As ew_check.
IMMEDIATE, DEFERRED, LATE = range(3)


class Structure(NamedTuple):
    array: Any
    form: int
    #: Sources, destinations and edges; or rows and groups.
    sizes: tuple[int, ...]
    ignored: int | None = None
    #: Unless IMMEDIATE, it goes before the thread's own mode.
    check: int = IMMEDIATE


def transposed(graph: Structure) -> Structure:
    sources, destinations, edges = graph.sizes
    return Structure(graph.array, GRAPH + TRANSPOSED - graph.form, (destinations, sources, edges))
