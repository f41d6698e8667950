"""dgl.sampling: neighbours, walks and negative edges."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import pair_keys, pairs_of
from edgewise.compat._edges import Edges
from edgewise.compat.dgl._base import DGLError, first_seen, next_seed, one_of
from edgewise.compat.dgl._convert import joined
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl._subgraphs import by_type, copied, with_edges

#: By a graph's first edge type: all of its edge types, and their one typed graph.
_joined: weakref.WeakKeyDictionary[Edges, Any] = weakref.WeakKeyDictionary()


def weights_of(g: DGLGraph, kind: int, prob: str | None) -> Tensor | None:
    """Types without that feature draw evenly."""
    if prob is not None and not any(prob in own for own in g._edge_frames):
        raise DGLError(f"prob is {prob!r}, but no edge has that feature")
    weight = g._edge_frames[kind].get(prob) if prob else None
    return (
        None
        if weight is None
        else weight.flatten()
        if weight.is_floating_point()
        else weight.flatten().float()
    )


def sample_neighbors(
    g: DGLGraph,
    nodes: Any,
    fanout: Any,
    edge_dir: str = "in",
    prob: str | None = None,
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    exclude_edges: Any = None,
    output_device: Any = None,
) -> DGLGraph:
    inward = one_of("edge_dir", edge_dir, "in", "out") == "in"
    seeds = by_type(g, "nodes", nodes)
    barred = by_type(g, "exclude_edges", {} if exclude_edges is None else exclude_edges, "edges")
    counts = dict.fromkeys(range(len(g._edges)), fanout)
    if isinstance(fanout, Mapping):
        counts = {g.get_etype_id(etype): own for etype, own in fanout.items()}
        if len(counts) < len(g._edges):
            raise DGLError("fanout must have a number for each edge type")
    ids = [
        ew.sample_neighbors(
            edges.square if inward else edges.square.T,
            seeds[ends[inward]],
            [int(counts[kind])],
            replace=replace,
            weight=weights_of(g, kind, prob),
            rng_seed=next_seed(),
            disjoint=True,
            exclude=barred[kind],
        ).all_edge_ids
        for kind, (edges, ends) in enumerate(zip(g._edges, g._schema.ends, strict=True))
    ]
    return with_edges(copied(g, copy_ndata, copy_edata), ids, True).to(output_device)


def _typed(g: DGLGraph) -> tuple[ew.Graph, list[int]]:
    known = _joined.get(g._edges[0])
    if known is None or known[0] != g._edges[1:]:
        edges, firsts = joined(g)
        types = torch.repeat_interleave(torch.tensor([*map(len, g._edges)], device=g.device))
        known = _joined[g._edges[0]] = g._edges[1:], edges.typed(types, len(g._edges)), firsts
    return known[1], known[2]


def random_walk(
    g: DGLGraph,
    nodes: Any,
    *,
    metapath: Any = None,
    length: int | None = None,
    prob: str | None = None,
    restart_prob: Any = None,
    return_eids: bool = False,
) -> Any:
    if metapath is None and length is None:
        raise DGLError("a metapath or a length must be given")
    path = [g.get_etype_id(x) for x in ([None] * (length or 0) if metapath is None else metapath)]
    ends = [g._schema.ends[kind] for kind in path]
    if any(a[1] != b[0] for a, b in itertools.pairwise(ends)):
        raise DGLError("each edge type of the metapath must start where the one before ends")
    types = [ends[0][0] if ends else 0, *[last for _, last in ends]]
    starts = g._ids("nodes", nodes, g._node_frames[types[0]].count)
    weights = [weights_of(g, kind, prob) for kind in range(len(g._edges))]
    if g.is_homogeneous:
        traces, ids = ew.random_walks(
            g._edges[0].graph, starts, len(path), weight=weights[0], rng_seed=next_seed()
        )
    else:
        graph, firsts = _typed(g)
        each = zip(weights, g._edges, strict=True)
        even = [torch.ones(len(x), device=g.device) if w is None else w for w, x in each if prob]
        options: Any = {"weight": torch.cat(even) if prob else None, "types": path or None}
        traces, ids = ew.random_walks(
            graph, starts + firsts[types[0]], len(path), rng_seed=next_seed(), **options
        )
        before = [0, *itertools.accumulate(map(len, g._edges))]
        traces = (traces - traces.new_tensor([firsts[n] for n in types])).clamp_(min=-1)
        ids = (ids - ids.new_tensor([before[kind] for kind in path])).clamp_(min=-1)
    if restart_prob is not None:
        seed = next_seed()
        generator = None if seed is None else torch.Generator(g.device).manual_seed(seed)
        draws = torch.rand(ids.shape, generator=generator, device=g.device)
        stopped = (draws < torch.as_tensor(restart_prob, device=g.device)).cumsum(1) > 0
        traces[:, 1:].masked_fill_(stopped, -1)
        ids.masked_fill_(stopped, -1)
    found = traces, *[ids] * return_eids, traces.new_tensor(types)
    return tuple([x.to(g.idtype) for x in found])


def node2vec_random_walk(
    g: DGLGraph,
    nodes: Any,
    p: float,
    q: float,
    walk_length: int,
    prob: str | None = None,
    return_eids: bool = False,
) -> Any:
    starts, weight = g._ids("nodes", nodes, g._nodes_of(None).count), weights_of(g, 0, prob)
    found = ew.random_walks(
        g._edges_of().graph, starts, walk_length, p=p, q=q, weight=weight, rng_seed=next_seed()
    )
    return tuple([x.to(g.idtype) for x in found]) if return_eids else found[0].to(g.idtype)


def pack_traces(traces: Tensor, types: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    is_real = traces >= 0
    lengths = is_real.sum(1)
    return traces[is_real], types.expand_as(traces)[is_real], lengths, lengths.cumsum(0) - lengths


def global_uniform_negative_sampling(
    g: DGLGraph,
    num_samples: int,
    exclude_self_loops: bool = True,
    replace: bool = False,
    etype: Any = None,
    redundancy: float | None = None,
) -> tuple[Tensor, Tensor]:
    """As in DGL, a small or dense graph may give fewer."""
    kind = g.get_etype_id(etype)
    edges, is_square = g._edges[kind], len({*g._schema.ends[kind]}) == 1
    pairs = edges.num_src * edges.num_dst
    is_full = len(edges) >= pairs and len(edges.by_pair.keys.unique_consecutive()) == pairs
    draws = 0 if is_full else int(num_samples * (2 if redundancy is None else 1 + redundancy)) + 16
    src, dst = (
        ew.sample_negatives(edges.graph, draws, rng_seed=next_seed())
        if draws
        else (edges.src[:0], edges.dst[:0])
    )
    keys = pair_keys(src, dst)
    keys = keys[src != dst] if exclude_self_loops and is_square else keys
    keys = (keys if replace else first_seen([keys])[0])[:num_samples]
    src, dst = pairs_of(keys)
    return src.to(g.idtype), dst.to(g.idtype)
