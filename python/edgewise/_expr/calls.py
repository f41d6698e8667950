"""Making expressions, and running them. S counts sources, T destinations and E edges."""

from __future__ import annotations

import re
from typing import Any, Literal, overload

from edgewise import _core
from edgewise._arrays import (
    Pending,
    as_array,
    as_index,
    beside,
    borrow,
    cast,
    dtype_name,
    home_of,
    is_foreign,
    rows_of,
)
from edgewise._errors import ArgumentError
from edgewise._expr import texts
from edgewise._expr.leaves import FLOATS, Leaf, dtype_like, leaf_of
from edgewise._expr.value import Expression
from edgewise._graph import Graph
from edgewise._ops import choice, edges_of, gather

Reduce = Literal["sum", "mean", "max", "min", "logsumexp", "var", "std"]
End = Literal["dst", "src"]
_REDUCTIONS = ("sum", "mean", "max", "min", "logsumexp", "var", "std")


def _array(given: Any, name: str, rows: Any = None, what: str = "") -> Any:
    array = as_array(given)
    array = borrow(array) if is_foreign(array) else array
    if rows_of(name, array) != rows and rows is not None:
        raise ArgumentError(f"{name} has {array.shape[0]} rows, but the graph has {rows} {what}")
    return array


def _leaf(g: Graph, text: str, leaves: tuple[Leaf, ...]) -> Expression:
    dtype, shape = leaves[0].kind
    return Expression(g._structure, text, leaves, shape[1:], dtype)


def _picked(x: Any, index: Any) -> Any:
    """Integers and truth values make no expression."""
    index = beside(index, home_of(x))
    if dtype_name(x) in ("int32", "int64"):
        return gather(x, index, ignore_index=-1)
    return cast(gather(cast(x, dtype_like(x, "int32")), index, ignore_index=-1), x.dtype)


def at_src(g: Graph, x: Any) -> Any:
    """The expression of each edge's source's row, from [S, ...]."""
    x = _array(x, "x", edges_of(g).sizes[0], "sources")
    if dtype_name(x) not in FLOATS:
        return _picked(x, g.to_coo()[0])
    return _leaf(g, "t0 = $0[src]; t0", (leaf_of(x, "nodes"),))


def at_dst(g: Graph, x: Any) -> Any:
    """The expression of each edge's destination's row, from [T, ...]."""
    x = _array(x, "x", edges_of(g).sizes[1], "destinations")
    if dtype_name(x) not in FLOATS:
        return _picked(x, g.to_coo()[1])
    return _leaf(g, "t0 = $0[dst]; t0", (leaf_of(x, "nodes"),))


def at_edge(g: Graph, w: Any) -> Any:
    """The expression of each edge's own row, from [E, ...]."""
    if isinstance(w, Expression):
        w._check_graph(edges_of(g))
        return w
    w = _array(w, "w", edges_of(g).sizes[2], "edges")
    return _leaf(g, "t0 = $0[edge]; t0", (leaf_of(w, "edges"),)) if dtype_name(w) in FLOATS else w


def at_index(g: Graph, table: Any, index: Any) -> Any:
    """The expression of `table[index[e]]` for each edge e, as for a relation's vector."""
    table = _array(table, "table")
    index = beside(as_index(_array(index, "index", edges_of(g).sizes[2], "edges")), home_of(table))
    if dtype_name(table) not in FLOATS:
        return _picked(table, index)
    if dtype_name(index) not in ("int32", "int64") or len(index.shape) != 1:
        raise ArgumentError(
            f"index is {dtype_name(index)} {list(index.shape)}, but must be a vector of integers"
        )
    return _leaf(g, "t0 = $0[$1]; t0", (leaf_of(table, "nodes"), leaf_of(index, table.shape[0])))


def _own(m: Any) -> Any:
    return m._expression() if isinstance(m, Pending) else m


def _reduced(m: Any, reduce: Any, by: str) -> str:
    if not isinstance(m, Expression):
        raise TypeError(
            f"expected an expression, got {type(m).__name__}; ew.at_edge makes one of an array"
        )
    reductions = (reduce,) if isinstance(reduce, str) else tuple(reduce)
    for one in reductions or (reduce,):
        choice("reduce", one, _REDUCTIONS)
    choice("by", by, ("dst", "src"))
    return texts.reduced(m._text, reductions, by)


@overload
def aggregate(m: Any, *, reduce: Reduce = "sum", by: End = "dst") -> Any: ...
@overload
def aggregate(m: Any, *, reduce: tuple[Reduce, ...], by: End = "dst") -> tuple[Any, ...]: ...
def aggregate(m: Any, *, reduce: Any = "sum", by: End = "dst") -> Any:
    """Reduces an expression over the edges of each destination, to [T, ...], or of each source.

    A tuple of reductions gives a tuple, from one pass. A node without edges gets 0, or -inf from
    logsumexp. var and std divide by the count of edges.
    """
    m = _own(m)
    text = _reduced(m, reduce, by)
    results = m._run(text)
    return results[0] if isinstance(reduce, str) else tuple(results[: len(reduce)])


def evaluate(m: Any) -> Any:
    """The [E, ...] array that an expression stands for. An array stays as it is."""
    return m._evaluated() if isinstance(m, Pending) else m


def explain(m: Any, *, reduce: Any = "sum", by: End = "dst") -> str:
    """The passes of `aggregate`, or for `reduce=None` of `evaluate`, and what they store for each
    edge and why. Those of the gradients follow if an input needs one."""
    m = _own(m)
    text = _reduced(m, "sum" if reduce is None else reduce, by)
    text = m._text if reduce is None else text
    arrays = [leaf.array for leaf in m._leaves]
    wanted = tuple(bool(getattr(x, "requires_grad", False)) for x in arrays)
    saving, kinds, sizes = texts.saving(text, m._graph, arrays, wanted)
    names = [f"${i} is {dtype_name(x)} {list(x.shape)}.\n" for i, x in enumerate(arrays)]
    told = (
        "".join(names)
        + texts.derived(texts.EXPLAINED, saving if any(wanted) else text, kinds, sizes, ())[0]
    )
    if not any(wanted):
        return told
    results = _core.expression.describe(m._graph, *arrays, saving)
    given = (True,) * texts.outline(text)[1]
    backward, picks, _ = texts.backward((saving, kinds, sizes), wanted, given)
    if not backward:
        return told
    known = [*kinds, *[(dtype, shape) for shape, dtype in results] * 2]
    labels = [f"${i}" for i in range(len(kinds))]
    labels += [
        f"{what} {i}"
        for what in ("forward result", "the gradient of result")
        for i in range(len(results))
    ]
    words = texts.derived(texts.EXPLAINED, backward, tuple(known[i] for i in picks), sizes, ())[0]
    return f"{told}Gradients:\n" + re.sub(r"\$(\d+)", lambda n: labels[picks[int(n[1])]], words)
