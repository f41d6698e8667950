"""Operators as calls of XLA's foreign-function interface, with their gradients and batches."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

from edgewise import _batching, _core
from edgewise._arrays import OnJax
from edgewise._core import Operator
from edgewise._dispatch import apply
from edgewise._expr import texts
from edgewise._gradients import RULES, Arrays, Past, with_arg
from edgewise._structure import CHECKED, DTYPES, NONE, Structure

for _platform, _backend in (("cpu", "cpu"), ("CUDA", "cuda"), ("ROCM", "hip")):
    jax.ffi.register_ffi_target("edgewise", _core.xla_handler(_backend), platform=_platform)


def _foreign(operator: Operator[...], structure: Structure, options: Any, *arrays: Any) -> Arrays:
    """Of the structure's array and the inputs. An output that is not wanted is None."""
    kinds = operator.describe(structure, *arrays[1:], *options)
    words = np.frombuffer(operator.pack(structure, *arrays[1:], *options), np.int64)
    shapes = [
        jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(DTYPES[dtype]))
        for shape, dtype in filter(None, kinds)
    ]
    given = [x for x in arrays if x is not None]
    text = options[0] if operator is _core.expression else ""
    function = jax.ffi.ffi_call("edgewise", shapes)
    found = iter(function(*given, call=words, name=operator.name, text=text))
    return tuple(kind and next(found) for kind in kinds)


def _mapped(operator: Operator[...], structure: Structure, options: Any, *arrays: Any) -> Arrays:
    function: Any = custom_vmap(functools.partial(_foreign, operator, structure, options))

    def batch(_: int, flags: Sequence[bool], *given: Any) -> tuple[Any, Any]:
        def run(*values: Any) -> Arrays:
            return _mapped(operator, structure, options, *values[: len(given)])

        def run_one(row: Sequence[Any]) -> Arrays:
            return run(*[x if own is None else own for x, own in zip(given, row, strict=True)])

        outputs, marks = None, [bool(flag) for flag in flags]
        if not marks[0]:
            arguments = (*given[1:], *options)
            outputs = _batching.folded(
                jnp, operator, structure, arguments, marks[1:], lambda x: run(given[0], *x)
            )
        rows = [x if mark else None for x, mark in zip(given, marks, strict=True)]
        found = tuple(jax.lax.map(run_one, rows) if outputs is None else outputs)
        return found, tuple(None if x is None else True for x in found)

    function.def_vmap(batch)
    outputs: Arrays = function(*arrays)
    return outputs


def _native(structure: Structure) -> Any:
    """A graph's buffer, restored unless it is from the platform that the program runs on."""
    origin = structure.home.device.partition(":")[0] if isinstance(structure.home, OnJax) else ""
    if origin not in ("cpu", "cuda") or not NONE < structure.form <= CHECKED:
        return structure.array

    def restore(buffer: Any) -> Any:
        return _mapped(_core.restore, structure.over(None), (), buffer)[0]

    branches = (lambda buffer: buffer, restore)[:: 1 if origin == "cpu" else -1]
    return jax.lax.platform_dependent(structure.array, cpu=branches[0], default=branches[1])


def call(
    operator: Operator[...], given: Structure, inputs: Arrays, options: Any
) -> tuple[Any, ...]:
    name = operator.name
    array = given.array if operator is _core.restore else _native(given)
    arrays = [None if x is None else jnp.asarray(x) for x in (array, *inputs)]
    structure = given._replace(array=None, home=OnJax(""))
    run = functools.partial(_mapped, operator, structure)
    if name not in RULES:
        return tuple(run(options, *arrays))

    def forward(*primals: Any) -> tuple[Arrays, Any]:
        array, *values = [x and x.value for x in primals]
        wanted = tuple(bool(x and x.perturbed) for x in primals[1:])
        own = options
        if operator is _core.expression:
            # Through `call`, so that what is saved has derivatives too.
            own = texts.saving(options[0], structure, values, wanted)
            outputs: Arrays = call(operator, structure.over(array), values, own[:1])
        else:
            outputs = run(
                with_arg(name, structure, (*values, *options))[len(values) :], array, *values
            )
        saved = RULES[name].saves(values, wanted, own, outputs)
        kinds = operator.describe(structure, *values, *options)
        # A None among the residuals is static.
        flags = [() if want else None for want in wanted]
        given = tuple(k and y for k, y in zip(kinds, outputs, strict=False))
        return given, (array, values, saved, flags)

    def backward(residuals: Any, grads: Arrays) -> tuple[Any, ...]:
        array, values, saved, flags = residuals
        wanted, own = [flag is not None for flag in flags], options
        first, *further = grads
        first = jnp.zeros(first.shape, first.dtype) if type(first) is SymbolicZero else first
        further = [None if type(grad) is SymbolicZero else grad for grad in further]
        if operator is _core.expression:
            own = texts.saving(options[0], structure, values, wanted)
            further += [None] * (len(saved) - len(values) - len(grads))
        past = Past((name, structure.over(array), own, values), saved, wanted, lambda x: x, apply)
        found = RULES[name].gradients(past, first, *further)
        return None, *[grad if want else None for grad, want in zip(found, wanted, strict=True)]

    function = jax.custom_vjp(lambda *values: run(options, *values))
    function.defvjp(forward, backward, symbolic_zeros=True)
    return tuple(function(*arrays))
