"""Operations on a SparseTensor, which are also its methods."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import check_range, spans
from edgewise.compat._edges import Edges
from edgewise.compat.torch_scatter import scatter
from edgewise.compat.torch_sparse._storage import SparseStorage
from edgewise.compat.torch_sparse._tensor import SparseTensor, axis_of


def t(src: SparseTensor) -> SparseTensor:
    swapped = SparseStorage.of(src.storage.edges.reversed(), src.storage.value())
    return src.from_storage(swapped.taking(src.storage.csr2csc()))


def coalesced(src: SparseTensor, reduce: str = "sum") -> SparseTensor:
    _, places, counts = src.storage.keys().unique_consecutive(
        return_inverse=True, return_counts=True
    )
    value = src.storage.value()
    merged = None if value is None else scatter(value, places, 0, None, len(counts), reduce)
    return src.from_storage(
        SparseStorage.of(src.storage.edges.some(counts.cumsum(0) - counts), merged)
    )


def is_coalesced(src: SparseTensor) -> bool:
    return bool(src.storage.keys().diff().all())


def _joined(parts: Sequence[tuple[Tensor, Tensor, Any]], sizes: Any) -> SparseTensor:
    """It has values only if all parts have."""
    rows, columns, values = zip(*parts, strict=True)
    value = None if any(x is None for x in values) else torch.cat(values)
    return SparseTensor(torch.cat(rows), None, torch.cat(columns), value, sizes)


def to_symmetric(src: SparseTensor, reduce: str = "sum") -> SparseTensor:
    row, col, value = src.coo()
    return coalesced(
        _joined([(row, col, value), (col, row, value)], [max(src.sparse_sizes())] * 2), reduce
    )


def is_symmetric(src: SparseTensor) -> bool:
    return src == t(src)


def cat(tensors: Sequence[SparseTensor], dim: Any) -> SparseTensor:
    """Along both of the first two axes, it makes a diagonal of blocks."""
    axes = {axis_of(tensors[0], n) for n in ([dim] if isinstance(dim, int) else dim)}
    if max(axes) > 1:
        return tensors[0].set_value(torch.cat([x.coo()[2] for x in tensors], max(axes) - 1))
    parts, sizes = [], [0, 0]
    for own in tensors:
        row, col, value = own.coo()
        parts.append((row + sizes[0] * (0 in axes), col + sizes[1] * (1 in axes), value))
        sizes = [(operator.add if n in axes else max)(sizes[n], own.size(n)) for n in (0, 1)]
    return _joined(parts, sizes)


# ---- Products and sums ----


def matmul(src: SparseTensor, other: Any, reduce: str = "sum") -> Any:
    """Axes before the last two of a dense `other` are a batch."""
    how: Any = "sum" if reduce == "add" else reduce
    graph, value = src.storage.edges.graph, src.storage.value()
    if isinstance(other, SparseTensor):
        if how != "sum":
            raise ew.ArgumentError(f"reduce={reduce!r} is not served between sparse matrices")
        product, values = ew.spgemm(graph, other.storage.edges.graph, value, other.storage.value())
        like = other.storage.value() if value is None else value
        return src.from_storage(
            SparseStorage.of(Edges.of(product), None if like is None else values.to(like.dtype))
        )
    if not other.is_floating_point():
        row, col, _ = src.coo()
        terms = other.index_select(-2, col) * src.storage.values_or_ones().to(other.dtype)[:, None]
        return scatter(terms, row, -2, None, src.size(0), how)
    weight = None if value is None else value.to(other.dtype).view(-1, *[1] * (other.dim() - 1))
    return ew.spmm(graph, other.movedim(-2, 0), weight, reduce=how).movedim(0, -2).contiguous()


def reduction(src: SparseTensor, dim: int | None = None, reduce: str = "sum") -> Any:
    value = src.storage.values_or_ones()
    whole = getattr(value, f"a{reduce}" if reduce in ("min", "max") else reduce)
    if dim is None or (axis := axis_of(src, dim)) > 1:
        return whole() if dim is None else whole(axis - 1)
    return scatter(value, src.coo()[1 - axis], 0, None, src.size(1 - axis), reduce)


def _by_entry(src: SparseTensor, other: Tensor) -> Tensor:
    if other.shape[:2] == (src.size(0), 1):
        return other[:, 0][src.storage.row()]
    if other.shape[:2] == (1, src.size(1)):
        return other[0][src.storage.col()]
    rows, columns = src.sparse_sizes()
    raise ew.ArgumentError(
        f"other is {list(other.shape)}, but must start with [{rows}, 1] or [1, {columns}]"
    )


def _combined(function: Any, src: SparseTensor, other: Tensor, layout: str | None) -> SparseTensor:
    value, other = src.storage.value(), src.storage.in_order(other, layout)
    return src.set_value(
        function(other, 1) if value is None else function(value, other.to(value.dtype))
    )


def mul_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return _combined(operator.mul, src, other, layout)


def add_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return _combined(operator.add, src, other, layout)


def _larger(a: SparseTensor, b: SparseTensor) -> Any:
    return [*map(max, a.sparse_sizes(), b.sparse_sizes())]


def add(src: SparseTensor, other: Any) -> SparseTensor:
    if isinstance(other, Tensor):
        return add_nnz(src, _by_entry(src, other))
    return coalesced(_joined([src.coo(), other.coo()], _larger(src, other)))


def in_place(operation: Any) -> Any:
    def change(src: SparseTensor, *given: Any, **more: Any) -> SparseTensor:
        src.storage = operation(src, *given, **more).storage
        return src

    return change


def mul(src: SparseTensor, other: Any) -> SparseTensor:
    if isinstance(other, Tensor):
        return mul_nnz(src, _by_entry(src, other))
    a, b = (coalesced(x.sparse_resize(_larger(src, other))) for x in (src, other))
    firsts, counts = b.storage.edges.by_pair.find(a.storage.col(), a.storage.row())
    places = b.storage.edges.by_pair.ids[firsts[counts > 0]]
    return mul_nnz(masked_select_nnz(a, counts > 0), b.storage.values_or_ones()[places])


# ---- Diagonals ----


def remove_diag(src: SparseTensor, k: int = 0) -> SparseTensor:
    return masked_select_nnz(src, src.storage.row() + k != src.storage.col())


def _diagonal(src: SparseTensor, k: int) -> Tensor:
    first = max(-k, 0)
    return torch.arange(first, max(min(src.size(0), src.size(1) - k), first), device=src.device())


def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    """A matrix without values gets none."""
    rows, rest = _diagonal(src, k), remove_diag(src, k).coo()
    if rest[2] is not None:
        shape = len(rows), *rest[2].shape[1:]
        values = (
            rest[2].new_ones(shape) if values is None else values.to(rest[2].dtype).expand(shape)
        )
    return _joined([rest, (rows, rows + k, values)], src.sparse_sizes())


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    return set_diag(src, torch.tensor(fill_value, dtype=src.dtype(), device=src.device()), k)


def get_diag(src: SparseTensor) -> Tensor:
    row, col, _ = src.coo()
    value = src.storage.values_or_ones()[row == col]
    return scatter(value, row[row == col], 0, None, min(src.sparse_sizes()))


# ---- Parts ----


def index_select_nnz(src: SparseTensor, idx: Tensor, layout: str | None = None) -> SparseTensor:
    check_range("idx", idx, src.nnz(), ew.BadIndexError)
    return src.from_storage(
        src.storage.taking((src.storage.csr2csc()[idx] if layout == "csc" else idx).sort()[0])
    )


def masked_select_nnz(src: SparseTensor, mask: Tensor, layout: str | None = None) -> SparseTensor:
    return src.from_storage(src.storage.taking(src.storage.in_order(mask, layout)))


def index_select(src: SparseTensor, dim: int, idx: Tensor) -> SparseTensor:
    axis, idx = axis_of(src, dim), idx.to(src.device(), torch.int64)
    check_range("idx", idx, src.size(axis), ew.BadIndexError)
    if axis > 1:
        return src.set_value(src.coo()[2].index_select(axis - 1, idx))
    if axis == 1:
        return t(index_select(t(src), 0, idx))
    offsets, col, value = src.csr()
    counts = offsets[idx + 1] - offsets[idx]
    ids = spans(offsets[idx], counts)
    edges = Edges(col[ids], torch.repeat_interleave(counts), src.size(1), len(idx))
    return src.from_storage(SparseStorage.of(edges, None if value is None else value[ids]))


def masked_select(src: SparseTensor, dim: int, mask: Tensor) -> SparseTensor:
    if mask.shape != (src.size(dim),):
        raise ew.ArgumentError(f"mask is {list(mask.shape)}, but the axis has {src.size(dim)}")
    return index_select(src, dim, mask.nonzero().flatten())


def narrow(src: SparseTensor, dim: int, start: int, length: int) -> SparseTensor:
    start += src.size(dim) * (start < 0)
    return index_select(src, dim, torch.arange(start, start + length))


def select(src: SparseTensor, dim: int, idx: int) -> SparseTensor:
    return narrow(src, dim, idx, 1)


def permute(src: SparseTensor, perm: Tensor) -> SparseTensor:
    return index_select(index_select(src, 0, perm), 1, perm)


def subscripted(src: SparseTensor, key: Any) -> SparseTensor:
    """Each item chooses along one axis, which stays."""
    items = [*key] if isinstance(key, tuple) else [key]
    for n in [n for n, item in enumerate(items) if item is ...][:1]:
        items[n : n + 1] = [slice(None)] * (src.dim() - len(items) + 1)
    for axis, item in enumerate(items):
        if isinstance(item, slice):
            span = item.indices(src.size(axis))
            is_whole = span == (0, src.size(axis), 1)
            src = src if is_whole else index_select(src, axis, torch.as_tensor(range(*span)))
            continue
        ids = torch.as_tensor(item).reshape(-1)
        if ids.dtype == torch.bool:
            src = masked_select(src, axis, ids)
        else:
            src = index_select(src, axis, ids + src.size(axis) * (ids < 0))
    return src
