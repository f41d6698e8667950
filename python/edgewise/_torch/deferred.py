"""Expressions as tensors, for eager code that must not be able to tell the difference.

A Deferred is a tensor without memory. A function that expressions have gives another. For any
other, it and its views turn into the plain tensors that they stand for, in place, so that whoever
holds one sees what PyTorch alone would have given.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from edgewise._arrays import Pending
from edgewise._errors import ArgumentError
from edgewise._expr import elementwise, texts
from edgewise._expr.axes import VIEWS
from edgewise._expr.built import OWN_ROWS, ROWS
from edgewise._expr.leaves import leaf_of
from edgewise._expr.value import Expression, UnseenError, named
from edgewise._structure import Structure
from edgewise._torch import private, turned
from edgewise._torch.scope import Scope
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
#: Their gradients read only the rows that are stored anyway, which spares computing the operand.
_SAVING_RESULTS: dict[str, Any] = {
    "relu": torch.relu_,
    "sigmoid": torch.sigmoid_,
    "tanh": torch.tanh_,
}
_DEEPEST = 100


class Node:
    """An expression, and the call that made it, to make it again from an operand's stored rows."""

    #: A function's name, its arguments and keywords with nodes for tensors, and which result.
    recipe: tuple[str, Any, Any, int | None] | None = None
    tensor: Callable[[], Any] | None = None
    rows: Tensor | None = None
    version = depth = 0
    has_run = is_used = False
    views: tuple[weakref.ref[Node], ...] = ()

    def __init__(self, m: Expression, axis: int) -> None:
        self.m, self.axis = m, axis

    def operands(self) -> list[Node]:
        return [] if self.recipe is None else _found(self.recipe[1:3], Node)

    def alive(self) -> Any:
        return self.tensor and self.tensor()

    def ancestors(self) -> Iterator[Node]:
        seen, waiting = set(), self.operands()
        while waiting:
            node = waiting.pop()
            if node not in seen:
                seen.add(node)
                yield node
                waiting += node.operands() if node.rows is None else []

    def current(self, known: dict[Node, Expression]) -> Expression:
        """Its expression, which reads the rows of those operands that have been stored since."""
        if self in known:
            return known[self]
        m = self.m
        if self.rows is not None and self.version == private.version_of(self.rows):
            m = m if m._boolean else Expression._of_rows(m._graph, self.rows.movedim(self.axis, 0))
        elif self.recipe and any([x.current(known) is not x.m for x in self.operands()]):
            name, given, more, part = self.recipe
            made = _ruled(name, given, more, lambda node: known[node])
            m = m if made is None else made if part is None else made[part]
        known[self] = m
        return m


class Deferred(Pending, Tensor):
    node: Node
    scope: Deferring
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
        if any(x.requires_grad for x in _found((given, more), Deferred)):
            raise UnseenError
        given, more = _mapped((given, more or {}), Deferred, Deferred._evaluated)
        return function(*given, **more)


private.never_compile_alone(Deferred.__torch_function__)


def _found(value: Any, kind: Any) -> list[Any]:
    found = []
    for x in value.values() if type(value) is dict else value:
        if isinstance(x, kind):
            found.append(x)
        elif type(x) in (tuple, list, dict) and x:
            found += _found(x, kind)
    return found


def _mapped(x: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    if type(x) in (tuple, list):
        return type(x)([_mapped(item, kind, change) for item in x])
    if type(x) is dict:
        return {key: _mapped(item, kind, change) for key, item in x.items()} if x else x
    return change(x) if isinstance(x, kind) else x


def _ruled(name: str, given: Any, more: Any, expression: Callable[[Node], Expression]) -> Any:
    nodes = _found((given, more), Node)
    lead = expression(nodes[0])
    if name == "softmax by":
        return lead._shaped(f"softmax_strict(a, {given[1]})")
    # PyTorch's own function serves what a rule cannot, or says what is wrong with it.
    try:
        if any([node.axis for node in nodes]):
            return turned.ruled(name, given, more, nodes, expression)
        return lead._ruled(name, *_mapped((given, more), Node, expression))
    except (ArgumentError, TypeError, AttributeError):
        return None


def _call(name: str, function: Callable[..., Any], given: Any, more: dict[str, Any]) -> Any:
    tensors = _found((given, more), Deferred)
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
        or any(view() and view().alive() for view in node.views)
        or (first.requires_grad and not is_recording)
    ):
        is_lazy = False
    rule = name.rstrip("_") if changes else name
    is_alone = is_lazy and is_target and node.m._text == OWN_ROWS and not (changes and node.is_used)
    if is_alone and rule in elementwise.ACTIVATIONS and len(_found((given, more), Tensor)) == 1:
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
    own, keywords = _mapped((given, more), Tensor, operand)
    made = _ruled(name, own, keywords, _as_built)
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
        x = scope.made_by(m, (name, own, keywords, part), first if changes else None)
        if name in VIEWS:
            is_recording, rest = torch.is_grad_enabled(), given[1:]

            def again(rows: Tensor) -> Tensor:
                with torch.set_grad_enabled(is_recording):
                    view = function(rows, *rest, **more)
                    view = view if part is None else view[part]
                    return view.view_as(view) if view is rows else view  # type: ignore[no-any-return]

            x.source = first, again
            lead.views = (*lead.views, weakref.ref(x.node))
        return x

    if isinstance(made, Expression):
        return offered(made, None)
    return tuple([offered(m, part) for part, m in enumerate(made)])


def _as_built(node: Node) -> Expression:
    return node.m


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
        given, more = _mapped((given, more), Deferred, lambda x: _rows_for_reading(x, name))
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
    given, more = _mapped(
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
        view = child and child.alive()
        if view is not None:
            _settle(view, view.source[1](rows))


class Trust:
    """Whether tensors that a backward pass reads stay unchanged until then. PyTorch's own
    operations would have saved gathered copies, so the user may change them. They are copied until
    a backward pass has shown that there is no need."""

    is_earned = is_lost = False

    def watch(self, result: Tensor, tensors: list[Tensor]) -> None:
        watched = [(x.detach(), private.version_of(x)) for x in tensors]

        def check(_: Any) -> None:
            self.is_lost |= any(private.version_of(x) != version for x, version in watched)
            self.is_earned = not self.is_lost
            watched.clear()

        if result.grad_fn is not None:
            result.grad_fn.register_prehook(check)


class Deferring(Scope):
    """One that never ends, as for `fusing`. It copies the rows of nodes when they are gathered."""

    #: Whether some operand of another expression has been stored.
    has_rows = False
    copies: tuple[str, ...] = ("nodes",)

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, Any, tuple[int, bool]]] = {}

    def held(self, array: Tensor, role: str) -> Tensor:
        if role not in self.copies or type(array) is not Tensor:
            return array
        state = private.version_of(array), torch.is_grad_enabled()
        source, copy, then = self._copies.get(id(array), (_nothing, _nothing, None))
        known: Tensor | None = copy()
        if known is None or source() is not array or then != state or array.is_inference():
            known = array.clone()
            self._copies = {key: x for key, x in self._copies.items() if x[1]() is not None}
            self._copies[id(array)] = weakref.ref(array), weakref.ref(known), state
        return known

    def offered(self, m: Expression, axis: int = 0, original: Tensor | None = None) -> Any:
        x = self.tensor_of(Node(m, axis))
        x.original = original
        return x

    def tensor_of(self, node: Node, x: Any = None) -> Deferred:
        """A new one, or x from now on."""
        if x is None:
            m, axis = node.m, node.axis
            shape = (*m._row[:axis], m._graph.sizes[2], *m._row[axis:])
            x = private.hollow(Deferred, shape, m.dtype, m.device)
        else:
            x.node.tensor = None
        x.node, x.scope, node.tensor = node, self, weakref.ref(x)
        made: Deferred = x
        return made

    def made_by(self, m: Expression, recipe: Any, x: Any = None) -> Deferred:
        operands = _found(recipe[1:3], Node)
        node = Node(m, max([operand.axis for operand in operands]))
        for operand in operands:
            operand.is_used = True
            node.depth = max(node.depth, operand.depth + 1)
        if node.depth < _DEEPEST and torch.is_grad_enabled():
            node.recipe = recipe
        else:
            node.depth = 0
        return self.tensor_of(node, x)

    def restarted(self, rows: Tensor, like: Node, x: Any = None) -> Any:
        """An expression of fresh rows."""
        if type(rows) is not Tensor or not rows.is_floating_point():
            return rows
        return self.tensor_of(Node(Expression._of_rows(like.m._graph, rows, OWN_ROWS), 0), x)

    def softmax(self, x: Tensor, graph: Structure, by: str) -> Deferred:
        """As PyG's, it gives NaN where all scores are -inf."""
        if not self._is_lazy(x, graph, 0):
            x = self.offered(
                Expression._of_rows(graph, self.held(solid(x, "its rows are asked for"), "edges"))
            )
        self.note("softmax")
        recipe = "softmax by", (x.node, by), {}, None  # type: ignore[attr-defined]
        return self.made_by(_ruled(*recipe[:3], _as_built), recipe)

    def _is_lazy(self, x: Any, graph: Structure, axis: int) -> bool:
        if type(x) is not Deferred or x.node.rows is not None:
            return False
        return x.node.axis == axis and x.node.m._is_on(graph) and not x.node.m._boolean

    def taken(self, x: Any, graph: Structure, axis: int) -> Expression | None:
        if isinstance(x, Expression):
            return super().taken(x, graph, axis)
        return self.ready(x.node) if self._is_lazy(x, graph, axis) else None

    def ready(self, node: Node) -> Expression:
        """Its expression, which is about to run."""
        m = node.current({}) if self.has_rows else node.m
        for ancestor in node.ancestors():
            ancestor.has_run |= ancestor.rows is None
        return m

    def rows_of(self, x: Deferred, why: str, writes: bool) -> Tensor:
        """A tensor that nothing else holds."""
        node, m = x.node, x.node.m
        if x.original is not None:
            return x.original.view_as(x.original)
        if m._text in (ROWS, OWN_ROWS):
            rows: Tensor = m._arrays()[0]
            is_shared = m._text == ROWS or (node.is_used and (writes or "operand" in self.copies))
            return rows.clone() if is_shared else rows.view_as(rows)
        m = self.ready(node)
        if node.recipe and node.recipe[0] in _SAVING_RESULTS and not self.has_rows:
            m = node.recipe[1][0].m
            rows = _SAVING_RESULTS[node.recipe[0]](self.run(m, m._text)[0])
        else:
            rows = self.run(m, m._text)[0]
        rows = rows != 0 if m._boolean else rows
        rows = rows.movedim(0, node.axis).contiguous() if node.axis else rows
        self.note_stored(rows, why)
        return rows


class Layered(Deferring):
    """One for a call of a layer, which leaves only plain tensors behind."""

    def __init__(self, notes: dict[Any, None], trust: Trust, changes: bool, keeps: bool) -> None:
        """Whether its code may change tensors in place, and may keep them past the call."""
        super().__init__()
        self.notes, self.trust, self.keeps = notes, trust, keeps
        self.copies = ("nodes", "edges", "operand") if changes else ()
        self._nodes: list[weakref.ref[Node]] = []
        self._indices: list[Any] = []

    def tensor_of(self, node: Node, x: Any = None) -> Deferred:
        self._nodes.append(weakref.ref(node))
        return super().tensor_of(node, x)

    def announced(self, end: Any) -> Any:
        self._indices.append(end.as_announced())
        return self._indices[-1]

    def note(self, what: str) -> None:
        self.notes[what] = None

    def note_stored(self, x: Any, why: str) -> None:
        self.notes[tuple(x.shape[1:]), x.dtype, why] = None

    def ready(self, node: Node) -> Expression:
        """What the layer keeps gets the gradients that pass through it."""
        for ancestor in [*node.ancestors()][::-1] if self.keeps else ():
            if ancestor.m.requires_grad:
                solid(ancestor.alive(), "the layer may keep it")
        return super().ready(node)

    def run(self, m: Expression, text: str) -> tuple[Any, ...]:
        wanted = tuple([x.array.requires_grad for x in m._leaves])
        kinds = tuple([x.kind for x in m._leaves])
        self.notes[text, kinds, texts.proportions(m._graph), wanted] = None
        if self.trust.is_earned or not any(wanted) or not torch.is_grad_enabled():
            return m._run(text)
        arrays = m._arrays()
        copies = [x if isinstance(x, Parameter) else x.clone() for x in arrays]
        leaves = tuple([leaf_of(x, old.role) for x, old in zip(copies, m._leaves, strict=True)])
        results = Expression(m._graph, m._text, leaves, m._row, m._dtype)._run(text)
        self.trust.watch(results[0], [x for x in arrays if not isinstance(x, Parameter)])
        return results

    def renewed(self, x: Any) -> Any:
        """Another tensor for the same values, so that x lives on only if the layer keeps it."""

        def renew(x: Deferred) -> Any:
            if x.node.rows is not None:
                return x.node.rows
            return self.made_by(x.node.m, ("contiguous", (x.node,), {}, None))

        return _mapped(x, Deferred, renew)

    def settle(self, spared: Any = ()) -> None:
        """Stores what is still held, but for some."""
        self.keeps = False
        own = [x.node for x in _found((spared,), Deferred)]
        for reference in self._nodes:
            node = reference()
            if node and node not in own:
                solid(node.alive(), "the layer keeps it")

    def close(self) -> None:
        self.settle()
        self.is_open = False
        for index in self._indices:
            del index.end
            index.__class__ = Tensor
        self._indices.clear()


def _nothing() -> None:
    pass
