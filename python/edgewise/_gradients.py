"""What each operator saves for its gradients, and those, in terms of other operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from edgewise import _core
from edgewise._expr import texts
from edgewise._structure import LATE, NONE, Structure, transposed

Arrays = Sequence[Any]
Flags = Sequence[bool]
ATTENTION = ("gat", "gatv2", "dot_attention")
_PICKS = ("max", "min")


class Past:
    """A forward call, as its backward pass sees it."""

    __slots__ = ("apply", "blank", "kinds", "name", "options", "saved", "structure", "wanted")

    def __init__(
        self,
        call: tuple[str, Structure, Any, Arrays],
        saved: Arrays,
        wanted: Flags,
        blank: Callable[[Any], Any],
        apply: Callable[..., Arrays],
    ) -> None:
        """`kinds` has None for an input that was not given. `blank` makes an array of any other."""
        self.name, self.structure, self.options, self.kinds = call
        self.saved, self.wanted, self.blank, self.apply = saved, wanted, blank, apply

    def operands(self) -> list[Any]:
        """The inputs, with stand-ins for those whose values do not matter."""
        return [
            self.blank(kind) if x is None and kind is not None else x
            for x, kind in zip(self.saved, self.kinds, strict=False)
        ]

    def mask(self) -> int:
        return sum([want << i for i, want in enumerate(self.wanted)])


def _needed(operands: Arrays, wanted: Flags, op: str, swap: int) -> list[Any]:
    """The operands whose values some gradient depends on. The others may change in place."""
    needed: list[Any] = [None] * len(operands)
    given = [i for i, x in enumerate(operands) if x is not None]
    if len(given) == 2 and op in ("mul", "dot", "div"):
        a, b = reversed(given) if swap else given
        needed[a] = operands[a] if wanted[b] else None
        needed[b] = operands[b] if wanted[a] or op == "div" else None
    return needed


def _spmm_saves(x: Arrays, wanted: Flags, options: Any, y: Arrays) -> Arrays:
    arg = y[1] if options[0] in _PICKS else None
    return (None, None, arg) if x[1] is None else (*_needed(x, wanted, options[1], 0), arg)


def _spmm(past: Past, grad: Any, *_: Any) -> Arrays:
    reduce, op, _bits = past.options
    _x, weights, arg = past.saved
    plain = past.kinds[1] is None or (op == "mul" and weights is not None and weights.ndim == 1)
    if reduce == "sum" and plain and not past.wanted[1]:
        return past.apply(_core.spmm, transposed(past.structure), grad, weights, "sum", "mul", 0)
    x, data = past.operands()
    return past.apply(
        _core.spmm_backward, past.structure, x, data, arg, grad, reduce, op, past.mask()
    )


def _sddmm(past: Past, grad: Any) -> Arrays:
    (a, b, c), (op, swap) = past.operands(), past.options
    return past.apply(_core.sddmm_backward, past.structure, a, b, c, grad, op, swap, past.mask())


def _softmax(past: Past, grad: Any) -> Arrays:
    return past.apply(_core.softmax_backward, past.structure, past.saved[0], grad, past.options[0])


def _scatter_saves(x: Arrays, _: Flags, options: Any, y: Arrays) -> Arrays:
    if options[0] == "logsumexp":
        return x[0], y[0], None
    return None, None, y[1] if options[0] in _PICKS else None


def _scatter(past: Past, grad: Any, *_: Any) -> Arrays:
    x, result, arg = past.saved
    return past.apply(_core.scatter_backward, past.structure, x, result, arg, grad, past.options[0])


def _gather(past: Past, grad: Any) -> Arrays:
    return past.apply(_core.scatter, past.structure, grad, "sum", 0)[:1]


def _root(name: str, end: str, power: float) -> str:
    """0 for a degree of 0, in the gradient too."""
    degree = f"{name} = sum($0[edge], {end}); "
    return f"{degree}{name} = where({name} == 0, 0, where({name} == 0, 1, {name}) ** -{power}); "


_NORMS = {
    "symmetric": _root("i", "dst", 0.5) + _root("o", "src", 0.5) + "$0[edge] * i[dst] * o[src]",
    "row": _root("i", "dst", 1) + "$0[edge] * i[dst]",
    "gcn": _root("i", "dst", 0.5) + "$0[edge] * i[dst] * rows(i, src)[src]",
}


def _normalize(past: Past, grad: Any) -> Arrays:
    return gradients_of(past, _NORMS[past.options[0]], past.saved, (True,), (grad,))


def _crosswise(x: Arrays, wanted: Flags, *_: Any) -> Arrays:
    """Each factor of a product is needed for the other's gradient."""
    return x[0] if wanted[1] else None, x[1] if wanted[0] else None


def _product(past: Past, x: Any, weight: Any) -> Any:
    return past.apply(_core.matmul, past.structure, x, weight, None)[0]


def _matmul(past: Past, grad: Any) -> Arrays:
    groups, (x, weight), wanted = past.structure, past.saved, past.wanted
    return (
        _product(past, grad, weight.mT) if wanted[0] else None,
        past.apply(_core.weight_gradient, groups, x, grad)[0] if wanted[1] else None,
        None if not wanted[2] else grad.sum(0) if groups.form == NONE else _gather(past, grad)[0],
    )


def _weight_gradient(past: Past, grad: Any) -> Arrays:
    x, upstream = past.saved
    return (
        _product(past, upstream, grad.mT) if past.wanted[0] else None,
        _product(past, x, grad) if past.wanted[1] else None,
    )


def _spgemm(past: Past, grad: Any) -> Arrays:
    product, factors = past.structure, past.options[0]
    return [
        want and past.apply(_core.spgemm_backward, product, past.saved[1 - i], grad, factors, i)[0]
        for i, want in enumerate(past.wanted)
    ]


def _spgemm_backward(past: Past, grad: Any) -> Arrays:
    product, (other, upstream), (factors, of_b) = past.structure, past.saved, past.options
    values = (other, grad) if of_b else (grad, other)
    return (
        past.wanted[0]
        and past.apply(_core.spgemm_backward, product, grad, upstream, factors, 1 - of_b)[0],
        past.wanted[1] and past.apply(_core.spgemm_values, product, *values, factors)[0],
    )


def _by_kernel(past: Past, grad: Any) -> Arrays:
    backward = getattr(_core, f"{past.name}_backward")
    return past.apply(backward, past.structure, *past.saved, grad, *past.options, past.mask())


def _attention(past: Past, grad: Any, *further: Any) -> Arrays:
    backward = getattr(_core, f"{past.name}_backward")
    grads = grad, further[0] if past.options[3] else None
    found = past.apply(
        backward, past.structure, *past.saved, *grads, *past.options[:3], past.mask()
    )
    return *found, None


def _expression_saves(x: Arrays, wanted: Flags, options: Any, y: Arrays) -> Arrays:
    picks = texts.backward(options, tuple(wanted), (True,) * len(y))[1]
    return [array if i in picks else None for i, array in enumerate((*x, *y))]


def _expression(past: Past, *grads: Any) -> Arrays:
    given = tuple([grad is not None for grad in grads])
    text, picks, used = texts.backward(past.options, tuple(past.wanted), given)
    if not text:
        return [None] * len(used)
    known = [*past.saved, *grads]
    # An input that is not saved only tells a count of rows.
    arrays = [past.blank(past.kinds[i]) if known[i] is None else known[i] for i in picks]
    if not arrays:
        arrays = [past.blank(past.kinds[0]) if known[0] is None else known[0]]
    # The forward pass has checked any index, so nothing waits for its second check.
    array, form, sizes, home, ignored, check = past.structure
    graph = Structure(array, form, sizes, home, ignored, check or _core.check_mode() or LATE)
    found = iter(past.apply(_core.expression, graph, *arrays, text))
    return [next(found) if want else None for want in used]


def gradients_of(past: Past, text: str, inputs: Arrays, wanted: Flags, grads: Arrays) -> Arrays:
    """Those of an operation that this expression describes, with these inputs."""
    options = texts.saving(text, past.structure, inputs, wanted)
    count, given = len(inputs), [*grads]
    results: Arrays = [None] * texts.outline(options[0])[1]
    given += [None] * (len(results) - len(given))
    picks = texts.backward(options, tuple(wanted), tuple([x is not None for x in given]))[1]
    if any(count <= i < count + len(results) for i in picks):
        results = past.apply(_core.expression, past.structure, *inputs, options[0])
    call = "expression", past.structure, options, ()
    return _expression(Past(call, (*inputs, *results), wanted, past.blank, past.apply), *given)


class Rule(NamedTuple):
    #: From the inputs, which of their gradients are wanted, the options and the outputs.
    saves: Callable[[Arrays, Flags, Any, Arrays], Arrays]
    #: From the gradient of each output. Those that are not wanted may be anything.
    gradients: Callable[..., Arrays]


RULES = {
    # Its options are those that texts.saving gives.
    "expression": Rule(_expression_saves, _expression),
    "spmm": Rule(_spmm_saves, _spmm),
    "sddmm": Rule(lambda x, wanted, o, _: _needed(x, wanted, *o), _sddmm),
    "softmax": Rule(lambda x, _, o, y: y, _softmax),
    "scatter": Rule(_scatter_saves, _scatter),
    "gather": Rule(lambda *_: (), _gather),
    "normalize": Rule(lambda x, *_: x, _normalize),
    "matmul": Rule(_crosswise, _matmul),
    "weight_gradient": Rule(_crosswise, _weight_gradient),
    "spgemm_values": Rule(_crosswise, _spgemm),
    "spgemm_backward": Rule(_crosswise, _spgemm_backward),
    "relational_conv": Rule(lambda x, *_: x, _by_kernel),
    "triple_score": Rule(lambda x, *_: x, _by_kernel),
    **dict.fromkeys(
        ATTENTION, Rule(lambda x, _, o, y: (*x, y[0], y[1] if o[3] else None, y[2]), _attention)
    ),
}


def with_arg(name: str, structure: Structure, arguments: Sequence[Any]) -> Sequence[Any]:
    """Makes max and min give the args that their gradients need, as narrow as will do."""
    at = 2 if name == "spmm" else 1 if name == "scatter" else 0
    if not at or arguments[at] not in _PICKS or arguments[-1]:
        return arguments
    return (*arguments[:-1], 32 if structure.sizes[2 if at == 2 else 0] < 2**31 else 64)
