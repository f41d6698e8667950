"""What is derived from a tensor, kept for as long as that lives and holds the same values.

A version counter misses writes through NumPy, by fused optimisers and by replayed CUDA graphs, so
each use compares the tensor with a copy. Where nothing can be compared, under capture and in
traced code, nothing is kept.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from edgewise import _core
from edgewise._dispatch import apply
from edgewise._structure import Structure
from edgewise._torch import private
from edgewise._torch.buffers import is_traced
from edgewise._torch.tensors import unwrapped

T = TypeVar("T")
Values = dict[Hashable, Any]
#: With fewer edges, a GPU builds a graph as fast as it compares one, and it fits the caches.
LARGE = 1 << 16
# Preparing costs about as much as so many layers.
_PREPARING_USES = 8


class _Entry(NamedTuple):
    owner: weakref.ref[Any]
    #: None for a Graph, which cannot change.
    contents: Tensor | None
    values: Values


_entries: dict[Hashable, _Entry] = {}


class CacheInfo(NamedTuple):
    #: Tensors and graphs that something is kept for.
    entries: int
    #: Graphs and sets of normalised weights made so far.
    misses: int


_misses = 0


def cache_info() -> CacheInfo:
    return CacheInfo(len(_entries), _misses)


def clear_cache() -> None:
    """Frees the graphs that are kept. No result depends on it."""
    _entries.clear()


def _copy_of(source: object) -> Any:
    return unwrapped(source).detach().clone() if isinstance(source, Tensor) else source


def _still_holds(source: object, contents: object) -> bool:
    if not isinstance(source, Tensor) or not isinstance(contents, Tensor):
        return source is contents
    now = unwrapped(source)
    return _is_alike(now, contents) and now.equal(contents)


def _is_alike(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and a.device == b.device


class _Comparer:
    """Compares on a GPU's current stream, and waits for nothing that is queued later."""

    def __init__(self, device: torch.device) -> None:
        self.differs = torch.empty((), dtype=torch.bool, device="cpu", pin_memory=True)
        self.view = self.differs.numpy()
        self.stream, self.done = torch.cuda.current_stream(device), torch.cuda.Event()

    def queue(self, a: Tensor, b: Tensor) -> None:
        self.differs.copy_(a.ne(b).any(), non_blocking=True)
        self.done.record(self.stream)

    def found_equal(self) -> bool:
        self.done.synchronize()
        return not self.view


def can_read(device: torch.device) -> bool:
    """Whether the host may look at the values of tensors there now, and those are all of them."""
    if is_traced() or private.is_transformed() or private.has_tangents():
        return False
    return not (device.type == "cuda" and torch.cuda.is_current_stream_capturing())


def _make_for_training(make: Callable[[], T]) -> T:
    """A later pass may train with it, which tensors from inference mode forbid."""
    if not torch.is_inference_mode_enabled():
        return make()
    with torch.inference_mode(False), torch.no_grad():
        return make()


def _key_of(owner: object, device: torch.device) -> Hashable:
    """A tensor is ready only on the stream that made it, and a deferred check lets bad edges by."""
    stream = private.raw_stream(device.index) if device.type == "cuda" else None
    return id(owner), stream, _core.check_mode()


def values_of(source: object, device: torch.device, owner: object = None) -> Values | None:
    """What is kept for its present contents, while it or `owner` lives; None if nothing may be."""
    if not can_read(device):
        return None
    owner = source if owner is None else owner
    key, tensor = _key_of(owner, device), source if isinstance(source, Tensor) else None
    entry = _entries.get(key)
    if entry is None or entry.owner() is not owner or not _still_holds(tensor, entry.contents):
        forget = _entries.pop
        entry = _Entry(weakref.ref(owner, lambda _: forget(key, None)), _copy_of(tensor), {})
        _entries[key] = entry
    return entry.values


def with_values_of(owner: Any, device: torch.device, run: Callable[[Values | None], T]) -> T:
    """`run(values_of(owner))`, where `run` has no effect but its result.

    So that a GPU does not idle while the host waits, it runs on what is kept before the comparison
    is known, and again if that fails.
    """
    if device.type != "cuda" or not isinstance(owner, Tensor) or not can_read(device):
        return run(values_of(owner, device))
    key, now = _key_of(owner, device), unwrapped(owner)
    # Out of the cache until it has proved right, since `run` may add to it.
    entry = _entries.pop(key, None)
    if (
        entry
        and entry.owner() is owner
        and entry.contents is not None
        and _is_alike(now, entry.contents)
    ):
        comparer = entry.values.get(_Comparer) or _make_for_training(lambda: _Comparer(device))
        comparer.queue(now, entry.contents)
        entry.values[_Comparer] = comparer
        result = run(entry.values)
        if comparer.found_equal():
            _entries[key] = entry
            return result
        del result
    del entry
    return run(values_of(owner, device))


def derived(values: Values | None, key: Hashable, make: Callable[[], T], *also: object) -> T:
    """What `make` gives, kept among `values` while each of `also` is or holds the same."""
    global _misses
    if values is None:
        return make()
    contents, value = values.get(key, ((), None))
    if value is None or not all(map(_still_holds, also, contents)):
        _misses += 1
        value = _make_for_training(make)
        values[key] = [*map(_copy_of, also)], value
    result: T = value
    return result


def count_use(graph: Structure) -> None:
    """Prepares a large graph that keeps being used."""
    handle: Any = graph.array
    if is_traced() or type(handle) is not _core.Handle or (*graph.sizes, 0)[2] < LARGE:
        return
    handle.uses = uses = getattr(handle, "uses", 0) + 1
    # Again at each power of two, since a capture or a lack of memory may have prevented it.
    if uses >= _PREPARING_USES and uses.bit_count() == 1:
        with contextlib.suppress(MemoryError, torch.cuda.OutOfMemoryError):
            apply(_core.prepare, graph)
