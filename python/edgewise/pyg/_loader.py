"""PyG's neighbour loaders, on our sampler."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.sampler import NumNeighbors

import edgewise as ew
from edgewise._torch.cache import derived
from edgewise._torch.private import version_of
from edgewise.pyg._flat import entries_of, stores_of
from edgewise.pyg._graphs import kept_for
from edgewise.pyg._sampler import NeighborSampler, fresh_seed

Fanouts: TypeAlias = Sequence[int] | dict[Any, Sequence[int]] | NumNeighbors


def _of(field: Any, kind: Any) -> Any:
    return field if kind is None else field.get(kind)


def _is_pinned_table(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout is torch.strided and value.is_pinned()


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, (dict, tuple, list)):
        items = value.values() if isinstance(value, dict) else value
        return [x for item in items for x in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _as_matrix(store: Any, like: Any, values: Tensor | None, size: tuple[int, int]) -> None:
    """Replaces its edge_index, which is sorted."""
    src, dst = store.pop("edge_index")
    values = None if values is None or store.get("e_id") is None else values[store.e_id]
    if not isinstance(like, Tensor):
        store.adj_t = type(like)(row=dst, col=src, value=values, sparse_sizes=size, is_sorted=True)
        return
    values = torch.ones(len(src), dtype=like.dtype, device=src.device) if values is None else values
    shape = *size, *values.shape[1:]
    if like.layout is torch.sparse_coo:
        store.adj_t = torch.sparse_coo_tensor(torch.stack([dst, src]), values, shape).coalesce()
    else:
        offsets = torch.searchsorted(dst, torch.arange(size[0] + 1, device=dst.device))
        store.adj_t = torch.sparse_csr_tensor(offsets, src, values, shape)


class _Loading:
    """What both loaders add to PyG's. Transforms run here, after rows and graphs are in place."""

    data: Any
    batch_sampler: Any
    num_workers: int

    def _begin(self, sampler: Any, transforms: tuple[Any, Any], options: dict[str, Any]) -> None:
        self._transform, self._transform_output = transforms
        is_ours = isinstance(sampler, NeighborSampler)
        self._device = torch.device(
            sampler.graph.device.replace("hip", "cuda") if is_ours else "cpu"
        )
        self._draws_ahead = self._device.type == "cuda"
        if (
            self._draws_ahead
            and options.get("num_workers")
            and not options.get("multiprocessing_context")
        ):
            raise ew.ArgumentError(
                "the graph is on a GPU, which forked workers cannot use; leave num_workers at 0"
            )

    def _draw(self, index: Any, seed: int) -> Any:
        raise NotImplementedError

    def _pinned_rows(self, out: Any) -> dict[tuple[Any, str], tuple[Tensor, int, Tensor]]:
        """By node type and name: the table, its version, and the rows. It reuses any of `out`."""
        found = {}
        for kind, store in stores_of(self.data)[0].items() if self._device.type == "cuda" else ():
            for name, table in store.items():
                if _is_pinned_table(table) and store.is_node_attr(name):
                    known = getattr(out, "rows", {}).get((kind, name))
                    if not known or known[0] is not table or known[1] != version_of(table):
                        known = table, version_of(table), ew.fetch_rows(table, _of(out.node, kind))
                    found[kind, name] = known
        return found

    def filter_fn(self, out: Any) -> Any:
        if self._transform_output:
            out = self._transform_output(out)
            out.rows = out.graphs = {}
        rows, loader = self._pinned_rows(out), self
        stores = stores_of(self.data)[1]
        matrices = {kind: store.adj_t for kind, store in stores.items() if "adj_t" in store}
        if rows or matrices:
            loader = copy.copy(self)
            loader.data = self._standing_in(rows, matrices)
        batch = super(_Loading, loader).filter_fn(out)  # type: ignore[misc]
        nodes, edges = stores_of(batch)
        for (kind, name), own in rows.items():
            nodes[kind][name] = own[2]
        for kind, like in matrices.items():
            size = [len(_of(out.node, kind and kind[end])) for end in (2, 0)]
            pairs = edges[kind].edge_index
            _as_matrix(edges[kind], like, _values_of(like), (size[0], size[1]))
            if "edge_index" in stores[kind]:
                edges[kind].edge_index = pairs
        for kind, graph in getattr(out, "graphs", {}).items():
            kept = kept_for(edges[kind].edge_index)
            derived(kept, (graph.num_src, graph.num_dst), lambda graph=graph: graph)  # type: ignore[misc]
        return batch if self._transform is None else self._transform(batch)

    def _standing_in(self, rows: Any, matrices: dict[Any, Any]) -> Any:
        """The data, with what PyG cannot gather replaced by tensors that have no memory."""
        data = copy.copy(self.data)
        nodes, edges = stores_of(data)
        for (kind, name), own in rows.items():
            nodes[kind][name] = torch.empty(len(own[0]), 0, device=self._device)
        for kind in matrices:
            count = edges[kind].num_edges
            if kind is None and not {"x", "pos", "num_nodes"}.intersection(data.keys()):
                data.num_nodes = self.data.num_nodes
            del edges[kind].adj_t
            edges[kind].edge_index = torch.zeros(
                2, 1, dtype=torch.long, device=self._device
            ).expand(2, count)
        return data

    def __iter__(self) -> Iterator[Any]:
        if self._draws_ahead and not self.num_workers and self.batch_sampler is not None:
            return self._ahead()
        batches: Iterator[Any] = super().__iter__()  # type: ignore[misc]
        return batches

    def _ahead(self) -> Iterator[Any]:
        """Another thread and stream draw each batch while the one before is in use. Seeds are drawn
        here, so that timing changes nothing."""
        stream: Any = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None
        if stream is not None:
            stream.wait_stream(torch.cuda.current_stream(self._device))

        def draw(index: Any, seed: int) -> Any:
            with torch.cuda.stream(stream):
                out = self._draw(index, seed)
                out.rows = {} if self._transform_output else self._pinned_rows(out)
            if stream is not None:
                stream.synchronize()
            return out

        def finish(out: Any) -> Any:
            for x in _tensors_in(vars(out)):
                if x.is_cuda:
                    x.record_stream(torch.cuda.current_stream(self._device))
            return self.filter_fn(out)

        with ThreadPoolExecutor(1) as thread:
            drawn = (thread.submit(draw, index, fresh_seed()) for index in self.batch_sampler)
            pending = next(drawn, None)
            while pending:
                # Side by side, these two would hand over the interpreter's lock at every operation.
                batch = finish(pending.result())
                pending = next(drawn, None)
                yield batch


def _values_of(matrix: Any) -> Tensor | None:
    if isinstance(matrix, Tensor):
        return (matrix.coalesce() if matrix.is_sparse else matrix).values()
    values: Tensor | None = matrix.storage.value()
    return values


class NeighborLoader(_Loading, NodeLoader):  # type: ignore[misc]
    """With the arguments of PyG's own, for a Data or a HeteroData.

    With the edges on a GPU it samples there, a batch ahead, and node features in pinned host memory
    are fetched to that GPU. Accelerated layers find a batch's graphs built.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Fanouts,
        input_nodes: Any = None,
        input_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        if input_time is not None and time_attr is None and neighbor_sampler is None:
            raise ew.ArgumentError("input_time is given, but time_attr is not")
        kind = subgraph_type if directed else "induced"
        sampler = neighbor_sampler or NeighborSampler(
            data, num_neighbors, kind, replace, weight_attr, disjoint, temporal_strategy, time_attr
        )
        if input_nodes is None and None not in stores_of(data)[0]:
            raise ew.ArgumentError("input_nodes must name a node type of the HeteroData")
        self._begin(sampler, (transform, transform_sampler_output), kwargs)
        super().__init__(
            data, sampler, input_nodes, input_time, filter_per_worker=filter_per_worker, **kwargs
        )

    def _draw(self, index: Any, seed: int) -> Any:
        return self.node_sampler.sample_from_nodes(self.input_data[index], rng_seed=seed)


class LinkNeighborLoader(_Loading, LinkLoader):  # type: ignore[misc]
    """As NeighborLoader, from links. Its negative edges are neither in the data nor labelled.

    `exclude` keeps a batch's links and their reverses out of its edges: see NeighborSampler.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Fanouts,
        edge_label_index: Any = None,
        edge_label: Tensor | None = None,
        edge_label_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        exclude: bool | tuple[str, str, str] = False,
        **kwargs: Any,
    ) -> None:
        if (edge_label_time is None) != (time_attr is None) and neighbor_sampler is None:
            raise ew.ArgumentError("edge_label_time and time_attr must be given together")
        kind = subgraph_type if directed else "induced"
        options = replace, weight_attr, disjoint, temporal_strategy, time_attr, exclude
        sampler = neighbor_sampler or NeighborSampler(data, num_neighbors, kind, *options)
        self._begin(sampler, (transform, transform_sampler_output), kwargs)
        labels = _links_of(data, edge_label_index), edge_label, edge_label_time
        negatives = neg_sampling, neg_sampling_ratio
        super().__init__(
            data, sampler, *labels, *negatives, filter_per_worker=filter_per_worker, **kwargs
        )
        if neighbor_sampler is None:
            given = self.input_data
            sampler.labelled[given.input_type] = torch.stack([given.row, given.col])

    def _draw(self, index: Any, seed: int) -> Any:
        given = self.input_data[index]
        return self.link_sampler.sample_from_edges(given, self.neg_sampling, rng_seed=seed)


def _links_of(data: Any, given: Any) -> Any:
    """With all edges spelled out where none are given, since PyG looks only for an edge_index."""
    stores = stores_of(data)[1]
    if None in stores:
        return (entries_of(stores[None]) or [None])[0] if given is None else given
    if given is None:
        raise ew.ArgumentError("edge_label_index must name an edge type of the HeteroData")
    kind, pairs = (given, None) if isinstance(given[0], str) else given
    return kind, (entries_of(data[kind]) or [None])[0] if pairs is None else pairs
