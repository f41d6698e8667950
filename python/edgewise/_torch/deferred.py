"""Expressions as tensors, for eager code that must not be able to tell the difference.

A Deferred is a tensor without memory. A function that expressions have gives another. For any
other, it and its views turn into the plain tensors that they stand for, in place, so that whoever
holds one sees what PyTorch alone would have given.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import Pending
from edgewise._errors import ArgumentError
from edgewise._expr import elementwise
from edgewise._expr.axes import VIEWS
from edgewise._expr.built import OWN_ROWS, ROWS
from edgewise._expr.value import Expression, UnseenError, named
from edgewise._torch import private
from edgewise._torch.nodes import Node, as_built, found_in, mapped, ruled
from edgewise._torch.tensors import fresh_seed

#: What a tensor without memory can answer.
_ASKED = (
    "size",
    "dim",
    "ndim",
    "ndimension",
    "numel",
    "nelement",
    "len",
    "shape",
    "dtype",
    "device",
    "get_device",
    "layout",
    "names",
    "element_size",
    "itemsize",
    "is_floating_point",
    "is_complex",
    "is_cuda",
    "is_cpu",
    "is_meta",
    "is_mps",
    "is_sparse",
    "is_sparse_csr",
    "is_mkldnn",
    "is_nested",
    "is_quantized",
)
#: They change no operand and give fresh rows, which may start an expression again.
_DENSE = frozenset(("linear", "matmul", "mm", "bmm", "batch_norm", "layer_norm", "softmax"))
_WATCHES_GRADIENT = ("retain_grad", "register_hook")
_BY_SHAPE: dict[str, Any] = {"view_as": Tensor.view, "expand_as": Tensor.expand}


class Deferred(Pending, Tensor):
    node: Node
    scope: Any
    #: Of a view: its operand, and what makes it from that one's rows.
    source: tuple[Deferred, Callable[[Tensor], Tensor]] | None = None
    original: Tensor | None = None

    @property
    def requires_grad(self) -> bool:
        rows = self.node.rows
        return self.node.m.requires_grad if rows is None else rows.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self._evaluated().requires_grad = wanted

    def _evaluated(self) -> Tensor:
        return solid(self, "its rows are asked for")

    def _expression(self) -> Any:
        m = self.scope.taken(self, self.node.m._graph, 0)
        return self._evaluated() if m is None else m

    @classmethod
    def __torch_function__(
        cls, function: Any, kinds: Any, given: Any = (), more: Any = None
    ) -> Any:
        if len(kinds) > 1 and any(getattr(kind, "_takes_expressions", False) for kind in kinds):
            return NotImplemented
        more = more or {}
        name, function, given = named(function, given, more)
        if (function.__self__.__name__ if name == "get" else name) in _ASKED:
            with private.without_subclasses():
                return function(*given, **more)
        if name in _BY_SHAPE and len(given) == 2:
            return _BY_SHAPE[name](given[0], tuple(given[1].shape))
        return _call(name, function, given, more)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override, unused-ignore]
        cls, function: Any, _kinds: Any, given: Any = (), more: Any = None
    ) -> Any:
        """Reached from C++, below autograd."""
        if any(x.requires_grad for x in found_in((given, more), Deferred)):
            raise UnseenError
        given, more = mapped((given, more or {}), Deferred, Deferred._evaluated)
        return function(*given, **more)


private.never_compile_alone(Deferred.__torch_function__)


def _call(name: str, function: Callable[..., Any], given: Any, more: dict[str, Any]) -> Any:
    tensors = found_in((given, more), Deferred)
    if not tensors:
        with private.without_subclasses():
            return function(*given, **more)
    first = tensors[0]
    scope, node = first.scope, first.node
    is_recording = torch.is_grad_enabled()
    if not is_recording and any(x.requires_grad for x in tensors) and private.is_inside_function():
        raise UnseenError
    is_target = bool(given) and given[0] is first
    changes = is_target and (bool(more.get("inplace")) or name.endswith("_"))
    is_lazy = scope.is_open and node.rows is None
    if changes and (
        first.source
        or first.original is not None
        or any(view() and view().alive() is not None for view in node.views)
        or (first.requires_grad and not is_recording)
    ):
        is_lazy = False
    rule = name.rstrip("_") if changes else name
    is_alone = is_lazy and is_target and node.m._text == OWN_ROWS and not (changes and node.is_used)
    if is_alone and rule in elementwise.ACTIVATIONS and len(found_in((given, more), Tensor)) == 1:
        # Before another dense product, PyTorch's own saves less for the gradient.
        rows = function(_rows_for_reading(first, name), *given[1:], **more)
        return scope.restarted(rows, node, first if changes else None)
    made = _deferred(rule, function, given, more, first, changes) if is_lazy else None
    return _fall_back(name, function, given, more, tensors, changes) if made is None else made


def _deferred(
    name: str, function: Any, given: Any, more: dict[str, Any], first: Deferred, changes: bool
) -> Any:
    scope, lead = first.scope, first.node

    def operand(x: Tensor) -> Any:
        if type(x) is not Deferred:
            return scope.held(x, "operand")
        return x.node if x.node.rows is None else x.node.rows

    if name == "dropout" and more.get("training") and more.get("p"):
        more = {**more, "rng_seed": fresh_seed(first.device)}
    own, keywords = mapped((given, more), Tensor, operand)
    made = ruled(name, own, keywords, as_built)
    if made is None or isinstance(made, Tensor):
        return made
    if made is lead.m and name not in VIEWS:
        return first
    if changes and (made._row, made._dtype, made._boolean) != (
        lead.m._row,
        lead.m._dtype,
        lead.m._boolean,
    ):
        return None
    scope.note(name)

    def offered(m: Expression, part: int | None) -> Deferred:
        x: Deferred = scope.made_by(m, (name, own, keywords, part), first if changes else None)
        if name in VIEWS:
            is_recording, rest = torch.is_grad_enabled(), given[1:]

            def again(rows: Tensor) -> Tensor:
                with torch.set_grad_enabled(is_recording):
                    view = function(rows, *rest, **more)
                    view = view if part is None else view[part]
                    return view.view_as(view) if view is rows else view

            x.source = first, again
            lead.views = (*lead.views, weakref.ref(x.node))
        return x

    if isinstance(made, Expression):
        return offered(made, None)
    return tuple([offered(m, part) for part, m in enumerate(made)])


def _rows_for_reading(x: Deferred, name: str) -> Tensor:
    if x.node.rows is None and x.node.m._text in (ROWS, OWN_ROWS) and not x.node.axis:
        rows: Tensor = x.node.m._arrays()[0]
        return rows
    return solid(x, f"{name} reads its rows")


def _fall_back(
    name: str, function: Any, given: Any, more: Any, tensors: list[Deferred], changes: bool
) -> Any:
    scope, node = tensors[0].scope, tensors[0].node
    if name in _DENSE and "out" not in more:
        given, more = mapped((given, more), Deferred, lambda x: _rows_for_reading(x, name))
        rows = function(*given, **more)
        if rows.dim() <= node.axis or rows.shape[node.axis] != node.m.shape[0]:
            return rows
        scope.note_stored(rows, f"it is the result of {name}")
        return scope.restarted(rows, node) if scope.is_open and not node.axis else rows
    is_of_gradient = name in _WATCHES_GRADIENT or function is torch.autograd.grad
    if is_of_gradient and any(x.node.has_run for x in tensors):
        raise ArgumentError(
            "this value has been fused into others, so it has no gradient of its own; "
            "call its retain_grad() before it is used"
        )
    why = f"{name} has no fused form" if name != "get" else "its rows are asked for"
    writes = changes or name == "setitem" or "out" in more
    given, more = mapped(
        (given, more), Tensor, lambda x: solid(x, why, writes) if type(x) is Deferred else x
    )
    return function(*given, **more)


def solid(x: Any, why: str, writes: bool = False) -> Tensor:
    """The plain tensor that x stands for, which is x from now on, unless C++ holds it."""
    if type(x) is not Deferred:
        return x  # type: ignore[no-any-return]
    node, root = x.node, x
    while node.rows is None and root.source:
        root = root.source[0]
    if node.rows is None:
        with torch.enable_grad():
            _settle(root, root.scope.rows_of(root, why, writes))
    assert node.rows is not None
    return node.rows


def _settle(x: Deferred, rows: Tensor) -> None:
    node, scope = x.node, x.scope
    node.tensor = None
    with contextlib.suppress(RuntimeError), private.without_subclasses():
        torch.utils.swap_tensors(x, rows)  # type: ignore[no-untyped-call, unused-ignore]
        rows = x
    node.rows, node.version = rows, private.version_of(rows)
    scope.has_rows |= node.is_used
    for reference in node.views:
        child = reference()
        view: Any = child and child.alive()
        if view is not None:
            _settle(view, view.source[1](rows))
