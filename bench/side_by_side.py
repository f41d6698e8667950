"""Compiles the cases of a benchmark on all cores at once, and then times one at a time."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import torch

T = TypeVar("T")
#: Builds and compiles a case by its name. What it returns does the timing.
Prepare = Callable[[str], Callable[[], T]]

_shared: list[Any] = []


def _join(*shared: Any) -> None:
    _shared.extend(shared)


def _measure(prepare: Prepare[T], name: str) -> T:
    all_ready, turn = _shared
    try:
        measure = prepare(name)
    finally:
        torch.cuda.empty_cache()
        all_ready.wait()
    with turn:
        try:
            return measure()
        finally:
            torch.cuda.empty_cache()


def side_by_side(prepare: Prepare[T], names: Sequence[str]) -> Iterator[T]:
    """Each case has a process. Without a GPU, or with few cores, they simply take turns."""
    if not torch.cuda.is_available() or len(os.sched_getaffinity(0)) < len(names):
        yield from (prepare(name)() for name in names)
        return
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    shared = context.Barrier(len(names)), context.Lock()
    with ProcessPoolExecutor(len(names), context, _join, shared) as pool:
        yield from pool.map(_measure, [prepare] * len(names), names)
