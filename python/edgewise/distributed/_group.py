"""Joining a job, and failing together."""

from __future__ import annotations

import builtins
import contextlib
import os
import zlib
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from edgewise import _errors
from edgewise._errors import ArgumentError, Error

Group = Any


class RankError(Error, RuntimeError):
    """Another rank has raised an exception of a class that is neither built in nor ours."""


def init(device: str | None = None, timeout: float = 300) -> torch.device:
    """Joins the job that torchrun started, or makes one of one rank. Returns the rank's device.

    `device` is "cpu", or "cuda" (the default where there is a GPU). Ranks with a GPU each use NCCL.
    Those on CPUs, or that share a card, use Gloo. A rank that waits for another for more than
    `timeout` seconds fails.
    """
    kind = device or ("cuda" if torch.cuda.is_available() else "cpu")
    cards = torch.cuda.device_count() if kind == "cuda" else 0
    if kind != "cpu" and cards == 0:
        raise ArgumentError(f"device is {kind!r}, but must be 'cpu', or 'cuda' if there is a GPU")
    own = torch.device("cpu")
    if cards:
        own = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % cards)
        torch.cuda.set_device(own)
    if not dist.is_initialized():
        backend = "nccl" if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= cards else "gloo"
        store = dist.HashStore()  # type: ignore[attr-defined, unused-ignore]
        alone: dict[str, Any] = {"store": store, "rank": 0, "world_size": 1}
        dist.init_process_group(
            backend, timeout=timedelta(seconds=timeout), **({} if "RANK" in os.environ else alone)
        )
    return own


def wire_of(group: Group) -> torch.device:
    """Where the group's collectives take their tensors. Gloo goes through the host."""
    if not dist.is_initialized():
        raise ArgumentError("there is no process group; call edgewise.distributed.init() first")
    # As in "cpu:gloo,cuda:nccl", also where no backend was named.
    backends = dict(pair.split(":") for pair in str(dist.get_backend_config(group)).split(","))
    # NCCL needs a card for each rank.
    own_cards = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= torch.cuda.device_count()
    if "cpu" in backends and not (backends.get("cuda") == "nccl" and own_cards):
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def _relayed(rank: int, kind: str, message: str) -> Exception:
    known = getattr(_errors, kind, None) or getattr(builtins, kind, None)
    if isinstance(known, type) and issubclass(known, Exception):
        with contextlib.suppress(TypeError):
            return known(f"on rank {rank}: {message}")
    return RankError(f"on rank {rank}: {kind}: {message}")


@contextlib.contextmanager
def together(group: Group = None) -> Iterator[list[str]]:
    """If the block raises on any rank, it raises on all, and the group stays usable.

    The block must hold no collective of its own, such as DistributedDataParallel's backward pass.
    It may add strings to the list that it is given; those must be the same on all ranks.
    """
    wire, terms = wire_of(group), list[str]()
    failure = None
    try:
        yield terms
    except Exception as error:
        failure = error
    digest = zlib.crc32("\n".join(terms).encode())
    extremes = torch.tensor([failure is not None, digest, -digest], device=wire)
    dist.all_reduce(extremes, dist.ReduceOp.MAX, group)
    failed, highest, lowest = extremes.tolist()
    if not failed and highest == -lowest:
        return
    states: list[Any] = [None] * dist.get_world_size(group)
    own = None if failure is None else (type(failure).__name__, str(failure))
    dist.all_gather_object(states, (own, ", ".join(terms)), group)
    if failure is not None:
        raise failure
    for rank, (other, _) in enumerate(states):
        if other:
            raise _relayed(rank, *other)
    rank = next((r for r, state in enumerate(states) if state != states[0]), 0)
    raise ArgumentError(f"rank 0 has {states[0][1]}, but rank {rank} has {states[rank][1]}")
