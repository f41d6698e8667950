"""Stands in for torch_sparse. A matrix's columns are the sources of its graph."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise.compat.torch_sparse import _operations
from edgewise.compat.torch_sparse._storage import SparseStorage
from edgewise.compat.torch_sparse._tensor import SparseTensor

__version__ = "0.6.18"
__all__ = ["SparseStorage", "SparseTensor", "cat", "coalesce", "eye", "spmm", "spspmm", "transpose"]
cat = _operations.cat
_SHARED = (
    "add add_nnz fill_diag get_diag index_select index_select_nnz masked_select masked_select_nnz "
    "matmul mul mul_nnz narrow permute remove_diag select set_diag t"
)
_METHODS: dict[str, Any] = {
    "__add__": _operations.add,
    "__getitem__": _operations.subscripted,
    "__matmul__": _operations.matmul,
    "__mul__": _operations.mul,
    "__radd__": _operations.add,
    "__rmul__": _operations.mul,
    "coalesce": _operations.coalesced,
    "is_coalesced": _operations.is_coalesced,
    "is_symmetric": _operations.is_symmetric,
    "spmm": _operations.matmul,
    "spspmm": _operations.matmul,
    "to_symmetric": _operations.to_symmetric,
}
for _name in _SHARED.split():
    globals()[_name] = _METHODS[_name] = getattr(_operations, _name)
    __all__.append(_name)  # noqa: PYI056
for _name in ("add", "add_nnz", "mul", "mul_nnz"):
    globals()[f"{_name}_"] = _METHODS[f"{_name}_"] = _operations.in_place(_METHODS[_name])
    __all__.append(f"{_name}_")  # noqa: PYI056
_METHODS |= {"__iadd__": _METHODS["add_"], "__imul__": _METHODS["mul_"]}
for _name in ("sum", "mean", "min", "max"):
    globals()[_name] = functools.partial(_operations.reduction, reduce=_name)
    _METHODS[_name] = functools.partialmethod(_operations.reduction, reduce=_name)
    __all__.append(_name)  # noqa: PYI056
for _name in ("half", "bfloat16", "float", "double", "int", "long", "bool"):
    _METHODS[_name] = functools.partialmethod(SparseTensor.to, getattr(torch, _name))
for _name, _method in _METHODS.items():
    setattr(SparseTensor, _name, _method)
# Pickles then name them as users do.
SparseStorage.__module__ = SparseTensor.__module__ = __name__


def _entries(matrix: SparseTensor) -> tuple[Tensor, Any]:
    row, col, value = matrix.coo()
    return torch.stack([row, col]), value


def coalesce(index: Tensor, value: Any, m: int, n: int, op: str = "add") -> tuple[Tensor, Any]:
    return _entries(_operations.coalesced(SparseTensor.from_edge_index(index, value, (m, n)), op))


def transpose(
    index: Tensor, value: Any, m: int, n: int, coalesced: bool = True
) -> tuple[Tensor, Any]:
    return coalesce(index.flip(0), value, n, m) if coalesced else (index.flip(0), value)


def eye(m: int, dtype: Any = None, device: Any = None) -> tuple[Tensor, Tensor]:
    return _entries(SparseTensor.eye(m, dtype=dtype, device=device))


def spmm(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Any:
    matrix = matrix[:, None] if matrix.dim() == 1 else matrix
    matrix = matrix.to(torch.promote_types(matrix.dtype, value.dtype))
    if matrix.dim() > 2 or not matrix.is_floating_point():
        return _operations.matmul(SparseTensor.from_edge_index(index, value, (m, n)), matrix)
    return ew.spmm(ew.cached_graph(index, m, n).T, matrix, value.to(matrix.dtype)[:, None])


def spspmm(
    indexA: Tensor,
    valueA: Any,
    indexB: Tensor,
    valueB: Any,
    m: int,
    k: int,
    n: int,
    coalesced: bool = False,
) -> tuple[Tensor, Any]:
    left = SparseTensor.from_edge_index(indexA, valueA, (m, k))
    return _entries(_operations.matmul(left, SparseTensor.from_edge_index(indexB, valueB, (k, n))))
