"""`propagate` and `edge_updater`, which hand a layer's own steps expressions for x_i and x_j."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

import edgewise as ew
from edgewise._expr.value import Expression, UnseenError
from edgewise._torch.deferred import Deferred
from edgewise._torch.deferring import Layered
from edgewise._torch.ends import is_fusible
from edgewise._torch.graphs import is_eager, is_fleeting
from edgewise._torch.private import constant, is_exporting, is_hooked
from edgewise._torch.scope import Scope
from edgewise._torch.stock import is_from
from edgewise.pyg._aggregations import aggregated, reduction_of
from edgewise.pyg._call import Call
from edgewise.pyg._graphs import as_edge_index
from edgewise.pyg._obstacles import PYG, size_obstacle
from edgewise.pyg._sums import shortcut_for, summed

#: Of the gathered rows of a call that a GPU fuses, where a narrow row counts as so wide.
FEWEST_ELEMENTS, _LEAST_WIDTH = 1 << 23, 64
_INTERNALS = ("_collect", "_lift", "_index_select")


@constant
def origin_of(kind: Any, name: str) -> str:
    """Whether a class has PyG's "generic" code for that method, its "generated" code, or ""."""
    method = getattr(kind, name)
    home = getattr(method, "__globals__", {}).get("__name__", "")
    if home.endswith(f"_{name}") and method is getattr(kind, f"_jinja_{name}", None):
        return "generated"
    return "generic" if home == MessagePassing.__module__ else ""


@constant
def _has_pygs(kind: Any, names: tuple[str, ...]) -> bool:
    return all(is_from(getattr(kind, name), PYG) for name in names)


def _keeps(layer: Any, name: str) -> bool:
    """Whether it has that step as MessagePassing has it."""
    return name not in layer.__dict__ and origin_of(layer._stock, name) == "generic"


def _declined(layer: Any, reason: str, stock: Any, edges: Any, rest: Any, given: Any) -> Any:
    if not torch.compiler.is_compiling():
        layer._record.reason = reason
    return stock(layer, as_edge_index(edges), *rest, **given)


def _sorted_out(stock: Any, rest: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The size, and the other keywords. Generated code takes them by position too."""
    given = dict(given)
    if rest:
        given.update(zip([*inspect.signature(stock).parameters][2:], rest, strict=False))
    return given.pop("size", None), given


def _is_matrix(layer: Any, edges: Any, x: Any) -> bool:
    """Whether PyG would call `message_and_aggregate`, and that may do something else."""
    if not layer.fuse or isinstance(edges, ew.Graph) or layer.explain:
        return False
    if not isinstance(edges, EdgeIndex):
        return not isinstance(edges, Tensor) or edges.layout != torch.strided
    if not (layer.SUPPORTS_FUSED_EDGE_INDEX and edges.is_sorted_by_col):
        return False
    hooks = (
        layer._message_and_aggregate_forward_pre_hooks,
        layer._message_and_aggregate_forward_hooks,
    )
    return (
        layer.flow != "source_to_target"
        or None in edges.sparse_size()
        or size_obstacle(layer, edges, x if isinstance(x, tuple) else (x, x))
        or any([*hooks, _has_hooks(layer)])
        or not _has_pygs(layer._stock, ("message", "aggregate", "message_and_aggregate"))
    )


def _has_hooks(layer: Any) -> bool:
    return bool(
        layer._message_forward_pre_hooks
        or layer._message_forward_hooks
        or layer._aggregate_forward_pre_hooks
        or layer._aggregate_forward_hooks
    )


def propagate(layer: Any, stock: Any, origin: str, edges: Any, rest: Any, given: Any) -> Any:
    """`stock` is PyG's, and `origin` says which."""
    hooks = layer._propagate_forward_pre_hooks
    is_watched = bool(hooks or layer._propagate_forward_hooks)
    reason = ""
    if layer.decomposed_layers > 1:
        reason = "it is decomposed"
    elif not _has_pygs(layer._stock, _INTERNALS):
        reason = "it gathers in a way of its own"
    elif is_watched and torch.compiler.is_compiling():
        reason = "it has hooks"
    if reason or _is_matrix(layer, edges, given.get("x")):
        return _declined(layer, reason, stock, edges, rest, given)
    size, given = _sorted_out(stock, rest, given)
    edges = as_edge_index(edges) if is_watched else edges
    for hook in hooks.values():
        changed = hook(layer, (edges, size, given))
        edges, size, given = (edges, size, given) if changed is None else changed
    call = Call(layer, edges, given, origin == "generated")
    reason = call.obstacle(layer._user_args, size, True)
    out = None if reason else _summed(call)
    if out is None:
        scope, reason = (None, reason) if reason else _scope_for(call, True)
        if scope is None and not hooks:
            return _declined(layer, reason, stock, edges, (), {**given, "size": size})
        if scope is None:
            return _declined_after_hooks(layer, reason, stock, edges, {**given, "size": size})
        out = _passed(call, scope, reason)
    if not _keeps(layer, "update"):
        out = layer.update(out, **call.arguments("update", None))
    for hook in layer._propagate_forward_hooks.values():
        changed = hook(layer, (edges, call.size, given), out)
        out = out if changed is None else changed
    return out


def _declined_after_hooks(layer: Any, reason: str, stock: Any, edges: Any, given: Any) -> Any:
    hooks, layer._propagate_forward_pre_hooks = layer._propagate_forward_pre_hooks, {}
    try:
        return _declined(layer, reason, stock, edges, (), given)
    finally:
        layer._propagate_forward_pre_hooks = hooks


def _summed(call: Call) -> Tensor | None:
    layer = call.layer
    is_usual = not _has_hooks(layer) and not layer._explain and _keeps(layer, "aggregate")
    reduce = reduction_of(layer.aggr_module) if is_usual else ""
    out = summed(call, reduce) if reduce else None
    if out is not None and not torch.compiler.is_compiling():
        record = layer._record
        record.notes["spmm"] = None
        if is_fleeting(call.pairs) and _keeps(layer, "update"):
            record.shortcut = shortcut_for(layer, reduce)
    return out


def _is_slight(call: Call) -> bool:
    """Whether a GPU would be done with PyG's kernels before the host has built an expression."""
    if call.device.type != "cuda" or isinstance(call.pairs, ew.Graph) or is_exporting():
        return False
    if torch.are_deterministic_algorithms_enabled():
        return False
    axis, width = call.layer.node_dim, _LEAST_WIDTH
    for x in call.lifted.values():
        if x is not None and x.shape[axis]:
            width = max(width, x.numel() // x.shape[axis])
    return bool(call.pairs.shape[1] * width < FEWEST_ELEMENTS)


def _scope_for(call: Call, is_message: bool) -> tuple[Scope | None, str]:
    """And why its steps need tensors with memory, or "". None leaves the call to PyG."""
    layer, record = call.layer, call.layer._record
    if _is_slight(call):
        return None, "its messages are so few that PyG's own code is quicker"
    has_hooks = _has_hooks(layer) if is_message else False
    if not is_eager(call.device):
        habits = record.of_message if is_message else record.of_edge_update
        is_patched = any(
            [step in layer.__dict__ for step in ("message", "aggregate", "edge_update")]
        )
        is_plain = habits.is_traceable and not (has_hooks or is_patched or layer._explain)
        if is_plain and not any([is_hooked(module) for module in habits.modules]):
            return Scope(), ""
        return None, "it is being traced, and its code may tell an expression from a tensor"
    habits = record.habits(layer, is_message)
    why = f"it calls {habits.opaque}" if habits.opaque else ""
    if any(map(is_hooked, habits.modules)):
        why = "it calls a module that has hooks"
    changes, keeps = habits.changes or has_hooks, habits.keeps or has_hooks
    return Layered(record.notes, record.trust, changes, keeps), why


def _stepped(call: Call, scope: Scope, why: str, step: str, run: Callable[[Any], Any]) -> Any:
    """The result of `message` or `edge_update`. Only what the layer keeps outlives this."""
    if not isinstance(scope, Layered):
        return run(call.arguments(step, scope))
    if not why and call.structure(postpones=not scope.copies).sizes[2]:
        try:
            out = scope.renewed(run(call.arguments(step, scope)))
        except UnseenError:
            habits = call.layer._record.habits(call.layer, step == "message")
            habits.opaque, habits.is_traceable = "an autograd.Function", False
            why = f"it calls {habits.opaque}"
        else:
            scope.settle(out)
            return out
    out = run(call.arguments(step, None))
    if isinstance(out, Tensor) and why:
        scope.note_stored(out, why)
    return out


def _hooked(layer: Any, before: Any, after: Any, step: Any, given: dict[str, Any]) -> Any:
    for hook in before.values():
        changed = hook(layer, (given,))
        if changed is not None:
            given = changed[0] if isinstance(changed, tuple) else changed
    out = step(**given)
    for hook in after.values():
        changed = hook(layer, (given,), out)
        out = out if changed is None else changed
    return out


def _passed(call: Call, scope: Scope, why: str) -> Any:
    """The aggregate of the messages."""
    layer = call.layer

    def message(given: dict[str, Any]) -> Any:
        hooks = layer._message_forward_pre_hooks, layer._message_forward_hooks
        out = _hooked(layer, *hooks, layer.message, given)
        if layer._explain:
            out = layer.explain_message(out, **call.arguments("explain_message", None))
        return out

    messages = _stepped(call, scope, why, "message", message)
    out = None
    hooks = layer._aggregate_forward_pre_hooks, layer._aggregate_forward_hooks
    is_lazy = isinstance(messages, (Deferred, Expression)) and messages.dtype is not torch.bool
    if _keeps(layer, "aggregate") and not any(hooks):
        if (is_lazy or is_fusible(messages, call.device)) and messages.dim():
            axis, graph = layer.node_dim % messages.dim(), call.structure()
            if messages.shape[axis] == graph.sizes[2]:
                out = aggregated(layer.aggr_module, scope, messages, graph, axis)
        if out is None and not isinstance(scope, Layered):
            out = layer.aggregate(ew.evaluate(messages), **call.arguments("aggregate", None))
    if out is None:
        held = [messages if not why else ew.evaluate(messages)]
        out = _hooked(
            layer,
            *hooks,
            lambda **given: layer.aggregate(held[0], **given),
            call.arguments("aggregate", None if why else scope),
        )
        held.clear()
    messages = None
    return _closed(scope, out)


def _closed(scope: Scope, out: Any) -> Any:
    if isinstance(scope, Layered):
        scope.close()
    elif type(out) in (tuple, list):
        return type(out)([ew.evaluate(x) for x in out])
    return ew.evaluate(out)


def update_edges(layer: Any, stock: Any, origin: str, edges: Any, rest: Any, given: Any) -> Any:
    if layer._edge_update_forward_pre_hooks or layer._edge_update_forward_hooks:
        return _declined(layer, "it has hooks on edge_update", stock, edges, rest, given)
    size, own = _sorted_out(stock, rest, given)
    call = Call(layer, edges, own, origin == "generated")
    reason = call.obstacle(layer._edge_user_args, size if call.is_generated else None, False)
    scope, reason = (None, reason) if reason else _scope_for(call, False)
    if scope is None:
        return _declined(layer, reason, stock, edges, rest, given)
    out = _stepped(call, scope, reason, "edge_update", lambda given: layer.edge_update(**given))
    return _closed(scope, out)
