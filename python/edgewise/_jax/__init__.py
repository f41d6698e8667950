"""JAX's arrays. Those that exist go straight to the library, and traced ones through XLA."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from edgewise._core import Handle, Operator
from edgewise._errors import ArgumentError
from edgewise._jax import buffers, traced
from edgewise._jax.place import home_of, is_traced, name_of, put, run
from edgewise._structure import Structure

__all__ = ["apply", "home_of", "name_of", "put", "seed_offset"]


def apply(
    operator: Operator[...], structure: Structure, arguments: Sequence[Any], home: Any
) -> tuple[Any, ...]:
    inputs, options = arguments[: operator.num_inputs], arguments[operator.num_inputs :]
    if not any(map(is_traced, (structure.array, *inputs))):
        return run(operator, structure, inputs, options, home or home_of(structure.array))
    if operator.name == "prepare":
        return ()
    if not operator.is_traceable:
        raise ArgumentError(
            f"{operator.name} cannot be traced, since only running it tells its sizes"
        )
    if type(structure.array) is Handle:
        structure = buffers.with_buffer(structure)
    return traced.call(operator, structure, inputs, options)


def seed_offset(seed: Any) -> Any:
    """The two halves of 64 bits, from a key or from an integer."""
    if seed.ndim > 0 or jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        return jax.random.bits(seed, (2,), jnp.uint32).view(jnp.int32)
    return jnp.stack([seed, seed >> 16 >> 16]).astype(jnp.int32)
