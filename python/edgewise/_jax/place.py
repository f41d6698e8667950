"""JAX's devices. It tells no stream, so on a GPU a call waits for its inputs and its own work."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from edgewise import _numpy
from edgewise._arrays import OnJax, is_jax
from edgewise._core import Operator
from edgewise._errors import ArgumentError
from edgewise._place import GpuPlace, Place
from edgewise._structure import DTYPES, Structure


def is_traced(array: object) -> bool:
    return isinstance(array, jax.core.Tracer)


def name_of(device: Any) -> str:
    if device.platform not in ("cpu", "gpu"):
        raise ArgumentError(f"an array is on {device}, but only the CPU, CUDA and ROCm are served")
    return "cpu" if device.platform == "cpu" else f"cuda:{device.local_hardware_id}"


def device_of(name: str) -> Any:
    if name == "cpu":
        return jax.local_devices(backend="cpu")[0]
    number = int(name.partition(":")[2] or 0)
    return next(d for d in jax.local_devices(backend="gpu") if d.local_hardware_id == number)


def home_of(array: Any) -> OnJax:
    if is_traced(array):
        return OnJax("")
    names = {name_of(device) for device in array.devices()}
    if len(names) > 1:
        raise ArgumentError("an array is spread over several GPUs; use jax.jit or jax.shard_map")
    return OnJax(names.pop())


def put(array: Any, name: str) -> Any:
    """On the default device it is not committed, like JAX's own results."""
    with jax.ensure_compile_time_eval():
        device = device_of(name)
        return jnp.asarray(array) if device == default_device() else jax.device_put(array, device)


def default_device() -> Any:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined, unused-ignore]
    return chosen if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)[0]


class JaxPlace(GpuPlace):
    """Results are written into arrays that nothing has seen yet. Scratch is the library's own."""

    host = _numpy.HOST

    def __init__(self, device: Any) -> None:
        self.device = device
        backend = "hip" if "rocm" in device.client.platform_version.lower() else "cuda"
        self.name = f"{backend}:{device.local_hardware_id}"

    def export(self, array: Any) -> object:
        return array.block_until_ready().__dlpack__() if is_jax(array) else _numpy.export(array)

    def empty(self, shape: Sequence[int], dtype: int) -> Any:
        with jax.ensure_compile_time_eval(), jax.default_device(self.device):
            return jnp.zeros(shape, jax.dtypes.canonicalize_dtype(DTYPES[dtype]))

    def stream(self) -> int:
        return 0

    def synchronize(self) -> None:
        self.context().wait()

    def to_host(self, array: Any) -> Any:
        return np.asarray(array)

    def from_host(self, array: Any) -> Any:
        return put(array, name_of(self.device))


@functools.cache
def place_on(name: str) -> Place:
    return _numpy.HOST if name == "cpu" else JaxPlace(device_of(name))


def run(
    operator: Operator[...], structure: Structure, inputs: Sequence[Any], options: Any, home: OnJax
) -> tuple[Any, ...]:
    def adopt(x: Any) -> Any:
        if not hasattr(x, "shape"):
            return x
        if is_jax(x) and home_of(x).device != "cpu":
            return x
        return _numpy.adopt(x) if home.device == "cpu" or is_jax(x) else put(x, home.device)

    place = place_on(home.device)
    arguments = (*map(adopt, inputs), *options)
    outputs = place.run(operator, structure.over(adopt(structure.array)), arguments)
    if isinstance(place, JaxPlace):
        place.synchronize()
        return outputs
    return tuple(put(x, "cpu") if hasattr(x, "shape") else x for x in outputs)
