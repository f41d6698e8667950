"""What a layer's code may do with its tensors, as far as its bytecode shows.

It chooses precautions before the code has run. Whatever it overlooks is caught when it happens.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch.nn import Module

_LIBRARIES = {"torch", "torch_geometric", "torch_scatter", "edgewise", "numpy"}
_LIBRARIES |= sys.stdlib_module_names
_KEEPING = {"append", "appendleft", "extend", "insert", "setdefault", "update", "setattr", "put"}
_KEEPING |= {"grad", "backward", "retain_grad", "register_hook"}
_ASKING = {"isinstance", "is_tensor", "type", "print", "as_tensor", "asarray"}
_MOST_FUNCTIONS = 400


def instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    """With those of the functions and comprehensions inside it."""
    for instruction in dis.get_instructions(code):
        yield code, instruction
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@functools.lru_cache(1 << 12)
def _read(outer: CodeType) -> tuple[frozenset[str], bool, bool]:
    """The names that it uses, whether it changes something in place, and whether it keeps one."""
    names, changes, keeps = set(), False, False
    for code, one in instructions(outer):
        name, value = one.opname, one.argval
        if one.opcode in dis.hasname:
            names.add(value)
        stores_item = name in ("STORE_SUBSCR", "STORE_SLICE")
        is_augmented = name.startswith("INPLACE") or (name == "BINARY_OP" and "=" in one.argrepr)
        changes |= stores_item or is_augmented
        changes |= any(type(x) is tuple and ("out" in x or "inplace" in x) for x in code.co_consts)
        keeps |= stores_item or name in ("STORE_ATTR", "STORE_GLOBAL")
        keeps |= name == "STORE_DEREF" and value in code.co_freevars
    changes |= any(name.endswith("_") and not name.startswith("_") for name in names)
    return frozenset(names), changes, keeps or bool(names & _KEEPING)


def _is_library(module: str | None) -> bool:
    return (module or "builtins").partition(".")[0] in _LIBRARIES


class Habits:
    """Of some methods of a layer, and of all that they name."""

    def __init__(self, layer: Module, steps: tuple[str, ...]) -> None:
        self.methods = methods_of(layer, steps)
        self.changes = self.keeps = self.asks_types = False
        #: What it calls that takes only tensors with memory, or "".
        self.opaque = ""
        self.modules: list[Module] = []
        seen: dict[tuple[int, int], Any] = {(id(layer), id(layer)): layer}
        waiting: list[tuple[Any, Any, Any]] = [(getattr(layer, x), layer, ()) for x in steps]
        while waiting and len(seen) < _MOST_FUNCTIONS:
            value, owner, names = waiting.pop()
            is_relevant = callable(value) or type(value) in (ModuleType, list, tuple, dict)
            key = id(value), id(value if isinstance(value, Module) else names or owner)
            if is_relevant and key not in seen:
                seen[key] = value
                waiting += self._visit(value, owner, names, layer)
        self.is_traceable = not (self.changes or self.keeps or self.asks_types or self.opaque)

    def _visit(self, x: Any, owner: Any, names: Any, layer: Module) -> list[tuple[Any, Any, Any]]:
        """What x leads to, each with the object that may own it, and the names in use."""
        bound = getattr(x, "__self__", None) if type(x) in (MethodType, BuiltinFunctionType) else x
        if isinstance(bound, type) and issubclass(bound, torch.autograd.Function):
            self.opaque = f"the autograd.Function {bound.__name__}"
        elif isinstance(x, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
            self.opaque = "TorchScript"
        elif isinstance(x, torch.nn.SyncBatchNorm) or hasattr(x, "get_compiler_config"):
            self.opaque = "a module that is synchronised or compiled by itself"
        elif isinstance(x, BuiltinFunctionType):
            if not _is_library(x.__module__):
                self.opaque = f"the extension's function {x.__name__}"
        elif isinstance(x, MethodType):
            return [(x.__func__, x.__self__, ())]
        elif isinstance(x, functools.partial):
            return [(x.func, None, ())]
        elif isinstance(x, FunctionType):
            return self._function(x, owner, owner is layer)
        elif isinstance(x, Module):
            self.modules.append(x)
            held = [y for y in vars(x).values() if callable(y)]
            return [(x.forward, x, ()), *[(y, None, ()) for y in (*x.children(), *held)]]
        elif type(x) in (list, tuple, dict):
            items = [*(x.values() if type(x) is dict else x)] if len(x) <= 64 else []
            return [(item, None, names) for item in items if callable(item)]
        elif isinstance(x, (ModuleType, type)):
            home = x.__module__ if isinstance(x, type) else x.__name__
            return [] if _is_library(home) else [(vars(x).get(n), None, names) for n in names]
        elif callable(x):
            return [(type(x).__call__, x, ())]
        return []

    def _function(self, f: FunctionType, owner: Any, is_own: bool) -> list[tuple[Any, Any, Any]]:
        home = f.__globals__.get("__name__", "")
        is_step = is_own and home.startswith("torch_geometric.nn.")
        if _is_library(home) and not (is_step and not home.endswith("message_passing")):
            return [(getattr(f, "__wrapped__", None), owner, ())]
        names, changes, keeps = _read(f.__code__)
        self.changes, self.keeps = self.changes or changes, self.keeps or keeps
        self.asks_types |= not names.isdisjoint(_ASKING)
        if "checkpoint" in names:
            self.opaque = "a checkpoint"
        found: list[Any] = [(f.__globals__.get(name), None, names) for name in names]
        for cell in f.__closure__ or ():
            found += [(x, None, names) for x in _contents(cell)]
        if isinstance(owner, Module):
            found += [(x, None, ()) for name, x in owner.named_children() if name in names]
        for place in (owner, *type(owner).__mro__) if owner is not None else ():
            for name in names & getattr(place, "__dict__", {}).keys():
                value = vars(place)[name]
                inner = value.__func__ if isinstance(value, (staticmethod, classmethod)) else value
                found.append((inner, None if place is owner else owner, frozenset()))
        return found


def _contents(cell: Any) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def methods_of(layer: Any, steps: tuple[str, ...]) -> list[Any]:
    """They differ once one has been replaced."""
    return [
        layer.__dict__.get(step) or getattr(layer._stock, step, None) or getattr(layer, step)
        for step in steps
    ]
