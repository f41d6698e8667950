"""The arrays of an expression, and what differs between their frameworks."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from edgewise import _frameworks
from edgewise._arrays import dtype_name, home_of, is_jax, is_torch
from edgewise._errors import ArgumentError
from edgewise._expr.texts import Kind
from edgewise._structure import DTYPES

FLOATS = {"float32": "f32", "float64": "f64", "float16": "f16", "bfloat16": "bf16"}


class Leaf(NamedTuple):
    array: Any
    kind: Kind
    #: "shared", "nodes" or "edges"; for an index, the rows of its table.
    role: Any
    #: PyTorch's count of its changes.
    version: int | None


def leaf_of(array: Any, role: Any) -> Leaf:
    shape = [operator.index(n) for n in array.shape[role != "shared" :]]
    name = dtype_name(array)
    if name not in DTYPES:
        raise TypeError(f"an array is {name}, but must hold floats, or as an index int32 or int64")
    kind = DTYPES.index(name), tuple(shape) if role == "shared" else (0, *shape)
    if not is_torch(array):
        return Leaf(array, kind, role, None)
    torch = _frameworks.torch
    array = array if torch.is_grad_enabled() or not array.requires_grad else array.detach()
    if torch.is_compiling():
        # Versions cannot be traced. The compiler drops a copy that nothing calls for.
        return Leaf(
            array.clone() if role in ("shared", "nodes", "edges") else array, kind, role, None
        )
    return Leaf(array, kind, role, torch.version_of(array))


def is_same(a: Leaf, b: Leaf) -> bool:
    return a.array is b.array and a.role == b.role and a.version == b.version


def detached(leaves: tuple[Leaf, ...]) -> tuple[Leaf, ...]:
    return tuple(
        [
            Leaf(x.array.detach(), x.kind, x.role, x.version) if x.array.requires_grad else x
            for x in leaves
        ]
    )


def arrays_of(leaves: tuple[Leaf, ...]) -> list[Any]:
    for leaf in leaves:
        if leaf.version is not None and leaf.version != _frameworks.torch.version_of(leaf.array):
            raise ArgumentError(
                f"a tensor of shape {list(leaf.array.shape)} was changed in place after an "
                "expression was made of it; evaluate the expression first, or give it a copy"
            )
    return [leaf.array for leaf in leaves]


def dtype_like(array: Any, name: str) -> Any:
    """In the array's framework."""
    if is_torch(array):
        return _frameworks.torch.dtype_named(name)
    return np.dtype(name)


def placed(given: Any, like: Any, dtype: Any) -> Any:
    """An operand beside the array `like`, with its integers and truth values as floats."""
    is_float = dtype_name(given) in FLOATS
    if not is_torch(like):
        return given if is_float else given.astype(dtype)
    given = _frameworks.torch.adopt(given)
    # As in PyTorch, a tensor without axes may be on the CPU, and has no say in dtypes.
    if given.dim() == 0:
        return given.to(like.device, dtype)
    return given if is_float else given.to(dtype)


def seed_like(array: Any, rng_seed: Any) -> Any:
    """64 bits beside the array. A fresh one on a GPU is drawn anew in each replay of a capture."""
    if is_jax(rng_seed):
        return _frameworks.jax.seed_offset(rng_seed)
    if is_torch(rng_seed) and is_torch(array):
        return rng_seed.to(array.device).long().reshape(1)
    if is_torch(array) and rng_seed is None:
        return _frameworks.torch.fresh_seed(array.device)
    home = home_of(array)
    if is_jax(array) and rng_seed is None and not home.device:
        raise ArgumentError("dropout needs rng_seed in code that JAX traces; give it a key")
    seed = np.random.randint(2**62, dtype=np.int64) if rng_seed is None else rng_seed  # noqa: NPY002
    seed = (operator.index(seed) + 2**63) % 2**64 - 2**63
    if is_torch(array):
        return _frameworks.torch.given_seed(seed, home)
    if not isinstance(home, int):
        return np.array([seed], np.int64).view(np.int32)
    import cupy

    with array.device:
        if rng_seed is None:
            return cupy.random.randint(2**62, size=1, dtype="int64")
        return cupy.full(1, seed, "int64")
