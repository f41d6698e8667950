"""The functions of torch_scatter, with its signatures and conventions.

Floating-point values go to Edgewise's kernels. Products and other dtypes go to PyTorch's own
operations, after the index has been checked. Without `dim_size` the largest index is read, which
waits for the device.
"""
# TorchScript needs these very forms, which PyTorch has no annotations for.
# mypy: disable-error-code="attr-defined, no-any-return"

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

import edgewise as ew
from edgewise.compat._groups import ByIndex, ByOffsets, Groups, by_index, widened

__version__ = "2.1.2"
__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]


_library = torch.library.Library("edgewise_scatter", "DEF")
_TYPES = {
    "Tensor | None": "Tensor(a!)?",
    "int | None": "int?",
    "tuple[Tensor, Tensor]": "(Tensor, Tensor)",
}
Function = TypeVar("Function", bound=Callable[..., object])


def _operator(function: Function) -> Function:
    """Defines the operator of its name that TorchScript calls, which is the function again."""
    types = {name: _TYPES.get(text, text) for name, text in function.__annotations__.items()}
    result = types.pop("return")
    parameters = ", ".join(f"{kind} {name}" for name, kind in types.items())
    name = _library.define(f"{function.__name__}({parameters}) -> {result}")
    _library.impl(name, function, "CompositeImplicitAutograd")
    return function


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expands an index to `other`. A vector lies along `dim`."""
    shape = list(src.shape) if src.dim() != 1 else [1] * (dim % other.dim()) + [src.numel()]
    return src.reshape(shape + [1] * (other.dim() - len(shape))).expand_as(other)


def _reduction(reduce: str, *others: str) -> str:
    choices = ("sum", "add", "mean", "min", "max", *others)
    if reduce not in choices:
        raise ew.ArgumentError(f"reduce is {reduce!r}, but must be one of {', '.join(choices)}")
    return "sum" if reduce == "add" else reduce


def _into(out: Tensor | None, result: Tensor) -> Tensor:
    return result if out is None else out.copy_(result)


def _extreme(groups: Groups, src: Tensor, reduce: str, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """What `out` holds takes part, and wins a tie. A NaN beats any number."""
    values, arg = groups.extreme(src, reduce)
    if out is None:
        return values, arg
    loses = (values <= out if reduce == "max" else values >= out) | (out != out)
    wins = (arg < groups.count) & ~loses
    return out.copy_(torch.where(wins, values, out)), torch.where(wins, arg, groups.count)


def _reduce(groups: ByIndex, src: Tensor, reduce: str, out: Tensor | None) -> Tensor:
    if out is None:
        return groups.reduce(src, reduce)
    if reduce in ("max", "min"):
        return _extreme(groups, src, reduce, out)[0]
    if reduce == "mul":
        return out.copy_(widened(out).clone() * groups.reduce(widened(src), "mul"))
    total = widened(out) + groups.reduce(widened(src), "sum")
    return out.copy_(groups.divided(total, groups.counts(total)) if reduce == "mean" else total)


@_operator
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.scatter(src, index, dim, out, dim_size, reduce)
    groups = by_index(src, index, dim, out, dim_size)
    groups.rounding = "floor"
    return _reduce(groups, src, _reduction(reduce, "mul"), out)


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "sum")


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mul")


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mean")


@_operator
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.scatter_min(src, index, dim, out, dim_size)
    return _extreme(by_index(src, index, dim, out, dim_size), src, "min", out)


@_operator
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.scatter_max(src, index, dim, out, dim_size)
    return _extreme(by_index(src, index, dim, out, dim_size), src, "max", out)


def _require_floats(src: Tensor) -> None:
    if not src.is_floating_point():
        raise ew.ArgumentError(f"src is {src.dtype}, but must be floating-point")


@_operator
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.scatter_softmax(src, index, dim, dim_size)
    _require_floats(src)
    return by_index(src, index, dim, None, dim_size).softmax(src, False)


@_operator
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """`eps` has no effect: after the shift by its maximum, a group's sum is at least 1."""
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.scatter_log_softmax(src, index, dim, eps, dim_size)
    _require_floats(src)
    return by_index(src, index, dim, None, dim_size).softmax(src, True)


@_operator
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty group gives 0, as in torch_scatter. `eps` has no effect."""
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.scatter_logsumexp(src, index, dim, out, dim_size, eps)
    _require_floats(src)
    groups = by_index(src, index, dim, out, dim_size)
    empty = groups.counts(src, least=0) == 0
    result = groups.reduce(src if out is None else widened(src), "logsumexp").masked_fill(empty, 0)
    if out is None:
        return result
    before = widened(out).clone()
    return out.copy_(torch.where(empty, before, torch.logaddexp(result, before)))


@_operator
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.scatter_std(src, index, dim, out, dim_size, unbiased)
    src = src if src.is_floating_point() else src.to(torch.get_default_dtype())
    groups = by_index(src, index, dim, out, dim_size)
    wide = widened(src)
    squares = groups.reduce((wide - groups.spread(groups.reduce(wide, "mean"))).square(), "sum")
    if out is not None:
        squares = widened(out) + squares
        out.copy_(squares)
    counts = groups.counts(wide)
    counts = (counts - 1).clamp(min=1) if unbiased else counts
    variances = groups.divided(squares, counts + 1e-6)
    # The root has no slope at 0.
    flat = variances == 0
    return variances.masked_fill(flat, 1).sqrt().masked_fill(flat, 0).to(src.dtype)


@_operator
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.segment_coo(src, index, out, dim_size, reduce)
    groups = by_index(src, index, index.dim() - 1, out, dim_size)
    return _reduce(groups, src, _reduction(reduce), out)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return scatter_min(src, index, index.dim() - 1, out, dim_size)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return scatter_max(src, index, index.dim() - 1, out, dim_size)


def _resized(src: Tensor, dim: int, length: int) -> tuple[int, ...]:
    if not 0 <= dim < src.dim():
        raise ew.ArgumentError(f"the index has {dim + 1} axes, and src {src.dim()}")
    return (*src.shape[:dim], length, *src.shape[dim + 1 :])


@_operator
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.gather_coo(src, index, out)
    dim = index.dim() - 1
    shape = _resized(src, dim, index.shape[-1] if dim >= 0 else 0)
    return _into(out, ByIndex(shape, index, dim, src.shape[dim]).spread(src))


@_operator
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.segment_csr(src, indptr, out, reduce)
    return _into(out, ByOffsets(tuple(src.shape), indptr).reduce(src, _reduction(reduce)))


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


@_operator
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.segment_min_csr(src, indptr, out)
    values, arg = ByOffsets(tuple(src.shape), indptr).extreme(src, "min")
    return _into(out, values), arg


@_operator
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.segment_max_csr(src, indptr, out)
    values, arg = ByOffsets(tuple(src.shape), indptr).extreme(src, "max")
    return _into(out, values), arg


@_operator
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Without `out` the last offset is read. Positions in no segment get 0, or stay as they are."""
    if torch.jit.is_scripting():
        return torch.ops.edgewise_scatter.gather_csr(src, indptr, out)
    dim = indptr.dim() - 1
    last = max(int(indptr.flatten()[-1]), 0) if out is None and indptr.numel() else 0
    groups = ByOffsets(_resized(src, dim, last) if out is None else tuple(out.shape), indptr)
    if out is None:
        return groups.spread(src)
    covered = groups.spread(torch.ones_like(src, dtype=torch.float16)) > 0
    return out.copy_(torch.where(covered, groups.spread(src), out))


scatter_add = scatter_sum
segment_add_coo = segment_sum_coo
segment_add_csr = segment_sum_csr
