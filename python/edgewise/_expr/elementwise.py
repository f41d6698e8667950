"""The frameworks' functions of single elements, as the library's text.

A rule takes the expression that the function has met, and then the function's own arguments. It
gives None for what has to run on the evaluated rows. In a text, a, b and c are the operands.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from edgewise._arrays import dtype_name, is_torch
from edgewise._errors import ArgumentError
from edgewise._expr.leaves import FLOATS

Rule = Callable[..., Any]
_OWN_NAMES = (
    "abs exp expm1 log log1p sqrt rsqrt sin cos tanh sigmoid erf floor sign square reciprocal "
    "relu selu silu mish"
)
#: By the names of PyTorch, NumPy and Python's operators.
_TEXTS = {
    **{name: f"{name}(a)" for name in _OWN_NAMES.split()},
    "absolute fabs": "abs(a)",
    "neg negative": "-a",
    "pos positive": "a * 1",
    "expit special_expit": "sigmoid(a)",
    "log_sigmoid logsigmoid": "logsigmoid(a)",
    "log2": "log(a) * 1.4426950408889634",
    "log10": "log(a) * 0.4342944819032518",
    "ceil": "-floor(-a)",
    "tan": "sin(a) / cos(a)",
    "softsign": "a / (1 + abs(a))",
    "add": "a + b",
    "sub subtract": "a - b",
    "rsub": "b - a",
    "mul multiply": "a * b",
    "div divide true_divide truediv": "a / b",
    "rdiv rtruediv": "b / a",
    "pow power": "a ** b",
    "rpow": "b ** a",
    "maximum": "maximum(a, b)",
    "minimum": "minimum(a, b)",
    "clamp_min": "clamp_min(a, b)",
    "clamp_max": "clamp_max(a, b)",
    "where": "where(a, b, c)",
    "masked_fill": "where(b, c, a)",
    "addcmul": "a + b * c",
}
_TESTS = {
    "lt less": "a < b",
    "le less_equal": "a <= b",
    "gt greater": "a > b",
    "ge greater_equal": "a >= b",
    "eq": "a == b",
    "ne not_equal": "a != b",
    "isnan": "a != a",
    "isfinite": "abs(a) < inf",
    "logical_and and bitwise_and": "(a != 0) * (b != 0)",
    "logical_or or bitwise_or": "maximum(a != 0, b != 0)",
    "logical_xor xor bitwise_xor": "(a != 0) != (b != 0)",
    "logical_not invert bitwise_not": "a == 0",
}
ACTIVATIONS = (
    "relu",
    "leaky_relu",
    "elu",
    "selu",
    "silu",
    "gelu",
    "mish",
    "tanh",
    "sigmoid",
    "softplus",
    "hardtanh",
)
#: Autocast on a GPU runs these in float32.
WIDENED = (
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "pow",
    "rpow",
    "rsqrt",
    "reciprocal",
    "softplus",
    "tan",
    "sum",
    "norm",
    "layer_norm",
)


def _plain(text: str, is_test: bool) -> Rule:
    letters = "".join(c if c.isalnum() else " " for c in text).split()
    arity = len({word for word in letters if word in ("a", "b", "c")})

    def rule(m: Any, *given: Any, **more: Any) -> Any:
        return None if more or len(given) != arity else m._each(text, given, is_test)

    return rule


def _clamp(m: Any, x: Any, min: Any = None, max: Any = None, **more: Any) -> Any:
    if more or (min is None and max is None):
        return None
    if min is None or max is None:
        return m._each(
            "clamp_max(a, b)" if min is None else "clamp_min(a, b)",
            (x, max if min is None else min),
        )
    return m._each("clamp(a, b, c)", (x, min, max))


def _leaky_relu(m: Any, x: Any, negative_slope: Any = 0.01) -> Any:
    return m._each("leaky_relu(a, b)", (x, negative_slope))


def _elu(m: Any, x: Any, alpha: Any = 1.0) -> Any:
    return m._each("elu(a, b)", (x, alpha))


def _hardtanh(m: Any, x: Any, min_val: Any = -1.0, max_val: Any = 1.0) -> Any:
    return m._each("where(a <= b, b, where(a >= c, c, a))", (x, min_val, max_val))


def _gelu(m: Any, x: Any, approximate: str = "none") -> Any:
    text = {"none": "gelu(a)", "tanh": "gelu_tanh(a)"}.get(approximate)
    return text and m._each(text, (x,))


def _softplus(m: Any, x: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Any:
    return m._each("where(a * b > c, a, softplus(a * b) / b)", (x, beta, threshold))


def _dropout(m: Any, x: Any, p: float = 0.5, training: bool = True, rng_seed: Any = None) -> Any:
    if not 0 <= p <= 1:
        raise ArgumentError(f"the dropout rate is {p}, but must be 0 to 1")
    return m._dropped(float(p), rng_seed) if training and p > 0 else x


def _converted(m: Any, x: Any, *given: Any, **more: Any) -> Any:
    """Of `to`, `astype` and the like, if they name only a dtype of floats."""
    wanted = [*given, *more.values()]
    if len(wanted) != 1 or x is not m:
        return None
    (target,) = wanted
    if is_torch(target) and target.device != m.device:
        return None
    name = (
        dtype_name(target)
        if hasattr(target, "device")
        else getattr(target, "__name__", str(target))
    )
    name = name.split(".")[-1]
    if name == dtype_name(m):
        return m
    return m._shaped(f"{FLOATS[name]}(a)") if name in FLOATS else None


def _to(name: str) -> Rule:
    return lambda m, x: _converted(m, x, name)


RULES: dict[str, Rule] = {
    **{n: _plain(text, False) for names, text in _TEXTS.items() for n in names.split()},
    **{n: _plain(text, True) for names, text in _TESTS.items() for n in names.split()},
    "clamp": _clamp,
    "clip": _clamp,
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "hardtanh": _hardtanh,
    "gelu": _gelu,
    "softplus": _softplus,
    "dropout": _dropout,
    "to": _converted,
    "astype": _converted,
    "type_as": _converted,
    "float": _to("float32"),
    "double": _to("float64"),
    "half": _to("float16"),
    "bfloat16": _to("bfloat16"),
}
