"""The commonest messages, a source's row and that times a weight, go straight to SpMM. On small
graphs, building their expressions would take longer than the kernel."""

from __future__ import annotations

import dis
import functools
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.cache import Values
from edgewise._torch.ends import is_fusible
from edgewise._torch.graphs import graph_among, is_fleeting
from edgewise._torch.private import constant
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
    if axis == 0:
        return ew.spmm(graph, x, weights, reduce=reduce)
    return ew.spmm(graph, x.movedim(axis, 0), weights, reduce=reduce).movedim(0, axis).contiguous()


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
        # The gradient of the weights would need x, which the user may change by then.
        if not fits or weights.requires_grad or layer.node_dim % x.dim() != x.dim() - 2:
            return None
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
