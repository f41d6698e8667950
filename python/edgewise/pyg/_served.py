"""The subclass, of the same name, that an accelerated module gets."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch.nn import Module

import edgewise as ew
from edgewise._frameworks import never_traced
from edgewise._torch.graphs import is_eager
from edgewise._torch.private import constant
from edgewise.pyg._graphs import as_edge_index, entered
from edgewise.pyg._propagate import origin_of, propagate, update_edges
from edgewise.pyg._rebinding import calls_helpers, rebound, searches
from edgewise.pyg._record import Record

_CPU = torch.device("cpu")
#: These do nothing with their edges but give them to `propagate`, so a Graph can pass through.
_HANDING_ON = [
    getattr(pyg, f"{name}Conv").forward
    for name in ("SAGE", "GIN", "GINE", "Graph", "ResGatedGraph", "Edge", "CG", "GEN", "NN")
]
#: By PyG's class, those that have a `forward` of ours.
REWRITTEN: dict[type, Any] = {}


def blank_layer(kind: type) -> Any:
    """An accelerated module of that class, for a pickle to fill."""
    return object.__new__(served(kind))


def _users_of_helpers(kind: type) -> list[str]:
    own = [base for base in kind.__mro__ if base not in pyg.MessagePassing.__mro__]
    names = {name for base in own for name in vars(base) if not name.startswith("__")}
    return [name for name in names if calls_helpers(inspect.getattr_static(kind, name))]


def _like(own: Callable[..., Any], stock: Any) -> Any:
    """With code of its own, since torch.compile keeps a few variants for each."""
    own.__code__ = own.__code__.replace(co_name=getattr(stock, "__name__", "forward"))
    return functools.wraps(stock)(own)


def _traced(stock: Any) -> Any:
    """What a compiler gets for a method that searches, since it cannot follow a copy."""
    if not searches(stock):
        return None

    def run(*given: Any, **more: Any) -> Any:
        return rebound(stock)(*given, **more)

    return never_traced(run)


def _with_helpers(kind: type, name: str) -> Any:
    traced = _traced(getattr(kind, name))

    def method(self: Any, *given: Any, **more: Any) -> Any:
        stock = getattr(kind, name)
        return (rebound(stock) if is_eager(_CPU) else traced or stock)(self, *given, **more)

    return _like(method, getattr(kind, name))


@constant
def _hands_on(kind: Any) -> bool:
    return kind.forward in _HANDING_ON


def _entering(kind: Any) -> Any:
    traced = _traced(kind.forward)

    def forward(self: Any, *given: Any, **more: Any) -> Any:
        arguments = (*given, *more.values())
        if any([isinstance(x, ew.Graph) for x in arguments]) and not _hands_on(kind):
            given = tuple([as_edge_index(x) for x in given])
            more = {name: as_edge_index(x) for name, x in more.items()}
        if not is_eager(_CPU):
            return (traced or kind.forward)(self, *given, **more)
        self._record.begin()
        with entered(self, arguments):
            return rebound(kind.forward)(self, *given, **more)

    return _like(forward, kind.forward)


class Served:
    """It comes first among the bases, and the module's own class second."""

    _stock: Any

    def __init_subclass__(cls) -> None:
        """That of the module's own class, which may keep a registry, does not hear of this one."""
        if len(cls.__bases__) < 2 or not issubclass(cls.__bases__[1], Module):
            return
        cls._stock = kind = cls.__bases__[1]
        for name in _users_of_helpers(kind):
            if name not in vars(cls) and not (name == "forward" and issubclass(cls, Layer)):
                setattr(cls, name, _with_helpers(kind, name))

    def __init__(self, *given: Any, **more: Any) -> None:
        """PyG remembers the class that it has initialised, and a pickle has to find that one."""
        own = self.__class__
        self.__class__ = vars(own).get("_stock", own)
        rebound(own._stock.__init__)(self, *given, **more)
        self.__class__ = own
        self._begin()

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        state = self.__getstate__()  # type: ignore[attr-defined, unused-ignore]
        if type(state) is dict:
            state = {name: value for name, value in state.items() if name != "_record"}
        return blank_layer, (self._stock,), state

    def _begin(self) -> None:
        """Called once it has this class and its state."""


class Layer(Served):
    """One that `report` lists."""

    _record: Record

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)  # type: ignore[misc]
        self._begin()

    def _begin(self) -> None:
        self._record = Record(self)


def _stepping(name: str, own: Callable[..., Any]) -> Any:
    def step(self: Any, edge_index: Any, *rest: Any, **given: Any) -> Any:
        if name == "propagate" and not rest and not torch.compiler.is_compiling():
            shortcut = self._record.shortcut
            out = shortcut and shortcut.run(self, edge_index, given)
            if out is not None:
                return out
        kind, is_plain = self._stock, self._explain or self._decomposed_layers > 1
        is_rebound = is_plain and name == "propagate" and hasattr(kind, "_orig_propagate")
        which = "_orig_propagate" if is_rebound else name
        stock, origin = getattr(kind, which), origin_of(kind, which)
        if origin:
            return own(self, stock, origin, edge_index, rest, given)
        return stock(self, as_edge_index(edge_index), *rest, **given)

    step.__name__ = step.__qualname__ = name
    return step


class Propagating(Layer):
    #: PyG binds the last two to a layer when it is explained or decomposed, and afterwards.
    propagate = _orig_propagate = _jinja_propagate = _stepping("propagate", propagate)
    edge_updater = _stepping("edge_updater", update_edges)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_stock" in vars(cls):
            cls._own_forward = _entering(cls._stock)  # type: ignore[attr-defined]
            if "forward" not in vars(cls):
                cls.forward = cls._own_forward  # type: ignore[attr-defined]

    def _begin(self) -> None:
        bound = getattr(vars(self).get("propagate"), "__func__", None)
        stock = [getattr(self._stock, f"_{kind}_propagate", self) for kind in ("orig", "jinja")]
        if bound in stock:
            del self.propagate
        super()._begin()

    def _set_jittable_templates(self, *arguments: Any, **keywords: Any) -> None:
        """PyG writes its generated code into the class, which must be its own."""
        own = self.__class__
        self.__class__ = self._stock
        try:
            self._set_jittable_templates(*arguments, **keywords)
        finally:
            self.__class__ = own


class _Beneath(pyg.MessagePassing):  # type: ignore[misc]
    """Where a layer's own `propagate` arrives when it calls that of MessagePassing."""

    def propagate(self, edge_index: Any, size: Any = None, **given: Any) -> Any:
        stock = pyg.MessagePassing.propagate
        if not origin_of(pyg.MessagePassing, "propagate"):
            return stock(self, edge_index, size, **given)
        return propagate(self, stock, "generic", edge_index, (), {**given, "size": size})


def obstacle(module: Module) -> str:
    """Why it cannot have a subclass of ours, or ""."""
    kind = type(module)
    if isinstance(module, torch.jit.ScriptModule):
        return "it is scripted"
    if torch.nn.utils.parametrize.is_parametrized(module):
        return "it has a parametrization"
    copiers = ("__reduce__", "__reduce_ex__", "__deepcopy__")
    if any(name in vars(base) for base in kind.__mro__[:-1] for name in copiers):
        return "it copies itself in a way of its own"
    return ""


def is_worth_serving(kind: type) -> bool:
    return (
        kind in REWRITTEN or issubclass(kind, pyg.MessagePassing) or bool(_users_of_helpers(kind))
    )


@functools.cache
def served(kind: type) -> Any:
    if kind in REWRITTEN:
        return REWRITTEN[kind]
    bases: tuple[type, ...] = Served, kind
    if issubclass(kind, pyg.MessagePassing):
        bases = (Propagating, kind, *[_Beneath] * (kind is not pyg.MessagePassing))
    # In the module of `kind`, it would clash with that in registries of subclasses, as in PyKEEN's.
    names = {
        "__module__": __name__,
        "__qualname__": kind.__qualname__,
        "__doc__": kind.__doc__,
    }
    return type(kind)(kind.__name__, bases, names)
