"""A place is one framework's view of one device: its arrays, its stream and its memory."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal

from edgewise import _tokens
from edgewise._core import Context
from edgewise._errors import ArgumentError, DeviceError, warn
from edgewise._primitives import PRIMITIVES
from edgewise._structure import CHECKED, IMMEDIATE, NONE, Structure

_CHECKS = ("immediate", "deferred", "late")


class _Thread(threading.local):
    check = IMMEDIATE

    def __init__(self) -> None:
        self.contexts: dict[Place, Context] = {}


_thread = _Thread()
#: On a GPU, by place, stream and allocator. Autograd's threads share them with the forward pass.
_shared: dict[tuple[Place, int, bool], Context] = {}
_warned = False


def current_check() -> int:
    return _thread.check


class Place:
    """A subclass for each framework. As it stands, it describes the host."""

    #: The device, as the C library names it.
    name = "cpu"
    #: Makes a DLPack capsule, without waiting for anything.
    export: Callable[[Any], object]
    #: Whether its arrays have to be copied to the host, since the library cannot reach them.
    detours = False

    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        raise NotImplementedError

    def threads(self) -> int:
        return 0

    def allows_tf32(self) -> bool:
        return False

    def _host_context(self) -> Context:
        context = _thread.contexts.get(self)
        if context is None:
            context = _thread.contexts[self] = Context("cpu", 0, self.export, None)
        return context

    context = _host_context

    def run(
        self, name: str, structure: Structure, inputs: tuple[Any, ...], options: tuple[Any, ...]
    ) -> tuple[Any, ...]:
        subject, form, sizes, ignored, check = structure
        primitive = PRIMITIVES[name]
        planned = primitive.plan(sizes, inputs, options)
        if primitive.multiplies:
            options = (self.allows_tf32(), *options)
        outputs: tuple[Any, ...] = ()
        for output in planned:
            outputs += (output and self.empty(*output),)
        if NONE < form <= CHECKED:
            subject = _tokens.redeem(subject)
        run = self.context().run
        if self.detours:
            run = self._through_host
        check = check or _thread.check
        made = run(
            name, subject, form, sizes, ignored, inputs, outputs, options, self.threads(), check
        )
        return outputs if made is None else (*outputs, _tokens.issue(made))

    def to_host(self, array: Any) -> Any:
        """A copy that `export` takes."""
        return array

    def write(self, array: Any, host: Any) -> None:
        raise NotImplementedError

    def _through_host(self, *call: Any) -> Any:
        name, subject, form, sizes, ignored, inputs, outputs, *rest = call
        sent, results = (
            tuple(None if a is None else self.to_host(a) for a in arrays)
            for arrays in (inputs, outputs)
        )
        subject = self.to_host(subject) if form > CHECKED else subject
        made = self._host_context().run(name, subject, form, sizes, ignored, sent, results, *rest)
        for output, result in zip(outputs, results, strict=True):
            if output is not None:
                self.write(output, result)
        return made


class GpuPlace(Place):
    def stream(self) -> int:
        raise NotImplementedError

    def allocate(self, size: int) -> tuple[object, int]:
        """Memory for the current stream: its owner or what frees it, and its address."""
        raise NotImplementedError

    def lends_memory(self) -> bool:
        """False while the framework could hand out again what a capture will replay into."""
        return True

    def synchronize(self) -> None:
        raise NotImplementedError

    def context(self) -> Context:
        if self.detours:
            return self._host_context()
        key = (self, self.stream(), self.lends_memory())
        context = _shared.get(key)
        if context is not None:
            return context
        allocate = self.allocate if key[2] else None
        try:
            return _shared.setdefault(key, Context(self.name, key[1], self.export, allocate))
        except DeviceError as cause:
            known = any(place is self for place, *_ in list(_shared))
            if known or os.environ.get("EDGEWISE_FALLBACK", "").lower() == "error":
                raise
            self._start_detour(str(cause).removeprefix("context_create: "))
            return self._host_context()

    def _start_detour(self, cause: str) -> None:
        global _warned
        self.detours = True
        if not _warned:
            _warned = True
            warn(f"computing on the CPU: {cause}")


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
        self._before = _thread.check
        if check is not None:
            _thread.check = _CHECKS.index(check)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        _thread.check = self._before


def synchronize() -> None:
    """Waits for every GPU in use, and reports what late or deferred checks have found.

    Raises BadIndexError once, however many bad indices there were since the last report.
    """
    shared = dict(_shared)
    for place in {place for place, *_ in shared}:
        assert isinstance(place, GpuPlace)
        place.synchronize()
    faults = []
    for context in (*_thread.contexts.values(), *shared.values()):
        try:
            context.run("take_fault", None, NONE, (), None, (), (), (), 0, IMMEDIATE)
        except IndexError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]
