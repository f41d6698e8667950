"""The modules that serve each framework, as attributes that are there once it has been imported.

Nothing here imports a framework. PyTorch and JAX have to know our operators and classes before any
of their arrays arrives, to load a saved program or to trace a Graph, so their import is watched.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
_WATCHED = ("torch", "jax")
has_torch = False
torch: Any


def __getattr__(name: str) -> Any:
    if name not in (*_WATCHED, "cupy"):
        raise AttributeError(name)
    return _load(name)


def _load(name: str) -> ModuleType:
    global has_torch
    module = globals()[name] = importlib.import_module(f"edgewise._{name}")
    has_torch |= name == "torch"
    return module


def _welcome(name: str) -> None:
    """A version that is not served must fail at its first array, and not at its import."""
    with contextlib.suppress(ImportError, AttributeError):
        _load(name)


class _Watcher:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _WATCHED:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        loader: Any = spec and spec.loader
        execute: Any = getattr(loader, "exec_module", None)

        def execute_and_welcome(module: ModuleType) -> None:
            execute(module)
            # Our own module may be what is importing it.
            if module.__name__ == name and f"edgewise._{name}" not in sys.modules:
                _welcome(name)

        if execute:
            loader.exec_module = execute_and_welcome
        return spec


def watch() -> None:
    sys.meta_path.insert(0, _Watcher())
    for name in _WATCHED:
        if sys.modules.get(name):
            _welcome(name)


def never_traced(function: Function) -> Function:
    """Its sizes are known only once it has run, so torch.compile has to break its graph there."""

    @functools.wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        own = torch.untraced(function) if has_torch else function  # noqa: F821
        return own(*arguments, **keywords)

    return cast(Function, run)
