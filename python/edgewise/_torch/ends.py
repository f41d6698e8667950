"""Indices that announce themselves: a gather by one is an expression, and a scatter by one is its
reduction. For every other use they are the tensors that they hold.

A rule takes a function's name and arguments, and gives None to leave it to PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import Pending, dtype_name
from edgewise._expr.leaves import FLOATS, leaf_of
from edgewise._expr.value import Expression
from edgewise._graph import Graph
from edgewise._structure import Structure
from edgewise._torch import private
from edgewise._torch.cache import can_read
from edgewise._torch.deferred import Deferred
from edgewise._torch.deferring import Deferring
from edgewise._torch.scope import Scope

_REDUCTIONS = {"sum": "sum", "mean": "mean", "amax": "max", "amin": "min"}
_WIDEST_ROW = 1 << 24


class End(Pending):
    """An integer for each edge, perhaps broadcast along further axes."""

    _takes_expressions = True

    def __init__(self, index: Tensor, graph: Structure, place: str, scope: Scope) -> None:
        """`place` is "src", "dst", or "edge" for data such as types."""
        self.index, self.graph, self.place, self.scope = index, graph, place, scope
        self.version = None if torch.compiler.is_compiling() else private.version_of(index)

    def is_current(self) -> bool:
        is_same = self.version is None or self.version == private.version_of(self.index)
        if is_same and self.scope.lent:
            is_same = can_read(self.index.device) and all([x.equal(y) for x, y in self.scope.lent])
        return is_same and self.scope.is_open

    def lend(self, made: Any, function: Any) -> Any:
        """Returns what a function has made of it. No version counts a change through `data` or
        another library, so once a result could lead there, as any view could, each use compares
        contents."""
        index, lent = self.index, self.scope.lent
        if not isinstance(self.scope, Deferring) or any([x is index for x, _ in lent]):
            return made
        name = _name_of(function)
        name = function.__self__.__name__ if name == "__get__" else name
        parts = made if type(made) in (tuple, list) else (made,)
        if name in _LENDING or any([_shares(x, index) for x in parts[:1]]):
            self.scope.lent = (*lent, (index, index.clone()))
        return made

    def rows(self) -> int:
        """Of the end that it names, or -1."""
        return -1 if self.place == "edge" else self.graph.sizes[int(self.place == "dst")]

    def as_tensor(self) -> Tensor:
        return self.index

    _evaluated = as_tensor

    def as_announced(self) -> Announced:
        made = self.index.as_subclass(Announced)
        made.end = self
        return made

    @classmethod
    def __torch_function__(
        cls, function: Any, _kinds: Any, given: Any = (), more: Any = None
    ) -> Any:
        return _call(_name_of(function), function, given, more or {})

    def __hash__(self) -> int:
        return id(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("aval", "index"):
            raise AttributeError(name)
        if not callable(getattr(Tensor, name)):
            return getattr(self.index, name)
        return lambda *given, **more: _call(name, _method(name), (self, *given), more)


class Announced(Tensor):
    """An End as a true tensor, for eager code."""

    _takes_expressions = True
    end: End

    def as_tensor(self) -> Tensor:
        return self.end.index

    @classmethod
    def __torch_function__(
        cls, function: Any, _kinds: Any, given: Any = (), more: Any = None
    ) -> Any:
        keywords = {key: _as_ends(x) for key, x in more.items()} if more else {}
        return _call(_name_of(function), function, _as_ends(given), keywords)


class Fusing(Deferring):
    def announced(self, end: Any) -> Any:
        return end.as_announced()


private.never_compile_alone(End.__torch_function__)
private.never_compile_alone(Announced.__torch_function__)


@private.constant
def _name_of(function: Any) -> str:
    return getattr(function, "__name__", "").removesuffix(".default")


def _shares(x: Any, index: Tensor) -> bool:
    if type(x) is not Tensor or not private.has_storage(x):
        return False
    return x.untyped_storage().data_ptr() == index.untyped_storage().data_ptr()


def end_of(index: Any) -> End | None:
    end = index.end if isinstance(index, Announced) else index
    return end if isinstance(end, End) and end.is_current() else None


def _method(name: str) -> Callable[..., Any]:
    return lambda x, *given, **more: getattr(x, name)(*given, **more)


def _as_ends(x: Any) -> Any:
    if type(x) in (tuple, list):
        return type(x)([_as_ends(item) for item in x])
    return x.end if isinstance(x, Announced) else x


def _plain(x: Any) -> Any:
    if isinstance(x, (tuple, list)) and not isinstance(x, torch.Size):
        items = [_plain(item) for item in x]
        return items if isinstance(x, list) else tuple(items)
    return x.index if isinstance(x, End) else x


def _call(name: str, function: Callable[..., Any], given: Any, more: dict[str, Any]) -> Any:
    target = given[0] if given else None
    if name == "__getitem__" and isinstance(target, End) and isinstance(given[1], Tensor):
        # PyTorch's compiler may swap these two, and floats are no index.
        given = given[::-1] if given[1].is_floating_point() else given
        target = given[0]
    if isinstance(target, End) and name in _BROADCASTS and target.is_current():
        return target.lend(_broadcast(name, function, target, given[1:], more), function)
    made = _RULES[name](name, *given, **more) if name in _RULES else None
    if made is not None:
        return made
    if isinstance(target, End) and (name in _CHANGES or (name[-1:] == "_" and name[:1] != "_")):
        target.version = -1
    made = function(*_plain(tuple(given)), **{key: _plain(x) for key, x in more.items()})
    return target.lend(made, function) if isinstance(target, End) else made


def _broadcast(name: str, function: Any, end: End, rest: Any, more: dict[str, Any]) -> Any:
    index = end.index
    if name in ("expand_as", "view_as") and len(rest) == 1:
        name, function, rest = name[:-3], _method(name[:-3]), (tuple(rest[0].shape),)
    made = function(index, *_plain(tuple(rest)), **more)
    if not made.dim() or made.shape[0] != index.shape[0] or made.device != index.device:
        return made
    if name in ("expand", "repeat"):
        follows = made.dim() == index.dim()
    elif name == "__getitem__":
        keys = rest[0] if type(rest[0]) is tuple else rest
        whole = [k is None or k is ... or (type(k) is slice and k == slice(None)) for k in keys]
        follows = all(whole) and keys[:1] != (None,)
    else:
        follows = made.numel() == index.numel() and made.dtype in (torch.int64, index.dtype)
    return end.scope.announced(End(made, end.graph, end.place, end.scope)) if follows else made


def is_fusible(x: Any, device: Any) -> bool:
    """Whether expressions can read it."""
    return (
        isinstance(x, Tensor)
        and dtype_name(x) in FLOATS
        and x.layout == torch.strided
        and x.device == device
        and x.dim() <= 7
        and (type(x) in (Tensor, torch.nn.Parameter) or torch.compiler.is_compiling())
    )


def gathered(scope: Scope, graph: Structure, x: Tensor, place: str, axis: int = 0) -> Any:
    """x, with its nodes on that axis, at an end of each edge; or None."""
    x = scope.held(x, "nodes")
    leaf = leaf_of(x.movedim(axis, 0) if axis else x, "nodes")
    m = Expression(graph, f"t0 = $0[{place}]; t0", (leaf,), leaf.kind[1][1:], leaf.kind[0])
    return scope.offered(m, axis)


def _is_vector(end: Any) -> bool:
    return isinstance(end, End) and end.is_current() and end.index.dim() == 1


def _select(_: str, input: Any = None, dim: Any = None, index: Any = None, **more: Any) -> Any:
    if more or not _is_vector(index) or not is_fusible(input, index.index.device):
        return None
    if not isinstance(dim, int) or not -input.dim() <= dim < input.dim():
        return None
    axis, scope = dim % input.dim(), index.scope
    rows = input.shape[axis]
    if not rows or not 0 < input.numel() // rows <= _WIDEST_ROW:
        return None
    if rows == index.rows():
        return gathered(scope, index.graph, input, index.place, axis)
    if axis or index.index.dtype not in (torch.int32, torch.int64):
        return None
    leaves = leaf_of(scope.held(input, "nodes"), "nodes"), leaf_of(index.index, rows)
    dtype, shape = leaves[0].kind
    scope.note("lookup")
    return scope.offered(Expression(index.graph, "t0 = $0[$1]; t0", leaves, shape[1:], dtype))


def _item(name: str, x: Any, key: Any) -> Any:
    index, *rest = key if type(key) is tuple and key else (key,)
    is_basic = all([k is None or k is ... or type(k) is slice for k in rest])
    if not is_basic or not _is_vector(index) or not is_fusible(x, index.index.device):
        return None
    if index.place == "edge" and x.dim():
        own = index.index
        if own.dtype not in (torch.int32, torch.int64):
            return None
        # As a subscript, a negative number counts from the end.
        index = End(torch.where(own < 0, own + x.shape[0], own), index.graph, "edge", index.scope)
    rows = _select(name, x, 0, index)
    return rows[(slice(None), *rest)] if rest and rows is not None else rows


def _embedding(
    name: str,
    index: Any = None,
    weight: Any = None,
    padding_idx: Any = None,
    max_norm: Any = None,
    norm_type: Any = None,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
    **more: Any,
) -> Any:
    if more or padding_idx is not None or max_norm is not None or scale_grad_by_freq or sparse:
        return None
    return _select(name, weight, 0, index)


def _gather(name: str, input: Any = None, dim: Any = None, index: Any = None, **more: Any) -> Any:
    if more or dim != 0 or not isinstance(index, End) or not index.is_current():
        return None
    own = index.index
    if not isinstance(input, Tensor) or input.shape[1:] != own.shape[1:] or not own.numel():
        return None
    first: Any = (slice(None), *[0] * (own.dim() - 1))
    vector = own[first]
    return _select(name, input, 0, End(vector, index.graph, index.place, index.scope))


def _reduction(out: Any, dim: Any, index: Any, src: Any, how: tuple[str, ...], whole: bool) -> Any:
    """Of the rows that would go into `out`, or None. `whole` is scatter's kind of index."""
    if not isinstance(index, End) or not index.is_current() or index.place == "edge":
        return None
    own, is_lazy = index.index, isinstance(src, (Expression, Deferred))
    if not is_lazy and not (is_fusible(src, own.device) and src.dim() > 1):
        return None
    shape = tuple(src.shape)
    if not is_fusible(out, own.device) or out.dtype != src.dtype or dim not in (0, -len(shape)):
        return None
    if tuple(own.shape) != (shape if whole else shape[:1]) or tuple(out.shape[1:]) != shape[1:]:
        return None
    # A size that is taken from the largest index may leave out the last nodes.
    rows = out.shape[0]
    if rows < index.rows() and (
        torch.compiler.is_compiling() or (own.numel() and int(own.max()) >= rows)
    ):
        return None
    results = index.scope.reduced(src, index.graph, how, index.place)
    return [y[:rows] for y in results] if rows < index.rows() else results


def _scatter(
    name: str,
    input: Any = None,
    dim: Any = None,
    index: Any = None,
    src: Any = None,
    reduce: str = "sum",
    *,
    source: Any = None,
    include_self: bool = True,
    **more: Any,
) -> Any:
    how = _REDUCTIONS.get(reduce)
    if more or how is None or (how == "mean" and include_self):
        return None
    src = source if src is None else src
    found = _reduction(input, dim, index, src, (how,), name.startswith("scatter"))
    if found is None:
        return None
    y, out = found[0], input if name.endswith("_") else input.clone()
    part = out[: y.shape[0]] if y.shape[0] != out.shape[0] else out
    if how == "sum" and include_self:
        part.add_(y)
        return out
    if include_self:
        y = (torch.maximum if how == "max" else torch.minimum)(part.clone(), y)
    g = Graph(index.graph)
    degrees = g.in_degrees() if index.place == "dst" else g.out_degrees()
    part.copy_(torch.where(degrees[: y.shape[0]].view(-1, *[1] * (y.dim() - 1)) > 0, y, part))
    return out


def _extreme(name: str, src: Any, index: Any, dim: Any, out: Any, size: Any) -> Any:
    """torch_scatter's, with the count of edges as the arg of a node that has none."""
    if out is not None or not isinstance(index, End) or size != index.rows():
        return None
    how, like = name[-3:], src.new_empty(()).expand(size, *src.shape[1:])
    found = _reduction(like, dim, index, src, (how, f"arg{how}"), index.index.dim() > 1)
    return found and (found[0], torch.where(found[1] < 0, index.index.shape[0], found[1].long()))


_BROADCASTS = (
    "view",
    "view_as",
    "reshape",
    "unsqueeze",
    "expand",
    "expand_as",
    "repeat",
    "contiguous",
    "long",
    "to",
    "__getitem__",
)
_ARITHMETIC = ("add", "sub", "mul", "floordiv", "mod", "and", "or", "xor")
_CHANGES = ("__setitem__", *[f"__i{name}__" for name in _ARITHMETIC])
_LENDING = ("data", "numpy", "__array__", "__dlpack__", "__cuda_array_interface__")
_RULES: dict[str, Callable[..., Any]] = {
    "index_select": _select,
    "__getitem__": _item,
    "embedding": _embedding,
    "gather": _gather,
    **{
        f"{kind}_{how}{in_place}": _scatter
        for kind in ("scatter", "index")
        for how in ("add", "reduce")
        for in_place in ("", "_")
    },
    "scatter_max": _extreme,
    "scatter_min": _extreme,
}


def _define(name: str) -> None:
    function = _method(name)
    setattr(End, name, lambda self, *given: _call(name, function, (self, *given), {}))


for _name in (*_ARITHMETIC, "truediv"):
    _define(f"__{_name}__")
    _define(f"__r{_name}__")
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "getitem"):
    _define(f"__{_name}__")
for _name in _CHANGES:
    _define(_name)
