"""NumPy's arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewise._place import Place
from edgewise._structure import DTYPES


class _Writable:
    """An array's memory without its read-only flag, which a plain DLPack capsule cannot carry."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def adopt(given: Any) -> NDArray[Any]:
    """A view where DLPack can describe the memory, and else a copy."""
    array = np.asarray(given)
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def export(array: Any) -> object:
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return (export(array.view(np.int16)),)
    if array.dtype.kind not in "fi" or array.dtype.itemsize > 8:
        raise TypeError(f"an array is {array.dtype}, but must hold floats, int32 or int64")
    if not isinstance(array, np.ndarray):
        return array.__dlpack__(stream=-1)
    return (array if array.flags.writeable else np.asarray(_Writable(array))).__dlpack__()


class NumpyPlace(Place):
    export = staticmethod(export)

    def empty(self, shape: Sequence[int], dtype: int) -> Any:
        return np.empty(shape, DTYPES[dtype])


HOST = NumpyPlace()
