"""Message passing on a graph's features. These functions are methods of DGLGraph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.habits import Habits
from edgewise.compat._edges import Edges
from edgewise.compat.dgl import ops
from edgewise.compat.dgl._base import ALL, DGLError, is_all, one_of, per_row
from edgewise.compat.dgl._frames import Frame
from edgewise.compat.dgl._graph import DGLGraph, chosen_edges
from edgewise.compat.dgl.function import Message, Reducer

Function = Callable[[Any], Any]
_waits: dict[Any, bool] = {}


class _Gathered(Mapping[str, Tensor]):
    def __init__(self, frame: Frame, index: Tensor) -> None:
        self._frame, self._index = frame, index
        self._read: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._read:
            self._read[name] = self._frame[name][self._index]
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._frame)

    def __len__(self) -> int:
        return len(self._frame)


class _Relation:
    """All edges of one type, or some."""

    def __init__(self, g: DGLGraph, kind: int, ids: Tensor | None = None) -> None:
        self.g, self.ids, self.etype = g, ids, g._schema.canonical[kind]
        self.edges = g._edges[kind] if ids is None else g._edges[kind].some(ids)
        data = g._edge_frames[kind] if ids is None else g._edge_frames[kind].rows(ids)
        src, dst = (g._node_frames[end] for end in g._schema.ends[kind])
        self.frames = {"u": src, "v": dst, "e": data}

    def operands(self, m: Message) -> tuple[Any, Any, str, str]:
        fields = (m.left, m.lhs_field), (m.right, m.rhs_field)
        lhs, rhs = (None if name is None else self.frames[place][name] for place, name in fields)
        return lhs, rhs, m.left, m.right

    def messages(self, function: Any) -> Any:
        """By name. Those of a user's function are not yet evaluated."""
        if isinstance(function, Message):
            rows = ops.sddmm_on(self.edges, function.op, *self.operands(function))
            return {function.out_field: rows}
        edges = self.edges
        ends = ew.fusing(edges.graph) if _can_wait(function) else (edges.src, edges.dst)
        return _named(function(EdgeBatch(self, *ends)))

    def received(self, message: Any, reducer: Any) -> dict[str, Tensor]:
        """For all destinations."""
        if not isinstance(reducer, Reducer):
            rows = {name: ew.evaluate(m) for name, m in self.messages(message).items()}
            return by_mailbox(self.edges, rows, reducer, self.frames["v"], self.etype[2])
        if isinstance(message, Message) and message.out_field == reducer.msg_field:
            y = ops.spmm_on(self.edges, message.op, reducer.name, *self.operands(message))
            return {reducer.out_field: y}
        sent = self.messages(message)
        if reducer.msg_field not in sent:
            raise DGLError(
                f"the reducer reads {reducer.msg_field!r}, but the message has {[*sent]}"
            )
        return {reducer.out_field: ops.reduced(self.edges, sent[reducer.msg_field], reducer.name)}


def _can_wait(function: Any) -> bool:
    """Whether its code shows no need for rows in memory."""
    kind = type(getattr(function, "__self__", function))
    inner = getattr(function, "func", function)
    key = getattr(inner, "__code__", type(inner)), kind
    if key not in _waits:
        habits = Habits(SimpleNamespace(step=function), ("step",))  # type: ignore[arg-type]
        _waits[key] = not (habits.changes or habits.keeps or habits.opaque)
    return _waits[key]


def _named(result: Any) -> Any:
    if not isinstance(result, Mapping):
        raise DGLError(f"a function gave {type(result).__name__}, but must give tensors by name")
    return result


class EdgeBatch:
    def __init__(self, relation: _Relation, src: Tensor, dst: Tensor) -> None:
        self._relation, frames = relation, relation.frames
        self.src, self.dst = _Gathered(frames["u"], src), _Gathered(frames["v"], dst)
        self.data, self.canonical_etype = frames["e"], relation.etype

    def edges(self) -> Any:
        own = self._relation
        return own.g._formed(own.g._edges_of(own.etype), own.ids, "all")

    def __len__(self) -> int:
        return len(self._relation.edges)

    batch_size = __len__


class NodeBatch:
    def __init__(self, data: Frame, ids: Tensor | None, ntype: str, mailbox: Any = None) -> None:
        self.data, self._ids, self.ntype, self.mailbox = data, ids, ntype, mailbox

    def nodes(self) -> Tensor:
        return torch.arange(len(self), device=self.data.device) if self._ids is None else self._ids

    def __len__(self) -> int:
        return self.data.count

    batch_size = __len__


def by_mailbox(
    edges: Edges, rows: dict[str, Tensor], reducer: Function, nodes: Frame, ntype: str
) -> dict[str, Tensor]:
    """The nodes of each degree are one batch, and those without edges get 0."""
    degrees, order = edges.in_degrees.sort(stable=True)
    each, counts = (x.tolist() for x in degrees.unique_consecutive(return_counts=True))
    ids = edges.around(order, True)
    sizes = [degree * count for degree, count in zip(each, counts, strict=True)]
    parts = {name: x.index_select(0, ids).split(sizes) for name, x in rows.items()}
    results = []
    for n, (degree, own) in enumerate(zip(each, order.split(counts), strict=True)):
        if degree:
            mailbox = {name: x[n].unflatten(0, (len(own), degree)) for name, x in parts.items()}
            batch = NodeBatch(nodes.rows(own), own.to(edges.src.dtype), ntype, mailbox)
            results.append(_named(reducer(batch)))
    made = Frame(nodes.count, nodes.device)
    joined = {name: torch.cat([x[name] for x in results]) for own in results[:1] for name in own}
    made.write(order[degrees > 0], joined)
    return dict(made)


def _store(g: DGLGraph, kind: int, ids: Any, results: Any, function: Function | None) -> None:
    """For some nodes of a type, or all. A function's results replace those that it is shown."""
    frame = g._node_frames[kind]
    if function is not None:
        seen = frame.copy() if ids is None else frame.rows(ids)
        seen.update(results)
        own = None if ids is None else ids.to(g.idtype)
        results = _named(function(NodeBatch(seen, own, g._schema.ntypes[kind])))
    frame.write(ids, results)


def apply_nodes(g: DGLGraph, func: Function, v: Any = ALL, ntype: str | None = None) -> None:
    kind = g._schema.node_id(ntype)
    _store(g, kind, None if is_all(v) else g._ids("v", v, g._node_frames[kind].count), {}, func)


def apply_edges(g: DGLGraph, func: Any, edges: Any = ALL, etype: Any = None) -> None:
    is_each = etype is None and isinstance(func, Message) and is_all(edges)
    for kind in range(len(g._edges)) if is_each else [g._schema.edge_id(etype)]:
        ids = None if is_all(edges) else chosen_edges(g, edges, etype)
        g._edge_frames[kind].write(ids, _Relation(g, kind, ids).messages(func))


def update_all(
    g: DGLGraph,
    message_func: Any,
    reduce_func: Any,
    apply_node_func: Function | None = None,
    etype: Any = None,
) -> None:
    if etype is not None or len(g._edges) == 1:
        kind = g._schema.edge_id(etype)
        results = _Relation(g, kind).received(message_func, reduce_func)
        return _store(g, g._schema.ends[kind][1], None, results, apply_node_func)
    if not isinstance(message_func, Message) or not isinstance(reduce_func, Reducer):
        raise DGLError("on several edge types, functions of your own need multi_update_all")
    found: dict[int, list[tuple[Tensor, Tensor]]] = {}
    for kind, (_, end) in enumerate(g._schema.ends):
        (y,) = _Relation(g, kind).received(message_func, reduce_func).values()
        found.setdefault(end, []).append((y, per_row(g._edges[kind].in_degrees, y)))
    for end, own in found.items():
        y = _over_all_edges(reduce_func.name, *map(torch.stack, zip(*own, strict=True)))
        _store(g, end, None, {reduce_func.out_field: y}, apply_node_func)


def _over_all_edges(reducer: str, parts: Tensor, degrees: Tensor) -> Tensor:
    if reducer == "sum":
        return parts.sum(0)
    if reducer == "mean":
        return (parts * (degrees / degrees.sum(0).clamp(min=1).double()).to(parts.dtype)).sum(0)
    worst = -torch.inf if reducer == "max" else torch.inf
    return across(reducer, [*parts.masked_fill(degrees == 0, worst)]).masked_fill(
        degrees.sum(0) == 0, 0
    )


def across(how: str, parts: list[Tensor]) -> Tensor:
    """Of what several edge types give one node type."""
    if one_of("the reducer", how, *ops.REDUCERS, "stack") == "stack":
        return torch.stack(parts, 1)
    if how == "sum" or len(parts) == 1:
        return sum(parts[1:], parts[0])
    found: Any = getattr(torch.stack(parts), how)(0)
    return found if how == "mean" else found.values  # type: ignore[no-any-return]


def multi_update_all(
    g: DGLGraph, etype_dict: Any, cross_reducer: Any, apply_node_func: Function | None = None
) -> None:
    found: dict[int, dict[str, list[Tensor]]] = {}
    steps = {g._schema.edge_id(etype): own for etype, own in etype_dict.items()}
    for kind in sorted(steps):
        message, reducer, *rest = steps[kind]
        end, results = g._schema.ends[kind][1], _Relation(g, kind).received(message, reducer)
        if rest and rest[0] is not None:
            seen = g._node_frames[end].copy()
            seen.update(results)
            results = _named(rest[0](NodeBatch(seen, None, g._schema.ntypes[end])))
        for name, y in results.items():
            found.setdefault(end, {}).setdefault(name, []).append(y)
    join = cross_reducer if callable(cross_reducer) else lambda own: across(cross_reducer, own)
    for end, named in found.items():
        g._node_frames[end].write(None, {name: join(own) for name, own in named.items()})
        _store(g, end, None, {}, apply_node_func)


def _send(g: DGLGraph, ids: Tensor, nodes: Tensor | None, functions: Any, etype: Any) -> None:
    kind = g._schema.edge_id(etype)
    relation = _Relation(g, kind, ids)
    nodes = relation.edges.dst.unique().long() if nodes is None else nodes
    if len(nodes):
        results = {name: y[nodes] for name, y in relation.received(*functions[:2]).items()}
        _store(g, g._schema.ends[kind][1], nodes, results, functions[2])


def send_and_recv(
    g: DGLGraph,
    edges: Any,
    message_func: Any,
    reduce_func: Any,
    apply_node_func: Function | None = None,
    etype: Any = None,
) -> None:
    _send(
        g, chosen_edges(g, edges, etype), None, (message_func, reduce_func, apply_node_func), etype
    )


def pull(
    g: DGLGraph,
    v: Any,
    message_func: Any,
    reduce_func: Any,
    apply_node_func: Function | None = None,
    etype: Any = None,
) -> None:
    edges = g._edges_of(etype)
    nodes = g._ids("v", v, edges.num_dst).unique()
    _send(g, edges.around(nodes, True), nodes, (message_func, reduce_func, apply_node_func), etype)


def filter_nodes(g: DGLGraph, predicate: Function, nodes: Any = ALL, ntype: Any = None) -> Tensor:
    kind = g._schema.node_id(ntype)
    ids = g._ids("nodes", nodes, g._node_frames[kind].count).to(g.idtype)
    return ids[predicate(NodeBatch(g._node_frames[kind].rows(ids), ids, g._schema.ntypes[kind]))]


def filter_edges(g: DGLGraph, predicate: Function, edges: Any = ALL, etype: Any = None) -> Tensor:
    ids = chosen_edges(g, edges, etype)
    some = _Relation(g, g._schema.edge_id(etype), ids)
    return ids[predicate(EdgeBatch(some, some.edges.src, some.edges.dst))].to(g.idtype)
