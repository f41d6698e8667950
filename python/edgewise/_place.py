"""A place is one framework's view of one device: its arrays, its stream and its memory."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal

from edgewise import _core
from edgewise._core import Context, Handle
from edgewise._errors import ArgumentError
from edgewise._structure import Structure

_CHECKS = ("immediate", "deferred", "late")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.contexts: dict[Place, Context] = {}


_thread = _Thread()
#: On a GPU, by place, stream and allocator. Autograd's threads share them with the forward pass.
_shared: dict[tuple[GpuPlace, int, bool], Context] = {}


class Place:
    """A subclass for each framework. As it stands, it describes the host."""

    #: The device, as the C library names it.
    name = "cpu"
    #: Makes a DLPack capsule, without waiting for anything.
    export: Callable[[Any], object]
    #: How many to use on the CPU.
    threads: Callable[[], int] | None = None

    def empty(self, shape: Sequence[int], dtype: int) -> Any:
        raise NotImplementedError

    def allows_tf32(self) -> bool:
        return False

    def context(self) -> Context:
        context = _thread.contexts.get(self)
        if context is None:
            context = _thread.contexts[self] = Context(self, "cpu", 0, None)
        return context

    def run(self, operator: Any, structure: Structure, arguments: Sequence[Any]) -> tuple[Any, ...]:
        outputs: tuple[Any, ...] = operator(self.context(), structure, *arguments)
        return outputs

    def apply(self, operator: Any, structure: Structure, *arguments: Any) -> tuple[Any, ...]:
        return self.run(operator, structure, arguments)

    def move(self, handle: Handle) -> tuple[Any, bool]:
        """Into a buffer of this place's; and whether that stays right, as outside captures."""
        return handle.move(self.context())


class GpuPlace(Place):
    #: Computes for it if the library cannot even copy its arrays.
    host: Place

    def stream(self) -> int:
        raise NotImplementedError

    #: Gives memory for the current stream: its owner or what frees it, and its address.
    allocate: Callable[[int], tuple[object, int]] | None = None

    def lends_memory(self) -> bool:
        """False while the framework could hand out again what a capture will replay into."""
        return True

    def synchronize(self) -> None:
        raise NotImplementedError

    def to_host(self, array: Any) -> Any:
        raise NotImplementedError

    def from_host(self, array: Any) -> Any:
        raise NotImplementedError

    def context(self) -> Context:
        key = (self, self.stream(), self.lends_memory())
        return _shared.get(key) or _shared.setdefault(
            key, Context(self, self.name, key[1], self.allocate if key[2] else None)
        )

    def run(self, operator: Any, structure: Structure, arguments: Sequence[Any]) -> tuple[Any, ...]:
        context = self.context()
        outputs: tuple[Any, ...]
        if not context.stages:
            outputs = operator(context, structure, *arguments)
            return outputs
        array, *sent = (
            self.to_host(x) if hasattr(x, "shape") else x for x in (structure.array, *arguments)
        )
        outputs = self.host.run(operator, structure.over(array), sent)
        if outputs and type(outputs[-1]) is Handle:
            outputs[-1].place = self
        return tuple(self.from_host(x) if hasattr(x, "shape") else x for x in outputs)

    def move(self, handle: Handle) -> tuple[Any, bool]:
        if not self.context().stages:
            return handle.move(self.context())
        return self.from_host(self.host.move(handle)[0]), True


def _leave_the_gpus() -> None:
    """In a forked child. Another thread may have held a context, so they are never freed."""
    _inherited.append(dict(_shared))
    _shared.clear()


_inherited: list[object] = []
os.register_at_fork(after_in_child=_leave_the_gpus)


class options:
    """Sets this thread's options: from now on, or in a `with` statement until it ends.

    `check` says what becomes of a bad index. With `"immediate"`, the default, its call raises,
    which on a GPU waits for the check. With `"late"` nothing waits: what depends on it is NaN, and
    the next call on that GPU raises. So it is in a replayed CUDA graph. With `"deferred"` it is
    skipped, and only `synchronize` reports it.
    """

    def __init__(self, *, check: Literal["immediate", "late", "deferred"] | None = None) -> None:
        if check not in (None, *_CHECKS):
            raise ArgumentError(
                f"check is {check!r}, but must be 'immediate', 'late' or 'deferred'"
            )
        self._before = _core.check_mode(*([] if check is None else [_CHECKS.index(check)]))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        _core.check_mode(self._before)


def wait_for_gpus() -> None:
    for place in {place for place, *_ in list(_shared)}:
        place.synchronize()


def synchronize() -> None:
    """Waits for every GPU in use, and reports what late or deferred checks have found.

    Raises BadIndexError once, however many bad indices there were since the last report.
    """
    wait_for_gpus()
    contexts = (*_thread.contexts.values(), *_shared.values())
    faults = []
    for take in (*(context.take_fault for context in contexts), _core.take_runtimes_fault):
        try:
            take()
        except IndexError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]
