"""Ranges and pairs of ids, in plain PyTorch, for the front ends."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor


def spans(firsts: Tensor, counts: Tensor) -> Tensor:
    """So many consecutive numbers from each of the first."""
    shifts = (firsts + counts - counts.cumsum(0)).repeat_interleave(counts)
    return shifts + torch.arange(len(shifts), device=shifts.device)


def offsets_of(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


def check_range(
    name: str, ids: Tensor, limit: int | None, error: type[Exception], counted: str = ""
) -> int:
    """Returns one more than the largest."""
    low, high = torch.stack(torch.aminmax(ids)).tolist() if ids.numel() else (0, -1)
    if low < 0 or (limit is not None and high >= limit):
        allowed = "none may be negative" if limit is None else f"there are {limit} {counted}"
        raise error(f"{name} has {low if low < 0 else high}, but {allowed.rstrip()}")
    return int(high) + 1


def pair_keys(src: Tensor, dst: Tensor) -> Tensor:
    """Numbers that order pairs by their first end, and then by their second."""
    return src.long() << 31 | dst


def pairs_of(keys: Tensor) -> tuple[Tensor, Tensor]:
    return keys >> 31, keys & (1 << 31) - 1


class SortedPairs(NamedTuple):
    #: In rising order.
    keys: Tensor
    #: Where each was given.
    ids: Tensor

    @classmethod
    def of(cls, src: Tensor, dst: Tensor) -> SortedPairs:
        return cls(*pair_keys(src, dst).sort(stable=True))

    def find(self, src: Tensor, dst: Tensor) -> tuple[Tensor, Tensor]:
        """Where each of these pairs starts among the keys, and how often it is there."""
        wanted = pair_keys(src, dst)
        first, end = (torch.searchsorted(self.keys, wanted, right=x) for x in (False, True))
        return first, end - first
