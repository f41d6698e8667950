"""Parts of a graph. Their features are fetched when they are read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise.compat._edges import Edges
from edgewise.compat.dgl._base import NID, DGLError, first_seen
from edgewise.compat.dgl._frames import Frame
from edgewise.compat.dgl._graph import DGLGraph, assembled, edges_between
from edgewise.compat.dgl._schema import Schema


def by_type(g: DGLGraph, name: str, given: Any, of: str = "nodes") -> list[Tensor]:
    """Ids for each type, from a dictionary or for the only type."""
    frames = g._node_frames if of == "nodes" else g._edge_frames
    resolve: Any = g._schema.node_id if of == "nodes" else g._schema.edge_id
    found = [torch.empty(0, dtype=torch.long, device=g.device)] * len(frames)
    for kind, own in given.items() if isinstance(given, Mapping) else [(None, given)]:
        found[resolve(kind)] = g._ids(name, own, frames[resolve(kind)].count)
    return found


def rows_of(g: DGLGraph, frames: list[Frame], ids: Sequence[Tensor], stores: bool) -> list[Frame]:
    each = zip(frames, ids, strict=True)
    return [x.rows(own, **({NID: own.to(g.idtype)} if stores else {})) for x, own in each]


def with_edges(g: DGLGraph, ids: Sequence[Tensor], stores: bool) -> DGLGraph:
    """And all nodes."""
    edges = [x.some(own) for x, own in zip(g._edges, ids, strict=True)]
    return g._like(edges, None, rows_of(g, g._edge_frames, ids, stores))


def compacted(graphs: Sequence[DGLGraph], leading: list[Tensor], stores: bool) -> list[DGLGraph]:
    """Of the leading nodes, and then of the ends of edges as they appear."""
    parts = [[own] for own in leading]
    for g in graphs:
        for edges, (first, last) in zip(g._edges, g._schema.ends, strict=True):
            parts[first].append(edges.src)
            parts[last].append(edges.dst)
    nodes, labels = zip(*map(first_seen, parts), strict=True)
    unread, made = [iter(own[1:]) for own in labels], []
    for g in graphs:
        pairs = [[next(unread[end]).to(g.idtype) for end in ends] for ends in g._schema.ends]
        edges_of = edges_between(g._schema, pairs, [len(own) for own in nodes])
        made.append(g._like(edges_of, rows_of(g, g._node_frames, nodes, stores)))
    return made


def compact_graphs(
    graphs: Any, always_preserve: Any = None, copy_ndata: bool = True, copy_edata: bool = True
) -> Any:
    given = [graphs] if isinstance(graphs, DGLGraph) else [*graphs]
    if any(g.ntypes != given[0].ntypes for g in given):
        raise DGLError("the graphs differ in their node types")
    leading = by_type(
        given[0], "always_preserve", {} if always_preserve is None else always_preserve
    )
    made = compacted([copied(g, copy_ndata, copy_edata) for g in given], leading, True)
    return made[0] if isinstance(graphs, DGLGraph) else made


def copied(g: DGLGraph, ndata: bool, edata: bool) -> DGLGraph:
    return g._like(
        None, [x.copy(ndata) for x in g._node_frames], [x.copy(edata) for x in g._edge_frames]
    )


def _of_edges(
    g: DGLGraph, ids: list[Tensor], relabels: bool, stores: bool, device: Any
) -> DGLGraph:
    made = with_edges(g, ids, stores)
    return (compacted([made], by_type(g, "", {}), stores)[0] if relabels else made).to(device)


def edge_subgraph(
    graph: DGLGraph,
    edges: Any,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    ids = by_type(graph, "edges", edges, "edges")
    return _of_edges(graph, ids, relabel_nodes, store_ids, output_device)


def _around(g: DGLGraph, nodes: list[Tensor], inward: bool) -> list[Tensor]:
    each = zip(g._edges, g._schema.ends, strict=True)
    return [edges.around(nodes[ends[inward]], inward) for edges, ends in each]


def in_subgraph(
    graph: DGLGraph,
    nodes: Any,
    *,
    relabel_nodes: bool = False,
    store_ids: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    ids = _around(graph, by_type(graph, "nodes", nodes), True)
    return _of_edges(graph, ids, relabel_nodes, store_ids, output_device)


def out_subgraph(
    graph: DGLGraph,
    nodes: Any,
    *,
    relabel_nodes: bool = False,
    store_ids: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    ids = _around(graph, by_type(graph, "nodes", nodes), False)
    return _of_edges(graph, ids, relabel_nodes, store_ids, output_device)


def _labels_of(nodes: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    """Each node's place among them, or -1."""
    places = torch.arange(len(nodes), dtype=dtype, device=nodes.device)
    labels = places.new_full((count,), -1).index_copy_(0, nodes, places)
    if not torch.equal(labels[nodes], places):
        raise DGLError("a node is given twice")
    return labels


def _induced(g: DGLGraph, nodes: list[Tensor], relabels: bool, stores: bool) -> DGLGraph:
    """As in DGL, its edges are ordered by their sources."""
    ids = _around(g, nodes, False)
    labels = [
        _labels_of(own, x.count, g.idtype) for own, x in zip(nodes, g._node_frames, strict=True)
    ]
    kept, pairs = [], []
    for edges, (first, last), own in zip(g._edges, g._schema.ends, ids, strict=True):
        src, dst = labels[first][edges.src[own]], labels[last][edges.dst[own]]
        inside = ((src >= 0) & (dst >= 0)).nonzero().flatten()
        kept.append(own[inside])
        pairs.append((src[inside], dst[inside]))
    if not relabels:
        return with_edges(g, kept, stores)
    frames = rows_of(g, g._node_frames, nodes, stores), rows_of(g, g._edge_frames, kept, stores)
    return g._like(edges_between(g._schema, pairs, [len(own) for own in nodes]), *frames)


def node_subgraph(
    graph: DGLGraph,
    nodes: Any,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    own = by_type(graph, "nodes", nodes)
    return _induced(graph, own, relabel_nodes, store_ids).to(output_device)


def _within_hops(inward: bool) -> Any:
    def subgraph(
        graph: DGLGraph,
        nodes: Any,
        k: int,
        *,
        relabel_nodes: bool = True,
        store_ids: bool = True,
        output_device: Any = None,
    ) -> Any:
        found = seeds = by_type(graph, "nodes", nodes)
        for _ in range(k):
            parts = [[own] for own in found]
            each = zip(graph._edges, graph._schema.ends, _around(graph, found, inward), strict=True)
            for edges, ends, ids in each:
                parts[ends[not inward]].append((edges.src if inward else edges.dst)[ids])
            found = [torch.cat(own).unique() for own in parts]
        found = [own.unique() for own in found]
        made = _induced(graph, found, relabel_nodes, store_ids)
        places = [
            torch.searchsorted(*own).to(output_device, graph.idtype)
            for own in zip(found, seeds, strict=True)
        ]
        named = (
            {x: places[graph.get_ntype_id(x)] for x in nodes}
            if isinstance(nodes, Mapping)
            else places[0]
        )
        return (made.to(output_device), named) if relabel_nodes else made.to(output_device)

    return subgraph


khop_in_subgraph, khop_out_subgraph = _within_hops(True), _within_hops(False)


def _of_types(g: DGLGraph, ntypes: Any, etypes: Any) -> DGLGraph:
    nodes, kinds = sorted({*ntypes}), sorted({*etypes})
    schema = Schema([g.ntypes[n] for n in nodes], [g.canonical_etypes[n] for n in kinds])
    frames = [g._node_frames[n].copy() for n in nodes], [g._edge_frames[n].copy() for n in kinds]
    return assembled(schema, [g._edges[n] for n in kinds], *frames)


def node_type_subgraph(graph: DGLGraph, ntypes: Any, output_device: Any = None) -> DGLGraph:
    nodes = {graph.get_ntype_id(x) for x in ntypes}
    kinds = [n for n, ends in enumerate(graph._schema.ends) if nodes.issuperset(ends)]
    return _of_types(graph, nodes, kinds).to(output_device)


def edge_type_subgraph(graph: DGLGraph, etypes: Any, output_device: Any = None) -> DGLGraph:
    kinds = [graph.get_etype_id(x) for x in etypes]
    return _of_types(graph, [x for n in kinds for x in graph._schema.ends[n]], kinds).to(
        output_device
    )


def block_of(g: DGLGraph, edges: list[Edges], src: Any, dst: Any, ids: Any) -> DGLGraph:
    """With g's nodes and edges of those ids."""
    schema = Schema(g._schema.ntypes * 2, g._schema.canonical, len(src))
    nodes = rows_of(g, g._node_frames * 2, [*src, *dst], True)
    return assembled(schema, edges, nodes, rows_of(g, g._edge_frames, ids, True))


def to_block(
    g: DGLGraph, dst_nodes: Any = None, include_dst_in_src: bool = True, src_nodes: Any = None
) -> DGLGraph:
    each = [*zip(g._edges, g._schema.ends, strict=True)]
    nothing = by_type(g, "", {})
    if dst_nodes is None:
        dst = [
            torch.cat([none, *[x.dst for x, ends in each if ends[1] == n]]).unique()
            for n, none in enumerate(nothing)
        ]
    else:
        dst = by_type(g, "dst_nodes", dst_nodes)
    leading = dst if include_dst_in_src else nothing
    leading = leading if src_nodes is None else by_type(g, "src_nodes", src_nodes)
    sides = []
    for side, firsts in enumerate((leading, dst)):
        found = []
        for n, first in enumerate(firsts):
            own = [(x.dst if side else x.src) for x, ends in each if ends[side] == n]
            nodes, labels = first_seen([first, *own])
            if (side or src_nodes is not None) and len(nodes) > len(first.unique()):
                raise DGLError(f"an edge has an end that is not in {('src', 'dst')[side]}_nodes")
            found.append((nodes, iter(labels[1:])))
        sides.append(found)
    edges = []
    for _, ends in each:
        (src, from_), (dst_of, to) = sides[0][ends[0]], sides[1][ends[1]]
        edges.append(Edges(next(from_).to(g.idtype), next(to).to(g.idtype), len(src), len(dst_of)))
    ids = [torch.arange(len(x), device=g.device) for x in edges]
    return block_of(g, edges, *[[nodes for nodes, _ in own] for own in sides], ids)  # type: ignore[call-arg]
