"""A Data or a HeteroData as one typed graph, whose node types are ranges of ids.

A Data has one node type and one edge type, both None.
"""

from __future__ import annotations

import itertools
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import HeteroSamplerOutput

import edgewise as ew
from edgewise._torch.ids import check_range
from edgewise._torch.tensors import plain_index
from edgewise.pyg._graphs import sparse_entries

_NO_TIME = torch.iinfo(torch.int64).min


def stores_of(data: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """By node type, and by edge type."""
    if isinstance(data, HeteroData):
        return dict(data.node_items()), dict(data.edge_items())
    if not isinstance(data, Data):
        raise TypeError(f"expected a Data or a HeteroData, got {type(data).__name__}")
    return {None: data.stores[0]}, {None: data.stores[0]}


def ends_of(edge_type: Any) -> tuple[Any, Any]:
    return (None, None) if edge_type is None else (edge_type[0], edge_type[2])


def entries_of(store: Any) -> tuple[Tensor, Tensor | None] | None:
    """Its edge_index, and any values of its `adj_t`."""
    if "edge_index" in store:
        return plain_index(store.edge_index), None
    if "adj" in store:
        raise ew.ArgumentError("adj is not served; give its transpose as adj_t")
    found = sparse_entries(store.adj_t) if "adj_t" in store else None
    if found is None and "adj_t" in store:
        raise ew.ArgumentError("adj_t must be a SparseTensor, or a CSR or COO tensor")
    return found and found[:2]


def check_ids(name: str, ids: Tensor, kind: Any, count: int) -> None:
    """In one graph, a bad id could be a node of another type."""
    nodes = "nodes" if kind is None else f"nodes of type {kind!r}"
    check_range(name, ids, count, ew.BadIndexError, nodes)


def as_times(name: str, given: Tensor, device: torch.device) -> Tensor:
    if given.is_floating_point():
        raise ew.ArgumentError(f"{name} is {given.dtype}, but times must be integers")
    return given.to(device, torch.int64).flatten()


def _starts(counts: Any) -> list[int]:
    return [0, *itertools.accumulate(counts)]


class Flat:
    def __init__(self, data: Any, time_attr: str | None, weight_attr: str | None) -> None:
        nodes, edges = stores_of(data)
        self.is_typed = isinstance(data, HeteroData)
        self.num_nodes = {kind: store.num_nodes or 0 for kind, store in nodes.items()}
        found = {kind: entries_of(store) for kind, store in edges.items()}
        if not any(found.values()):
            raise TypeError("the data has neither an edge_index nor an adj_t")
        self.device = next(own[0].device for own in found.values() if own)
        none = torch.empty(2, 0, dtype=torch.long, device=self.device)
        #: By edge type, as the data has them.
        self.pairs = {kind: own[0].to(self.device) if own else none for kind, own in found.items()}
        for kind, pairs in self.pairs.items():
            for end, ids in zip(ends_of(kind), pairs, strict=True):
                check_ids(
                    f"the edge_index of {kind or 'the data'}", ids, end, self.num_nodes.get(end, 0)
                )
        self.node_starts = _starts(self.num_nodes.values())
        self.edge_starts = _starts(pairs.shape[1] for pairs in self.pairs.values())
        self.first_node = dict(zip(self.num_nodes, self.node_starts, strict=False))
        self._bounds = [
            torch.tensor(x, device=self.device) for x in (self.node_starts, self.edge_starts)
        ]
        self.node_times: dict[Any, Tensor] = {}
        times = None if time_attr is None else self._times(time_attr, nodes, edges)
        weights = None if weight_attr is None else self._weights(weight_attr, edges)
        #: For each edge of the graph, its place among those of all types; None if that is the same.
        self.edge_ids: Tensor | None = None
        self.graph = self._joined(times, weights is not None)
        self.edge_time, self.weight = (
            None if x is None else torch.cat(x)[self.edge_ids] for x in (times, weights)
        )

    def _sized(self, name: str, values: Tensor, count: int) -> Tensor:
        if len(values) != count:
            raise ew.ArgumentError(f"{name} has {len(values)} elements where {count} are needed")
        return values

    def _times(self, name: str, nodes: dict[Any, Any], edges: dict[Any, Any]) -> list[Tensor]:
        """Of each type's edges, or of their sources."""
        self.node_times = {
            kind: self._sized(name, as_times(name, store[name], self.device), self.num_nodes[kind])
            for kind, store in nodes.items()
            if name in store and (self.is_typed or store.is_node_attr(name))
        }
        on_edges = [
            kind for kind, store in edges.items() if name in store and kind not in self.node_times
        ]
        if bool(self.node_times) == bool(on_edges):
            raise ew.ArgumentError(
                f"time_attr is {name!r}, which must be of nodes or else of edges"
            )
        return [
            self._sized(name, as_times(name, edges[kind][name], self.device), len(src))
            if kind in on_edges
            else self.node_times[ends_of(kind)[0]][src]
            if ends_of(kind)[0] in self.node_times
            else torch.full_like(src, _NO_TIME, dtype=torch.int64)
            for kind, (src, _) in self.pairs.items()
        ]

    def _weights(self, name: str, edges: dict[Any, Any]) -> list[Tensor]:
        if not any(name in store for store in edges.values()):
            raise ew.ArgumentError(f"weight_attr is {name!r}, but the data has none such")
        given = [
            self._sized(name, edges[kind][name].detach().to(self.device).flatten(), len(src))
            if name in edges[kind]
            else torch.ones(len(src), device=self.device)
            for kind, (src, _) in self.pairs.items()
        ]
        return [x if x.is_floating_point() else x.double() for x in given]

    def _joined(self, times: list[Tensor] | None, has_weights: bool) -> ew.Graph:
        """With times or weights, it is stored by destination, type and time, so that a node's are
        read from one place."""
        shifted = (
            x + x.new_tensor([[self.first_node.get(end, 0)] for end in ends_of(kind)])
            for kind, x in self.pairs.items()
        )
        ends = torch.cat([*shifted], 1) if self.is_typed else self.pairs[None]
        order = None
        if times is not None:
            each = zip(self.edge_starts, times, strict=False)
            order = torch.cat([own.argsort(stable=True) + first for first, own in each])
            ends = ends[:, order]
        graph = ew.Graph.from_edge_index(ends, self.node_starts[-1])
        if self.is_typed:
            types = torch.repeat_interleave(self._bounds[1].diff())
            graph = graph.with_types(types, len(self.pairs))
        if order is not None or has_weights:
            graph, places = graph.in_storage_order()
            self.edge_ids = places if order is None else order[places]
        return graph

    def split(self, out: Any, edge_types: Tensor | None) -> Any:
        """A SamplerOutput of the whole graph, with the data's own ids of edges, by type."""
        nodes = _ByType(out.node, None, self._bounds[0], out.num_sampled_nodes)
        edges = _ByType(out.edge, edge_types, self._bounds[1], out.num_sampled_edges)
        labels = torch.empty_like(nodes.order).scatter_(0, nodes.order, nodes.ranks())
        has_hops = out.num_sampled_nodes is not None
        return HeteroSamplerOutput(
            nodes.split(self.num_nodes, nodes.own_ids),
            *[
                edges.split(self.pairs, labels.index_select(0, edges.ordered(x)))
                for x in (out.row, out.col)
            ],
            edges.split(self.pairs, edges.own_ids),
            None if out.batch is None else nodes.split(self.num_nodes, nodes.ordered(out.batch)),
            dict(zip(self.num_nodes, nodes.counts, strict=True)) if has_hops else None,
            dict(zip(self.pairs, edges.counts, strict=True)) if has_hops else None,
        )


class _ByType:
    """Sorts a sample's nodes or edges by type. `bounds` are where each type's ids start."""

    def __init__(self, ids: Tensor, types: Tensor | None, bounds: Tensor, counts: Any) -> None:
        counts = counts or [len(ids)]
        self.hops = len(counts)
        types = torch.bucketize(ids, bounds[1:], right=True) if types is None else types
        keys = types * self.hops
        for hop, own in enumerate(keys.split(counts)[1:], 1):
            own += hop
        self.keys, self.order, self.offsets = ew.Index(keys, (len(bounds) - 1) * self.hops).sort()
        self.own_ids = self.ordered(ids).sub_(self._spread(bounds[:-1]))
        #: For each type, how many each hop has added.
        self.counts = self.offsets.diff().view(-1, self.hops).tolist()

    def _spread(self, by_type: Tensor) -> Tensor:
        return by_type.repeat_interleave(self.hops).index_select(0, self.keys)

    def ordered(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.order)

    def ranks(self) -> Tensor:
        firsts = self._spread(self.offsets[: -1 : self.hops])
        return torch.arange(len(firsts), device=firsts.device).sub_(firsts)

    def split(self, names: Any, ordered: Tensor) -> dict[Any, Tensor]:
        return dict(zip(names, ordered.split([sum(own) for own in self.counts]), strict=True))
