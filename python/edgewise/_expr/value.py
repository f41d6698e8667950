"""The expression object, and the frameworks' protocols that lead to it."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise import _core, _frameworks
from edgewise._arrays import Pending, dtype_name, home_of, is_torch, to_numpy
from edgewise._dispatch import apply
from edgewise._errors import ArgumentError
from edgewise._expr import axes, elementwise, texts
from edgewise._expr.leaves import (
    FLOATS,
    Leaf,
    arrays_of,
    detached,
    dtype_like,
    is_same,
    leaf_of,
    placed,
    seed_like,
)
from edgewise._structure import DTYPES, Structure

_RULES = elementwise.RULES | axes.RULES
# Past these, the operands are evaluated first: second derivatives need several times as much.
_MOST_LEAVES = 24
_LONGEST_TEXT = 40_000


def _parameters(rule: Callable[..., Any]) -> tuple[int, tuple[str, ...] | None]:
    """How many a rule takes by position, and its keywords unless it takes any."""
    found = inspect.getfullargspec(rule)
    return 99 if found.varargs else len(found.args) - 1, None if found.varkw else (
        *found.args[2:],
        *found.kwonlyargs,
    )


_PARAMETERS = {name: _parameters(rule) for name, rule in _RULES.items()}


class Expression(Pending):
    """A value for each edge that has not been computed yet.

    It behaves as the [E, ...] array that it stands for. Most operations on it give a larger
    expression, and any other runs on its evaluated rows.
    """

    __array_priority__ = 1000

    def __init__(
        self,
        graph: Structure,
        text: str,
        leaves: tuple[Leaf, ...],
        row: tuple[int, ...],
        dtype: int,
    ) -> None:
        self._graph, self._text, self._leaves, self._row, self._dtype = (
            graph,
            text,
            leaves,
            row,
            dtype,
        )
        self._boolean = False
        #: Its views share the list, which counts their changes in place.
        self._changes, self._seen = [0], 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._graph.sizes[2], *self._row)

    @property
    def ndim(self) -> int:
        return len(self._row) + 1

    @property
    def dtype(self) -> Any:
        return dtype_like(self._leaves[0].array, "bool" if self._boolean else DTYPES[self._dtype])

    @property
    def device(self) -> Any:
        return self._leaves[0].array.device

    @property
    def is_cuda(self) -> Any:
        return self._leaves[0].array.is_cuda

    @property
    def requires_grad(self) -> bool:
        return not self._boolean and any(x.array.requires_grad for x in self._leaves)

    @property
    def size(self) -> Any:
        if not is_torch(self._leaves[0].array):
            return int(np.prod(self.shape))
        return self._size

    def _size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Expression(shape={self.shape}, dtype={dtype_name(self)})"

    # ---- Building ----

    def _check_graph(self, graph: Structure) -> None:
        if graph.array is not self._graph.array or graph.form != self._graph.form:
            raise ArgumentError(
                f"expressions of two graphs meet, of {self._graph.sizes[2]} and {graph.sizes[2]} "
                "edges; make both from one Graph, or pass one through ew.evaluate"
            )

    def _check_current(self) -> None:
        if self._seen != self._changes[0]:
            raise ArgumentError(
                "another view of this expression was changed in place; clone it first"
            )

    def _build(self, form: str, parts: Sequence[Any], sizes: tuple[int, ...] = (0, 0, 1)) -> Any:
        """Of expressions, and of leaves with their texts. None for a dense product."""
        leaves: list[Leaf] = []
        numbered = []
        for part in parts:
            if isinstance(part, Expression):
                self._check_graph(part._graph)
                part._check_current()
            text, own = (part._text, part._leaves) if isinstance(part, Expression) else part
            numbers = []
            for leaf in own:
                same = [i for i, x in enumerate(leaves) if is_same(x, leaf)]
                numbers.append(same[0] if same else len(leaves))
                leaves += [] if same else [leaf]
            numbered.append((text, tuple(numbers)))
        if len(leaves) > _MOST_LEAVES or sum([len(text) for text, _ in numbered]) > _LONGEST_TEXT:
            large = [
                x
                for x in parts
                if isinstance(x, Expression) and x._text != _ROWS and not x._boolean
            ]
            if large:
                cut = [
                    rows_of(self._graph, x._evaluated()) if any(_same(x, y) for y in large) else x
                    for x in parts
                ]
                return self._build(form, cut, sizes)
        kinds = tuple([leaf.kind for leaf in leaves])
        text, row, dtype, is_dense = texts.composed(form, tuple(numbered), kinds, sizes)
        held = tuple(leaves)
        if is_torch(held[0].array) and not _frameworks.torch.is_grad_enabled():
            held = detached(held)
        return None if is_dense else Expression(self._graph, text, held, row, dtype)

    def _shaped(self, form: str) -> Any:
        made = self._build(form, (self,))
        made._boolean = self._boolean and not made._dtype
        return made

    def _view(self, form: str) -> Any:
        made = self._shaped(form)
        made._changes, made._seen = self._changes, self._seen
        return made

    def _detached(self) -> Any:
        made = self._view("a")
        made._leaves = detached(made._leaves)
        return made

    def _each(
        self, form: str, operands: Sequence[Any], is_test: bool = False, whole: bool = False
    ) -> Any:
        """Arrays join by the frameworks' rule of broadcasting, or if `whole` as edge data."""
        rank = max([len(getattr(x, "shape", ())) for x in operands])
        dtypes = [x._dtype for x in operands if isinstance(x, Expression) and x._dtype]
        parts: list[Any] = []
        for x in operands:
            if isinstance(x, Expression):
                parts.append(x if x.ndim == rank else None)
            elif isinstance(x, (int, float, np.generic)):
                parts.append((repr(float(x)), ()))
            else:
                parts.append(self._joining(x, rank, DTYPES[dtypes[0]] if dtypes else "", whole))
            if parts[-1] is None:
                return None
        made = self._build(form, parts)
        made._boolean = is_test
        return made if is_test or made._dtype else None

    def _joining(self, x: Any, rank: int, dtype: str, whole: bool) -> Any:
        """An array's text and leaves, or None. Its integers become `dtype`."""
        like, name = self._leaves[0].array, dtype_name(x)
        converts = dtype and name.startswith(("int", "uint", "bool"))
        if not hasattr(x, "shape") or not (name in FLOATS or converts):
            return None
        x = placed(x, like, dtype_like(like, dtype or name))
        if len(x.shape) < rank:
            return "$0", (leaf_of(x, "shared"),)
        if x.shape[0] == 1 and not whole:
            lengths = "".join([f", {operator.index(n)}" for n in x.shape[1:]])
            return f"reshape($0{lengths})", (leaf_of(x, "shared"),)
        return (_ROWS, (leaf_of(x, "edges"),)) if x.shape[0] == self.shape[0] else None

    def _times(self, weight: Any) -> Any:
        if dtype_name(weight) not in FLOATS or self._boolean:
            return None
        form, like = "a @ b", self._leaves[0].array
        narrow = _frameworks.torch.autocast_dtype(like.device) if is_torch(like) else None
        if narrow is not None and self._dtype != DTYPES.index("float64"):
            name = FLOATS[str(narrow).split(".")[-1]]
            form = f"{name}(a) @ {name}(b)"
        shared = "$0", (leaf_of(placed(weight, like, None), "shared"),)
        return self._build(form, (self, shared), texts.proportions(self._graph))

    def _dropped(self, rate: float, rng_seed: Any) -> Any:
        seed = leaf_of(seed_like(self._leaves[0].array, rng_seed), "shared")
        return self._build("dropout(a, b, c)", (self, (repr(rate), ()), ("$0", (seed,))))

    def _softmax(self, graph: Structure, by: str, log: bool) -> Any:
        self._check_graph(graph)
        if not log:
            return self._shaped(f"softmax(a, {by})")
        mass = f"mass(a, {by})"
        return self._shaped(f"a - peak(a, {by})[{by}] - log(where({mass} == 0, 1, {mass}))[{by}]")

    def _become(self, other: Expression) -> None:
        self._text, self._leaves, self._dtype = other._text, other._leaves, other._dtype

    # ---- Running ----

    def _run(self, text: str) -> tuple[Any, ...]:
        self._check_current()
        return apply(_core.expression, self._graph, *arrays_of(self._leaves), text)

    def _evaluated(self) -> Any:
        """Its rows, which may be an input itself."""
        if self._text == _OWN_ROWS:
            self._check_current()
            return arrays_of(self._leaves)[0]
        rows = self._run(self._text)[0]
        return rows != 0 if self._boolean else rows

    def _call(
        self, name: str, function: Callable[..., Any], given: Any, more: dict[str, Any]
    ) -> Any:
        """`function` is the framework's own."""
        changes = bool(more.get("inplace")) or (name.endswith("_") and _same(given[0], self))
        is_recorded = is_torch(self._leaves[0].array) and self.requires_grad
        if (
            (changes or name == "setitem")
            and is_recorded
            and not _frameworks.torch.is_grad_enabled()
        ):
            raise ArgumentError("a change in place under no_grad needs an array; use ew.evaluate")
        rule_name = name.rstrip("_") if changes else name
        made = None
        if rule_name in _RULES:
            own = {key: value for key, value in more.items() if key != "inplace"}
            most, keywords = _PARAMETERS[rule_name]
            if 0 < len(given) <= most and (keywords is None or all(key in keywords for key in own)):
                lead = self._widened() if rule_name in elementwise.WIDENED and not changes else self
                operands = given if lead is self else [lead if _same(x, self) else x for x in given]
                made = _RULES[rule_name](lead, *operands, **own)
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
        return self._fall_back(function, given, more, changes or name == "setitem")

    def _widened(self) -> Any:
        like = self._leaves[0].array
        widens = self._dtype > 2 and is_torch(like) and like.is_cuda
        return (
            self._shaped("f32(a)")
            if widens and _frameworks.torch.autocast_dtype(like.device)
            else self
        )

    def _fall_back(
        self, function: Callable[..., Any], given: Any, more: dict[str, Any], changes: bool
    ) -> Any:
        """A result with a row for each edge is an expression again."""
        seen: list[tuple[Any, Any]] = []

        def evaluated(x: Any) -> Any:
            if type(x) in (tuple, list):
                return type(x)([evaluated(item) for item in x])
            if not isinstance(x, Expression):
                seen.extend([(x, x)] if hasattr(x, "shape") else [])
                return x
            known = [rows for own, rows in seen if _same(own, x)]
            seen.append((x, known[0] if known else x._evaluated()))
            return seen[-1][1]

        result = function(*evaluated(tuple(given)), **{k: evaluated(v) for k, v in more.items()})
        written = [*given[:1]] * changes + [*axes._listed((more.get("out"),))]
        for x, rows in seen:
            if isinstance(x, Expression) and any(_same(y, x) for y in written):
                if x._boolean or len(rows.shape) != x.ndim:
                    raise ArgumentError(
                        "this change in place needs an array; use ew.evaluate first"
                    )
                x._become(rows_of(x._graph, rows, _OWN_ROWS))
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
            return rows_of(self._graph, result, _OWN_ROWS)
        return result

    # ---- Protocols ----

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, given: Any = (), more: Any = None
    ) -> Any:
        more = more or {}
        name, is_method = _frameworks.torch.name_of(function)
        if name.startswith("__"):
            name = _OPERATORS.get(name, name[2:-2])
        elif name == "where" and is_method and len(given) == 3:
            name, given, function = name, (given[1], given[0], given[2]), _where
        elif name == "dropout" and not more:
            name = ""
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
        return self._call(function.__name__ if is_alike else "", function, given, more)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(to_numpy(self._evaluated()), dtype)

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
            return lambda *given, **more: self._call(name, _method(name), (self, *given), more)
        return self._fall_back(lambda rows: getattr(rows, name), (self,), {}, False)

    def where(self, condition: Any, other: Any) -> Any:
        return self._call("where", _where, (condition, self, other), {})


#: Edge data from the caller, and the rows that a framework's function has given.
_ROWS, _OWN_ROWS = "t0 = $0[edge]; t0", "t1 = $0[edge]; t1"
_OPERATORS = {
    **{
        f"__i{name}__": f"{name}_"
        for name in ("add", "sub", "mul", "truediv", "pow", "mod", "floordiv", "and", "or", "xor")
    },
    **{f"__r{name}__": name for name in ("add", "mul", "and", "or")},
}


def rows_of(graph: Structure, array: Any, text: str = _ROWS) -> Expression:
    leaf = leaf_of(array, "edges")
    return Expression(graph, text, (leaf,), leaf.kind[1][1:], leaf.kind[0])


def _same(x: Any, m: Expression) -> bool:
    """PyTorch's compiler cannot compare identities of different kinds."""
    return isinstance(x, Expression) and x is m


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
