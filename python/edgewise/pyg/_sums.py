"""The commonest messages, a source's row and that times a weight, go straight to SpMM. On small
graphs, building their expressions would take longer than the kernel."""

from __future__ import annotations

import dis
import functools
import operator
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.cache import Values
from edgewise._torch.ends import is_fusible
from edgewise._torch.graphs import graph_among, is_fleeting, summed_afresh
from edgewise._torch.private import constant, is_hooked
from edgewise.pyg._call import Call
from edgewise.pyg._graphs import owner_of, with_kept


def _copy(self: Any, x: Any) -> Any:
    return x


def _weighted(self: Any, x: Any, w: Any) -> Any:
    return w.view(-1, 1) * x


def _either(self: Any, x: Any, w: Any) -> Any:
    return x if w is None else w.view(-1, 1) * x


def _steps(function: Any) -> tuple[Any, ...]:
    """Its bytecode, whatever its arguments are called."""
    code = function.__code__
    listed = dis.get_instructions(code)
    return code.co_argcount, *[
        (x.opname, repr(x.argval) if x.opcode in (*dis.hasconst, *dis.hasname) else x.arg)
        for x in listed
    ]


_STEPS, _REDUCING = ("message", "aggregate", "update"), ("forward", "reduce")
_steps_of = operator.attrgetter("propagate", *_STEPS)
_reducing_of = operator.attrgetter(*_REDUCING)
_hooks_of = operator.itemgetter(
    *[
        f"_{step}_forward{when}_hooks"
        for step in ("propagate", "message", "aggregate")
        for when in ("_pre", "")
    ]
)
_SUMS = {_steps(function): function.__name__ for function in (_copy, _weighted, _either)}


@functools.lru_cache(1 << 10)
def _read(message: Any) -> tuple[str, ...]:
    if not hasattr(message, "__code__") or _steps(message) not in _SUMS:
        return ()
    code = message.__code__
    return _SUMS[_steps(message)], *code.co_varnames[1 : code.co_argcount]


@constant
def _form_of(kind: Any) -> tuple[str, ...]:
    """Which of the three its message is, and the names of its arguments; or nothing."""
    return _read(kind.message)


def spmm_along(graph: ew.Graph, x: Tensor, weights: Any, reduce: Any, node_dim: int) -> Tensor:
    """In the dtype of the product, or in that of x if that is a half and the weights float32."""
    if weights is not None:
        dtype = torch.promote_types(x.dtype, weights.dtype)
        x = x if dtype == torch.float32 else x.to(dtype)
        weights = weights.reshape(-1).to(dtype)
    axis = node_dim % x.dim()
    out: Tensor = ew.spmm(graph, x.movedim(axis, 0) if axis else x, weights, reduce=reduce)
    return out.movedim(0, axis).contiguous() if axis else out


def promoted(out: Tensor, weights: Tensor | None) -> Tensor:
    """In the dtype that PyG's product of weights and features has."""
    return out if weights is None else out.to(torch.promote_types(out.dtype, weights.dtype))


def summed(call: Call, reduce: str) -> Tensor | None:
    """None for any other message."""
    layer, edges = call.layer, call.pairs
    form = () if "message" in layer.__dict__ else _form_of(layer._stock)
    if not form or form[1][-2:] != "_j" or (len(form) > 2 and form[2] not in call.given):
        return None
    x, weights = call.lifted.get(form[1]), call.given[form[2]] if len(form) > 2 else None
    if x is None or not is_fusible(x, call.device) or (weights is None and form[0] == "_weighted"):
        return None
    if weights is not None:
        count = edges.num_edges if isinstance(edges, ew.Graph) else edges.shape[1]
        fits = is_fusible(weights, call.device) and weights.numel() == count
        if not fits or layer.node_dim % x.dim() != x.dim() - 2:
            return None
        # The gradient of the weights reads x, which the user may change by then.
        x = x.clone() if weights.requires_grad and torch.is_grad_enabled() else x
    if is_fleeting(edges):
        graph = call.inward(graph_among(None, edges, *call.sizes()))
    elif call.is_sparse or isinstance(edges, ew.Graph) or owner_of(edges) is not edges:
        graph = ew.Graph(call.structure())
    else:

        def run(kept: Values | None) -> Tensor:
            graph = call.inward(graph_among(kept, edges, *call.sizes()))
            return spmm_along(graph, x, weights, reduce, layer.node_dim)

        return promoted(with_kept(edges, run), weights)
    return promoted(spmm_along(graph, x, weights, reduce, layer.node_dim), weights)


class Shortcut:
    """What `summed` has done for a layer's unweighted message on a small graph, to do it again
    without asking: the questions take longer than the kernels."""

    def __init__(self, layer: Any, reduce: Any) -> None:
        self.name, self.reduce = _form_of(layer._stock)[1][:-2], reduce
        self.state = _state_of(layer)

    def run(self, layer: Any, edges: Any, given: dict[str, Any]) -> Tensor | None:
        x = given.get(self.name)
        x, own = x if type(x) is tuple and len(x) == 2 else (x, None)
        if type(edges) is not Tensor or type(x) is not Tensor or given.get("size") is not None:
            return None
        if len(given) > 1 + ("size" in given) or self.state != _state_of(layer):
            return None
        if x.dim() != 2 or not x.is_floating_point() or x.layout is not torch.strided:
            return None
        if own is not None and (type(own) is not Tensor or own.dim() != 2):
            return None
        if edges.dtype is not torch.int64 or edges.layout is not torch.strided:
            return None
        if edges.device != x.device or not is_fleeting(edges):
            return None
        layer._record.notes["spmm"] = None
        rows = (x if own is None else own).shape[0]
        out = summed_afresh(edges, x, rows) if self.reduce == "sum" else None
        if out is None:
            out = ew.spmm(graph_among(None, edges, x.shape[0], rows), x, reduce=self.reduce)
        return out


def _state_of(layer: Any) -> tuple[Any, ...]:
    """All that decides whether a layer's `propagate` is a plain sum."""
    own, kind = layer.__dict__, layer._stock
    aggregation = own["_modules"].get("aggr_module")
    summing = type(aggregation)
    return (
        own["flow"],
        own["node_dim"],
        own["_explain"],
        own["_decomposed_layers"],
        any(_hooks_of(own)) or is_hooked(aggregation),
        own.keys().isdisjoint(_STEPS) and vars(aggregation).keys().isdisjoint(_REDUCING),
        _steps_of(kind),
        summing,
        _reducing_of(summing),
    )


def shortcut_for(layer: Any, reduce: str) -> Shortcut | None:
    """After `summed` has served it."""
    is_usual = layer.flow == "source_to_target" and layer.node_dim in (0, -2)
    is_plain = is_usual and not any(_hooks_of(layer.__dict__))
    return Shortcut(layer, reduce) if is_plain and len(layer._user_args) == 1 else None
