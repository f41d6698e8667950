"""Which framework an array belongs to, and moving indices between them.

A home says where results go when no value is given: it is None for NumPy, a torch.device for
PyTorch, the number of a GPU for CuPy, or an OnJax.
"""

from __future__ import annotations

import dis
import importlib
import importlib.util
import operator
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgewise import _frameworks
from edgewise._errors import ArgumentError, DeviceError

Home = Any
#: An attribute that tells a tensor without importing PyTorch, and that its compiler understands.
TORCH_MARK = "is_cuda"
_SUBSCRIPTS = ("BINARY_SUBSCR", "STORE_SUBSCR", "BINARY_OP")


class OnJax(NamedTuple):
    #: "" for a traced array, which is wherever its program runs.
    device: str


class Pending:
    """What stands for an array that has not been computed yet."""

    __slots__ = ()
    shape: Any
    #: Whether its `__torch_function__` goes before that of an expression.
    _takes_expressions = False

    def __len__(self) -> int:
        """PyTorch takes a short subscript that has a length for a tuple of subscripts."""
        length: int = self.shape[0]
        if is_torch(self) and not _frameworks.torch.is_dynamo_compiling() and length < 32:
            caller = sys._getframe(1)
            if dis.opname[caller.f_code.co_code[caller.f_lasti]] in _SUBSCRIPTS:
                raise TypeError("a subscript has no length")
        return length

    def _evaluated(self) -> Any:
        raise NotImplementedError

    def _expression(self) -> Any:
        """The expression that it is, or else its array."""
        return self._evaluated()


def is_torch(array: object) -> bool:
    return hasattr(array, TORCH_MARK)


def is_jax(array: object) -> bool:
    return hasattr(array, "aval")


def is_foreign(array: object) -> bool:
    """Whether it is of a framework that is served through another one's view of it."""
    if array is None or is_torch(array) or is_jax(array):
        return False
    known = isinstance(array, np.ndarray) or type(array).__module__.startswith("cupy")
    return not known and hasattr(array, "__dlpack__")


def as_array(given: Any) -> Any:
    if isinstance(given, Pending):
        return given._evaluated()
    usable = hasattr(given, "shape") and (
        is_torch(given) or is_jax(given) or hasattr(given, "__dlpack__")
    )
    return given if given is None or usable else np.asarray(given)


def dtype_name(array: Any) -> str:
    return str(getattr(array, "dtype", "")).split(".")[-1]


def holds_integers(array: Any) -> bool:
    return dtype_name(array).startswith(("int", "uint", "bool"))


def cast(array: Any, dtype: Any) -> Any:
    """To a dtype of its own framework."""
    return array.to(dtype) if is_torch(array) else array.astype(dtype)


def as_floats(array: Any, wide: bool) -> Any:
    if is_torch(array):
        return array.double() if wide else array.float()
    array = borrow(array) if is_foreign(array) else array
    return array.astype(float if wide else "float32")


def as_edge_data(given: Any, features: Any) -> Any:
    """Integers as floats of the features' precision, and float32 widened beside float64."""
    data = as_array(given)
    if (
        data is None
        or features is None
        or getattr(data, "dtype", 0) is getattr(features, "dtype", 1)
    ):
        return data
    wide = dtype_name(features) == "float64"
    converts = holds_integers(data) or (wide and dtype_name(data) == "float32")
    return as_floats(data, wide) if converts else data


def borrow(array: Any) -> Any:
    """A view of a foreign array by NumPy, or on a GPU by CuPy or PyTorch."""
    if array.__dlpack_device__()[0] != 1:
        return importlib.import_module(_gpu_framework()).from_dlpack(array)
    return np.from_dlpack(array)


def as_index(given: Any) -> Any:
    """With narrow and unsigned integers widened, and PyG's wrappers removed."""
    if is_torch(given):
        return _frameworks.torch.plain_index(given)
    if given is None:
        return None
    if not hasattr(given, "__dlpack__") and not is_jax(given):
        given = np.asarray(given)
        given = given if given.size else given.astype(np.int64)
    given = borrow(given) if is_foreign(given) else given
    if is_torch(given):
        return as_index(given)
    kind = given.dtype.kind
    return given.astype(int) if kind == "u" or (kind == "i" and given.dtype.itemsize < 4) else given


def beside(index: Any, home: Home) -> Any:
    """An index from the host, moved to a GPU if that is the home; any other as it is."""
    if index is None or home is None or getattr(index, TORCH_MARK, False):
        return index
    if isinstance(home, OnJax):
        moves = home.device.startswith("cuda") and not is_jax(index)
        return _frameworks.jax.put(index, home.device) if moves else index
    if not isinstance(home, int):
        return _frameworks.torch.adopt(index).to(home) if home.type == "cuda" else index
    return index if isinstance(home_of(index), int) else move(to_numpy(index), "cupy", home)


def rows_of(name: str, array: Any) -> int:
    if array is None or len(array.shape) == 0:
        raise ArgumentError(
            f"{name} is {'None' if array is None else 'a scalar'}, but needs an axis"
        )
    rows: int = array.shape[0]
    return rows


def as_count(name: str, given: Any) -> int:
    """Checked here, because outputs of this size are allocated before the library sees it."""
    symbolic = isinstance(given, int) or type(given).__name__ == "SymInt"
    if not symbolic and not hasattr(given, "__index__"):
        raise TypeError(f"{name} is {given!r}, but must be an integer")
    count: int = given if symbolic else operator.index(given)
    if count < 0 or count >= 2**31:
        raise ArgumentError(f"{name} is {count}, but must be 0 to {2**31 - 1}")
    return count


def home_of(array: Any) -> Home:
    if is_torch(array):
        return array.device
    if is_jax(array):
        return _frameworks.jax.home_of(array)
    return array.device.id if type(array).__module__.startswith("cupy") else None


def describe(home: Home) -> tuple[str, str]:
    """Its framework and its device."""
    if home is None:
        return "numpy", "cpu"
    if isinstance(home, OnJax):
        return "jax", home.device
    return ("cupy", f"cuda:{home}") if isinstance(home, int) else ("torch", str(home))


def _gpu_framework() -> str:
    names = ("torch", "cupy")
    for name in (*(n for n in names if n in sys.modules), *names):
        if name in sys.modules or importlib.util.find_spec(name):
            return name
    raise DeviceError("arrays on a GPU need PyTorch or CuPy, and neither is installed")


def to_numpy(array: Any) -> NDArray[Any]:
    host = array.cpu() if is_torch(array) else array.get() if hasattr(array, "get") else array
    return np.asarray(host)


def move(index: Any, framework: str, device: Any) -> Any:
    """An index on a device, in that framework if it has such a device."""
    if type(device).__module__ == "torch":
        framework = "torch"
    elif type(device).__module__.startswith("cupy"):
        framework, device = "cupy", device.id
    elif hasattr(device, "platform"):
        framework, device = "jax", _frameworks.jax.name_of(device)
    name = f"cuda:{device}" if isinstance(device, int) else str(device).replace("hip", "cuda")
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdigit():
        raise ArgumentError(f"{device!r} is no device; use cpu, cuda, cuda:N, hip or hip:N")
    if kind == "cuda" and framework == "numpy":
        framework = _gpu_framework()
    if framework == "torch":
        return importlib.import_module("torch").as_tensor(index, device=name)
    if framework == "jax":
        return _frameworks.jax.put(to_numpy(index), name)
    if kind == "cpu":
        return to_numpy(index)
    cupy = importlib.import_module("cupy")
    with cupy.cuda.Device(int(number) if number else None):
        return cupy.asarray(to_numpy(index))
