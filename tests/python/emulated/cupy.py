"""As much of CuPy's interface as Edgewise uses, on the emulated GPU.

The library's C interface moves the bytes, and the tests' rig gives streams and captures. As in
CuPy, a freed block goes straight back to the pool of its stream.
"""

import ctypes
import functools
import os
import threading
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import edgewise

DEVICE_TYPE = int(os.environ["EMULATED_DEVICE_TYPE"])
library = ctypes.CDLL(str(Path(edgewise.__file__).parent / "native/libedgewise.so.0"))
library.ew_last_error.restype = c_char_p


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


def function(result, *arguments):
    return ctypes.CFUNCTYPE(result, *arguments)


ContextArgs = structure(size=c_size_t, device=c_char_p, stream=c_void_p, rest=c_int64 * 3)
Tensor = structure(
    data=c_void_p,
    device=c_int32 * 2,
    dtype=c_int32,
    ndim=c_int32,
    shape=c_int64 * 8,
    strides=c_int64 * 8,
)
Exported = structure(
    data=c_void_p,
    device=c_int32 * 2,
    ndim=c_int32,
    dtype=ctypes.c_uint8 * 4,
    shape=POINTER(c_int64),
    rest=c_int64 * 4,
)
Rig = structure(
    set_device=function(None, c_int32),
    before=c_void_p * 2,
    stream_create=function(c_void_p),
    between=c_void_p * 11,
    capture_begin=function(None, c_void_p),
    capture_end=function(c_void_p, c_void_p),
    replay=function(None, c_void_p, c_void_p),
)
rig_module = ctypes.CDLL(os.environ["EMULATED_RIG"])
rig_module.test_rig_table.restype = POINTER(Rig)
rig = rig_module.test_rig_table().contents
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
CAPSULE_NAME = b"dltensor"


class Current(threading.local):
    device = 0

    def __init__(self):
        self.streams = {}


current = Current()
pools = {}
contexts = {}
copying = threading.Lock()
#: Bytes handed out, and the most that may be.
usage = SimpleNamespace(used=0, limit=1 << 30)


def must(status):
    assert status == 0, library.ew_last_error()


def context_of(device):
    key = device, get_current_stream(device).ptr
    if key not in contexts:
        args = ContextArgs(ctypes.sizeof(ContextArgs), b"cuda:%d" % device, key[1])
        must(library.ew_context_create(byref(args), byref(contexts.setdefault(key, c_void_p()))))
    return contexts[key]


def copy_words(context, to, source, size):
    """Each is an address and a device, which is None for the host."""
    views = [
        Tensor(address, (1, 0) if on is None else (DEVICE_TYPE, on), 3, 1, (size // 2,), (1,))
        for address, on in (to, source)
    ]
    with copying:
        must(library.ew_copy(context, *map(byref, views)))


class OutOfMemoryError(MemoryError):
    pass


class Memory:
    size = 0

    def __init__(self, size):
        if usage.used + size > usage.limit:
            raise OutOfMemoryError(size)
        self.pool = pools.setdefault((current.device, get_current_stream().ptr, size), [])
        self.size, self.usage = size, usage
        usage.used += size
        address = c_void_p(self.pool.pop() if self.pool else None)
        if not address:
            must(library.ew_allocate(context_of(current.device), c_size_t(size), byref(address)))
        self.ptr = address.value

    def __del__(self):
        if self.size:
            self.usage.used -= self.size
            self.pool.append(self.ptr)


class Device:
    def __init__(self, number=None):
        self.id = current.device if number is None else number

    def __enter__(self):
        self.before, current.device = current.device, self.id

    def __exit__(self, *_):
        current.device = self.before

    def synchronize(self):
        """By a copy on each stream, since ew_synchronize would take a fault away."""
        with self:
            word, host = Memory(2), np.empty(1, np.int16)
        for (device, _), context in list(contexts.items()):
            if device == self.id:
                copy_words(context, (host.ctypes.data, None), (word.ptr, device), 2)


class Stream:
    ptr, capturing = 0, False

    def __init__(self, null=False):
        self.device = current.device
        if not null:
            rig.set_device(self.device)
            self.ptr = rig.stream_create()

    def __enter__(self):
        current.streams[self.device] = self
        context_of(self.device)
        return self

    def __exit__(self, *_):
        del current.streams[self.device]

    def is_capturing(self):
        return self.capturing

    def begin_capture(self):
        self.capturing = True
        rig.capture_begin(self.ptr)

    def end_capture(self):
        self.capturing, captured = False, rig.capture_end(self.ptr)
        assert captured, "the capture was spoiled"
        return SimpleNamespace(launch=functools.partial(rig.replay, captured, self.ptr))


def get_current_stream(device=None):
    return current.streams.get(current.device if device is None else device) or Stream(null=True)


class ndarray:
    """Always dense."""

    def __init__(self, shape, dtype):
        self.shape, self.dtype, self.device = tuple(shape), np.dtype(dtype), Device()
        self.nbytes = int(np.prod(self.shape)) * self.dtype.itemsize
        self.memory = Memory(self.nbytes)
        kind = (2 * (self.dtype.kind == "f"), 8 * self.dtype.itemsize, 1, 0)
        lengths = (c_int64 * len(self.shape))(*self.shape)
        self.exported = Exported(
            self.memory.ptr, (DEVICE_TYPE, self.device.id), len(self.shape), kind, lengths
        )

    def __dlpack__(self, stream=None):
        return new_capsule(ctypes.addressof(self.exported), CAPSULE_NAME, None)

    def get(self):
        host, on = np.empty(self.shape, self.dtype), self.device.id
        copy_words(context_of(on), (host.ctypes.data, None), (self.memory.ptr, on), self.nbytes)
        return host

    def set(self, values):
        host, on = np.ascontiguousarray(values, self.dtype), self.device.id
        copy_words(context_of(on), (self.memory.ptr, on), (host.ctypes.data, None), self.nbytes)

    def __lt__(self, other):
        return self.get() < other

    def tolist(self):
        return self.get().tolist()


def asarray(values, dtype=None):
    host = np.asarray(values, dtype)
    array = ndarray(host.shape, host.dtype)
    array.set(host)
    return array


empty, asnumpy = ndarray, ndarray.get
cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    alloc=Memory,
    get_current_stream=get_current_stream,
    runtime=SimpleNamespace(is_hip=False),
)
