"""What accelerated modules call in place of PyG's functions. Each takes the same arguments, and
leaves to PyG's what it cannot do better."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric import utils
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import edgewise as ew
from edgewise._torch.cache import derived, values_of
from edgewise._torch.deferred import Deferred
from edgewise._torch.deferring import Deferring
from edgewise._torch.ends import end_of, is_fusible
from edgewise._torch.graphs import counted, graph_of, is_fleeting
from edgewise.pyg._graphs import note, owner_of, sparse_entries
from edgewise.pyg._searches import SEARCHES

_NAMES = {"add": "sum", "amax": "max", "amin": "min"} | {
    name: name for name in ("sum", "mean", "max", "min")
}
#: With fewer elements, sorting an index takes longer than PyTorch's scatter.
_LARGE = 1 << 18
_stock_scatter, _stock_softmax, _stock_spmm = utils.scatter, utils.softmax, utils.spmm


def _is_on_edges(x: Any, index: Any, dim: int, size: int | None) -> Any:
    """The End that the index is, if its graph reduces x as asked."""
    end = end_of(index)
    if end is None or end.place == "edge" or end.index.dim() != 1 or size != end.rows():
        return None
    is_float = x.is_floating_point() if type(x) is Deferred else is_fusible(x, end.index.device)
    return (
        end if is_float and -x.dim() <= dim < x.dim() and x.shape[dim] == len(end.index) else None
    )


def _is_large(x: Any, index: Any, dim: int) -> bool:
    return (
        type(index) is Tensor
        and index.dim() == 1
        and is_fusible(x, index.device)
        and x.numel() >= _LARGE
        and x.dim() > 1
        and dim in (0, -x.dim())
        and index.dtype is torch.int64
        and 0 < len(index) == len(x)
    )


def scatter(
    src: Any, index: Any, dim: int = 0, dim_size: int | None = None, reduce: str = "sum"
) -> Any:
    how: Any = _NAMES.get(reduce)
    end = how and _is_on_edges(src, index, dim, dim_size)
    if end:
        return end.scope.reduced(src, end.graph, (how,), end.place, dim % src.dim())[0]
    if how and _is_large(src, index, dim):
        size = int(index.max()) + 1 if dim_size is None else dim_size
        return ew.scatter(src, index, size, reduce=how)
    return _stock_scatter(src, index, dim, dim_size, reduce)


def softmax(
    src: Any, index: Any = None, ptr: Any = None, num_nodes: int | None = None, dim: int = 0
) -> Any:
    end = end_of(index)
    end = end and _is_on_edges(src, index, dim, end.rows() if num_nodes is None else num_nodes)
    if end and dim in (0, -src.dim()) and isinstance(end.scope, Deferring):
        return end.scope.softmax(src, end.graph, end.place)
    return _stock_softmax(src, index, ptr, num_nodes, dim)


def spmm(src: Any, other: Any, reduce: str = "sum") -> Any:
    how: Any = _NAMES.get(reduce)
    is_served = how and is_fusible(other, getattr(other, "device", None)) and other.dim() == 2
    entries = sparse_entries(src) if is_served else None
    if entries is None or (entries[1] is not None and entries[1].dim() != 1):
        return _stock_spmm(src, other, reduce)
    pairs, values, _ = entries
    graph = counted(graph_of(pairs, src.size(1), src.size(0), owner_of(src)))
    note("spmm")
    return ew.spmm(graph, other, None if values is None else values.to(other.dtype), reduce=how)


def _pooling(stock: Callable[..., Any], reduce: str) -> Callable[..., Any]:
    def pool(x: Any, batch: Any, size: int | None = None) -> Any:
        is_large = _is_large(x, batch, -2)
        return scatter(x, batch, 0, size, reduce) if is_large else stock(x, batch, size)

    return pool


def _remembering(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Of a function from an edge_index to another and its weights. Callers get copies."""
    signature = inspect.signature(stock)

    def remembered(*given: Any, **more: Any) -> Any:
        edges, *rest = signature.bind(*given, **more).arguments.items()
        pairs, tensors = edges[1], [x for _, x in rest if isinstance(x, Tensor)]
        is_plain = type(pairs) is Tensor and pairs.layout == torch.strided
        is_fixed = all(type(x) is Tensor and x.dim() <= 1 and not x.requires_grad for x in tensors)
        kept = None
        if is_plain and is_fixed and not is_fleeting(pairs):
            kept = values_of(pairs, pairs.device, owner_of(pairs))
        if kept is None:
            return stock(*given, **more)

        def make() -> Any:
            """A result that is an argument is given as its number."""
            arguments = [id(x) for x in (pairs, *tensors)]
            results = stock(*given, **more)
            return [arguments.index(id(x)) if id(x) in arguments else x for x in results]

        options = [(name, None if isinstance(x, Tensor) else repr(x)) for name, x in rest]
        key = stock, torch.get_default_dtype(), *options
        return tuple(
            x if x is None else (pairs, *tensors)[x] if type(x) is int else x.clone()
            for x in derived(kept, key, make, *tensors)
        )

    return remembered


#: By the id of PyG's function, which is there so that it stays alive.
HELPERS: dict[int, tuple[Any, Any]] = {
    id(stock): (stock, own)
    for stock, own in (
        (utils.scatter, scatter),
        (utils.softmax, softmax),
        (utils.spmm, spmm),
        *SEARCHES,
        (pyg.global_add_pool, _pooling(pyg.global_add_pool, "sum")),
        (pyg.global_mean_pool, _pooling(pyg.global_mean_pool, "mean")),
        (pyg.global_max_pool, _pooling(pyg.global_max_pool, "max")),
        *[
            (stock, _remembering(stock))
            for stock in (
                gcn_norm,
                utils.add_self_loops,
                utils.add_remaining_self_loops,
                utils.remove_self_loops,
                utils.get_laplacian,
            )
        ],
    )
    if getattr(stock, "__globals__", {}).get("__name__", "").startswith("torch_geometric.")
}
