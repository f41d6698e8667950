"""The frameworks' functions that work along the axes after the first, as rules like those of
elementwise.py. The library counts a row's axes from the end."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from edgewise import _frameworks
from edgewise._arrays import is_torch
from edgewise._expr.elementwise import Rule

_LETTERS = "abcdefghijklmnopqrstuvwxyz"


def _axis(given: Any, rank: int) -> int | None:
    """None for the first, and for what is no axis."""
    if not isinstance(given, int) or not -rank < given < rank or given == 0:
        return None
    return given if given < 0 else given - rank


def _listed(given: Sequence[Any]) -> Sequence[Any]:
    return given[0] if len(given) == 1 and isinstance(given[0], (tuple, list)) else given


def _with_lengths(name: str, lengths: Sequence[Any]) -> str:
    return f"{name}({', '.join(['a', *[str(operator.index(n)) for n in lengths]])})"


def _reshape(m: Any, x: Any, *given: Any, shape: Any = None) -> Any:
    first, *rest = _listed(given if shape is None else (shape,)) or [None]
    if x is not m or not all(
        isinstance(n, int) or type(n).__name__ == "SymInt" for n in (first, *rest)
    ):
        return None
    width = own = 1
    for n in rest:
        width *= n
    for n in m.shape[1:]:
        own *= n
    keeps_rows = (-1 not in rest and width == own) if first == -1 else first == m.shape[0]
    return m._view(_with_lengths("reshape", rest)) if keeps_rows else None


def _expand(m: Any, x: Any, *given: Any) -> Any:
    wanted = _listed(given)
    if x is not m or len(wanted) != m.ndim or (wanted[0] != -1 and wanted[0] != m.shape[0]):
        return None
    lengths = [own if n == -1 else n for n, own in zip(wanted[1:], m.shape[1:], strict=True)]
    return m._view(_with_lengths("expand", lengths))


def _repeat(m: Any, x: Any, *given: Any) -> Any:
    """PyTorch's, which tiles."""
    counts, row = _listed(given), m.shape[1:]
    if x is not m or not is_torch(m) or len(counts) != m.ndim or counts[0] != 1:
        return None
    pairs = list(zip(counts[1:], row, strict=True))
    whole = [count * n for count, n in pairs]
    if all([1 in pair for pair in pairs]):
        return m._shaped(_with_lengths("expand", whole))
    if len(row) > 3:
        return None
    text = _with_lengths("reshape", [length for n in row for length in (1, n)])
    text = _with_lengths("expand", [n for pair in pairs for n in pair]).replace("(a", f"({text}", 1)
    return m._shaped(_with_lengths("reshape", whole).replace("(a", f"({text}", 1))


def _unsqueeze(m: Any, _: Any, dim: Any = None, axis: Any = None) -> Any:
    at = _axis(axis if dim is None else dim, m.ndim + 1)
    return at and m._view(f"unsqueeze(a, {at})")


def _squeeze(m: Any, _: Any, dim: Any = None, axis: Any = None) -> Any:
    at, row = _axis(axis if dim is None else dim, m.ndim), list(m.shape[1:])
    if at is None or row.pop(at) != 1:
        return None
    return m._view(_with_lengths("reshape", row))


def _flatten(m: Any, _: Any, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    first, last, row = _axis(start_dim, m.ndim), _axis(end_dim, m.ndim), m.shape[1:]
    if first is None or last is None or first > last:
        return None
    return m._view(_with_lengths("reshape", [*row[:first], -1, *row[len(row) + last + 1 :]]))


def _swap(m: Any, _: Any, *axes: Any) -> Any:
    both = [_axis(axis, m.ndim) for axis in axes]
    return m._view(f"swap(a, {both[0]}, {both[1]})") if len(both) == 2 and all(both) else None


def _bounds(key: Any, length: int) -> tuple[int, int] | None:
    if type(key) is int:
        return (key % length, key % length + 1) if -length <= key < length else None
    ends = [0 if key.start is None else key.start, length if key.stop is None else key.stop]
    if key.step not in (None, 1) or not all(isinstance(n, int) for n in ends):
        return None
    start, stop = [operator.index(max(n + length, 0) if n < 0 else min(n, length)) for n in ends]
    return start, max(start, stop)


def _index(m: Any, x: Any, key: Any) -> Any:
    keys = list(key) if isinstance(key, tuple) else [key]
    if x is not m or not all(k is None or k is ... or type(k) in (int, slice) for k in keys):
        return None
    missing = m.ndim - len([k for k in keys if k is not None and k is not ...])
    gaps = [i for i, k in enumerate(keys) if k is ...] or [len(keys)]
    keys[gaps[0] : gaps[0] + 1] = [slice(None)] * missing
    first = keys[0]
    if missing < 0 or len(gaps) > 1 or type(first) is not slice:
        return None
    if first.start not in (None, 0) or first.stop is not None or first.step not in (None, 1):
        return None
    text, axis, lengths = "a", 0, []
    for k in keys[1:]:
        if k is None:
            lengths.append(1)
            continue
        own = m.shape[axis + 1]
        bounds = _bounds(k, own)
        if bounds is None:
            return None
        start, stop = bounds
        text, axis = f"slice({text}, {axis}, {start}, {stop})", axis + 1
        lengths += [stop - start] if type(k) is slice else []
    return m._view(_with_lengths("reshape", lengths).replace("(a", f"({text}", 1))


def _parts(m: Any, at: int, lengths: Sequence[int]) -> tuple[Any, ...]:
    ends = [operator.index(sum(lengths[:i])) for i in range(len(lengths) + 1)]
    return tuple(
        [m._view(f"slice(a, {at}, {ends[i]}, {ends[i + 1]})") for i in range(len(lengths))]
    )


def _split(m: Any, _: Any, size: Any, dim: Any = 0, axis: Any = None) -> Any:
    at = _axis(dim if axis is None else axis, m.ndim)
    whole = m.shape[at] if at else 0
    if not at or not whole or (isinstance(size, int) and size < 1):
        return None
    if not is_torch(m):
        fits = isinstance(size, int) and whole % size == 0
        return list(_parts(m, at, [whole // size] * size)) if fits else None
    lengths = (
        [min(size, whole - i) for i in range(0, whole, size)] if isinstance(size, int) else size
    )
    return _parts(m, at, lengths) if sum(lengths) == whole else None


def _chunk(m: Any, x: Any, chunks: int, dim: Any = 0) -> Any:
    if not _axis(dim, m.ndim) or chunks < 1:
        return None
    return _split(m, x, -(-m.shape[dim] // chunks) if is_torch(m) else chunks, dim)


def _unbind(m: Any, _: Any, dim: Any = 0) -> Any:
    at = _axis(dim, m.ndim)
    return at and tuple([_squeeze(x, x, at) for x in _parts(m, at, [1] * m.shape[at])])


def _joined(name: str) -> Rule:
    def rule(m: Any, tensors: Any, dim: Any = 0, axis: Any = None) -> Any:
        at = _axis(dim if axis is None else axis, m.ndim + (name == "stack"))
        fits = at and len(tensors) <= len(_LETTERS)
        if not fits or any(len(x.shape) != m.ndim or x.shape[0] != m.shape[0] for x in tensors):
            return None
        return m._each(f"{name}({', '.join(_LETTERS[: len(tensors)])}, {at})", tensors, whole=True)

    return rule


def _over(name: str) -> Rule:
    def rule(
        m: Any,
        _: Any,
        dim: Any = None,
        keepdim: bool = False,
        axis: Any = None,
        keepdims: bool = False,
    ) -> Any:
        given = axis if dim is None else dim
        axes = [_axis(one, m.ndim) or 0 for one in _listed((given,))]
        if (
            not isinstance(keepdim, bool)
            or not axes
            or not all(axes)
            or len(set(axes)) < len(axes)
            or m._boolean
        ):
            return None
        text = "a * a" if name == "norm" else "a"
        for at in sorted(axes):
            text = f"{'mean' if name == 'mean' else 'sum'}({text}, {at})"
            text = f"unsqueeze({text}, {at})" if keepdim or keepdims else text
        return m._shaped(f"root({text})" if name == "norm" else text)

    return rule


_sum, _mean, _root_of_squares = _over("sum"), _over("mean"), _over("norm")


def _norm(m: Any, x: Any, p: Any = None, *rest: Any, ord: Any = None, **more: Any) -> Any:
    axes = [value for value in (*rest[:1], more.get("dim"), more.get("axis")) if value is not None]
    named = {key: value for key, value in more.items() if value is not None}
    if (p if ord is None else ord) not in (None, 2, "fro") or not axes or len(_listed(axes)) != 1:
        return None
    return None if "dtype" in named or "out" in named else _root_of_squares(m, x, *rest, **named)


def _cross(m: Any, a: Any, b: Any, dim: Any = None, axis: Any = -1) -> Any:
    at = _axis(axis if dim is None else dim, m.ndim)
    # Without an axis, PyTorch's old function takes the first that has three elements.
    if not at or m.shape[at] != 3 or len(a.shape) != len(b.shape):
        return None
    return m._each(f"swap(cross(swap(a, {at}, -1), swap(b, {at}, -1)), {at}, -1)", (a, b))


def _old_cross(m: Any, a: Any, b: Any, dim: Any = None, axis: Any = -1) -> Any:
    return None if dim is None and is_torch(m) else _cross(m, a, b, dim, axis)


def _matmul(m: Any, x: Any, weight: Any) -> Any:
    if x is not m or m.ndim < 2 or type(weight) is type(m) or len(weight.shape) not in (1, 2):
        return None
    if len(weight.shape) == 2:
        return m._times(weight)
    column = m._times(weight[:, None])
    return None if column is None else column._shaped("sum(a, -1)")


def _linear(m: Any, x: Any, weight: Any, bias: Any = None) -> Any:
    product = (
        _matmul(m, x, weight.T) if len(weight.shape) == 2 and type(weight) is not type(m) else None
    )
    if product is None or bias is None:
        return product
    return product._each("a + b", (product, bias.to(product.dtype)))


def _layer_norm(
    m: Any, x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    if x is not m or m.ndim < 2 or list(normalized_shape) != [m.shape[-1]]:
        return None
    centred = "(a - unsqueeze(mean(a, -1), -1))"
    text = f"{centred} * rsqrt(unsqueeze(mean({centred} ** 2, -1), -1) + d) * b + c"
    made = m._each(text, (x, 1 if weight is None else weight, 0 if bias is None else bias, eps))
    return made if made is None or made._dtype == m._dtype else made.to(m.dtype)


def _fresh(name: str) -> Rule:
    """PyTorch's functions that look only at a tensor's shape, dtype and device."""

    def rule(m: Any, x: Any, *given: Any, **more: Any) -> Any:
        if x is not m or not is_torch(m):
            return None
        like = m._leaves[0].array.new_empty((), dtype=m.dtype).expand(m.shape)
        owner = _frameworks.torch.torch if name.endswith("_like") else _frameworks.torch.Tensor
        return getattr(owner, name)(like, *given, **more)

    return rule


FRESH = (
    *[f"new_{fill}" for fill in ("zeros", "ones", "full", "empty", "tensor")],
    *[f"{fill}_like" for fill in ("zeros", "ones", "full", "empty", "rand", "randn")],
)
#: The rules whose results share their operand's memory in the frameworks.
VIEWS: dict[str, Rule] = {
    "reshape": _reshape,
    "view": _reshape,
    "expand": _expand,
    "broadcast_to": _expand,
    "view_as": lambda m, x, other: _reshape(m, x, tuple(other.shape)),
    "expand_as": lambda m, x, other: _expand(m, x, tuple(other.shape)),
    "unsqueeze": _unsqueeze,
    "expand_dims": _unsqueeze,
    "squeeze": _squeeze,
    "flatten": _flatten,
    "swapaxes": _swap,
    "transpose": lambda m, x, *axes: _swap(m, x, *axes) if is_torch(m) else None,
    "getitem": _index,
    "split": _split,
    "chunk": _chunk,
    "unbind": _unbind,
    "detach": lambda m, _: m._detached(),
}
RULES: dict[str, Rule] = {
    **VIEWS,
    **{name: _fresh(name) for name in FRESH},
    "repeat": _repeat,
    **dict.fromkeys(("cat", "concat", "concatenate"), _joined("cat")),
    "stack": _joined("stack"),
    "sum": _sum,
    "mean": _mean,
    **dict.fromkeys(("norm", "linalg_norm", "linalg_vector_norm", "vector_norm"), _norm),
    "cross": _old_cross,
    "linalg_cross": _cross,
    "matmul": _matmul,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "contiguous": lambda m, _: m,
    **dict.fromkeys(("clone", "copy"), lambda m, _: m._shaped("a")),
}
