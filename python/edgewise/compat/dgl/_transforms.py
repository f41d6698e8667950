"""Graphs with other edges or nodes, and graphs of points."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import check_range, offsets_of
from edgewise.compat._edges import Edges
from edgewise.compat.dgl import ops
from edgewise.compat.dgl._base import ALL, EID, DGLError, as_vector, one_of
from edgewise.compat.dgl._frames import Frame
from edgewise.compat.dgl._graph import DGLGraph, assembled, edges_between
from edgewise.compat.dgl._schema import HOMOGENEOUS, Schema
from edgewise.compat.dgl._subgraphs import by_type, copied, node_subgraph, with_edges


def _replaced(items: list[Any], n: int, item: Any) -> list[Any]:
    return [
        item if at == n else x.copy() if isinstance(x, Frame) else x for at, x in enumerate(items)
    ]


def add_nodes(g: DGLGraph, num: int, data: Any = None, ntype: str | None = None) -> DGLGraph:
    kind = g.get_ntype_id(ntype)
    frames = _replaced(g._node_frames, kind, g._node_frames[kind].extended(num, data))
    pairs = [(x.src, x.dst) for x in g._edges]
    return g._like(edges_between(g._schema, pairs, [x.count for x in frames]), frames)


def add_edges(g: DGLGraph, u: Any, v: Any, data: Any = None, etype: Any = None) -> DGLGraph:
    """It adds the nodes that they need."""
    kind = g.get_etype_id(etype)
    ends = torch.broadcast_tensors(as_vector("u", u, g.device), as_vector("v", v, g.device))
    for ids, end, side in zip(ends, g._schema.ends[kind], ("SRC/", "DST/"), strict=True):
        missing = check_range("an end", ids, None, DGLError) - g._node_frames[end].count
        if missing > 0:
            g = add_nodes(g, missing, ntype=side * g.is_block + g.ntypes[end])
    old = g._edges[kind]
    src, dst = (
        torch.cat([x, new.to(g.idtype)]) for x, new in zip((old.src, old.dst), ends, strict=True)
    )
    edges = _replaced(g._edges, kind, Edges(src, dst, old.num_src, old.num_dst))
    frame = g._edge_frames[kind].extended(len(ends[0]), data)
    return g._like(edges, None, _replaced(g._edge_frames, kind, frame))


def _others(ids: Tensor, count: int) -> Tensor:
    return (
        torch.ones(count, dtype=torch.bool, device=ids.device)
        .index_fill_(0, ids, False)
        .nonzero()
        .flatten()
    )


def _keep_sizes(made: DGLGraph, g: DGLGraph, **kept: list[Tensor]) -> DGLGraph:
    """A batch stays one. The kept ids rise."""
    made._sizes = dict(g._sizes)
    for of in kept.keys() & g._sizes.keys():
        each = zip(kept[of], g._sizes[of], strict=True)
        made._sizes[of] = [torch.searchsorted(ids, offsets_of(x)).diff().to(x) for ids, x in each]
    return made


def _everything(g: DGLGraph, frames: list[Frame]) -> list[Tensor]:
    return [g._ids("", ALL, x.count) for x in frames]


def remove_edges(g: DGLGraph, eids: Any, etype: Any = None, store_ids: bool = False) -> DGLGraph:
    kind, ids = g.get_etype_id(etype), _everything(g, g._edge_frames)
    ids[kind] = _others(g._ids("eids", eids, len(ids[kind])), len(ids[kind]))
    return _keep_sizes(with_edges(g, ids, store_ids), g, edges=ids)


def remove_nodes(g: DGLGraph, nids: Any, ntype: Any = None, store_ids: bool = False) -> DGLGraph:
    kind, nodes = g.get_ntype_id(ntype), _everything(g, g._node_frames)
    nodes[kind] = _others(by_type(g, "nids", {ntype: nids})[kind], len(nodes[kind]))
    made = node_subgraph(g, dict(zip(g.ntypes, nodes, strict=True)), store_ids=store_ids)
    each = zip(g._edges, g._schema.ends, strict=True)
    ids = [
        (torch.isin(x.src, nodes[first]) & torch.isin(x.dst, nodes[last])).nonzero().flatten()
        for x, (first, last) in each
        if g._sizes
    ]
    return _keep_sizes(made, g, nodes=nodes, edges=ids)


def in_place(function: Callable[..., DGLGraph]) -> Callable[..., None]:
    return lambda g, *given, **more: vars(g).update(vars(function(g, *given, **more)))


def _square(g: DGLGraph, etype: Any, what: str) -> Edges:
    kind = g.get_etype_id(etype)
    if len({*g._schema.ends[kind]}) > 1:
        raise DGLError(
            f"{what} needs an edge type within one node type, not {g.canonical_etypes[kind]}"
        )
    return g._edges[kind]


def add_self_loop(
    g: DGLGraph, edge_feat_names: Any = None, fill_data: Any = 1.0, etype: Any = None
) -> DGLGraph:
    edges, frame = _square(g, etype, "add_self_loop"), g._edge_frames[g.get_etype_id(etype)]
    data = {
        name: ops.reduced(edges, frame[name], fill_data)
        if isinstance(fill_data, str)
        else frame[name].new_full((edges.num_src, *frame[name].shape[1:]), fill_data)
        for name in (frame if edge_feat_names is None else edge_feat_names)
        if fill_data is not None
    }
    nodes = torch.arange(edges.num_src, device=g.device)
    return add_edges(g, nodes, nodes, data, etype)


def remove_self_loop(g: DGLGraph, etype: Any = None) -> DGLGraph:
    edges = _square(g, etype, "remove_self_loop")
    return remove_edges(g, edges.src == edges.dst, etype)


def reverse(g: DGLGraph, copy_ndata: bool = True, copy_edata: bool = False) -> DGLGraph:
    if g.is_block:
        raise DGLError("a block cannot be reversed")
    schema = Schema(g.ntypes, [own[::-1] for own in g.canonical_etypes])
    own = copied(g, copy_ndata, copy_edata)
    return assembled(schema, [x.reversed() for x in g._edges], own._node_frames, own._edge_frames)


def add_reverse_edges(
    g: DGLGraph,
    readonly: Any = None,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    ignore_bipartite: bool = False,
    exclude_self: bool = True,
) -> DGLGraph:
    made = copied(g, copy_ndata, copy_edata)
    for frame, ids in zip(made._edge_frames, _everything(g, g._edge_frames), strict=True):
        frame.update({EID: ids.to(g.idtype)} if copy_edata else {})
    for etype, frame in zip(g.canonical_etypes, [*made._edge_frames], strict=True):
        if not ignore_bipartite or etype[0] == etype[2]:
            edges = _square(g, etype, "add_reverse_edges")
            ids = ((edges.src != edges.dst) | (not exclude_self)).nonzero().flatten()
            made = add_edges(made, edges.dst[ids], edges.src[ids], frame.rows(ids), etype)
    return made


def to_simple(
    g: DGLGraph,
    return_counts: str | None = "count",
    writeback_mapping: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    aggregator: Any = "arbitrary",
) -> Any:
    one_of("aggregator", aggregator, "arbitrary", "sum", "mean")
    firsts, frames, maps = [], [], {}
    for etype, edges, old in zip(g.canonical_etypes, g._edges, g._edge_frames, strict=True):
        keys, order = edges.by_pair
        _, merged, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
        firsts.append(order[offsets_of(counts)[:-1]])
        maps[etype] = torch.empty_like(merged).scatter_(0, order, merged).to(g.idtype)
        frames.append(old.copy(copy_edata).rows(firsts[-1]))
        if copy_edata and aggregator == "arbitrary":
            frames[-1][EID] = firsts[-1].to(g.idtype)
        elif copy_edata:
            for name, x in old.items():
                wide = x if x.is_floating_point() else x.double()
                frames[-1][name] = ew.scatter(wide, maps[etype], len(counts), reduce=aggregator).to(
                    x
                )
        if return_counts is not None:
            frames[-1][return_counts] = counts.to(g.idtype)
    simple = [x.some(own) for x, own in zip(g._edges, firsts, strict=True)]
    made = g._like(simple, [x.copy(copy_ndata) for x in g._node_frames], frames)
    return (made, maps if len(maps) > 1 else maps.popitem()[1]) if writeback_mapping else made


def to_bidirected(g: DGLGraph, copy_ndata: bool = False, readonly: Any = None) -> Any:
    return to_simple(add_reverse_edges(g, copy_ndata=copy_ndata), return_counts=None)


def line_graph(g: DGLGraph, backtracking: bool = True, shared: bool = False) -> DGLGraph:
    edges = Edges.of(
        _square(g, None, "line_graph").graph.line_graph(backtracking=backtracking), g.idtype
    )
    return assembled(HOMOGENEOUS, [edges.some(edges.by_pair.ids)], [g._edge_frames[0].copy(shared)])


def segmented_knn_graph(
    x: Tensor,
    k: int,
    segs: Any,
    algorithm: str = "bruteforce-blas",
    dist: Any = "euclidean",
    exclude_self: bool = False,
) -> DGLGraph:
    """Exact, whatever the algorithm. As in DGL, the smallest set bounds k."""
    sizes = torch.as_tensor(segs, device=x.device)
    if k <= 0 or not len(x) or int(sizes.sum()) != len(x):
        raise DGLError(f"k must be positive, and the sets must have the {len(x)} points of x")
    k = min(k, int(sizes.min()) - exclude_self)
    batch = torch.repeat_interleave(sizes)
    found = ew.knn_graph(x.detach(), k, batch=batch, loop=not exclude_self, metric=dist)
    made = assembled(HOMOGENEOUS, [Edges.of(found.graph)], [len(x)])
    made._sizes = {"nodes": [sizes], "edges": [sizes * k]}
    return made


def knn_graph(
    x: Tensor,
    k: int,
    algorithm: str = "bruteforce-blas",
    dist: str = "euclidean",
    exclude_self: bool = False,
) -> DGLGraph:
    sets = x if x.dim() == 3 else x[None]
    sizes = [sets.shape[1]] * len(sets)
    return segmented_knn_graph(sets.flatten(0, 1), k, sizes, algorithm, dist, exclude_self)


def radius_graph(
    x: Tensor,
    r: float,
    p: float = 2,
    self_loop: bool = False,
    compute_mode: str = "donot_use_mm_for_euclid_dist",
    get_distances: bool = False,
) -> Any:
    """It searches a ball that holds the p-norm's, and keeps a distance of exactly r."""
    reach = r * math.pow(x.shape[1], max(0.5 - 1 / p, 0)) * 1.001
    dst, src = ew.radius_graph(x.detach(), reach, loop=self_loop).graph.to_coo()
    distances = torch.linalg.vector_norm(x[src] - x[dst], p, dim=1)
    edges = Edges(src, dst, len(x), len(x))
    ids = edges.by_pair.ids[distances[edges.by_pair.ids] <= r]
    made = assembled(HOMOGENEOUS, [edges.some(ids)], [len(x)])
    return (made, distances[ids, None]) if get_distances else made
