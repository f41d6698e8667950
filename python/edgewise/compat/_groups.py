"""torch_scatter's ways to name groups, along any axis, as groups of the rows of a matrix.

An index that is the same for every column groups whole rows. Any other groups single elements.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.tensors import plain_index

_TORCH_REDUCTIONS = {"sum": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def _axis(src: Tensor, dim: int) -> int:
    if not -src.dim() <= dim < src.dim():
        raise ew.ArgumentError(f"dim is {dim}, but src has {src.dim()} axes")
    return dim % src.dim()


def is_served(x: Tensor) -> bool:
    return x.dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def widened(x: Tensor) -> Tensor:
    """Halves in float32, for work of several steps that is to round once."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


class Groups(ABC):
    """`size` groups of the `count` positions along the axis `dim` of tensors like `src`."""

    def __init__(self, shape: tuple[int, ...], dim: int, size: int) -> None:
        self.dim, self.size, self.count = dim, size, shape[dim]
        self.others = shape[:dim] + shape[dim + 1 :]

    @abstractmethod
    def reduce(self, src: Tensor, reduce: str) -> Tensor:
        """An empty group gives 0, or 1 in a product."""

    @abstractmethod
    def extreme(self, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
        """With args, which are `count` for an empty group."""

    @abstractmethod
    def spread(self, x: Tensor) -> Tensor:
        """Gives each position its group's value."""


class ByIndex(Groups):
    #: How the mean of integers rounds. Segments differ from scatters in that.
    rounding = "trunc"

    def __init__(self, shape: tuple[int, ...], index: Tensor, dim: int, size: int | None) -> None:
        index = plain_index(index)
        if size is None:
            size = max(int(index.max()) + 1, 0) if index.numel() else 0
        super().__init__(shape, dim, size)
        if index.dim() == 1:
            index = index[(None,) * dim]
        index = index.view((*index.shape, *[1] * (len(shape) - index.dim())))
        if index.dim() > len(shape) or any(
            a != b and a != 1 for a, b in zip(index.shape, shape, strict=True)
        ):
            raise ew.ArgumentError(
                f"index, as {list(index.shape)}, does not broadcast to {list(shape)}"
            )
        index = index.movedim(dim, 0)
        #: The elements that a position has among the rows: 1 if whole rows are grouped.
        self.width = 1
        if all(
            n == 1 or (n > 1 and step == 0)
            for n, step in zip(index.shape[1:], index.stride()[1:], strict=True)
        ):
            while index.dim() > 1:
                index = index[..., 0]
            self.index = index.expand(self.count)
            self.whole = True
            return
        # Names a bad index as it was given.
        checked = self._in_range(index.flatten(), size).view(index.shape)
        self.width, self.whole = math.prod(self.others), False
        columns = torch.arange(self.width, device=index.device).view(self.others)
        self.index = (
            torch.where(checked, index.long() * self.width + columns, -1)
            .expand(self.count, *self.others)
            .flatten()
        )

    @staticmethod
    def _in_range(index: Tensor, size: int) -> Tensor:
        """Raises for a bad index or, where checks are deferred, marks it."""
        return ew.gather(index.new_ones(1).expand(size), index) > 0

    def _rows(self, x: Tensor) -> Tensor:
        x = x.movedim(self.dim, 0)
        return x if self.whole else x.flatten()

    def _restored(self, rows: Tensor, count: int) -> Tensor:
        return rows.view(count, *self.others).movedim(0, self.dim).contiguous()

    def _safe_index(self, rows: Tensor) -> Tensor:
        """For PyTorch's operations, where a bad index would end the process: it goes to a spare."""
        groups = self.size * self.width
        index = torch.where(self._in_range(self.index, groups), self.index.long(), groups)
        return index.view(-1, *[1] * (rows.dim() - 1)).expand(self.index.shape[0], *rows.shape[1:])

    def _reduce_with_torch(self, rows: Tensor, reduce: str, start: int = 0) -> Tensor:
        out = rows.new_full((self.size * self.width + 1, *rows.shape[1:]), start)
        index = self._safe_index(rows)
        if reduce == "sum":
            return out.scatter_add(0, index, rows)[:-1]
        return out.scatter_reduce(
            0, index, rows, _TORCH_REDUCTIONS[reduce], include_self=reduce == "mul"
        )[:-1]

    def counts(self, like: Tensor, least: int = 1) -> Tensor:
        """The size of each group, or `least`, to broadcast with a reduction of `like`."""
        real = torch.float64 if like.dtype != torch.float32 else torch.float32
        ones = like.new_ones(1, dtype=torch.float64).expand(self.index.shape[0])
        counts = ew.scatter(ones, self.index, self.size * self.width).clamp(min=least)
        counts = counts.to(real if like.is_floating_point() or like.is_complex() else torch.int64)
        if not self.whole:
            return self._restored(counts, self.size)
        return counts.view(*[1] * self.dim, self.size, *[1] * (len(self.others) - self.dim))

    def divided(self, total: Tensor, counts: Tensor) -> Tensor:
        exact = total.is_floating_point() or total.is_complex()
        return torch.div(total, counts, rounding_mode=None if exact else self.rounding).to(
            total.dtype
        )

    def reduce(self, src: Tensor, reduce: Any) -> Tensor:
        rows = self._rows(src)
        if is_served(src) and reduce != "mul":
            return self._restored(
                ew.scatter(rows, self.index, self.size * self.width, reduce=reduce), self.size
            )
        if reduce == "mean":
            return self.divided(self.reduce(src, "sum"), self.counts(src))
        out = self._reduce_with_torch(widened(rows), reduce, int(reduce == "mul"))
        return self._restored(out.to(src.dtype, copy=out.requires_grad), self.size)

    def extreme(self, src: Tensor, reduce: Any) -> tuple[Tensor, Tensor]:
        rows = self._rows(src)
        if is_served(src):
            out, arg = ew.scatter(
                rows, self.index, self.size * self.width, reduce=reduce, return_arg=True
            )
        else:
            out = self._reduce_with_torch(rows, reduce)
            total = rows.shape[0]
            own = torch.arange(total, device=src.device).view(total, *[1] * (rows.dim() - 1))
            arg = self._reduce_with_torch(
                torch.where(rows == self._spread_rows(out), own, total), "min", -1
            )
        arg = torch.where(arg < 0, self.count, arg if self.whole else arg // max(self.width, 1))
        return self._restored(out, self.size), self._restored(arg, self.size)

    def softmax(self, src: Tensor, log: bool) -> Tensor:
        rows = ew.scatter_softmax(self._rows(src), self.index, self.size * self.width, log=log)
        # The backward pass needs these, and the caller may change what it gets.
        return self._restored(rows.clone() if rows.requires_grad else rows, self.count)

    def _spread_rows(self, rows: Tensor) -> Tensor:
        if is_served(rows) or rows.dtype in (torch.int32, torch.int64):
            return ew.gather(rows, self.index)
        return torch.cat([rows, rows.new_zeros(1, *rows.shape[1:])]).gather(
            0, self._safe_index(rows)
        )

    def spread(self, x: Tensor) -> Tensor:
        return self._restored(self._spread_rows(self._rows(x)), self.count)


def by_index(src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None) -> ByIndex:
    dim = _axis(src, dim)
    return ByIndex(tuple(src.shape), index, dim, size if out is None else out.shape[dim])


class ByOffsets(Groups):
    """Segments along the last axis of `indptr`, whose earlier axes are batches.

    They need not cover every position, so each batch gets a spare segment at either end.
    """

    def __init__(self, shape: tuple[int, ...], indptr: Tensor) -> None:
        indptr = plain_index(indptr).long() if indptr.dtype == torch.int32 else plain_index(indptr)
        dim = indptr.dim() - 1
        if not 0 <= dim < len(shape):
            raise ew.ArgumentError(f"indptr has shape {list(indptr.shape)}, and src {list(shape)}")
        if indptr.shape[-1] == 0:
            indptr = indptr.new_zeros(*indptr.shape[:-1], 1, dtype=torch.int64)
        super().__init__(shape, dim, indptr.shape[-1] - 1)
        self.batches = math.prod(shape[:dim])
        self.starts = torch.arange(self.batches + 1, device=indptr.device)[:, None] * self.count
        bounds = indptr.expand(*shape[:dim], self.size + 1).reshape(self.batches, self.size + 1)
        starts = self.starts[:-1]
        offsets = torch.cat([torch.cat([starts, bounds + starts], 1).flatten(), self.starts[-1]])
        try:
            self.index = ew.Index.from_offsets(offsets, self.batches * self.count)
        except ew.BadIndexError as fault:
            raise ew.BadIndexError(
                f"indptr must rise within 0 to {self.count}; with a 0 put before it, {fault}"
            ) from None

    def _kept(self, rows: Tensor) -> Tensor:
        inner = rows.view(*self.others[: self.dim], self.size + 2, *rows.shape[1:])
        return inner.narrow(self.dim, 1, self.size).contiguous()

    def _as_index(self, rows: Tensor) -> ByIndex:
        shape = (self.index.num_rows, *rows.shape[1:])
        return ByIndex(shape, self.index.sort()[0], 0, self.index.num_groups)

    def reduce(self, src: Tensor, reduce: Any) -> Tensor:
        rows = src.flatten(0, self.dim)
        if is_served(src):
            return self._kept(ew.segment_reduce(rows, self.index, reduce=reduce))
        return self._kept(self._as_index(rows).reduce(rows, reduce))

    def extreme(self, src: Tensor, reduce: Any) -> tuple[Tensor, Tensor]:
        rows = src.flatten(0, self.dim)
        if is_served(src):
            out, arg = ew.segment_reduce(rows, self.index, reduce=reduce, return_arg=True)
        else:
            out, arg = self._as_index(rows).extreme(rows, reduce)
        empty = (arg < 0) | (arg == rows.shape[0])
        return self._kept(out), self._kept(torch.where(empty, self.count, arg % max(self.count, 1)))

    def spread(self, x: Tensor) -> Tensor:
        spare = x.new_zeros(*x.shape[: self.dim], 1, *x.shape[self.dim + 1 :])
        rows = torch.cat([spare, x, spare], self.dim).flatten(0, self.dim)
        spread = ew.gather(rows, self.index) if is_served(x) else self._as_index(rows).spread(rows)
        return spread.view(*self.others[: self.dim], self.count, *rows.shape[1:])
