"""Negative links of one edge type."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import SortedPairs
from edgewise.pyg._flat import Flat, ends_of

_ROUNDS = 200


class _End:
    """Draws nodes by weight, among those that are no later than a time."""

    def __init__(self, name: str, count: int, weight: Any, times: Any, device: Any) -> None:
        weight = torch.ones(count, device=device) if weight is None else weight.to(device)
        if weight.shape != (count,) or not (weight >= 0).all() or not weight.any():
            raise ew.ArgumentError(f"{name} must have {count} weights, none negative and not all 0")
        self.nodes = weight.nonzero().flatten()
        self.times = None
        if times is not None:
            self.times, order = times[self.nodes].sort()
            self.nodes = self.nodes[order]
        self.sums = weight[self.nodes].double().cumsum(0)

    def draw(self, count: int, until: Tensor | None, generator: torch.Generator) -> Tensor:
        """Where none is early enough, the earliest, as in PyG."""
        last: Any = len(self.sums) - 1
        if self.times is not None and until is not None:
            last = (torch.searchsorted(self.times, until, right=True) - 1).clamp_(min=0)
        units = torch.rand(count, dtype=torch.float64, generator=generator).to(self.sums.device)
        nodes: Tensor = self.nodes[torch.searchsorted(self.sums, units * self.sums[last])]
        return nodes


class Negatives:
    """Pairs that are neither edges of the data nor among the labelled ones."""

    def __init__(self, flat: Flat, kind: Any, labelled: Tensor | None, how: Any) -> None:
        none = torch.empty(2, 0, dtype=torch.long, device=flat.device)
        known = [flat.pairs.get(kind, none), none if labelled is None else labelled.to(flat.device)]
        self.how, ends = how, ends_of(kind)
        sizes = [flat.num_nodes[end] for end in ends]
        weights = [getattr(how, f"{end}_weight", None) for end in ("src", "dst")]
        times = [flat.node_times.get(end) for end in ends]
        self.graph = ew.Graph.from_edge_index(torch.cat(known, 1), *sizes)
        self.ends: list[_End] = []
        if any(x is not None for x in (*weights, *times)):
            each = zip(("src_weight", "dst_weight"), sizes, weights, times, strict=True)
            self.ends = [_End(*own, flat.device) for own in each]

    @functools.cached_property
    def _lookup(self) -> SortedPairs:
        return SortedPairs.of(*self.graph.to_coo())

    def draw(self, src: Tensor, time: Tensor | None, seed: int) -> tuple[Tensor, Tensor, Any]:
        """Sources, destinations and times. Negative n belongs to link n modulo their number."""
        count, turns = math.ceil(len(src) * self.how.amount), math.ceil(self.how.amount)
        time = None if time is None else time.repeat(turns)[:count]
        given = src.repeat(turns) if self.how.is_triplet() else None
        if not self.ends:
            each = count if given is None else 1
            return *ew.sample_negatives(self.graph, each, src=given, rng_seed=seed), time
        generator = torch.Generator().manual_seed(seed)
        ends = [src.new_empty(count) if given is None else given, src.new_empty(count)]
        left = torch.arange(count, device=src.device)
        for _ in range(_ROUNDS):
            until = None if time is None else time[left]
            for end in (0, 1) if given is None else (1,):
                ends[end][left] = self.ends[end].draw(len(left), until, generator)
            left = left[self._lookup.find(ends[0][left], ends[1][left])[1] > 0]
            if not len(left):
                return ends[0], ends[1], time
        raise ew.ArgumentError(
            f"{_ROUNDS} draws found no negative edge among the nodes that weights and times allow"
        )
