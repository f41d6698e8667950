"""The edges of one relation or one sparse matrix, with what is derived from them on first need."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import SortedPairs, spans

_MOST_NODES = 2**31 - 1


def kept(make: Callable[[Any], Any]) -> Any:
    """A cached property whose tensors can be saved for a gradient, in whatever mode it is read."""
    return functools.cached_property(torch.inference_mode(False)(make))


class Edges:
    """Their ends are in range, and never change."""

    def __init__(self, src: Tensor, dst: Tensor, num_src: int, num_dst: int) -> None:
        self._ends, self.device = (src, dst), src.device
        self._begin(num_src, num_dst, src.shape[0], src.dtype)

    def _begin(self, num_src: int, num_dst: int, count: int, dtype: torch.dtype) -> None:
        if max(num_src, num_dst) > _MOST_NODES:
            raise ew.ArgumentError(
                f"the size is {num_src} by {num_dst}, but a side may have {_MOST_NODES} at most"
            )
        self.num_src, self.num_dst, self._count, self.dtype = num_src, num_dst, count, dtype
        self._typed: tuple[Tensor, ew.Graph] | None = None
        self._mirror: Edges | None = None
        self._shares: dict[tuple[str, torch.dtype], Tensor] = {}

    @classmethod
    def of(cls, graph: ew.Graph, dtype: torch.dtype = torch.int64) -> Edges:
        edges = cls.__new__(cls)
        edges._begin(graph.num_src, graph.num_dst, graph.num_edges, dtype)
        edges.graph, edges.device = graph, torch.device(graph.device.replace("hip", "cuda"))
        return edges

    def __len__(self) -> int:
        return self._count

    @kept
    def _ends(self) -> Any:
        return [end.to(self.dtype) for end in self.graph.to_coo()]

    @property
    def src(self) -> Tensor:
        src: Tensor = self._ends[0]
        return src

    @property
    def dst(self) -> Tensor:
        dst: Tensor = self._ends[1]
        return dst

    @kept
    def graph(self) -> ew.Graph:
        if self._mirror is not None:
            graph: ew.Graph = self._mirror.graph.T
            return graph
        return ew.Graph.from_coo(self.src, self.dst, self.num_src, self.num_dst)

    @kept
    def square(self) -> ew.Graph:
        """For sampling, which takes no other."""
        nodes = max(self.num_src, self.num_dst)
        is_so = self.num_src == self.num_dst
        return self.graph if is_so else ew.Graph.from_coo(self.src, self.dst, nodes)

    def reversed(self) -> Edges:
        if self._mirror is not None:
            return self._mirror
        edges = Edges(self.dst, self.src, self.num_dst, self.num_src)
        edges._mirror = self
        return edges

    def typed(self, types: Tensor, count: int) -> ew.Graph:
        known = self._typed
        if known is None or known[1].num_types != count or not torch.equal(known[0], types):
            with torch.inference_mode(False):
                self._typed = known = types.clone(), self.graph.with_types(types, count)
        return known[1]

    @kept
    def in_degrees(self) -> Any:
        return self.graph.in_degrees()

    @kept
    def out_degrees(self) -> Any:
        return self.graph.out_degrees()

    def shares(self, norm: str, dtype: torch.dtype) -> Tensor:
        """Each edge's weight: 1 over the out-degree of its source ("left"), the in-degree of its
        destination ("right"), the root of their product ("both"), or that of both in-degrees."""
        if (norm, dtype) not in self._shares:
            with torch.inference_mode(False):
                first = (self.in_degrees if norm == "in" else self.out_degrees)[self.src]
                first, last = first.clamp(min=1).double(), self.in_degrees[self.dst].double()
                total = (
                    first if norm == "left" else last if norm == "right" else (first * last).sqrt()
                )
                self._shares[norm, dtype] = total.reciprocal().to(dtype)
        return self._shares[norm, dtype]

    @kept
    def reaches_all(self) -> bool:
        return bool(self.in_degrees.all())

    @kept
    def by_dst(self) -> Any:
        return self.graph.to_csr()

    @kept
    def by_src(self) -> Any:
        return self.graph.to_csc()

    def around(self, nodes: Tensor, inward: bool) -> Tensor:
        """The ids of each node's edges in turn."""
        offsets, _, ids = self.by_dst if inward else self.by_src
        firsts = offsets[nodes]
        found: Tensor = ids[spans(firsts, offsets[nodes + 1] - firsts)]
        return found

    @kept
    def by_pair(self) -> SortedPairs:
        return SortedPairs.of(self.src, self.dst)

    def some(self, ids: Tensor) -> Edges:
        return Edges(self.src[ids], self.dst[ids], self.num_src, self.num_dst)

    def to(self, *how: Any, **more: Any) -> Edges:
        src, dst = self.src.to(*how, **more), self.dst.to(*how, **more)
        return self if src is self.src else Edges(src, dst, self.num_src, self.num_dst)
