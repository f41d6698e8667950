"""What is derived from an edge_index, kept for as long as that lives and stays the same.

PyTorch counts a tensor's changes in place. Where that count is missing (inference mode) or says
nothing about the future (a capture is replayed on new contents), an entry lasts one forward pass.
Compiled code derives everything afresh, and leaves it to the compiler to share it.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import Module

from edgewise._graph import Graph
from edgewise._torch.tensors import unwrapped

T = TypeVar("T")
_UNKNOWN = "unknown"
# Preparing costs about as much as so many layers, and a smaller graph fits the cache anyway.
_PREPARING_USES = 8
_PREPARING_EDGES = 1 << 16


class _Entry(NamedTuple):
    owner: weakref.ref[Any]
    state: Hashable
    values: dict[Hashable, Any]


class _Pass(threading.local):
    depth = 0

    def __init__(self) -> None:
        self.entries: dict[int, _Entry] = {}


_lasting: dict[int, _Entry] = {}
_pass = _Pass()


class CacheInfo(NamedTuple):
    #: Tensors and graphs that something is kept for.
    entries: int
    #: Graphs and sets of normalised weights made so far.
    misses: int


_misses = 0


def cache_info() -> CacheInfo:
    return CacheInfo(len(_lasting), _misses)


def clear_cache() -> None:
    """Forgets every graph. Needed after a change that PyTorch cannot see, as through NumPy."""
    _lasting.clear()
    _pass.entries.clear()


def _enter(*_: object) -> None:
    if not torch.compiler.is_compiling():
        _pass.depth += 1


def _leave(*_: object) -> None:
    if not torch.compiler.is_compiling():
        _pass.depth = max(_pass.depth - 1, 0)
        if _pass.depth == 0:
            _pass.entries.clear()


def watch_passes(model: Module) -> None:
    if _enter not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_enter, prepend=True)
        model.register_forward_hook(_leave, always_call=True)


def _state_of(owner: Any) -> Hashable:
    if not isinstance(owner, Tensor):
        return None
    plain = owner if type(owner) is Tensor else unwrapped(owner)
    if plain.is_inference() or owner.is_inference():
        return _UNKNOWN
    return owner._version, plain._version, plain.data_ptr(), plain.shape, plain.stride()


def _is_traced() -> bool:
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        return True
    keys = torch._C._TorchDispatchModeKey
    return torch._C._len_torch_dispatch_stack() > 0 and any(
        torch._C._get_dispatch_mode(key) is not None for key in (keys.PROXY, keys.FAKE)
    )


def _make_for_training(make: Callable[[], T]) -> T:
    """A later pass may train with it, which tensors from inference mode forbid."""
    if not torch.is_inference_mode_enabled():
        return make()
    with torch.inference_mode(False), torch.no_grad():
        return make()


def values_of(owner: object, on_gpu: bool) -> dict[Hashable, Any] | None:
    """What is kept until `owner` changes or goes; None if nothing may be."""
    if _is_traced():
        return None
    state = _state_of(owner)
    entries = _lasting
    if state == _UNKNOWN or (on_gpu and torch.cuda.is_current_stream_capturing()):
        if _pass.depth == 0:
            return None
        entries = _pass.entries
    identity = id(owner)
    entry = entries.get(identity)
    if entry is None or entry.state != state or entry.owner() is not owner:
        entry = _Entry(weakref.ref(owner, lambda _: entries.pop(identity, None)), state, {})
        entries[identity] = entry
    return entry.values


def derived(
    values: dict[Hashable, Any] | None,
    key: Hashable,
    make: Callable[[], T],
    also: Tensor | None = None,
) -> T:
    """What `make` gives, kept among `values` until the tensor `also` changes or goes."""
    global _misses
    if values is None:
        return make()
    state = _state_of(also)
    if state == _UNKNOWN:
        return make()
    companion, known_state, value = values.get(key, (None, None, None))
    if value is None or known_state != state or (companion and companion() is not also):
        _misses += 1
        value = _make_for_training(make)
        values[key] = (None if also is None else weakref.ref(also), state, value)
    result: T = value
    return result


def counted(graph: Graph) -> Graph:
    """Notes that a layer uses the graph, and prepares one that layers keep using."""
    if torch.compiler.is_compiling() or graph.num_edges < _PREPARING_EDGES or _is_traced():
        return graph
    graph._uses = uses = graph._uses + 1
    # Again at each power of two, since a capture or a lack of memory may have prevented it.
    if uses >= _PREPARING_USES and uses.bit_count() == 1:
        with contextlib.suppress(MemoryError, torch.cuda.OutOfMemoryError):
            graph.prepare()
    return graph
