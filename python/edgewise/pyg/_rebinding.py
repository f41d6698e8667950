"""Runs a function's own code with our helpers in place of PyG's, and changes nothing for others.

The copy looks each global name up in the original's module when it needs it, so later patches and
assignments keep their meaning.
"""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import torch_geometric.nn as pyg

from edgewise._torch.habits import instructions
from edgewise.pyg._helpers import HELPERS
from edgewise.pyg._searches import SEARCHES, globals_for


def _is_pygs(value: Any) -> bool:
    return type(value) is ModuleType and value.__name__.startswith("torch_geometric")


def _replaced(value: Any) -> Any:
    if id(value) in HELPERS:
        return HELPERS[id(value)][1]
    return _Package(value) if _is_pygs(value) else value


class _Package:
    def __init__(self, module: ModuleType) -> None:
        vars(self)["_module"] = module

    def __getattr__(self, name: str) -> Any:
        return _replaced(getattr(self._module, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._module, name, value)


class _Globals(dict[str, Any]):
    def __init__(self, own: dict[str, Any], given: dict[str, Any]) -> None:
        super().__init__({name: x for name, x in own.items() if name.startswith("__")} | given)
        self.own = own

    def __missing__(self, name: str) -> Any:
        return _replaced(self.own[name]) if name in self.own else vars(builtins)[name]


def _helpers_of(function: Any) -> list[Any]:
    """None if it does anything with its globals that a copy would do differently."""
    if type(function) is not FunctionType:
        return []
    if globals_for(function):
        return [pyg.knn]
    steps = [one for _, one in instructions(function.__code__)]
    value, called = None, []
    for at, one in enumerate(steps):
        if one.opname in ("STORE_GLOBAL", "DELETE_GLOBAL") or one.argval in ("globals", "eval"):
            return []
        if one.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(one.argval)
        elif one.opname in ("LOAD_ATTR", "LOAD_METHOD") and _is_pygs(value):
            value = vars(value).get(one.argval)
        else:
            value = None
        if id(value) in HELPERS:
            after = [x.opname for x in steps[at + 1 : at + 3]]
            if {"IS_OP", "COMPARE_OP", "CONTAINS_OP", "STORE_ATTR"}.intersection(after):
                return []
            called.append(value)
    return called


def calls_helpers(function: Any) -> bool:
    return bool(_helpers_of(function))


def searches(function: Any) -> bool:
    """Whether it would need a package that may not be there."""
    return bool({pyg.knn_interpolate, *dict(SEARCHES)}.intersection(_helpers_of(function)))


@functools.lru_cache(1 << 12)
def rebound(function: Any) -> Callable[..., Any]:
    if not calls_helpers(function):
        return function  # type: ignore[no-any-return]
    copy = FunctionType(
        function.__code__.replace(),
        _Globals(function.__globals__, globals_for(function)),
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


HELPERS[id(pyg.knn_interpolate)] = pyg.knn_interpolate, rebound(pyg.knn_interpolate)
