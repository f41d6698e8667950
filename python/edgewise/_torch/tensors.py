"""Turns what callers pass into the plain tensors that operators take."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import _numpy
from edgewise._core import Handle
from edgewise._torch import private

_NARROW = (torch.uint8, torch.int8, torch.int16, torch.uint16, torch.uint32, torch.uint64)


def adopt(given: Any) -> Any:
    if given is None or type(given) is Handle:
        return given
    if isinstance(given, Tensor):
        if given.layout != torch.strided:
            raise TypeError(f"a tensor has the layout {given.layout}, but must be dense")
        return given
    if torch.compiler.is_compiling():
        return torch.as_tensor(given)
    if not isinstance(given, np.ndarray):
        return torch.from_dlpack(given)  # type: ignore[attr-defined, unused-ignore]
    array = _numpy.adopt(given)
    viewable = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy(array if viewable else array.copy())


def kept(given: Any) -> Any:
    """For the backward pass. PyTorch would not notice a change to another framework's array."""
    own = adopt(given)
    return own if own is given else own.clone()


def unwrapped(given: Any) -> Tensor:
    """The tensor inside PyG's Index and EdgeIndex."""
    tensor: Tensor = given.as_tensor() if hasattr(type(given), "as_tensor") else given
    return tensor


def plain_index(index: Any) -> Tensor:
    tensor = index if type(index) is Tensor else unwrapped(index)
    return tensor.long() if tensor.dtype in _NARROW else tensor


def promoted(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """In their widest dtype, unless they are halves with float32 edge data, which comes last."""
    dtypes = [x.dtype for x in operands if x is not None]
    if len(dtypes) != 2 or not (dtypes[0].is_floating_point and dtypes[1].is_floating_point):
        return operands
    if operands[-1] is not None and dtypes[1] == torch.float32 and dtypes[0] != torch.float64:
        return operands
    dtype = torch.promote_types(dtypes[0], dtypes[1])
    return tuple([None if x is None else x.to(dtype) for x in operands])


def promoted_heads(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Attention's features in their widest dtype, and its scalars in that or in that of sums."""
    features = [x.dtype for x in operands if x is not None and x.dim() == 3]
    if not features:
        return operands
    dtype = torch.promote_types(features[0], features[len(features) // 2])
    dtype = torch.promote_types(dtype, features[-1])
    real = torch.promote_types(dtype, torch.float32)
    return tuple(
        [
            x
            if x is None or x.dtype == dtype or not x.is_floating_point()
            else x.to(dtype if x.dim() == 3 else real)
            for x in operands
        ]
    )


def fresh_seed(device: torch.device) -> Tensor:
    return torch.randint(2**62, (1,), device=device)


def given_seed(seed: int, device: torch.device) -> Tensor:
    return torch.full((1,), seed, dtype=torch.int64, device=device)


@private.constant
def name_of(function: Any) -> tuple[str, bool]:
    """And whether it is a method of tensors."""
    return getattr(function, "__name__", ""), hasattr(function, "__objclass__")


def dtype_named(name: str) -> Any:
    return getattr(torch, name)


def wait_for_stream(device: torch.device) -> None:
    torch.cuda.current_stream(device).synchronize()


def autocast_dtype(device: torch.device) -> Any:
    """None where autocast is off."""
    if not private.autocasts() or device.type == "meta":
        return None
    if hasattr(torch, "get_autocast_dtype"):
        is_on = torch.is_autocast_enabled(device.type)
        return torch.get_autocast_dtype(device.type) if is_on else None
    # PyTorch 2.3 has no such question, but a product shows the answer.
    nothing = torch.empty(0, 0, dtype=torch.float32, device=device)
    dtype = (nothing @ nothing).dtype
    return None if dtype is torch.float32 else dtype


def autocast(operands: tuple[Any, ...], count: int, device: torch.device) -> tuple[Any, ...]:
    """The first `count` as a matmul would get them, and the others in float32."""
    dtype = autocast_dtype(device)
    if dtype is None:
        return operands
    return tuple(
        [
            x.to(dtype if i < count else torch.float32)
            if isinstance(x, Tensor) and x.is_floating_point() and x.dtype != torch.float64
            else x
            for i, x in enumerate(operands)
        ]
    )


def sparse_parts(matrix: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor]:
    """Sources, destinations, offsets and values."""
    layouts = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)
    if getattr(matrix, "layout", None) not in layouts or matrix.dim() - matrix.dense_dim() != 2:
        raise TypeError("expected a COO, CSR or CSC tensor with two sparse axes and no batch")
    if matrix.layout == torch.sparse_csr:
        return matrix.col_indices(), None, matrix.crow_indices(), matrix.values()
    if matrix.layout == torch.sparse_csc:
        return None, matrix.row_indices(), matrix.ccol_indices(), matrix.values()
    # Only the values of a coalesced tensor are differentiable.
    if matrix.requires_grad:
        matrix = matrix.coalesce()
    (rows, columns), values = private.raw_entries(matrix)
    return columns, rows, None, matrix.values() if matrix.requires_grad else values
