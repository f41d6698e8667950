"""CuPy's arrays, on its current stream and with its memory pool."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import cupy

from edgewise import _numpy
from edgewise._place import GpuPlace
from edgewise._structure import DTYPES


class CupyPlace(GpuPlace):
    export = staticmethod(_numpy.export)
    host = _numpy.HOST

    def __init__(self, index: int) -> None:
        self.index = index
        self.name = f"{'hip' if cupy.cuda.runtime.is_hip else 'cuda'}:{index}"

    def empty(self, shape: Sequence[int], dtype: int) -> Any:
        with cupy.cuda.Device(self.index):
            return cupy.empty(shape, DTYPES[dtype])

    def stream(self) -> int:
        return int(cupy.cuda.get_current_stream(self.index).ptr)

    def allocate(self, size: int) -> tuple[object, int]:
        with cupy.cuda.Device(self.index):
            memory = cupy.cuda.alloc(size)
        return memory, memory.ptr

    def lends_memory(self) -> bool:
        stream = cupy.cuda.get_current_stream(self.index)
        return cupy.cuda.runtime.is_hip or not stream.ptr or not stream.is_capturing()

    def synchronize(self) -> None:
        cupy.cuda.Device(self.index).synchronize()

    def to_host(self, array: Any) -> Any:
        return cupy.asnumpy(array)

    def from_host(self, array: Any) -> Any:
        with cupy.cuda.Device(self.index):
            return cupy.asarray(array)


@functools.cache
def place_on(index: int) -> CupyPlace:
    return CupyPlace(index)


def adopt(array: Any) -> Any:
    return cupy.from_dlpack(array)
