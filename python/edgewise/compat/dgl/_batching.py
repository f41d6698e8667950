"""Batches of graphs, and readouts over their members."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import offsets_of, spans
from edgewise.compat.dgl import ops
from edgewise.compat.dgl._base import ALL, DGLError, is_all
from edgewise.compat.dgl._frames import Frame, concatenated
from edgewise.compat.dgl._graph import DGLGraph, assembled, check_idtype, edges_between


def batch(graphs: Sequence[DGLGraph], ndata: Any = ALL, edata: Any = ALL) -> DGLGraph:
    if not len(graphs):
        raise DGLError("there are no graphs to batch")
    first = graphs[0]
    schema, like = first._schema, first._edges[0].src
    for n, g in enumerate(graphs):
        own = g._edges[0].src
        if g._schema != schema or own.dtype != like.dtype or own.device != like.device:
            raise DGLError(f"graph {n} differs from graph 0 in its types, idtype or device")
    frames, counts, sizes = {}, {}, {}
    for of, names, field in (("nodes", ndata, "_node_frames"), ("edges", edata, "_edge_frames")):
        by_type = [*zip(*[getattr(g, field) for g in graphs], strict=True)]
        frames[of] = [concatenated(own, None if is_all(names) else names or ()) for own in by_type]
        sizes[of] = counts[of] = [like.new_tensor([x.count for x in own]) for own in by_type]
        if any(g._sizes for g in graphs):
            members = zip(*[g._batch_sizes(of) for g in graphs], strict=True)
            sizes[of] = [torch.cat(own) for own in members]
    check_idtype(like.dtype, frames["nodes"] + frames["edges"])
    firsts = [(own.cumsum(0) - own).to(like.dtype) for own in counts["nodes"]]
    pairs = []
    for kind, ends in enumerate(schema.ends):
        total = frames["edges"][kind].count
        member = torch.repeat_interleave(counts["edges"][kind], output_size=total)
        src = torch.cat([g._edges[kind].src for g in graphs]) + firsts[ends[0]][member]
        dst = torch.cat([g._edges[kind].dst for g in graphs]) + firsts[ends[1]][member]
        pairs.append((src, dst))
    edges = edges_between(schema, pairs, [x.count for x in frames["nodes"]])
    made = assembled(schema, edges, frames["nodes"], frames["edges"])
    made._sizes = sizes
    return made


def _split(frame: Frame, sizes: list[int]) -> list[Frame]:
    if sum(sizes) != frame.count:
        raise DGLError(f"the sizes of the batch add up to {sum(sizes)}, not to {frame.count}")
    parts = {name: x.split(sizes) for name, x in frame.items()}
    return [
        Frame(count, frame.device, {name: x[n] for name, x in parts.items()})
        for n, count in enumerate(sizes)
    ]


def unbatch(g: DGLGraph, node_split: Any = None, edge_split: Any = None) -> list[DGLGraph]:
    g = g.clone()
    if node_split is not None:
        g.set_batch_num_nodes(node_split)
    if edge_split is not None:
        g.set_batch_num_edges(edge_split)
    sizes = g._batch_sizes("nodes") + g._batch_sizes("edges")
    if len({len(own) for own in sizes}) > 1:
        raise DGLError("the sizes of the batch are not for the same number of graphs")
    frames = [_split(x, own.tolist()) for x, own in zip(g._frames(), sizes, strict=True)]
    types, pairs = len(g._node_frames), []
    for edges, ends, counts in zip(g._edges, g._schema.ends, sizes[types:], strict=True):
        member, local = torch.repeat_interleave(counts), []
        for ids, end in zip((edges.src, edges.dst), ends, strict=True):
            labels = (ids - offsets_of(sizes[end])[member]).to(g.idtype)
            if ((labels < 0) | (labels >= sizes[end][member])).any():
                raise DGLError("an edge leaves its member of the batch")
            local.append(labels.split(counts.tolist()))
        pairs.append([*zip(*local, strict=True)])
    made = []
    for own, ends in zip(zip(*frames, strict=True), zip(*pairs, strict=True), strict=True):
        edges_of = edges_between(g._schema, ends, [x.count for x in own[:types]])
        made.append(assembled(g._schema, edges_of, [*own[:types]], [*own[types:]]))
    return made


def _members(g: DGLGraph, of: str, more: dict[str, Any]) -> tuple[Frame, Tensor]:
    """`more` may name the type."""
    kind = more.pop(f"{of[0]}type", None)
    if more:
        raise TypeError(f"unexpected argument {next(iter(more))!r}")
    n = g._schema.node_id(kind) if of == "nodes" else g._schema.edge_id(kind)
    return (g._node_frames if of == "nodes" else g._edge_frames)[n], g._batch_sizes(of)[n]


def readout(
    of: str, graph: DGLGraph, feat: str, weight: Any = None, *, op: str = "sum", **kind: Any
) -> Any:
    frame, sizes = _members(graph, of, kind)
    return ops.segment_reduce(
        sizes, frame[feat] if weight is None else frame[feat] * frame[weight], op
    )


def softmax(of: str, graph: DGLGraph, feat: str, **kind: Any) -> Any:
    frame, sizes = _members(graph, of, kind)
    return ops.segment_softmax(sizes, frame[feat])


def broadcast(of: str, graph: DGLGraph, graph_feat: Tensor, **kind: Any) -> Any:
    frame, sizes = _members(graph, of, kind)
    is_one = len(sizes) == 1 and graph_feat.shape[:1] != (1,)
    rows = graph_feat[None] if is_one else graph_feat
    index = ew.Index.from_offsets(offsets_of(sizes), frame.count)
    return ew.gather(rows, index) if rows.is_floating_point() else rows[index.sort()[0]]


def topk(
    of: str,
    graph: DGLGraph,
    feat: str,
    k: int,
    *,
    descending: bool = True,
    sortby: int | None = None,
    **kind: Any,
) -> tuple[Tensor, Tensor]:
    frame, sizes = _members(graph, of, kind)
    return top_rows(frame[feat], sizes, k, descending, sortby)


def top_rows(x: Tensor, sizes: Tensor, k: int, descending: bool, by: Any) -> tuple[Tensor, Tensor]:
    """Members with fewer than k rows are padded with zeros."""
    if x.dim() != 2:
        raise DGLError(f"the feature has {x.dim()} axes, but must have 2")
    places = torch.repeat_interleave(sizes).long(), spans(torch.zeros_like(sizes), sizes)
    shape = len(sizes), max(int(sizes.max()), k), x.shape[1]
    keys = x.new_full(shape, -torch.inf if descending else torch.inf).index_put(places, x.detach())
    order = (keys if by is None else keys[..., by]).argsort(
        dim=1, descending=descending, stable=True
    )[:, :k]
    index = order if by is None else order[..., None].expand(-1, -1, shape[2])
    return x.new_zeros(shape).index_put(places, x).gather(1, index), order


_FUNCTIONS: dict[str, Any] = {own.__name__: own for own in (readout, softmax, broadcast, topk)}
_FUNCTIONS |= {op: functools.partial(readout, op=op) for op in ("sum", "mean", "max")}
#: By DGL's names.
READOUTS = {
    f"{name}_{of}": functools.partial(function, of)
    for of in ("nodes", "edges")
    for name, function in _FUNCTIONS.items()
}
