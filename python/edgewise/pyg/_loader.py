"""Neighbour sampling for PyG's loaders, on homogeneous graphs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, SamplerOutput

import edgewise as ew
from edgewise.pyg._cache import derived, values_of

_KINDS = ("directional", "bidirectional", "induced")


class NeighborSampler(BaseSampler):  # type: ignore[misc]
    """For PyG's NodeLoader. It samples on the device of `data.edge_index`.

    Repeated seeds of a batch merge, and its `batch_size` and `input_id` count each once.
    """

    def __init__(
        self,
        data: Data,
        num_neighbors: Sequence[int],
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
        self.num_neighbors, self.replace = num_neighbors, replace
        self.weight = None if weight_attr is None else data[weight_attr].to(self.graph.device)
        if self.weight is not None and not self.weight.is_floating_point():
            self.weight = self.weight.double()
        ew.sample_neighbors(self.graph, [], num_neighbors, weight=self.weight, rng_seed=0)

    def sample_from_nodes(self, index: Any, **_: Any) -> Any:
        seeds, input_id = index.node.to(self.graph.device), index.input_id
        sample = ew.sample_neighbors(
            self.graph, seeds, self.num_neighbors, replace=self.replace, weight=self.weight
        )
        if sample.num_nodes[0] < len(seeds) and input_id is not None:
            input_id = input_id[_first_places(index.node).to(input_id.device)]
        counts: list[Any] = [sample.num_nodes, sample.num_edges]
        if self.subgraph_type == "induced":
            sample, counts = ew.subgraph(self.graph, sample.nodes), [None, None]
        out = SamplerOutput(
            sample.nodes,
            *sample.graph.to_coo(),
            sample.all_edge_ids,
            num_sampled_nodes=counts[0],
            num_sampled_edges=counts[1],
            metadata=(input_id, index.time),
        )
        if self.subgraph_type == "bidirectional":
            return out.to_bidirectional()
        if torch.utils.data.get_worker_info() is None:
            out.ready = out.row, out.col, sample.graph
        return out

    def sample_from_edges(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("this sampler starts from nodes; a LinkLoader needs PyG's own")


def _first_places(ids: Tensor) -> Tensor:
    ordered, places = ids.sort(stable=True)
    return places[ordered.diff(prepend=ordered[:1] - 1) != 0].sort().values


class NeighborLoader(NodeLoader):  # type: ignore[misc]
    """With the arguments of PyG's own, but for disjoint and temporal sampling.

    With `data.edge_index` on a GPU, it samples there, and node features in pinned host memory are
    fetched to that GPU. Accelerated layers use a batch's graph as it was sampled.
    """

    def __init__(
        self,
        data: Data,
        num_neighbors: Sequence[int],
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
        self._pinned = {
            name: value
            for name, value in data.items()
            if on_gpu and _is_pinned_table(value) and data.is_node_attr(name)
        }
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
        if self._pinned:
            self.data = copy.copy(data)
            self.data.num_nodes = data.num_nodes
            for name in self._pinned:
                del self.data[name]

    def filter_fn(self, out: Any) -> Any:
        batch = super().filter_fn(out)
        for name, table in self._pinned.items():
            batch[name] = ew.fetch_rows(table, out.node)
        row, col, graph = getattr(out, "ready", (None, None, None))
        if (
            graph is not None
            and row is out.row
            and col is out.col
            and not self.transform_sampler_output
        ):
            kept = values_of(batch.edge_index, batch.edge_index.is_cuda)
            derived(kept, (graph.num_src, graph.num_dst), lambda: graph)
        return batch if self._transform is None else self._transform(batch)


def _is_pinned_table(value: object) -> bool:
    if not isinstance(value, Tensor) or value.requires_grad or value.layout is not torch.strided:
        return False
    served = value.dtype in (torch.int32, torch.int64) or value.is_floating_point()
    return served and value.element_size() > 1 and value.is_pinned()
