"""One rank's part of a graph, and the exchange of its boundary rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

import edgewise as ew
from edgewise.distributed._group import Group, wire_of


def run(function: Any, *arguments: Any) -> Any:
    """An autograd Function's `apply`, to which PyTorch gives no types."""
    return function.apply(*arguments)


class Transfer:
    """Rows on their way between all ranks. `given` and `taken` count them for each rank."""

    def __init__(self, rows: Tensor, given: list[int], taken: list[int], group: Group) -> None:
        self._device, self._sent = rows.device, rows.to(wire_of(group)).contiguous()
        self._arriving = self._sent.new_empty(sum(taken), *rows.shape[1:])
        # As bytes, since not every backend has every dtype.
        into, out_of = (x.view(-1).view(torch.uint8) for x in (self._arriving, self._sent))
        size = rows.shape[1:].numel() * rows.element_size()
        self.bytes_sent = sum(given) * size
        self._work = dist.all_to_all_single(
            into, out_of, [n * size for n in taken], [n * size for n in given], group, async_op=True
        )

    def wait(self) -> Tensor:
        self._work.wait()
        return self._arriving.to(self._device)


@dataclass(eq=False, repr=False)
class Shard:
    """The nodes that a rank owns, and the edges into them. `split` makes one.

    Node data has a row for each of `nodes`, and edge data one for each of `edge_ids`.
    """

    #: The ids of its nodes in the whole graph, rising.
    nodes: Tensor
    #: The ids of its edges in the whole graph: those of `inner` rising, and then those of `outer`.
    edge_ids: Tensor
    #: The edges between its own nodes.
    inner: ew.Graph
    #: The edges from the boundary, which are the rows that it gets from other ranks.
    outer: ew.Graph
    group: Group
    #: Its own node for each row that it sends, and how many rows go to and come from each rank.
    wanted: ew.Index
    sent: list[int]
    received: list[int]
    #: What its operations and their gradients have sent so far.
    bytes_sent: int = 0

    @property
    def nbytes(self) -> int:
        """What its two graphs and its ids hold now."""
        return self.inner.nbytes + self.outer.nbytes + self.nodes.nbytes + self.edge_ids.nbytes

    @cached_property
    def degrees(self) -> tuple[Tensor, Tensor]:
        """Of its nodes, in `inner` and in `outer`."""
        with torch.inference_mode(False):
            return self.inner.in_degrees(), self.outer.in_degrees()

    @cached_property
    def destinations(self) -> ew.Index:
        ends = torch.cat([self.inner.to_coo()[1], self.outer.to_coo()[1]])
        return ew.Index(ends, len(self.nodes))

    def parts(self, edge_data: Tensor | None) -> tuple[Any, ...]:
        """The rows for `inner`, and those for `outer`."""
        if edge_data is None:
            return None, None
        return tuple(edge_data.split([self.inner.num_edges, self.outer.num_edges]))

    def __repr__(self) -> str:
        sizes = (
            f"nodes={len(self.nodes)}, edges={len(self.edge_ids)}, boundary={self.outer.num_src}"
        )
        return f"Shard({sizes}, device={self.inner.device!r})"


class Boundary:
    """Starts to fetch the boundary's rows of x. Do the work on `inner` before asking for `rows`.

    Autograd runs later nodes first. So the gradients of the boundary set off before the backward
    pass of that work, and are awaited after it.
    """

    def __init__(self, shard: Shard, x: Tensor | None) -> None:
        self._errand = _Errand(shard)
        self._ticket = None if x is None else run(_Start, x, self._errand)

    def rows(self) -> Any:
        return None if self._ticket is None else run(_Finish, self._ticket, self._errand)


class _Errand:
    def __init__(self, shard: Shard) -> None:
        self.shard = shard

    def start(self, rows: Tensor, given: list[int], taken: list[int]) -> None:
        self._transfer = Transfer(rows, given, taken, self.shard.group)
        self.shard.bytes_sent += self._transfer.bytes_sent

    def finish(self) -> Tensor:
        rows = self._transfer.wait()
        del self._transfer
        return rows


class _Start(torch.autograd.Function):
    """Its empty result only ties it to _Finish."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, errand: _Errand) -> Tensor:
        ctx.errand, shard = errand, errand.shard
        errand.start(ew.gather(x, shard.wanted), shard.sent, shard.received)
        return x.new_empty(0)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator, unused-ignore]
    def backward(ctx: Any, *_: Tensor) -> Any:
        return ew.scatter(ctx.errand.finish(), ctx.errand.shard.wanted), None


class _Finish(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ticket: Tensor, errand: _Errand) -> Tensor:
        ctx.errand = errand
        return errand.finish()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise NotImplementedError("edgewise.distributed has no second derivatives")
        ctx.errand.start(grads[0], ctx.errand.shard.received, ctx.errand.shard.sent)
        return grads[0].new_empty(0), None
