"""Neighbour sampling for PyG's loaders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import BaseSampler, NumNeighbors, SamplerOutput

import edgewise as ew
from edgewise._torch.cache import LARGE
from edgewise._torch.ids import SortedPairs, pair_keys, spans
from edgewise.pyg._flat import Flat, as_times, check_ids, ends_of, stores_of
from edgewise.pyg._links import Negatives

_KINDS = ("directional", "bidirectional", "induced")


def fresh_seed() -> int:
    return int(torch.randint(2**62, (), device="cpu"))


class NeighborSampler(BaseSampler):  # type: ignore[misc]
    """For PyG's NodeLoader and LinkLoader. It samples on the device of the data's edges.

    A seed that a batch repeats stays as often as it was given, and unless the batch is disjoint has
    the same edges each time. With `exclude`, a batch has no edge between the ends of its own links,
    nor any reverse: one of the same type, of the type "rev_NAME", or of the type that it names.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Sequence[int] | dict[Any, Sequence[int]] | NumNeighbors,
        subgraph_type: Any = "directional",
        replace: bool = False,
        weight_attr: str | None = None,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        exclude: bool | tuple[str, str, str] = False,
    ) -> None:
        self.subgraph_type = getattr(subgraph_type, "value", subgraph_type)
        self.disjoint, self.replace = disjoint or time_attr is not None, replace
        self.temporal_strategy, self.exclude = temporal_strategy, exclude
        if self.subgraph_type not in _KINDS:
            raise ew.ArgumentError(f"subgraph_type is {subgraph_type!r}, but must be in {_KINDS}")
        if self.subgraph_type == "induced" and (self.disjoint or exclude):
            raise ew.ArgumentError(
                "subgraph_type='induced' takes no disjoint, time_attr or exclude"
            )
        if temporal_strategy not in ("uniform", "last"):
            raise ew.ArgumentError(
                f"temporal_strategy is {temporal_strategy!r}, not uniform or last"
            )
        self._flat = flat = Flat(data, time_attr, weight_attr)
        if not isinstance(exclude, bool) and exclude not in flat.pairs:
            raise ew.ArgumentError(f"exclude is {exclude!r}, which is no edge type of the data")
        self.num_neighbors = num_neighbors
        self._matrices = [kind for kind, store in stores_of(data)[1].items() if "adj_t" in store]
        #: By edge type. The first are set by a loader, and the others made on first need.
        self.labelled: dict[Any, Tensor] = {}
        self._negatives: dict[Any, Negatives] = {}
        self._lookups: dict[Any, SortedPairs] = {}
        self._graph_ids: Tensor | None = None
        none = torch.empty(0, dtype=torch.long, device=flat.device)
        self._sample(none, none if time_attr else None, None, 0)

    @property
    def graph(self) -> ew.Graph:
        return self._flat.graph

    def _fanouts(self) -> Any:
        given: Any = self.num_neighbors
        if not isinstance(given, NumNeighbors):
            given = NumNeighbors(given if isinstance(given, dict) else [*given])
        if not self._flat.is_typed:
            return given.get_values()
        by_type = given.get_values([*self._flat.pairs])
        return [*zip(*[by_type[kind] for kind in self._flat.pairs], strict=True)]

    def _sample(self, seeds: Tensor, time: Tensor | None, exclude: Tensor | None, seed: int) -> Any:
        """Of the whole graph's nodes."""
        flat = self._flat
        sample = ew.sample_neighbors(
            flat.graph,
            seeds,
            self._fanouts(),
            replace=self.replace,
            weight=flat.weight,
            rng_seed=seed,
            disjoint=self.disjoint,
            edge_time=flat.edge_time,
            seed_time=time,
            strategy="uniform" if time is None else self.temporal_strategy,  # type: ignore[arg-type]
            exclude=exclude,
            is_sorted=True,
        )
        distinct = sample.num_nodes[0]
        counts: list[Any] = [sample.num_nodes, sample.num_edges]
        if self.subgraph_type == "induced":
            sample, counts = ew.subgraph(flat.graph, sample.nodes), [None, None]
        ids = sample.all_edge_ids
        ids = ids if flat.edge_ids is None else flat.edge_ids.index_select(0, ids)
        out = SamplerOutput(sample.nodes, *sample.graph.to_coo(), ids, sample.batch, *counts)
        if distinct < len(seeds):
            _repeat_seeds(out, seeds, distinct)
        if flat.is_typed:
            out = flat.split(out, sample.graph.edge_types() if distinct == len(seeds) else None)
        out = out.to_bidirectional() if self.subgraph_type == "bidirectional" else out
        for kind in self._matrices:
            _sort_edges(out, kind)
        #: By edge type, for accelerated layers.
        out.graphs = {}
        if self._matrices or torch.utils.data.get_worker_info() is not None:
            return out
        if flat.is_typed:
            out.graphs = _graphs_of(out)
        elif distinct == len(seeds) and self.subgraph_type != "bidirectional":
            out.graphs[None] = sample.graph
        return out

    def _ids(self, name: str, given: Tensor, kind: Any) -> Tensor:
        check_ids(name, given, kind, self._flat.num_nodes.get(kind, 0))
        return given.to(self._flat.device, torch.int64)

    def _times(self, name: str, given: Tensor | None) -> Tensor | None:
        if (given is None) != (self._flat.edge_time is None):
            raise ew.ArgumentError(f"{name} and time_attr must be given together")
        return None if given is None else as_times(name, given, self._flat.device)

    def sample_from_nodes(self, index: Any, rng_seed: int | None = None, **_: Any) -> Any:
        flat, kind = self._flat, index.input_type
        seeds = self._ids("input_nodes", index.node, kind)
        is_own = index.time is None and kind in flat.node_times
        time = flat.node_times[kind][seeds] if is_own else self._times("input_time", index.time)
        seed = fresh_seed() if rng_seed is None else rng_seed
        out = self._sample(seeds + flat.first_node[kind], time, None, seed)
        out.metadata = index.input_id, None if is_own else time
        return out

    def _excluded(self, kind: Any, src: Tensor, dst: Tensor) -> Tensor:
        flat, (first, second) = self._flat, ends_of(kind)
        reverses = {self.exclude, kind and (second, f"rev_{kind[1]}", first), kind}
        wanted = [(kind, src, dst)] + [
            (own, dst, src)
            for own in flat.pairs
            if own in reverses and ends_of(own) == (second, first)
        ]
        found = [src[:0]]
        for own, *ends in (x for x in wanted if x[0] in flat.pairs):
            if own not in self._lookups:
                self._lookups[own] = SortedPairs.of(*flat.pairs[own])
            ids = self._lookups[own].ids[spans(*self._lookups[own].find(*ends))]
            found.append(ids + flat.edge_starts[[*flat.pairs].index(own)])
        if self._graph_ids is None and flat.edge_ids is not None:
            self._graph_ids = flat.edge_ids.argsort()
        return torch.cat(found) if self._graph_ids is None else self._graph_ids[torch.cat(found)]

    def sample_from_edges(
        self, index: Any, neg_sampling: Any = None, rng_seed: int | None = None, **_: Any
    ) -> Any:
        flat, kind, how = self._flat, index.input_type, neg_sampling
        seed = fresh_seed() if rng_seed is None else rng_seed
        src, dst = map(self._ids, ["edge_label_index"] * 2, (index.row, index.col), ends_of(kind))
        links, label = len(src), None if index.label is None else index.label.to(flat.device)
        exclude = self._excluded(kind, src, dst) if self.exclude else None
        src_time = dst_time = self._times("edge_label_time", index.time)
        if how is not None:
            if kind not in self._negatives or self._negatives[kind].how is not how:
                self._negatives[kind] = Negatives(flat, kind, self.labelled.get(kind), how)
            sources, destinations, time = self._negatives[kind].draw(src, src_time, seed + 1)
            dst = torch.cat([dst, destinations])
            dst_time = None if src_time is None else torch.cat([src_time, time])
            if how.is_binary():
                src, src_time = torch.cat([src, sources]), dst_time
                label = torch.ones(links, device=flat.device) if label is None else label
                label = torch.cat([label, label.new_zeros(len(sources), *label.shape[1:])])
        seeds, (at_src, at_dst) = self._seeds(kind, src, dst)
        time = None if src_time is None or dst_time is None else torch.cat([src_time, dst_time])
        out = self._sample(seeds, time, exclude, seed)
        for trees in out.batch.values() if isinstance(out.batch, dict) else [out.batch]:
            if trees is not None:
                trees %= links
        if how is None or how.is_binary():
            out.metadata = index.input_id, torch.stack([at_src, at_dst]), label, src_time
        else:
            negatives = at_dst[links:].view(-1, links).T
            out.metadata = index.input_id, at_src, at_dst[:links], negatives.squeeze(-1), src_time
        return out

    def _seeds(self, kind: Any, src: Tensor, dst: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """Of the whole graph; and the place of each end among the seeds of its type."""
        first, second = ends_of(kind)
        seeds, places = [], []
        for end, ids in (
            [(first, torch.cat([src, dst]))] if first == second else [(first, src), (second, dst)]
        ):
            own = torch.arange(len(ids), device=ids.device)
            ids, own = (ids, own) if self.disjoint else ids.unique(return_inverse=True)
            seeds.append(ids + self._flat.first_node[end])
            places.append(own)
        return torch.cat(seeds), torch.cat(places).split([len(src), len(dst)])


def _sort_edges(out: Any, kind: Any) -> None:
    """As the entries of a matrix."""
    fields = [
        (vars(out), name) if kind is None else (getattr(out, name), kind)
        for name in ("row", "col", "edge")
    ]
    row, col, _ = (holder[key] for holder, key in fields)
    order = pair_keys(col, row).argsort(stable=True)
    for holder, key in fields:
        holder[key] = holder[key][order]


def _graphs_of(out: Any) -> dict[Any, ew.Graph]:
    """But for those that a GPU builds together at each step, which is quicker than keeping them."""
    return {
        kind: ew.Graph.from_coo(row, out.col[kind], *[len(out.node[end]) for end in ends_of(kind)])
        for kind, row in out.row.items()
        if len(row) > LARGE or not row.is_cuda
    }


def _repeat_seeds(out: Any, seeds: Tensor, distinct: int) -> None:
    """Gives each of the seeds, which the sample has merged, a node with all of its seed's edges."""
    places = torch.arange(len(seeds), device=seeds.device)
    ordered, order = out.node[:distinct].sort()
    labels = order[torch.searchsorted(ordered, seeds.contiguous())]
    # Where each node goes: a seed to its first place, and the others after all seeds.
    moved = torch.arange(len(out.node), device=seeds.device) + len(seeds) - distinct
    moved.scatter_reduce_(0, labels, places, "amin", include_self=False)
    # Edges are ordered by destination, so those into the seeds come first.
    bounds = torch.searchsorted(out.col, places[: distinct + 1])
    degrees, drawn = bounds.diff()[labels], int(bounds[-1])
    takers = places.repeat_interleave(degrees)
    edges = spans(bounds[labels], degrees)
    sources = torch.where(out.row[edges] == out.col[edges], takers, moved[out.row[edges]])
    out.node = torch.cat([seeds, out.node[distinct:]])
    out.row = torch.cat([sources, moved[out.row[drawn:]]])
    out.col = torch.cat([takers, moved[out.col[drawn:]]])
    out.edge = torch.cat([out.edge[edges], out.edge[drawn:]])
    if out.num_sampled_nodes:
        out.num_sampled_nodes[0] = len(seeds)
    if out.num_sampled_edges:
        out.num_sampled_edges[0] = len(takers)
