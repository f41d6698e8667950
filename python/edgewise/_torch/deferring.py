"""The scopes whose expressions are Deferred tensors."""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from edgewise._expr import texts
from edgewise._expr.built import OWN_ROWS, ROWS
from edgewise._expr.leaves import leaf_of
from edgewise._expr.value import Expression
from edgewise._structure import Structure
from edgewise._torch import private
from edgewise._torch.deferred import Deferred, solid
from edgewise._torch.nodes import Node, as_built, found_in, mapped, ruled
from edgewise._torch.scope import Scope

#: Their gradients read only the rows that are stored anyway, which spares computing the operand.
_SAVING_RESULTS: dict[str, Any] = {
    "relu": torch.relu_,
    "sigmoid": torch.sigmoid_,
    "tanh": torch.tanh_,
}
_DEEPEST = 100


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
        operands = found_in(recipe[1:3], Node)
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
        recipe: Any = "softmax by", (x.node, by), {}, None  # type: ignore[attr-defined]
        return self.made_by(ruled(recipe[0], recipe[1], {}, as_built), recipe)

    def _is_lazy(self, x: Any, graph: Structure, axis: int) -> bool:
        if type(x) is not Deferred or x.node.rows is not None:
            return False
        return x.node.axis == axis and x.node.m._lies_on(graph) and not x.node.m._boolean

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

        return mapped(x, Deferred, renew)

    def settle(self, spared: Any = ()) -> None:
        """Stores what is still held, but for some."""
        self.keeps = False
        own = [x.node for x in found_in((spared,), Deferred)]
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
