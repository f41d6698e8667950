"""DGL's constants and error, and ids as users give them."""

from __future__ import annotations

import random
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import check_range

NID = EID = "_ID"
NTYPE = ETYPE = "_TYPE"
ALL = "__ALL__"


class DGLError(ew.Error):
    pass


_draws: random.Random | None = None


def seed(val: int) -> None:
    """Of samples and walks. As in DGL, PyTorch's generator stays as it is."""
    global _draws
    _draws = random.Random(int(val))


def next_seed() -> int | None:
    """None leaves it to PyTorch's generator, which differs in each worker and epoch."""
    is_own = torch.utils.data.get_worker_info() is None
    return _draws.getrandbits(62) if _draws and is_own else None


def is_all(given: Any) -> bool:
    return isinstance(given, str) and given == ALL


def as_vector(name: str, given: Any, device: Any = None) -> Tensor:
    ids = torch.as_tensor(given, device=device)
    if ids.dim() > 1 or (ids.is_floating_point() and ids.numel()):
        raise DGLError(f"{name} is {ids.dtype} {list(ids.shape)}, but must be a vector of integers")
    return ids.reshape(-1)


def as_ids(name: str, given: Any, limit: int, device: Any) -> Tensor:
    """Of ids, a mask or ALL. They are int64."""
    if is_all(given):
        return torch.arange(limit, device=device)
    ids = as_vector(name, given, device)
    if ids.dtype != torch.bool:
        check_range(name, ids, limit, DGLError)
        return ids.long()
    if len(ids) != limit:
        raise DGLError(f"{name} is a mask of {len(ids)}, but there are {limit}")
    return ids.nonzero().flatten()


def one_of(name: str, given: Any, *choices: Any) -> Any:
    if given not in choices:
        raise DGLError(f"{name} is {given!r}, but must be one of {', '.join(map(repr, choices))}")
    return given


def first_seen(parts: list[Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The distinct ids in the order in which they appear, and the parts as places among them."""
    ids = torch.cat(parts)
    distinct, inverse = ids.unique(return_inverse=True)
    places = torch.arange(len(ids), device=ids.device)
    firsts = torch.empty_like(distinct, dtype=torch.long)
    order = firsts.scatter_reduce_(0, inverse, places, "amin", include_self=False).argsort()
    labels = torch.empty_like(order).scatter_(0, order, places[: len(order)])
    return distinct[order], labels[inverse].split([len(x) for x in parts])


def per_row(values: Tensor, like: Any) -> Tensor:
    """A number for each row, to broadcast with it."""
    return values.reshape(len(values), *[1] * (like.dim() - 1))
