"""Neighbour sampling for PyG's loaders, on homogeneous graphs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, NumNeighbors, SamplerOutput

import edgewise as ew
from edgewise._torch.cache import derived
from edgewise.pyg._graphs import kept_for

_KINDS = ("directional", "bidirectional", "induced")


class NeighborSampler(BaseSampler):  # type: ignore[misc]
    """For PyG's NodeLoader. It samples on the device of `data.edge_index`.

    A seed that a batch repeats stays as often as it was given, each time with the same edges.
    """

    def __init__(
        self,
        data: Data,
        num_neighbors: Sequence[int] | NumNeighbors,
        subgraph_type: Any = "directional",
        replace: bool = False,
        weight_attr: str | None = None,
    ) -> None:
        if not isinstance(data, Data) or data.edge_index is None:
            raise TypeError(f"expected a Data with an edge_index, got {type(data).__name__}")
        self.subgraph_type = getattr(subgraph_type, "value", subgraph_type)
        if self.subgraph_type not in _KINDS:
            raise ew.ArgumentError(f"subgraph_type is {subgraph_type!r}, but must be in {_KINDS}")
        if weight_attr is not None and weight_attr not in data:
            raise ew.ArgumentError(f"weight_attr is {weight_attr!r}, but the data has none such")
        self.graph = ew.Graph.from_edge_index(data.edge_index, data.num_nodes)
        if isinstance(num_neighbors, NumNeighbors):
            num_neighbors = num_neighbors.get_values()
        self.num_neighbors, self.replace = num_neighbors, replace
        self.weight = None
        if weight_attr is not None:
            self.weight = data[weight_attr].detach().to(self.graph.device).flatten()
            self.weight = self.weight if self.weight.is_floating_point() else self.weight.double()
        ew.sample_neighbors(self.graph, [], num_neighbors, weight=self.weight, rng_seed=0)

    def sample_from_nodes(self, index: Any, **_: Any) -> Any:
        seeds = index.node.to(self.graph.device)
        sample = ew.sample_neighbors(
            self.graph, seeds, self.num_neighbors, replace=self.replace, weight=self.weight
        )
        distinct = sample.num_nodes[0]
        counts: list[Any] = [sample.num_nodes, sample.num_edges]
        if self.subgraph_type == "induced":
            sample, counts = ew.subgraph(self.graph, sample.nodes), [None, None]
        out = SamplerOutput(
            sample.nodes,
            *sample.graph.to_coo(),
            sample.all_edge_ids,
            num_sampled_nodes=counts[0],
            num_sampled_edges=counts[1],
            metadata=(index.input_id, index.time),
        )
        if distinct < len(seeds):
            _repeat_seeds(out, seeds.long(), distinct)
        if self.subgraph_type == "bidirectional":
            return out.to_bidirectional()
        if distinct == len(seeds) and torch.utils.data.get_worker_info() is None:
            out.ready = out.row, out.col, sample.graph
        return out

    def sample_from_edges(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("this sampler starts from nodes; a LinkLoader needs PyG's own")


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
    edges = torch.arange(len(takers), device=seeds.device)
    edges += (bounds[labels] + degrees - degrees.cumsum(0))[takers]
    sources = torch.where(out.row[edges] == out.col[edges], takers, moved[out.row[edges]])
    out.node = torch.cat([seeds, out.node[distinct:]])
    out.row = torch.cat([sources, moved[out.row[drawn:]]])
    out.col = torch.cat([takers, moved[out.col[drawn:]]])
    out.edge = torch.cat([out.edge[edges], out.edge[drawn:]])
    if out.num_sampled_nodes:
        out.num_sampled_nodes[0] = len(seeds)
    if out.num_sampled_edges:
        out.num_sampled_edges[0] = len(takers)


class NeighborLoader(NodeLoader):  # type: ignore[misc]
    """With the arguments of PyG's own, but for disjoint and temporal sampling.

    With `data.edge_index` on a GPU, it samples there, and node features in pinned host memory are
    fetched to that GPU. Accelerated layers use a batch's graph as it was sampled.
    """

    def __init__(
        self,
        data: Data,
        num_neighbors: Sequence[int] | NumNeighbors,
        input_nodes: Any = None,
        input_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Data], Data] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        if disjoint or time_attr is not None or input_time is not None:
            raise ew.ArgumentError("disjoint and temporal sampling need PyG's own NeighborLoader")
        sampler = neighbor_sampler or NeighborSampler(
            data, num_neighbors, subgraph_type if directed else "induced", replace, weight_attr
        )
        on_gpu = data.edge_index.is_cuda
        if on_gpu and kwargs.get("num_workers") and not kwargs.get("multiprocessing_context"):
            raise ew.ArgumentError(
                "the graph is on a GPU, which forked workers cannot use; leave num_workers at 0"
            )
        # Where NodeLoader keeps its own, which would run before the rows have been fetched.
        self._transform = transform
        super().__init__(
            data,
            sampler,
            input_nodes.cpu() if isinstance(input_nodes, Tensor) else input_nodes,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            **kwargs,
        )

    def filter_fn(self, out: Any) -> Any:
        data, loader = self.data, self
        pinned = {
            name: value
            for name, value in data.items()
            if out.node.is_cuda and _is_pinned_table(value) and data.is_node_attr(name)
        }
        if pinned:
            loader = copy.copy(self)
            loader.data = copy.copy(data)
            loader.data.num_nodes = data.num_nodes
            for name in pinned:
                del loader.data[name]
        batch = NodeLoader.filter_fn(loader, out)
        for name, table in pinned.items():
            batch[name] = ew.fetch_rows(table, out.node)
        row, col, graph = getattr(out, "ready", (None, None, None))
        if (
            graph is not None
            and row is out.row
            and col is out.col
            and not self.transform_sampler_output
        ):
            derived(kept_for(batch.edge_index), (graph.num_src, graph.num_dst), lambda: graph)
        return batch if self._transform is None else self._transform(batch)


def _is_pinned_table(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout is torch.strided and value.is_pinned()
