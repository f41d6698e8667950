"""PyTorch's devices, with its current stream, its allocator and its thread count."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined, unused-ignore]

from edgewise._core import prefer_huge_pages
from edgewise._errors import ArgumentError
from edgewise._place import GpuPlace, Place

DTYPES: dict[Any, torch.dtype] = {
    "int32": torch.int32,
    "int64": torch.int64,
    "float32": torch.float32,
}
#: From this size on, glibc maps fresh pages for every block.
_MAPPED_BYTES = 32 << 20


class TorchPlace(Place):
    export = staticmethod(to_dlpack)
    device = torch.device("cpu")

    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        # Separate lengths are parsed faster than a tuple of them.
        lengths: Any = shape or [()]
        return torch.empty(*lengths, dtype=DTYPES.get(dtype, dtype), device=self.device)

    threads = staticmethod(torch.get_num_threads)


class HostPlace(TorchPlace):
    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        """PyTorch asks for no huge pages, and faulting small ones in can outlast the kernel."""
        out = super().empty(shape, dtype)
        if out.nbytes >= _MAPPED_BYTES:
            prefer_huge_pages(out.data_ptr(), out.nbytes)
        return out


class DevicePlace(GpuPlace, TorchPlace):
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.index = device.index
        self.name = f"{'hip' if torch.version.hip else 'cuda'}:{device.index}"

    def stream(self) -> int:
        # torch.cuda.current_stream takes several microseconds.
        return torch._C._cuda_getCurrentRawStream(self.index)

    def allocate(self, size: int) -> tuple[object, int]:
        # The raw allocator is several times quicker, but knows only the current device.
        if torch._C._cuda_getDevice() == self.index:
            address = torch._C._cuda_cudaCachingAllocator_raw_alloc(size, self.stream())
            return torch._C._cuda_cudaCachingAllocator_raw_delete, address
        block = torch.empty(size, dtype=torch.uint8, device=self.device)
        return block, block.data_ptr()

    def allows_tf32(self) -> bool:
        # From PyTorch 2.9 on, reading the old switch is an error once the new one has been set.
        if hasattr(torch._C, "_get_fp32_precision_getter"):
            return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")
        return bool(torch.backends.cuda.matmul.allow_tf32)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)

    def to_host(self, array: Tensor) -> Tensor:
        return array.detach().cpu()

    def write(self, array: Tensor, host: Tensor) -> None:
        array.copy_(host)


@functools.cache
def place_on(device: torch.device) -> Place | None:
    """None for "meta", where there is nothing to compute."""
    if device.type == "meta":
        return None
    if device.type not in ("cpu", "cuda"):
        raise ArgumentError(f"a tensor is on {device}, but only the CPU, CUDA and ROCm are served")
    return HostPlace() if device.type == "cpu" else DevicePlace(device)
