"""The operations. S counts sources, T destinations and E edges.

Operands have the same rank, and an axis after the first may be 1. Edge data may also be a vector.
"""

from __future__ import annotations

from typing import Any, Literal, TypeVar, cast, overload

from edgewise import _core
from edgewise._arrays import as_array, as_edge_data, rows_of
from edgewise._dispatch import apply
from edgewise._errors import ArgumentError
from edgewise._expr.value import Expression
from edgewise._graph import Graph
from edgewise._index import by_index, by_offsets
from edgewise._structure import Structure, transposed

Array = TypeVar("Array")
Op = Literal["mul", "add", "sub", "div", "copy"]
Reduce = Literal["sum", "mean", "max", "min"]
GroupReduce = Literal[Reduce, "logsumexp"]


def choice(name: str, given: str, choices: tuple[str, ...]) -> int:
    if given not in choices:
        raise ArgumentError(f"{name} is {given!r}, but must be one of {', '.join(choices)}")
    return choices.index(given)


def edges_of(graph: Graph) -> Structure:
    if not isinstance(graph, Graph):
        raise TypeError(f"expected an edgewise.Graph, got {type(graph).__name__}")
    return graph._structure


@overload
def spmm(
    g: Graph,
    x: Array | None,
    edge_data: Array | None = None,
    *,
    op: Op = "mul",
    reduce: Reduce = "sum",
    return_arg: Literal[False] = False,
) -> Array: ...
@overload
def spmm(
    g: Graph,
    x: Array | None,
    edge_data: Array | None = None,
    *,
    op: Op = "mul",
    reduce: Reduce = "sum",
    return_arg: Literal[True],
) -> tuple[Array, Array]: ...
def spmm(
    g: Graph,
    x: Any,
    edge_data: Any = None,
    *,
    op: Op = "mul",
    reduce: Reduce = "sum",
    return_arg: bool = False,
) -> Any:
    """out[v] = reduce over the edges e from u to v of `x[u] op edge_data[e]`, or of either alone.

    [S, ...] and [E, ...] give [T, ...]. A destination without edges gets 0. With `return_arg`, max
    and min also give the winning edge's id, the lowest among equals, or -1.
    """
    x = as_array(x)
    data = None if edge_data is None else as_edge_data(edge_data, x)
    results = apply(_core.spmm, edges_of(g), x, data, reduce, op, 64 if return_arg else 0)
    return results if return_arg else results[0]


def sddmm(
    g: Graph,
    *,
    x_src: Array | None = None,
    x_dst: Array | None = None,
    edge_data: Array | None = None,
    op: Literal[Op, "dot"] = "dot",
    swap: bool = False,
) -> Array:
    """out[e] = `op` of two of `x_src[u]`, `x_dst[v]` and `edge_data[e]`, or a copy of one.

    They apply in that order, unless `swap`. "dot" sums over the last axis and drops it.
    """
    x_src, x_dst = as_array(x_src), as_array(x_dst)
    data = as_edge_data(edge_data, x_dst if x_src is None else x_src)
    out: Array = apply(_core.sddmm, edges_of(g), x_src, x_dst, data, op, int(swap))[0]
    return out


def _softmax(groups: Structure, x: Array, log: bool) -> Array:
    rows_of("x", x)
    out: Array = apply(_core.softmax, groups, x, int(log))[0]
    return out


def edge_softmax(
    g: Graph, logits: Array, *, by: Literal["dst", "src"] = "dst", log: bool = False
) -> Array:
    """Softmax of [E, ...] over the edges of each node. A group of only -inf gives zeros.

    Of an expression it is an expression.
    """
    edges = transposed(edges_of(g)) if choice("by", by, ("dst", "src")) else edges_of(g)
    out: Any
    if isinstance(logits, Expression):
        out = logits._softmax(edges_of(g), by, log)
    else:
        out = _softmax(edges, as_array(logits), log)
    return cast(Array, out)


def segment_softmax(x: Array, offsets: Any, *, log: bool = False) -> Array:
    """Softmax over the rows of each segment."""
    x = as_array(x)
    return _softmax(by_offsets(offsets, rows_of("x", x)), x, log)


def scatter_softmax(
    x: Array,
    index: Any,
    size: int | None = None,
    *,
    log: bool = False,
    ignore_index: int | None = None,
) -> Array:
    """Softmax over the rows that share an index. Rows in no group get 0."""
    x = as_array(x)
    return _softmax(by_index(index, size, ignore_index), x, log)


def _reduce(groups: Structure, x: Any, reduce: str, return_arg: bool) -> Any:
    rows_of("x", x)
    results = apply(_core.scatter, groups, x, reduce, 64 if return_arg else 0)
    return results if return_arg else results[0]


@overload
def segment_reduce(
    x: Array, offsets: Any, *, reduce: GroupReduce = "sum", return_arg: Literal[False] = False
) -> Array: ...
@overload
def segment_reduce(
    x: Array, offsets: Any, *, reduce: GroupReduce = "sum", return_arg: Literal[True]
) -> tuple[Array, Array]: ...
def segment_reduce(
    x: Any, offsets: Any, *, reduce: GroupReduce = "sum", return_arg: bool = False
) -> Any:
    """out[g] = reduce over `x[offsets[g]:offsets[g + 1]]`. Offsets rise from 0 to `len(x)`.

    An empty segment gives 0, or -inf for logsumexp. The arg of max and min is a row, or -1.
    """
    x = as_array(x)
    return _reduce(by_offsets(offsets, rows_of("x", x)), x, reduce, return_arg)


@overload
def scatter(
    x: Array,
    index: Any,
    size: int | None = None,
    *,
    reduce: GroupReduce = "sum",
    return_arg: Literal[False] = False,
    ignore_index: int | None = None,
) -> Array: ...
@overload
def scatter(
    x: Array,
    index: Any,
    size: int | None = None,
    *,
    reduce: GroupReduce = "sum",
    return_arg: Literal[True],
    ignore_index: int | None = None,
) -> tuple[Array, Array]: ...
def scatter(
    x: Any,
    index: Any,
    size: int | None = None,
    *,
    reduce: GroupReduce = "sum",
    return_arg: bool = False,
    ignore_index: int | None = None,
) -> Any:
    """out[g] = reduce over the rows i with `index[i] == g`. A raw index needs `size`."""
    return _reduce(by_index(index, size, ignore_index), as_array(x), reduce, return_arg)


def gather(x: Array, index: Any, *, ignore_index: int | None = None) -> Array:
    """out[i] = `x[index[i]]`, or 0 for a row in no group. `x` may hold int32 or int64 too."""
    x = as_array(x)
    out: Array = apply(_core.gather, by_index(index, rows_of("x", x), ignore_index), x)[0]
    return out
