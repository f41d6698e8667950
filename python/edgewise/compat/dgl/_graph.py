"""DGLGraph: its types, sizes, features and queries. The package adds what other modules define."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise._torch.ids import SortedPairs, spans
from edgewise.compat._edges import Edges
from edgewise.compat.dgl._base import ALL, DGLError, as_ids, is_all, one_of
from edgewise.compat.dgl._frames import ByType, Frame, Part, Scheme, Space
from edgewise.compat.dgl._schema import HOMOGENEOUS, Canonical, Schema

#: The class has a method of that name.
Count = int


class DGLGraph:
    _schema: Schema
    _edges: list[Edges]
    _node_frames: list[Frame]
    _edge_frames: list[Frame]
    #: Of a batch: for each node type, and for each edge type, how many each graph has.
    _sizes: dict[str, list[Tensor]]

    def __init__(self) -> None:
        """Without nodes."""
        none = torch.empty(0, dtype=torch.long)
        vars(self).update(vars(assembled(HOMOGENEOUS, [Edges(none, none, 0, 0)], [0])))

    def _like(self, edges: Any = None, nodes: Any = None, data: Any = None) -> DGLGraph:
        """With other edges, node frames or edge frames. The same edges are still a batch."""
        nodes = nodes or [x.copy() for x in self._node_frames]
        data = data or [x.copy() for x in self._edge_frames]
        made = assembled(self._schema, edges or self._edges, nodes, data)
        made._sizes = {} if edges else dict(self._sizes)
        return made

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"DGLGraph.{name} is not served by Edgewise's stand-in")

    def __getstate__(self) -> dict[str, Any]:
        schema = self._schema
        return {
            "version": 1,
            "types": (schema.ntypes, schema.canonical, schema.sources),
            "edges": [(x.src, x.dst) for x in self._edges],
            "nodes": [(x.count, dict(x)) for x in self._node_frames],
            "data": [dict(x) for x in self._edge_frames],
            "sizes": self._sizes,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") != 1:
            raise DGLError("DGL itself or a later Edgewise pickled this graph; use save_graphs")
        schema, counts = Schema(*state["types"]), [count for count, _ in state["nodes"]]
        made = assembled(schema, edges_between(schema, state["edges"], counts), counts)
        vars(self).update(vars(made), _sizes=state["sizes"])
        columns = [own for _, own in state["nodes"]] + state["data"]
        for frame, own in zip(self._frames(), columns, strict=True):
            frame.columns = own

    def __repr__(self) -> str:
        if self.is_homogeneous:
            return (
                f"Graph(num_nodes={self.num_nodes()}, num_edges={self.num_edges()},\n"
                f"      ndata_schemes={self.node_attr_schemes()}\n"
                f"      edata_schemes={self.edge_attr_schemes()})"
            )
        sides = ["src", "dst"] if self.is_block else [None]
        sizes = {
            f"num_{side}_nodes" if side else "num_nodes": {
                name: self._node_frames[n].count for name, n in self._schema.sides[side].items()
            }
            for side in sides
        }
        sizes["num_edges"] = dict(zip(self.canonical_etypes, map(len, self._edges), strict=True))
        is_plain = self.is_block and len(self._edges) == 1
        listed = [f"{name}={sum(own.values()) if is_plain else own}" for name, own in sizes.items()]
        return f"{'Block' if self.is_block else 'Graph'}({', '.join(listed)})"

    # ---- Types and sizes ----

    ntypes = property(lambda self: [*self._schema.ntypes])
    srctypes = property(lambda self: [*self._schema.sides["src"]])
    dsttypes = property(lambda self: [*self._schema.sides["dst"]])
    etypes = property(lambda self: [own[1] for own in self._schema.canonical])
    canonical_etypes = property(lambda self: [*self._schema.canonical])
    is_block = property(lambda self: self._schema.sources is not None)
    is_unibipartite = property(lambda self: self._schema.is_unibipartite)
    is_homogeneous = property(lambda self: len(self._node_frames) == len(self._edges) == 1)
    is_multigraph = property(lambda self: any(not x.by_pair.keys.diff().all() for x in self._edges))
    idtype = property(lambda self: self._edges[0].dtype)
    device = property(lambda self: self._node_frames[0].device)
    batch_size = property(lambda self: len(self._batch_sizes("nodes")[0]))

    def to_canonical_etype(self, etype: Any) -> Canonical:
        return self._schema.canonical[self._schema.edge_id(etype)]

    def get_ntype_id(self, ntype: str | None) -> Count:
        return self._schema.node_id(ntype)

    def get_etype_id(self, etype: Any) -> Count:
        return self._schema.edge_id(etype)

    def _nodes_of(self, ntype: str | None, side: str | None = None) -> Frame:
        return self._node_frames[self._schema.node_id(ntype, side)]

    def _edges_of(self, etype: Any = None) -> Edges:
        return self._edges[self._schema.edge_id(etype)]

    def _frames(self) -> list[Frame]:
        return self._node_frames + self._edge_frames

    def _count(self, ntype: str | None, side: str) -> Count:
        names = self._schema.sides[side] if ntype is None else [ntype]
        return sum([self._nodes_of(name, side).count for name in names])

    def num_nodes(self, ntype: str | None = None) -> Count:
        frames = self._node_frames if ntype is None else [self._nodes_of(ntype)]
        return sum([x.count for x in frames])

    def num_src_nodes(self, ntype: str | None = None) -> Count:
        return self._count(ntype, "src")

    def num_dst_nodes(self, ntype: str | None = None) -> Count:
        return self._count(ntype, "dst")

    def num_edges(self, etype: Any = None) -> Count:
        return sum(map(len, self._edges if etype is None else [self._edges_of(etype)]))

    number_of_nodes, number_of_edges = num_nodes, num_edges
    number_of_src_nodes, number_of_dst_nodes = num_src_nodes, num_dst_nodes

    def _batch_sizes(self, of: str) -> list[Tensor]:
        frames = self._node_frames if of == "nodes" else self._edge_frames
        return self._sizes.get(of) or [self._edges[0].src.new_tensor([x.count]) for x in frames]

    def batch_num_nodes(self, ntype: str | None = None) -> Tensor:
        return self._batch_sizes("nodes")[self._schema.node_id(ntype)]

    def batch_num_edges(self, etype: Any = None) -> Tensor:
        return self._batch_sizes("edges")[self._schema.edge_id(etype)]

    def _set_sizes(self, of: str, given: Any, resolve: Any) -> None:
        sizes = [*self._batch_sizes(of)]
        for kind, own in given.items() if isinstance(given, dict) else [(None, given)]:
            sizes[resolve(kind)] = torch.as_tensor(own, dtype=self.idtype, device=self.device)
        self._sizes[of] = sizes

    def set_batch_num_nodes(self, val: Any) -> None:
        self._set_sizes("nodes", val, self._schema.node_id)

    def set_batch_num_edges(self, val: Any) -> None:
        self._set_sizes("edges", val, self._schema.edge_id)

    def __getitem__(self, key: Any) -> DGLGraph:
        """One relation, which shares its features with this graph."""
        if isinstance(key, tuple):
            found = [
                own
                for own in self._schema.canonical
                if all(x in (y, slice(None)) for x, y in zip(key, own, strict=True))
            ]
            if len(found) > 1:
                raise DGLError(f"{key} names {len(found)} relations; only one at a time is served")
            key = found[0] if found else key
        n = self._schema.edge_id(key)
        ends = [*dict.fromkeys(self._schema.ends[n])]
        names = [self._schema.ntypes[end] for end in ends]
        schema = Schema(names, self._schema.canonical[n : n + 1], 1 if self.is_block else None)
        frames = [self._node_frames[end] for end in ends]
        return assembled(schema, self._edges[n : n + 1], frames, self._edge_frames[n : n + 1])

    # ---- Features ----

    def _data(self, side: str | None) -> Any:
        known = self._schema.sides[side]
        if len(known if side else self._node_frames) == 1:
            return self._nodes_of(None, side)
        frames = {name: self._node_frames[n] for name, n in known.items()}
        return ByType(frames, lambda name: self._nodes_of(name, side))

    ndata = property(lambda self: self._data(None))
    srcdata = property(lambda self: self._data("src"))
    dstdata = property(lambda self: self._data("dst"))
    nodes = property(lambda self: _Nodes(self, None))
    srcnodes = property(lambda self: _Nodes(self, "src"))
    dstnodes = property(lambda self: _Nodes(self, "dst"))
    edges = property(lambda self: _Edges(self))

    @property
    def edata(self) -> Any:
        if len(self._edges) == 1:
            return self._edge_frames[0]
        frames = dict(zip(self._schema.canonical, self._edge_frames, strict=True))
        return ByType(frames, lambda kind: self._edge_frames[self._schema.edge_id(kind)])

    def node_attr_schemes(self, ntype: str | None = None) -> dict[str, Scheme]:
        return self._nodes_of(ntype).schemes()

    def edge_attr_schemes(self, etype: Any = None) -> dict[str, Scheme]:
        return self._edge_frames[self._schema.edge_id(etype)].schemes()

    @contextlib.contextmanager
    def local_scope(self) -> Iterator[None]:
        before = [(frame, frame.columns) for frame in self._frames()]
        for frame, columns in before:
            frame.columns = dict(columns)
        try:
            yield
        finally:
            for frame, columns in before:
                frame.columns = columns

    def clone(self) -> DGLGraph:
        return self._like()

    local_var = clone

    # ---- Queries ----

    def _ids(self, name: str, given: Any, limit: Count) -> Tensor:
        return as_ids(name, given, limit, self.device)

    def _formed(self, edges: Edges, ids: Tensor | None, form: str) -> Any:
        ends = (edges.src, edges.dst) if ids is None else (edges.src[ids], edges.dst[ids])
        if one_of("form", form, "uv", "eid", "all") == "uv":
            return ends
        own = (self._ids("", ALL, len(edges)) if ids is None else ids).to(self.idtype)
        return own if form == "eid" else (*ends, own)

    def all_edges(self, form: str = "uv", order: str | None = "eid", etype: Any = None) -> Any:
        edges = self._edges_of(etype)
        is_sorted = one_of("order", order, None, "eid", "srcdst") == "srcdst"
        return self._formed(edges, edges.by_pair.ids if is_sorted else None, form)

    def in_edges(self, v: Any, form: str = "uv", etype: Any = None) -> Any:
        edges = self._edges_of(etype)
        return self._formed(edges, edges.around(self._ids("v", v, edges.num_dst), True), form)

    def out_edges(self, u: Any, form: str = "uv", etype: Any = None) -> Any:
        edges = self._edges_of(etype)
        return self._formed(edges, edges.around(self._ids("u", u, edges.num_src), False), form)

    def find_edges(self, eid: Any, etype: Any = None) -> Any:
        edges = self._edges_of(etype)
        return self._formed(edges, self._ids("eid", eid, len(edges)), "uv")

    def predecessors(self, v: Count, etype: Any = None) -> Any:
        return self.in_edges(v, etype=etype)[0]

    def successors(self, v: Count, etype: Any = None) -> Any:
        return self.out_edges(v, etype=etype)[1]

    def _degrees(self, degrees: Tensor, given: Any) -> Any:
        own = degrees if is_all(given) else degrees[self._ids("nodes", given, len(degrees))]
        return _as_given(own.to(self.idtype, copy=True), given)

    def in_degrees(self, v: Any = ALL, etype: Any = None) -> Any:
        return self._degrees(self._edges_of(etype).in_degrees, v)

    def out_degrees(self, u: Any = ALL, etype: Any = None) -> Any:
        return self._degrees(self._edges_of(etype).out_degrees, u)

    def has_nodes(self, vid: Any, ntype: str | None = None) -> Any:
        ids = torch.as_tensor(vid, device=self.device).reshape(-1)
        return _as_given((ids >= 0) & (ids < self._nodes_of(ntype).count), vid)

    def _between(self, edges: Edges, u: Any, v: Any) -> tuple[Tensor, Tensor]:
        pairs: SortedPairs = edges.by_pair
        return pairs.find(self._ids("u", u, edges.num_src), self._ids("v", v, edges.num_dst))

    def has_edges_between(self, u: Any, v: Any, etype: Any = None) -> Any:
        return _as_given(self._between(self._edges_of(etype), u, v)[1] > 0, u, v)

    def edge_ids(self, u: Any, v: Any, return_uv: bool = False, etype: Any = None) -> Any:
        edges = self._edges_of(etype)
        firsts, counts = self._between(edges, u, v)
        if return_uv:
            return self._formed(edges, edges.by_pair.ids[spans(firsts, counts)], "all")
        if not counts.all():
            raise DGLError(f"pair {int((counts == 0).nonzero()[0])} of u and v is no edge")
        return _as_given(edges.by_pair.ids[firsts].to(self.idtype), u, v)

    def adj_tensors(self, fmt: str, etype: Any = None) -> Any:
        edges = self._edges_of(etype)
        if one_of("fmt", fmt, "coo", "csr", "csc") == "coo":
            return edges.src, edges.dst
        found = edges.by_src if fmt == "csr" else edges.by_dst
        return tuple([x.to(self.idtype, copy=True) for x in found])

    # ---- Places and formats ----

    def to(self, device: Any, **kwargs: Any) -> DGLGraph:
        edges = self._edges if device is None else [x.to(device, **kwargs) for x in self._edges]
        if edges[0] is self._edges[0]:
            return self
        device = edges[0].device
        frames = [
            [x.to(device, **kwargs) for x in own] for own in (self._node_frames, self._edge_frames)
        ]
        made = self._like(edges, *frames)
        made._sizes = {of: [x.to(device) for x in own] for of, own in self._sizes.items()}
        return made

    def cpu(self) -> DGLGraph:
        return self.to("cpu")

    def astype(self, idtype: Any) -> DGLGraph:
        if one_of("idtype", idtype, None, torch.int32, torch.int64) in (None, self.idtype):
            return self
        check_idtype(idtype, self._frames())
        made = self._like([x.to(idtype) for x in self._edges])
        made._sizes = {of: [x.to(idtype) for x in own] for of, own in self._sizes.items()}
        return made

    def formats(self, formats: Any = None) -> Any:
        """Every format is always at hand."""
        for own in [formats] if isinstance(formats, str) else formats or ():
            one_of("formats", own, "coo", "csr", "csc")
        return self._like() if formats else {"created": ["coo", "csr", "csc"], "not created": []}

    def create_formats_(self) -> None:
        for edges in self._edges:
            edges.graph.prepare()

    def long(self) -> DGLGraph:
        return self.astype(torch.int64)

    def int(self) -> DGLGraph:
        return self.astype(torch.int32)


class DGLBlock(DGLGraph):
    pass


def check_idtype(idtype: torch.dtype, frames: Sequence[Frame]) -> None:
    if (most := max(x.count for x in frames)) > torch.iinfo(idtype).max:
        raise DGLError(f"{idtype} cannot count {most} nodes or edges")


def edges_between(schema: Schema, pairs: Sequence[Any], counts: Sequence[int]) -> list[Edges]:
    each = zip(pairs, schema.ends, strict=True)
    return [Edges(src, dst, counts[first], counts[last]) for (src, dst), (first, last) in each]


def assembled(schema: Schema, edges: list[Edges], nodes: list[Any], data: Any = None) -> DGLGraph:
    """`nodes` has frames or counts."""
    if not edges:
        raise DGLError("a graph needs an edge type")
    made = object.__new__(DGLGraph if schema.sources is None else DGLBlock)
    device = edges[0].device
    made._schema, made._edges, made._sizes = schema, edges, {}
    made._node_frames = [x if isinstance(x, Frame) else Frame(x, device) for x in nodes]
    made._edge_frames = data or [Frame(len(x), device) for x in edges]
    return made


def _as_given(found: Tensor, *given: Any) -> Any:
    """A number for numbers."""
    is_one = all(not isinstance(x, (Tensor, str)) and not hasattr(x, "__len__") for x in given)
    return found.item() if is_one else found


class _Nodes:
    def __init__(self, graph: DGLGraph, side: str | None) -> None:
        self._graph, self._side = graph, side

    def __call__(self, ntype: str | None = None) -> Tensor:
        g = self._graph
        return torch.arange(g._nodes_of(ntype, self._side).count, dtype=g.idtype, device=g.device)

    def __getitem__(self, key: Any) -> Space:
        ids, ntype = (
            key if isinstance(key, tuple) else (ALL, key) if isinstance(key, str) else (key, None)
        )
        frame = self._graph._nodes_of(ntype, self._side)
        if is_all(ids) or (isinstance(ids, slice) and ids == slice(None)):
            return Space(frame)
        return Space(Part(frame, self._graph._ids("nodes", ids, frame.count)))


class _Edges:
    def __init__(self, graph: DGLGraph) -> None:
        self._graph = graph

    def __call__(self, *given: Any, **more: Any) -> Any:
        return self._graph.all_edges(*given, **more)

    def __getitem__(self, key: Any) -> Space:
        g = self._graph
        is_type = isinstance(key, str) or (isinstance(key, tuple) and len(key) == 3)
        frame = g._edge_frames[g._schema.edge_id(key if is_type else None)]
        if is_type or (isinstance(key, slice) and key == slice(None)):
            return Space(frame)
        return Space(Part(frame, chosen_edges(g, key, None)))


def chosen_edges(g: DGLGraph, given: Any, etype: Any) -> Tensor:
    """By their ids, or by a pair of their ends."""
    given = g.edge_ids(*given, etype=etype) if isinstance(given, tuple) else given  # type: ignore[misc]
    return g._ids("edges", given, len(g._edges_of(etype)))
