"""The expression object, and the frameworks' protocols that lead to it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise import _frameworks
from edgewise._arrays import Pending, dtype_name, home_of, is_jax, is_torch, to_numpy
from edgewise._errors import ArgumentError
from edgewise._expr import axes, elementwise
from edgewise._expr.built import OWN_ROWS, ROWS, Built, same
from edgewise._expr.leaves import FLOATS

_RULES = elementwise.RULES | axes.RULES
#: Where they run on the rows, their results may share those.
_SHARING = frozenset(
    (
        *axes.VIEWS,
        *("permute", "movedim", "moveaxis", "swapdims", "t", "unflatten", "ravel", "reshape_as"),
        *("narrow", "select", "diagonal", "unfold", "as_strided", "view_as_complex", "numpy"),
        *("tensor_split", "array_split", "split_with_sizes", "hsplit", "vsplit", "dsplit"),
    )
)
#: NumPy's and CuPy's functions and methods that change their first argument.
_WRITING_FUNCTIONS = ("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")
_WRITING_METHODS = ("fill", "partition", "put", "sort")


def _parameters(rule: Callable[..., Any]) -> tuple[int, tuple[str, ...] | None]:
    """How many a rule takes by position, and its keywords unless it takes any."""
    found = inspect.getfullargspec(rule)
    return 99 if found.varargs else len(found.args) - 1, None if found.varkw else (
        *found.args[2:],
        *found.kwonlyargs,
    )


_PARAMETERS = {name: _parameters(rule) for name, rule in _RULES.items()}


class UnseenError(ArgumentError):
    def __init__(self) -> None:
        super().__init__(
            "an autograd.Function cannot see the gradients of an expression, and neither can a "
            "constructor such as sparse_coo_tensor; give it ew.evaluate of the expression"
        )


class Expression(Built):
    """A value for each edge that has not been computed yet.

    It behaves as the [E, ...] array that it stands for. Most operations on it give a larger
    expression, and any other runs on its evaluated rows.
    """

    __array_priority__ = 1000

    def _call(
        self, name: str, function: Callable[..., Any], given: Any, more: dict[str, Any]
    ) -> Any:
        """`function` is the framework's own."""
        changes = bool(more.get("inplace")) or (name.endswith("_") and same(given[0], self))
        if is_torch(self._leaves[0].array):
            self._check_recording(changes or name == "setitem")
        if self._exposed is not None and (changes or name == "setitem"):
            raise ArgumentError("an array is a view of this expression; clone it to change it")
        if name in ("register_hook", "retain_grad"):
            raise ArgumentError(f"{name} needs an array; use ew.evaluate first")
        made = self._ruled(name.rstrip("_") if changes else name, given, more, changes)
        if made is not None and not changes:
            return made
        if (
            isinstance(made, Expression)
            and made._row == self._row
            and made._boolean == self._boolean
        ):
            self._become(made if made._dtype == self._dtype else made.to(self.dtype))
            self._changes[0] = self._seen = self._seen + 1
            return self
        shares = name in _SHARING and same(given[0], self)
        shares = shares and (name != "getitem" or _is_basic(given[1]))
        return self._fall_back(function, given, more, changes or name == "setitem", shares)

    def _check_recording(self, changes: bool) -> None:
        torch = _frameworks.torch
        is_off = not torch.is_grad_enabled()
        if (is_off or torch.is_dynamo_compiling()) and self.requires_grad:
            if torch.is_inside_function():
                raise UnseenError
            if changes and is_off:
                raise ArgumentError(
                    "a change in place under no_grad needs an array; use ew.evaluate"
                )

    def _ruled(self, name: str, given: Any, more: dict[str, Any], changes: bool = False) -> Any:
        """What a function gives without running anything, or None."""
        if name not in _RULES:
            return None
        own = {key: value for key, value in more.items() if key != "inplace"} if more else more
        most, keywords = _PARAMETERS[name]
        if not 0 < len(given) <= most or (
            own and keywords is not None and not all(key in keywords for key in own)
        ):
            return None
        lead = self._widened() if name in elementwise.WIDENED and not changes else self
        operands = given if lead is self else [lead if same(x, self) else x for x in given]
        return _RULES[name](lead, *operands, **own)

    def _widened(self) -> Any:
        like = self._leaves[0].array
        widens = self._dtype > 2 and is_torch(like) and like.is_cuda
        return (
            self._shaped("f32(a)")
            if widens and _frameworks.torch.autocast_dtype(like.device)
            else self
        )

    def _fall_back(
        self,
        function: Callable[..., Any],
        given: Any,
        more: dict[str, Any],
        changes: bool,
        shares: bool = False,
    ) -> Any:
        """A result with a row for each edge is an expression again."""
        seen: list[tuple[Any, Any]] = []
        written = [*given[:1]] * changes + [*axes._listed((more.get("out"),))]

        def evaluated(x: Any) -> Any:
            if type(x) in (tuple, list):
                return type(x)([evaluated(item) for item in x])
            if not isinstance(x, Expression):
                seen.extend([(x, x)] if hasattr(x, "shape") else [])
                return x._evaluated() if isinstance(x, Pending) else x
            known = [rows for own, rows in seen if same(own, x)]
            # Other expressions may read the rows that it has.
            is_copied = x._text == OWN_ROWS and any(same(y, x) for y in written)
            rows = known[0] if known else x._run(ROWS)[0] if is_copied else x._evaluated()
            seen.append((x, rows))
            return seen[-1][1]

        result = function(*evaluated(tuple(given)), **{k: evaluated(v) for k, v in more.items()})
        for x, rows in seen:
            # NumPy also takes `out` by position, and returns it.
            is_out = rows is result and len(given) > 2 and same(given[-1], x) and not is_torch(rows)
            if isinstance(x, Expression) and (is_out or any(same(y, x) for y in written)):
                if x._boolean or len(rows.shape) != x.ndim:
                    raise ArgumentError(
                        "this change in place needs an array; use ew.evaluate first"
                    )
                x._become(self._of_rows(x._graph, rows, OWN_ROWS))
                x._changes[0] = x._seen = x._seen + 1
        known = [
            x for x, rows in seen if rows is result and (changes or not isinstance(x, Expression))
        ]
        if known:
            return known[0]
        like = self._leaves[0].array
        is_like = (
            type(result) is not tuple and dtype_name(result) in FLOATS and hasattr(result, "device")
        )
        if (
            is_like
            and len(result.shape)
            and result.shape[0] == self.shape[0]
            and home_of(result) == home_of(like)
        ):
            made = self._of_rows(self._graph, result, OWN_ROWS)
            if shares:
                made._changes, made._seen = self._changes, self._seen
            return made
        if shares:
            self._expose(seen[0][1])
        return result

    def _expose(self, rows: Any) -> None:
        """So that a change through a view of these rows is not lost."""
        if not self._boolean and not (is_torch(rows) and rows.requires_grad != self.requires_grad):
            self._become(self._of_rows(self._graph, rows, OWN_ROWS))
            self._exposed = rows
        if not is_jax(rows):
            self._changes.append((rows, rows.detach().clone() if is_torch(rows) else rows.copy()))

    # ---- Protocols ----

    @classmethod
    def __torch_function__(
        cls, function: Any, _kinds: Any, given: Any = (), more: Any = None
    ) -> Any:
        more = more or {}
        for x in (*given, *more.values()):
            if isinstance(x, Pending) and x._takes_expressions:
                return NotImplemented
        name, function, given = named(function, given, more)
        if (
            name in ("matmul", "getitem")
            and function is not _frameworks.torch.matmul
            and _frameworks.torch.is_dynamo_compiling()
        ):
            given = _in_order(name, given)
        return _first((*given, *more.values()))._call(name, function, given, more)

    def __array_ufunc__(self, function: Any, method: str, *given: Any, **more: Any) -> Any:
        name = (
            {"equal": "eq"}.get(function.__name__, function.__name__)
            if method == "__call__"
            else "setitem"
            if method == "at"
            else ""
        )
        return self._call(name, getattr(function, method), given, more)

    def __array_function__(self, function: Any, _types: Any, given: Any, more: Any) -> Any:
        is_alike = len(given) <= 2 or function.__name__ not in (
            "sum",
            "mean",
            "cross",
            "concatenate",
            "stack",
        )
        name = function.__name__ if is_alike else ""
        return self._call("setitem" if name in _WRITING_FUNCTIONS else name, function, given, more)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        rows = np.asarray(to_numpy(self._evaluated()), dtype)
        if copy:
            return rows.copy()
        # A change would not reach the expression.
        rows = rows.view()
        rows.flags.writeable = False
        return rows

    def __bool__(self) -> bool:
        return bool(self._evaluated())

    def __hash__(self) -> int:
        return id(self)

    def __iter__(self) -> Any:
        return iter(self._evaluated())

    def __getattr__(self, name: str) -> Any:
        """What its array has beside the methods below."""
        if name.startswith("_") or name == "aval" or not hasattr(self._leaves[0].array, name):
            raise AttributeError(f"an expression has no attribute {name!r}")
        if callable(getattr(type(self._leaves[0].array), name, None)) or callable(
            getattr(self._leaves[0].array, name)
        ):
            writes = name in _WRITING_METHODS and not is_torch(self._leaves[0].array)
            rule = "setitem" if writes else name
            return lambda *given, **more: self._call(rule, _method(name), (self, *given), more)
        if name == "data" and is_torch(self._leaves[0].array):
            return self._detached()
        shares = name in ("T", "mT", "H", "mH", "real", "flat")
        return self._fall_back(lambda rows: getattr(rows, name), (self,), {}, False, shares)

    def where(self, condition: Any, other: Any) -> Any:
        return self._call("where", _where, (condition, self, other), {})


_OPERATORS = {
    **{
        f"__i{name}__": f"{name}_"
        for name in ("add", "sub", "mul", "truediv", "pow", "mod", "floordiv", "and", "or", "xor")
    },
    **{f"__r{name}__": name for name in ("add", "mul", "and", "or")},
}


def named(function: Any, given: Any, more: Any) -> tuple[str, Any, Any]:
    """The name of the rule for one of PyTorch's functions, and that function and its arguments."""
    name, is_method = _frameworks.torch.name_of(function)
    if name.startswith("__"):
        return _OPERATORS.get(name, name[2:-2]), function, given
    if name == "where" and is_method and len(given) == 3:
        return name, _where, (given[1], given[0], given[2])
    return "" if name == "dropout" and not more else name, function, given


def _is_basic(index: Any) -> bool:
    """Whether indexing with it gives a view."""
    items = index if type(index) is tuple else (index,)
    return all([x is None or x is ... or isinstance(x, (int, slice)) for x in items])


def _first(given: Sequence[Any]) -> Any:
    for x in given:
        found = _first(x) if type(x) in (tuple, list) else x
        if isinstance(found, Expression):
            return found
    return None


def _in_order(name: str, given: Any) -> Any:
    """PyTorch's compiler passes `m @ t` and `m[t]` as `t @ m` and `t[m]`, so shapes must tell.
    Where they cannot, the error makes it leave this operation to Python."""
    if len(given) != 2 or isinstance(given[0], Expression) or not isinstance(given[1], Expression):
        return given
    t, m = given
    if name == "matmul":
        as_given = t.shape[-1] == m.shape[max(m.ndim - 2, 0)]
        swapped = m.shape[-1] == t.shape[max(t.ndim - 2, 0)]
    else:
        as_given, swapped = m._boolean, not t.is_floating_point()
    if as_given and swapped:
        raise NotImplementedError(
            "the order of the operands is lost; call torch.matmul or a method"
        )
    return (m, t) if swapped else given


def _where(condition: Any, x: Any, other: Any) -> Any:
    return (
        x.where(condition, other)
        if is_torch(x)
        else x.__array_namespace__().where(condition, x, other)
    )


def _method(name: str) -> Callable[..., Any]:
    return lambda x, *given, **more: getattr(x, name)(*given, **more)


def _define(attribute: str, name: str) -> None:
    function = _method(attribute)

    def method(self: Expression, *given: Any, **more: Any) -> Any:
        return self._call(name, function, (self, *given), more)

    setattr(Expression, attribute, method)


for _name in _RULES:
    if _name not in ("where", "and", "or", "cat", "concat", "concatenate", "stack"):
        _define(_name, _name)
    if _name in elementwise.RULES:
        _define(f"{_name}_", f"{_name}_")
_BINARY = ["add", "sub", "mul", "truediv", "pow", "matmul", "mod", "floordiv", "and", "or", "xor"]
for _name in (
    *[
        f"{prefix}{name}"
        for name in _BINARY
        for prefix in ("", "r", "i")
        if prefix + name != "imatmul"
    ],
    *["lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "getitem", "setitem"],
):
    _define(f"__{_name}__", _OPERATORS.get(f"__{_name}__", _name))
