"""The calls of binding/calls.c, and the outputs that each needs.

Shapes are worked out leniently here: it is the C library that refuses operands that do not fit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

SUM, MEAN, MAX, MIN, LOGSUMEXP = range(5)
MUL, ADD, SUB, DIV, COPY, DOT = range(6)

#: A shape, and a dtype of the framework or the name of one; None if it is not wanted.
Output = tuple[Sequence[int], Any] | None
Numbers = Sequence[int]
Arrays = Sequence[Any]


class Primitive(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    #: From the structure's sizes, the inputs and the options.
    plan: Callable[[Numbers, Arrays, Numbers], tuple[Output, ...]]
    #: Whether the token of a new graph or index follows the outputs.
    makes: bool = False


def _message(operands: Arrays) -> tuple[tuple[int, ...], Any]:
    """The axes after the first, and the dtype, of what the operands combine to."""
    axes: tuple[int, ...] = ()
    dtype = None
    for operand in operands:
        if operand is None:
            continue
        own = (*operand.shape,)[1:]
        if dtype is None:
            axes, dtype = own, operand.dtype
        elif own != axes and len(own) == len(axes):
            axes = tuple(b if a == 1 else a for a, b in zip(axes, own, strict=True))
    return axes, "int32" if dtype is None else dtype


def _like(array: Any, wanted: int = True) -> Output:
    return (array.shape, array.dtype) if wanted else None


def _reduction(rows: int, operands: Arrays, arg_bits: int) -> tuple[Output, ...]:
    axes, dtype = _message(operands)
    shape = (rows, *axes)
    return (shape, dtype), (shape, f"int{arg_bits}") if arg_bits else None


def _sddmm(sizes: Numbers, operands: Arrays, options: Numbers) -> tuple[Output, ...]:
    axes, dtype = _message(operands)
    return (((sizes[2], *(axes[:-1] if options[0] == DOT else axes)), dtype),)


def _gradients(_: Numbers, inputs: Arrays, options: Numbers) -> tuple[Output, ...]:
    return tuple(_like(x, wanted) for x, wanted in zip(inputs, options[2:], strict=False))


def _first(_: Numbers, inputs: Arrays, __: Numbers) -> tuple[Output, ...]:
    return (_like(inputs[0]),)


def _spread(sizes: Numbers, inputs: Arrays, _: Numbers) -> tuple[Output, ...]:
    return _reduction(sizes[0], inputs[-1:], 0)[:1]


def _vectors(
    lengths: Callable[[Numbers], Numbers],
) -> Callable[[Numbers, Arrays, Numbers], tuple[Output, ...]]:
    return lambda sizes, _, __: tuple(((n,), "int64") for n in lengths(sizes))


_nothing = _vectors(lambda _: ())
_by_edge = _vectors(lambda sizes: sizes[2:])

# Options are in the comments. An `arg` has 0, 32 or 64 bits, and `wanted` is one flag an output.
PRIMITIVES = {
    # reduce, op, arg
    "spmm": Primitive(
        ("x", "edge_data"), ("out", "arg"), lambda s, x, o: _reduction(s[1], x, o[2])
    ),
    # reduce, op, wanted
    "spmm_backward": Primitive(
        ("x", "edge_data", "arg", "grad_out"), ("grad_x", "grad_edge_data"), _gradients
    ),
    # op, swap
    "sddmm": Primitive(("x_src", "x_dst", "edge_data"), ("out",), _sddmm),
    # op, swap, wanted
    "sddmm_backward": Primitive(
        ("x_src", "x_dst", "edge_data", "grad_out"),
        ("grad_x_src", "grad_x_dst", "grad_edge_data"),
        _gradients,
    ),
    # log
    "softmax": Primitive(("x",), ("out",), _first),
    "softmax_backward": Primitive(("result", "grad_out"), ("grad_x",), _first),
    # reduce, arg
    "scatter": Primitive(("x",), ("out", "arg"), lambda s, x, o: _reduction(s[1], x, o[1])),
    "scatter_backward": Primitive(("x", "result", "arg", "grad_out"), ("grad_x",), _spread),
    "gather": Primitive(("x",), ("out",), _spread),
    # norm
    "normalize": Primitive(
        ("weights",),
        ("out",),
        lambda s, x, _: ((s[2:], "float32" if x[0] is None else x[0].dtype),),
    ),
    "make_index": Primitive((), (), _nothing, makes=True),
    "sort_index": Primitive(
        (), ("sorted", "permutation", "offsets"), _vectors(lambda s: (s[0], s[0], s[1] + 1))
    ),
    "make_graph": Primitive(("src", "dst", "offsets"), (), _nothing, makes=True),
    "to_coo": Primitive((), ("src", "dst"), _vectors(lambda s: (s[2], s[2]))),
    "to_csr": Primitive(
        (), ("offsets", "src", "edge_ids"), _vectors(lambda s: (s[1] + 1, s[2], s[2]))
    ),
    "in_degrees": Primitive((), ("degrees",), _vectors(lambda s: (s[1],))),
    "prepare": Primitive((), (), _nothing),
    "coalesce": Primitive((), ("edge_map",), _by_edge, makes=True),
    "remove_self_loops": Primitive((), ("edge_map",), _by_edge, makes=True),
    "make_symmetric": Primitive((), ("edge_map",), _vectors(lambda s: (2 * s[2],)), makes=True),
    "add_self_loops": Primitive((), (), _nothing, makes=True),
    "in_storage_order": Primitive((), ("edge_ids",), _by_edge, makes=True),
}
