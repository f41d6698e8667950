"""Graphs from points, and farthest-point sampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from edgewise import _arrays, _core
from edgewise._arrays import as_count, rows_of
from edgewise._dispatch import apply, made
from edgewise._errors import ArgumentError
from edgewise._expr.calls import at_dst, at_edge, at_src
from edgewise._frameworks import never_traced
from edgewise._graph import Graph
from edgewise._ops import gather
from edgewise._structure import GRAPH, NONE, Structure


class Neighbors(NamedTuple):
    """What a search has found, and the arrays that it searched."""

    #: From rows of `pos` to rows of `query`, ordered by destination.
    graph: Graph
    #: [edges, D]: the lattice vectors that move each source, as floats. None without a cell.
    shifts: Any
    pos: Any
    query: Any
    cell: Any
    query_batch: Any

    def vectors(self) -> Any:
        """The expression `pos[src] + shifts @ cell - query[dst]`, with gradients in all three."""
        g, cell = self.graph, self.cell
        vectors = at_src(g, self.pos) - at_dst(g, self.query)
        if cell is None:
            return vectors
        if len(cell.shape) == 3:
            cell = cell[0] if cell.shape[0] == 1 else at_dst(g, gather(cell, self.query_batch))
        return vectors + (at_edge(g, self.shifts)[:, :, None] * cell).sum(1)


def _beside(given: Any, pos: Any) -> Any:
    if given is None or _arrays.is_jax(given):
        return given
    home = _arrays.home_of(pos)
    if _arrays.home_of(given) == home or _arrays.is_jax(pos):
        return given
    return _arrays.move(given, *_arrays.describe(home))


def _floats(given: Any) -> Any:
    array = _arrays.as_array(given)
    array = _arrays.borrow(array) if _arrays.is_foreign(array) else array
    return _arrays.as_floats(array, wide=True) if _arrays.holds_integers(array) else array


def _detached(array: Any) -> Any:
    if _arrays.is_jax(array):
        import jax

        return jax.lax.stop_gradient(array)
    return array.detach() if _arrays.is_torch(array) else array


def _flags(periodic: Any, pos: Any) -> tuple[Any, int]:
    """An array and a mask of bits. Plain values need no array, which would be sent to a GPU."""
    if periodic is None or isinstance(periodic, bool):
        return None, 0 if periodic is False else 7
    is_listed = isinstance(periodic, (tuple, list)) and len(periodic) == pos.shape[-1]
    if is_listed and all([type(x) in (bool, int) for x in periodic]):
        return None, sum([bool(flag) << axis for axis, flag in enumerate(periodic)])
    flags = _arrays.as_array(periodic)
    if len(flags.shape) == 0:
        return None, 7 * bool(flags)
    return _beside(_arrays.as_index((flags != 0) * 1), pos), 7


@never_traced
def _counted(home: Any, inputs: Sequence[Any], options: Sequence[Any]) -> tuple[Graph, Any]:
    wanted = Structure(None, NONE, (0,), home)
    (handle,) = apply(_core.find_neighbors, wanted, *inputs, *options)
    own = made(handle, GRAPH, handle.sizes, home)
    return Graph(own), None if inputs[4] is None else apply(_core.shifts, own, inputs[0])[0]


def _search(
    given: Sequence[Any], radius: float, most: int, loop: bool, metric: str, max_edges: int | None
) -> Neighbors:
    pos = _floats(given[0])
    sources = rows_of("pos", pos)
    query, cell = _beside(_floats(given[1]), pos), _floats(given[4])
    batch, query_batch = [_beside(_arrays.as_index(x), pos) for x in given[2:4]]
    if cell is not None:
        cell = _beside(_arrays.as_floats(cell, wide=_arrays.dtype_name(pos) == "float64"), pos)
    elif given[5] is not None:
        raise ArgumentError("periodic is given, but there is no cell")
    flags, axes = _flags(given[5], pos)
    inputs = [_detached(x) for x in (pos, query, batch, query_batch, cell, flags)]
    options = radius, most, axes, int(loop), metric
    rows = sources if query is None else rows_of("query", query)
    if max_edges is None and radius < 0 and batch is None and cell is None:
        max_edges = rows * min(most, max(sources - (query is None and not loop), 0))
    home = _arrays.home_of(pos)
    if max_edges is None:
        graph, shifts = _counted(home, inputs, options)
    else:
        sizes = sources, rows, max_edges
        wanted = Structure(None, NONE, sizes, home)
        shifts, array = apply(_core.pad_neighbors, wanted, *inputs, *options)
        graph, shifts = Graph(made(array, GRAPH, sizes, home)), None if cell is None else shifts
    ends = (pos, batch) if query is None else (query, query_batch)
    return Neighbors(graph, shifts, pos, ends[0], cell, ends[1])


def radius_graph(
    pos: Any,
    r: float,
    *,
    query: Any = None,
    batch: Any = None,
    query_batch: Any = None,
    cell: Any = None,
    periodic: Any = None,
    loop: bool = False,
    max_neighbors: int | None = None,
    max_edges: int | None = None,
) -> Neighbors:
    """An edge from each row of `pos`, [S, D], to each row of `query` that is nearer than `r`.

    `batch` gives each point's system, and is sorted. `cell` is [D, D] or [systems, D, D], with a
    lattice vector in each row, and `periodic` a flag for each vector. Without a `query`, `loop`
    keeps a point's edge to itself with no shift. `max_neighbors` keeps the nearest. With
    `max_edges` the graph is padded to that size, and can be captured or compiled.
    """
    radius = float(r)
    if not radius >= 0:
        raise ArgumentError(f"r is {r}, but must be 0 or more")
    most = -1 if max_neighbors is None else as_count("max_neighbors", max_neighbors)
    room = None if max_edges is None else as_count("max_edges", max_edges)
    given = pos, query, batch, query_batch, cell, periodic
    return _search(given, radius, most, loop, "euclidean", room)


def knn_graph(
    pos: Any,
    k: int,
    *,
    query: Any = None,
    batch: Any = None,
    query_batch: Any = None,
    cell: Any = None,
    periodic: Any = None,
    loop: bool = False,
    metric: Literal["euclidean", "cosine"] = "euclidean",
    max_edges: int | None = None,
) -> Neighbors:
    """An edge to each row of `query` from each of the `k` nearest rows of `pos`, nearest first.

    Ties go to the lower row. The other arguments are as for `radius_graph`.
    """
    room = None if max_edges is None else as_count("max_edges", max_edges)
    given = pos, query, batch, query_batch, cell, periodic
    return _search(given, -1.0, as_count("k", k), loop, metric, room)


def farthest_points(pos: Any, count: Any, *, batch: Any = None, start: Any = None) -> Any:
    """Rows of `pos`, system by system, each as far as can be from those before it.

    Each system gives `count` points, or all that it has. That may be a number for each. `start`
    has the row that each begins with, by default its first.
    """
    pos = _detached(_floats(pos))
    is_shared = not isinstance(count, (tuple, list)) and not getattr(count, "ndim", 0)
    batch, counts, start = [
        _beside(_arrays.as_index(x), pos) for x in (batch, None if is_shared else count, start)
    ]
    start = start if start is None or start.shape else start.reshape(1)
    systems = 1
    if counts is not None:
        found = _arrays.to_numpy(counts)
        systems, count = len(found), np.max(found, initial=0)
        as_count("a count", np.min(found, initial=0))
    elif batch is not None and rows_of("batch", batch):
        systems = as_count("the last of batch", batch[-1]) + 1
    sizes = systems, min(as_count("count", count), rows_of("pos", pos))
    wanted = Structure(None, NONE, sizes[batch is None :], _arrays.home_of(pos))
    (taken,) = apply(_core.farthest_points, wanted, pos, batch, start, counts)
    return taken if batch is None else taken[taken != -1]
