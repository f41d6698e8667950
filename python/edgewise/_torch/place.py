"""PyTorch's devices, with its current stream, its allocator and its thread count."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined, unused-ignore]

from edgewise import _structure
from edgewise._errors import ArgumentError
from edgewise._place import GpuPlace, Place
from edgewise._torch import private
from edgewise._torch.private import (
    count_modes,
    has_storage,
    has_tangents,
    is_tracing,
    is_transformed,
    is_zero,
)

_PLAIN = (Tensor, torch.nn.Parameter)
_is_compiling = torch.compiler.is_dynamo_compiling
DTYPES: list[Any] = [getattr(torch, name, None) for name in _structure.DTYPES]


class TorchPlace(Place):
    export = staticmethod(to_dlpack)
    threads = staticmethod(torch.get_num_threads)
    device = torch.device("cpu")

    def empty(self, shape: Sequence[int], dtype: int) -> Any:
        # Separate lengths are parsed faster than a tuple of them.
        lengths: Any = shape or [()]
        return torch.empty(*lengths, dtype=DTYPES[dtype], device=self.device)


class DevicePlace(GpuPlace, TorchPlace):
    host = TorchPlace()

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.index = device.index
        self.name = f"{'hip' if torch.version.hip else 'cuda'}:{device.index}"

    def stream(self) -> int:
        stream: int = private.raw_stream(self.index)
        return stream

    def allocate(self, size: int) -> tuple[object, int]:
        take, release = private.raw_allocator
        # The raw allocator knows only the current device.
        if private.raw_device() != self.index:
            take = functools.partial(torch.cuda.caching_allocator_alloc, device=self.index)
            return release, take(size, stream=self.stream())
        return release, take(size, self.stream())

    def allows_tf32(self) -> bool:
        # From PyTorch 2.9 on, reading the old switch is an error once the new one has been set.
        precision = getattr(torch.backends.cuda.matmul, "fp32_precision", None)
        return precision == "tf32" if precision else bool(torch.backends.cuda.matmul.allow_tf32)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)

    def to_host(self, array: Tensor) -> Tensor:
        return array.detach().cpu()

    def from_host(self, array: Tensor) -> Tensor:
        return array.to(self.device)


@functools.cache
def place_on(device: torch.device) -> Any:
    """None for "meta", where there is nothing to compute."""
    if device.type == "meta":
        return None
    if device.type not in ("cpu", "cuda"):
        raise ArgumentError(f"a tensor is on {device}, but only the CPU, CUDA and ROCm are served")
    return DevicePlace.host if device.type == "cpu" else DevicePlace(device)


def direct_place(arrays: Sequence[Any], device: torch.device) -> Any:
    """Where the library can work on their memory, with nothing there to observe it; or None."""
    if _is_compiling() or count_modes() or is_transformed() or is_tracing() or has_tangents():
        return None
    for x in arrays:
        if x is not None and (
            type(x) not in _PLAIN or not has_storage(x) or x.is_neg() or is_zero(x)
        ):
            return None
    return place_on(device)
