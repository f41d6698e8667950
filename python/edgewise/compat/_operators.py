"""The operators of torch_sparse and torch_cluster that PyG calls by name, once it finds those."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise.compat.torch_cluster import walks_on

_libraries: dict[str, Any] = {}


def _product(reduce: Any, rowptr: Tensor, col: Tensor, value: Any, mat: Tensor) -> Any:
    g, x = ew.Graph.from_csr(rowptr, col, mat.shape[-2]), mat.movedim(-2, 0)
    weight = None if value is None else value.view(-1, *[1] * (x.dim() - 1))
    if reduce in ("sum", "mean"):
        return ew.spmm(g, x, weight, reduce=reduce).movedim(0, -2)
    y, arg = ew.spmm(g, x, weight, reduce=reduce, return_arg=True)
    return y.movedim(0, -2), torch.where(arg < 0, len(col), arg).movedim(0, -2)


def _summed(reduce: str, _row: Any, rowptr: Tensor, col: Tensor, value: Any, *rest: Any) -> Any:
    return _product(reduce, rowptr, col, value, rest[-1])


def _walks(rowptr: Tensor, col: Tensor, start: Tensor, length: int, p: float, q: float) -> Any:
    return walks_on(ew.Graph.from_csc(rowptr, col, len(rowptr) - 1), start, length, p, q)


_MATRIX = "Tensor rowptr, Tensor col, Tensor? value"
_REST = "Tensor? colptr, Tensor? csr2csc, Tensor mat"
_OPERATORS: dict[str, dict[str, Any]] = {
    "torch_sparse": {
        f"spmm_sum(Tensor? row, {_MATRIX}, {_REST}) -> Tensor": functools.partial(_summed, "sum"),
        f"spmm_mean(Tensor? row, {_MATRIX}, Tensor? count, {_REST}) -> Tensor": functools.partial(
            _summed, "mean"
        ),
        **{
            f"spmm_{how}({_MATRIX}, Tensor mat) -> (Tensor, Tensor)": functools.partial(
                _product, how
            )
            for how in ("min", "max")
        },
    },
    "torch_cluster": {
        "random_walk(Tensor rowptr, Tensor col, Tensor start, int walk_length, float p, float q) "
        "-> (Tensor, Tensor)": _walks
    },
}


def define(package: str) -> None:
    if package in _OPERATORS and package not in _libraries:
        library = _libraries[package] = torch.library.Library(package, "FRAGMENT")
        for schema, function in _OPERATORS[package].items():
            library.impl(library.define(schema), function, "CompositeImplicitAutograd")
