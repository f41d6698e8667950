"""The matmul, scatter, segment, gather, softmax, sampled and sort functions of pyg_lib.ops."""

from __future__ import annotations

import torch
from torch import Tensor

import edgewise as ew
from edgewise.compat import torch_scatter
from edgewise.compat.torch_scatter import *  # noqa: F403
from edgewise.compat.torch_scatter import gather_coo, scatter

__all__ = [
    "fused_scatter_reduce",
    "grouped_matmul",
    "index_sort",
    "sampled_add",
    "sampled_div",
    "sampled_mul",
    "sampled_sub",
    "segment_matmul",
    "softmax_csr",
]
__all__ += torch_scatter.__all__


def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None = None
) -> Tensor:
    if inputs.is_floating_point():
        return ew.segment_matmul(inputs, ptr, other, bias)
    sizes = ew.Index.from_offsets(ptr, len(inputs)).sort()[2].diff().tolist()
    biases = None if bias is None else list(bias)
    return torch.cat(grouped_matmul(list(inputs.split(sizes)), list(other), biases))


def grouped_matmul(
    inputs: list[Tensor], others: list[Tensor], biases: list[Tensor] | None = None
) -> list[Tensor]:
    if all(x.is_floating_point() for x in inputs):
        return ew.grouped_matmul(inputs, others, biases)
    added = biases or [x.new_zeros(()) for x in inputs]
    return [x @ weight + bias for x, weight, bias in zip(inputs, others, added, strict=True)]


def _sampled(
    left: Tensor, right: Tensor, left_index: Tensor | None, right_index: Tensor | None
) -> tuple[Tensor, Tensor]:
    a = left if left_index is None else gather_coo(left, left_index)
    b = right if right_index is None else gather_coo(right, right_index)
    if a.shape != b.shape:
        raise ew.ArgumentError(f"left is sampled to {list(a.shape)}, but right to {list(b.shape)}")
    return a, b


def sampled_add(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return torch.add(*_sampled(left, right, left_index, right_index))


def sampled_sub(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return torch.sub(*_sampled(left, right, left_index, right_index))


def sampled_mul(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return torch.mul(*_sampled(left, right, left_index, right_index))


def sampled_div(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    """Integers divide as in C."""
    a, b = _sampled(left, right, left_index, right_index)
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def index_sort(inputs: Tensor, max_value: int | None = None) -> tuple[Tensor, Tensor]:
    """A stable sort of integers from 0 to `max_value`: the sorted ones, and where each was."""
    # An Index holds an offset for every possible value.
    if max_value is None or inputs.dim() != 1 or max_value > min(4 * inputs.shape[0], 2**31 - 2):
        values, order = torch.sort(inputs, stable=True)
        return values, order
    values, order, _ = ew.Index(inputs, max_value + 1).sort()
    return values.to(inputs.dtype), order


def softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    out = ew.segment_softmax(src.movedim(dim, 0), ptr).movedim(0, dim)
    return (out.clone() if out.requires_grad else out).contiguous()


def fused_scatter_reduce(
    inputs: Tensor, index: Tensor, dim_size: int, reduce_list: list[str]
) -> Tensor:
    """The reductions of a matrix's rows, side by side."""
    return torch.cat(
        [scatter(inputs, index, 0, None, dim_size, reduce) for reduce in reduce_list], 1
    )
