"""The calls of binding/calls.c, and the outputs that each needs.

Shapes are worked out leniently here: it is the C library that refuses operands that do not fit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

SUM, MEAN, MAX, MIN, LOGSUMEXP = range(5)
MUL, ADD, SUB, DIV, COPY, DOT = range(6)
TAIL, HEAD, NEITHER = range(3)
#: The most tensors that a table comes in, as EW_MAX_PARTS.
PARTS = 8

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
    #: Whether the library takes one more option, before the others: that TF32 is allowed.
    multiplies: bool = False
    #: Whether some options are floats.
    has_floats: bool = False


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


def _last(array: Any) -> int:
    return array.shape[-1] if array is not None and len(array.shape) > 0 else 0


def _product(sizes: Numbers, inputs: Arrays, _: Numbers) -> tuple[Output, ...]:
    return (((sizes[0], _last(inputs[1])), inputs[0].dtype),)


def _weight_gradient(sizes: Numbers, inputs: Arrays, _: Numbers) -> tuple[Output, ...]:
    return (((*sizes[1:], _last(inputs[0]), _last(inputs[1])), inputs[0].dtype),)


def _convolution(sizes: Numbers, inputs: Arrays, _: Numbers) -> tuple[Output, ...]:
    x, weight = inputs[:2]
    blocks = weight.shape[1] if len(weight.shape) == 4 else 1
    return (((sizes[1], blocks * _last(weight)), x.dtype),)


def _scores(sizes: Numbers, inputs: Arrays, options: Numbers) -> tuple[Output, ...]:
    entities = () if options[0] == NEITHER else inputs[0].shape[:1]
    return (((sizes[0], *entities), inputs[0].dtype),)


def _table_gradients(_: Numbers, inputs: Arrays, options: Numbers) -> tuple[Output, ...]:
    return tuple(
        _like(x, x is not None and options[1 + i // PARTS]) for i, x in enumerate(inputs[:-1])
    )


def _attention(name: str, operands: tuple[str, str, str], values: int) -> dict[str, Primitive]:
    """Options: the slope or scale, dropout, the seed, and then `weights` or `wanted`."""

    def results(sizes: Numbers, inputs: Arrays, options: Numbers) -> tuple[Output, ...]:
        x = inputs[values]
        heads = (*x.shape, 0)[1]
        return (
            ((sizes[1], *(*x.shape,)[1:]), x.dtype),
            ((sizes[2], heads), x.dtype) if options[3] else None,
            ((sizes[1], heads, 2), x.dtype if x.dtype.itemsize == 8 else "float32"),
        )

    inputs, outputs = (*operands, "edge_bias", "rng_offset"), ("out", "weights", "log_sums")
    return {
        name: Primitive(inputs, outputs, results, has_floats=True),
        f"{name}_backward": Primitive(
            (*inputs, "result", *outputs[1:], "grad_out", "grad_weights"),
            tuple(f"grad_{operand}" for operand in inputs[:4]),
            lambda sizes, x, options: _gradients(sizes, x, options[1:]),
            has_floats=True,
        ),
    }


ATTENTION = ("gat", "gatv2", "dot_attention")
_TABLES = tuple(f"{table}_{part}" for table in ("entity", "relation") for part in range(PARTS))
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
    # num_types
    "with_types": Primitive(("edge_type",), (), _nothing, makes=True),
    "edge_types": Primitive((), ("edge_type",), _by_edge),
    # Without groups, these two are of a dense layer.
    "matmul": Primitive(("x", "weight", "bias"), ("out",), _product, multiplies=True),
    "weight_gradient": Primitive(
        ("x", "grad_out"), ("grad_weight",), _weight_gradient, multiplies=True
    ),
    # reduce
    "relational_conv": Primitive(
        ("x", "weight", "edge_data"), ("out",), _convolution, multiplies=True
    ),
    # reduce, 0, wanted
    "relational_conv_backward": Primitive(
        ("x", "weight", "edge_data", "grad_out"),
        ("grad_x", "grad_weight", "grad_edge_data"),
        _gradients,
        multiplies=True,
    ),
    # The triples are the structure's raw index.
    # side, wanted for each table, the count of terms, terms
    "triple_score": Primitive(_TABLES, ("out",), _scores, multiplies=True),
    "triple_score_backward": Primitive(
        (*_TABLES, "grad_out"),
        tuple(f"grad_{name}" for name in _TABLES),
        _table_gradients,
        multiplies=True,
    ),
    "triple_rank": Primitive(
        (*_TABLES, "known"),
        ("optimistic", "pessimistic"),
        _vectors(lambda s: (s[0], s[0])),
        multiplies=True,
    ),
    # rng_seed, replace, the count of hops, fan-outs
    "sample_neighbors": Primitive(("seeds", "weight"), (), _nothing, makes=True),
    "subgraph": Primitive(("nodes",), (), _nothing, makes=True),
    "sample_ids": Primitive((), ("nodes", "edge_ids"), _vectors(lambda s: s[1:])),
    # layer
    "sample_block": Primitive((), (), _nothing, makes=True),
    "fetch_rows": Primitive(("x",), ("out",), _spread),
    **_attention("gat", ("x", "score_src", "score_dst"), 0),
    **_attention("gatv2", ("x_src", "x_dst", "att"), 0),
    **_attention("dot_attention", ("q", "k", "v"), 2),
}
