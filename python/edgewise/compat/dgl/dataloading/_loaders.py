"""Loaders of samples from one graph, and of batches of graphs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import data

from edgewise.compat.dgl._base import DGLError, as_vector
from edgewise.compat.dgl._batching import batch
from edgewise.compat.dgl._frames import Rows
from edgewise.compat.dgl._graph import DGLGraph


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(function, x) for key, x in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_mapped(function, x) for x in value])
    return function(value)


class _Chunks(data.Sampler[Tensor]):
    """The positions of each batch."""

    def __init__(
        self, count: int, size: int, shuffles: bool, drops: bool, seed: int | None
    ) -> None:
        """With a seed, each process gets as many."""
        self.count, self.size, self.shuffles, self.drops = count, size, shuffles, drops
        self.seed, self.epoch = seed, 0
        group = torch.distributed
        self.rank, self.ranks = (
            (0, 1) if seed is None else (group.get_rank(), group.get_world_size())
        )
        self.share = count // self.ranks if drops else -(-count // self.ranks)

    def __len__(self) -> int:
        return self.share // self.size if self.drops else -(-self.share // self.size)

    def __iter__(self) -> Iterator[Tensor]:
        own = None if self.seed is None else torch.Generator().manual_seed(self.seed + self.epoch)
        self.epoch += 1
        order = (
            torch.randperm(self.count, generator=own) if self.shuffles else torch.arange(self.count)
        )
        places = torch.arange(self.rank * self.share, (self.rank + 1) * self.share)
        return iter(order[places % max(self.count, 1)].split(self.size)[: len(self)])


class _Shipped:
    """A sample's graph on its way from a worker, without the features that it has not read."""

    def __init__(self, g: DGLGraph, whole: DGLGraph) -> None:
        homes = {
            id(x): (n, name) for n, own in enumerate(whole._frames()) for name, x in own.items()
        }
        self.graph = g.clone()
        self.unread: dict[tuple[int, str], tuple[Any, Tensor]] = {}
        for n, frame in enumerate(self.graph._frames()):
            for name in frame:
                if (rows := frame.unread(name)) and id(rows.source) in homes:
                    self.unread[n, name] = homes[id(rows.source)], rows.index
                    del frame[name]

    def arrived(self, whole: DGLGraph) -> DGLGraph:
        frames, sources = self.graph._frames(), whole._frames()
        for (n, name), (home, index) in self.unread.items():
            frames[n].columns[name] = Rows(sources[home[0]][home[1]], index, self.graph.device)
        return self.graph


class _Samples(data.Dataset[Any]):
    def __init__(self, g: DGLGraph, indices: Any, sampler: Any) -> None:
        self.graph, self.sampler, self.is_typed = g, sampler, isinstance(indices, Mapping)
        given = indices if self.is_typed else {None: indices}
        self.ids = {kind: as_vector("indices", own, g.device) for kind, own in given.items()}
        self.firsts = [0, *itertools.accumulate(map(len, self.ids.values()))]

    def __len__(self) -> int:
        return self.firsts[-1]

    def __getitem__(self, places: Tensor) -> Any:
        seeds = {}
        for (kind, ids), first in zip(self.ids.items(), self.firsts, strict=False):
            if len(own := places[(places >= first) & (places < first + len(ids))]):
                seeds[kind] = ids[own.to(ids.device) - first]
        found = self.sampler.sample(self.graph, seeds if self.is_typed else seeds[None])
        if data.get_worker_info() is None:
            return found
        return _mapped(lambda x: _Shipped(x, self.graph) if isinstance(x, DGLGraph) else x, found)


def _same(x: Any) -> Any:
    return x


class DataLoader(data.DataLoader[Any]):
    """It samples on the graph's device. The arguments that tune DGL's transfers change nothing."""

    def __init__(
        self,
        graph: DGLGraph,
        indices: Any,
        graph_sampler: Any,
        device: Any = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        batch_size: int = 1,
        drop_last: bool = False,
        shuffle: bool = False,
        use_prefetch_thread: bool | None = None,
        use_alternate_streams: bool | None = None,
        pin_prefetcher: bool | None = None,
        use_uva: bool = False,
        gpu_cache: Any = None,
        **kwargs: Any,
    ) -> None:
        if graph.device.type != "cpu" and kwargs.get("num_workers"):
            raise DGLError(
                "the graph is on a GPU, which workers cannot use; leave num_workers at 0"
            )
        self.graph, self.graph_sampler, self.indices = graph, graph_sampler, indices
        given = next(iter(indices.values())) if isinstance(indices, Mapping) else indices
        self.device = torch.device(device or getattr(given, "device", graph.device))
        samples = _Samples(graph, indices, graph_sampler)
        seed = ddp_seed if use_ddp else None
        self._chunks = _Chunks(len(samples), batch_size, shuffle, drop_last, seed)
        if kwargs.get("num_workers"):
            graph.create_formats_()
        super().__init__(samples, None, sampler=self._chunks, collate_fn=_same, **kwargs)

    def set_epoch(self, epoch: int) -> None:
        self._chunks.epoch = epoch

    def _placed(self, x: Any) -> Any:
        x = x.arrived(self.graph) if isinstance(x, _Shipped) else x
        return x.to(self.device) if isinstance(x, (Tensor, DGLGraph)) else x

    def __iter__(self) -> Any:
        return (_mapped(self._placed, found) for found in super().__iter__())


def collate(items: Sequence[Any]) -> Any:
    first = items[0]
    if isinstance(first, DGLGraph):
        return batch(items)
    if isinstance(first, Mapping):
        return {key: collate([x[key] for x in items]) for key in first}
    if isinstance(first, (tuple, list)):
        parts = [collate(own) for own in zip(*items, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else parts
    return data.default_collate([*items])


class GraphDataLoader(data.DataLoader[Any]):
    def __init__(
        self,
        dataset: Any,
        collate_fn: Any = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        **kwargs: Any,
    ) -> None:
        if use_ddp:
            options = {
                "shuffle": kwargs.pop("shuffle", False),
                "drop_last": kwargs.get("drop_last", False),
            }
            kwargs["sampler"] = data.DistributedSampler(dataset, seed=ddp_seed, **options)
        super().__init__(dataset, collate_fn=collate_fn or collate, **kwargs)

    def set_epoch(self, epoch: int) -> None:
        if not isinstance(self.sampler, data.DistributedSampler):
            raise DGLError("set_epoch needs use_ddp=True")
        self.sampler.set_epoch(epoch)
