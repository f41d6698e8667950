"""dgl.ops: kernels on the tensors of a graph with one edge type."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import offsets_of
from edgewise.compat._edges import Edges
from edgewise.compat.dgl._base import ALL, DGLError, is_all, one_of
from edgewise.compat.dgl._graph import DGLGraph

REDUCERS = "sum", "mean", "max", "min"
OPERATORS: dict[str, Any] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "dot": lambda a, b: (a * b).sum(-1, keepdim=True) if a.dim() > 1 else a * b,
}
_PLACES: dict[str, Any] = {"u": ew.at_src, "v": ew.at_dst, "e": ew.at_edge}
BINARY = [(a, op, b) for op in OPERATORS for a, b in itertools.permutations("uve", 2)]


def message(edges: Edges, op: str, lhs: Any, rhs: Any, left: str, right: str) -> Any:
    """An expression. Rows broadcast from their last axes."""
    if one_of("op", op, *OPERATORS, "copy_lhs", "copy_rhs").startswith("copy"):
        place, x = (left, lhs) if op == "copy_lhs" else (right, rhs)
        return _PLACES[place](edges.graph, x)
    shapes = [*lhs.shape[1:]], [*rhs.shape[1:]]
    if any(a != b and 1 not in (a, b) for a, b in zip(*map(reversed, shapes), strict=False)):
        raise DGLError(f"rows of the shapes {shapes[0]} and {shapes[1]} do not broadcast")
    rank = max(lhs.dim(), rhs.dim())
    a, b = (
        _PLACES[place](edges.graph, x[(slice(None), *[None] * (rank - x.dim()))])
        for place, x in ((left, lhs), (right, rhs))
    )
    return OPERATORS[op](a, b)


def reduced(edges: Edges, m: Any, reducer: Any) -> Any:
    """Of an expression, or of a row for each edge."""
    one_of("the reducer", reducer, *REDUCERS)
    if not m.is_floating_point():
        raise DGLError(f"a message is {m.dtype}, but only floats can be reduced")
    if type(m) in (Tensor, torch.nn.Parameter):
        return ew.spmm(edges.graph, None, m, reduce=reducer)
    return ew.aggregate(m, reduce=reducer)


def gspmm(g: DGLGraph, op: str, reduce_op: Any, lhs_data: Any, rhs_data: Any) -> Any:
    return spmm_on(g._edges_of(), op, reduce_op, lhs_data, rhs_data, "u", "e")


def spmm_on(edges: Edges, op: Any, reducer: Any, lhs: Any, rhs: Any, left: str, right: str) -> Any:
    if op == "copy_rhs" and right == "e":
        return reduced(edges, rhs, reducer)
    if op == "copy_lhs" and left == "u" and lhs.is_floating_point():
        return ew.spmm(edges.graph, lhs, reduce=one_of("the reducer", reducer, *REDUCERS))
    if (left, right) == ("u", "e") and _is_plain(op, lhs, rhs):
        return ew.spmm(
            edges.graph, lhs, rhs, op=op, reduce=one_of("the reducer", reducer, *REDUCERS)
        )
    return reduced(edges, message(edges, op, lhs, rhs, left, right), reducer)


def sddmm_on(edges: Edges, op: Any, lhs: Any, rhs: Any, left: str, right: str) -> Any:
    if left == right or not _is_plain(op, lhs, rhs):
        return ew.evaluate(message(edges, op, lhs, rhs, left, right))
    names = {"u": "x_src", "v": "x_dst", "e": "edge_data"}
    swap = "uve".index(left) > "uve".index(right)
    return ew.sddmm(edges.graph, **{names[left]: lhs, names[right]: rhs}, op=op, swap=swap)


def _is_plain(op: str, a: Any, b: Any) -> bool:
    """Whether it needs no expression, which takes the host longer."""
    is_elementwise = op in OPERATORS and op != "dot" and a.is_floating_point()
    return is_elementwise and (a.shape[1:], a.dtype) == (b.shape[1:], b.dtype)


def gsddmm(
    g: DGLGraph, op: str, lhs_data: Any, rhs_data: Any, lhs_target: str = "u", rhs_target: str = "v"
) -> Any:
    targets = [one_of("a target", x, *_PLACES) for x in (lhs_target, rhs_target)]
    return sddmm_on(g._edges_of(), op, lhs_data, rhs_data, *targets)


def edge_softmax(graph: DGLGraph, logits: Any, eids: Any = ALL, norm_by: Any = "dst") -> Any:
    """With a dictionary by edge type, over a node's edges of all those types."""
    side = one_of("norm_by", norm_by, "src", "dst") == "dst"
    if not isinstance(logits, Mapping):
        edges = graph._edges_of()
        edges = edges if is_all(eids) else edges.some(graph._ids("eids", eids, len(edges)))
        return ew.edge_softmax(edges.graph, logits, by=norm_by)
    if not is_all(eids):
        raise DGLError("eids is not served beside logits by edge type")
    kinds = [graph.get_etype_id(kind) for kind in logits]
    firsts = [0, *itertools.accumulate(x.count for x in graph._node_frames)]
    index = [
        (graph._edges[n].dst if side else graph._edges[n].src).long()
        + firsts[graph._schema.ends[n][side]]
        for n in kinds
    ]
    shares = ew.scatter_softmax(torch.cat([*logits.values()]), torch.cat(index), firsts[-1])
    names = [graph._schema.canonical[n] for n in kinds]
    return dict(zip(names, shares.split([len(x) for x in index]), strict=True))


def segment_reduce(seglen: Tensor, value: Tensor, reducer: Any = "sum") -> Any:
    one_of("reducer", reducer, *REDUCERS)
    return ew.segment_reduce(value, offsets_of(seglen), reduce=reducer)


def segment_softmax(seglen: Tensor, value: Tensor) -> Any:
    return ew.segment_softmax(value, offsets_of(seglen))


def segment_mm(a: Tensor, b: Tensor, seglen_a: Tensor) -> Any:
    return ew.segment_matmul(a, offsets_of(seglen_a), b)


def gather_mm(a: Tensor, b: Tensor, *, idx_b: Tensor) -> Any:
    return ew.gather_matmul(a, idx_b, b)


def copy_u(g: DGLGraph, x: Tensor) -> Any:
    return gsddmm(g, "copy_lhs", x, None)


def copy_v(g: DGLGraph, x: Tensor) -> Any:
    return gsddmm(g, "copy_rhs", None, x)


def copy_e(g: DGLGraph, x: Tensor) -> Tensor:
    return x


def _binary(left: str, op: str, right: str, g: DGLGraph, x: Tensor, y: Tensor) -> Any:
    return gsddmm(g, op, x, y, left, right)


def _binary_reduced(op: str, reducer: str, g: DGLGraph, x: Tensor, y: Tensor) -> Any:
    return gspmm(g, op, reducer, x, y)


def _copied(op: str, reducer: str, g: DGLGraph, x: Tensor) -> Any:
    return gspmm(g, op, reducer, x, x)


for _own in BINARY:
    globals()["_".join(_own)] = functools.partial(_binary, *_own)
for _reducer in REDUCERS:
    globals()[f"copy_u_{_reducer}"] = functools.partial(_copied, "copy_lhs", _reducer)
    globals()[f"copy_e_{_reducer}"] = functools.partial(_copied, "copy_rhs", _reducer)
    for _op in ("add", "sub", "mul", "div"):
        globals()[f"u_{_op}_e_{_reducer}"] = functools.partial(_binary_reduced, _op, _reducer)
