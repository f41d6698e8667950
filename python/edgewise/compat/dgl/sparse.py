"""dgl.sparse. A matrix's columns are the sources of its graph, and its rows the destinations."""

from __future__ import annotations

import functools
import numbers
import operator
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import check_range, pair_keys, pairs_of
from edgewise._torch.private import raw_entries
from edgewise.compat._edges import Edges
from edgewise.compat.dgl._base import DGLError, one_of, per_row
from edgewise.compat.dgl._convert import expanded
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.ops import REDUCERS

Shape = tuple[int, int] | None


class SparseMatrix:
    def __init__(self, edges: Edges, val: Tensor, is_diagonal: bool = False) -> None:
        if val.shape[:1] != (len(edges),) or val.dim() > 2:
            raise DGLError(
                f"val is {list(val.shape)}, but must be [{len(edges)}] or [{len(edges)}, D]"
            )
        self._edges, self.val, self._diagonal = edges, val, is_diagonal

    def __reduce__(self) -> tuple[Any, ...]:
        return from_coo, (self.row, self.col, self.val, self.shape)

    def __repr__(self) -> str:
        sizes = f"shape={self.shape}, nnz={self.nnz}"
        return f"SparseMatrix(indices={self.indices()}, values={self.val}, {sizes})"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"SparseMatrix.{name} is not served by Edgewise's stand-in")

    row = property(lambda self: self._edges.dst)
    col = property(lambda self: self._edges.src)
    shape = property(lambda self: (self._edges.num_dst, self._edges.num_src))
    nnz = property(lambda self: len(self._edges))
    dtype = property(lambda self: self.val.dtype)
    device = property(lambda self: self.val.device)
    T = property(lambda self: self.transpose())

    def coo(self) -> tuple[Tensor, Tensor]:
        return self.row, self.col

    def indices(self) -> Tensor:
        return torch.stack(self.coo())

    def csr(self) -> Any:
        return tuple([x.clone() for x in self._edges.by_dst])

    def csc(self) -> Any:
        return tuple([x.clone() for x in self._edges.by_src])

    def to_dense(self) -> Tensor:
        zeros = self.val.new_zeros(*self.shape, *self.val.shape[1:])
        return zeros.index_put(self.coo(), self.val, accumulate=True)

    def transpose(self) -> SparseMatrix:
        return SparseMatrix(self._edges.reversed(), self.val, self._diagonal)

    t = transpose

    def to(self, device: Any = None, dtype: Any = None) -> SparseMatrix:
        val = self.val.to(device, dtype)
        return SparseMatrix(self._edges.to(val.device), val, self._diagonal)

    def is_diag(self) -> bool:
        return self._diagonal

    def inv(self) -> SparseMatrix:
        if not self._diagonal or self.shape[0] != self.shape[1]:
            raise DGLError("only a square diagonal matrix can be inverted")
        return val_like(self, 1 / self.val)

    def has_duplicate(self) -> bool:
        return not self._edges.by_pair.keys.diff().all()

    def coalesce(self) -> SparseMatrix:
        keys, places = _keys(self).unique(return_inverse=True)
        val = self.val.new_zeros(len(keys), *self.val.shape[1:])
        summed = (
            ew.scatter(self.val, places, len(keys))
            if val.is_floating_point()
            else val.index_add(0, places, self.val)
        )
        return _of_keys(keys, summed, self.shape)

    def __matmul__(self, other: Any) -> Any:
        return matmul(self, other)


def _keys(A: SparseMatrix) -> Tensor:
    return pair_keys(A.row, A.col)


def _of_keys(keys: Tensor, val: Tensor, shape: tuple[int, int]) -> SparseMatrix:
    row, col = pairs_of(keys)
    return SparseMatrix(Edges(col, row, shape[1], shape[0]), val)


def from_coo(
    row: Tensor, col: Tensor, val: Tensor | None = None, shape: Shape = None
) -> SparseMatrix:
    if row.dim() != 1 or row.shape != col.shape:
        raise DGLError(
            f"row and col are {list(row.shape)} and {list(col.shape)}, not equal vectors"
        )
    limits: Any = shape or (None, None)
    found = [
        check_range(*own, DGLError) for own in zip(("row", "col"), (row, col), limits, strict=True)
    ]
    rows, columns = shape or found
    val = torch.ones(len(row), device=row.device) if val is None else val
    return SparseMatrix(Edges(col, row, columns, rows), val)


def spmatrix(indices: Tensor, val: Tensor | None = None, shape: Shape = None) -> SparseMatrix:
    row, col = indices
    return from_coo(row, col, val, shape)


def from_csr(
    indptr: Tensor, indices: Tensor, val: Tensor | None = None, shape: Shape = None
) -> SparseMatrix:
    shape = shape or (len(indptr) - 1, check_range("indices", indices, None, DGLError))
    return from_coo(*expanded(indptr, indices, indices[:0]), val, shape)


def from_csc(
    indptr: Tensor, indices: Tensor, val: Tensor | None = None, shape: Shape = None
) -> SparseMatrix:
    return from_csr(indptr, indices, val, shape and (shape[1], shape[0])).transpose()


def from_torch_sparse(torch_sparse_tensor: Tensor) -> SparseMatrix:
    """The entries keep their order."""
    x, shape = torch_sparse_tensor, (torch_sparse_tensor.shape[0], torch_sparse_tensor.shape[1])
    if x.layout == torch.sparse_csr:
        return from_csr(x.crow_indices(), x.col_indices(), x.values(), shape)
    if x.layout == torch.sparse_csc:
        return from_csc(x.ccol_indices(), x.row_indices(), x.values(), shape)
    if not x.is_sparse:
        raise DGLError(f"the tensor is {x.layout}, but must be COO, CSR or CSC")
    A = spmatrix(*raw_entries(x), shape)
    if x.requires_grad and A.has_duplicate():
        raise DGLError("the tensor needs a gradient and has an entry twice; coalesce it first")
    return (
        val_like(A, x.coalesce().values()[_keys(A).argsort().argsort()]) if x.requires_grad else A
    )


def to_torch_sparse_coo(spmat: SparseMatrix) -> Tensor:
    return torch.sparse_coo_tensor(spmat.indices(), spmat.val, (*spmat.shape, *spmat.val.shape[1:]))


def to_torch_sparse_csr(spmat: SparseMatrix) -> Tensor:
    return to_torch_sparse_coo(spmat).to_sparse_csr()


def val_like(mat: SparseMatrix, val: Tensor) -> SparseMatrix:
    return SparseMatrix(mat._edges, val, mat._diagonal)


def diag(val: Tensor, shape: Shape = None) -> SparseMatrix:
    rows, columns = shape or (len(val), len(val))
    ids = torch.arange(min(rows, columns), device=val.device)
    return SparseMatrix(Edges(ids, ids, columns, rows), val, True)


def identity(
    shape: tuple[int, int], d: int | None = None, dtype: Any = None, device: Any = None
) -> SparseMatrix:
    return diag(torch.ones(min(shape), *[d] if d else [], dtype=dtype, device=device), shape)


def adj(g: DGLGraph, etype: Any = None, eweight_name: str | None = None) -> SparseMatrix:
    """Its rows are the graph's sources."""
    edges, data = g._edges_of(etype), g._edge_frames[g.get_etype_id(etype)]
    val = torch.ones(len(edges), device=g.device) if eweight_name is None else data[eweight_name]
    return SparseMatrix(edges.reversed(), val)


# ---- Products ----


def spmm(A: SparseMatrix, X: Tensor) -> Any:
    """With values of [nnz, B], X is [columns, K, B]."""
    if A.val.dim() == 1:
        return ew.spmm(A._edges.graph, X, per_row(A.val, X))
    return ew.spmm(A._edges.graph, X.transpose(1, 2), A.val[..., None]).transpose(1, 2).contiguous()


def sddmm(A: SparseMatrix, X1: Tensor, X2: Tensor) -> SparseMatrix:
    """X1 is [rows, K] and X2 [K, columns], perhaps with a last axis of B."""
    left, right = (
        (X1[:, None], X2[:, None]) if X1.dim() == X2.dim() == 1 else (X1, X2.transpose(0, 1))
    )
    dots = ew.sddmm(A._edges.graph, x_dst=left.movedim(1, -1), x_src=right.movedim(1, -1))
    return val_like(A, dots * (A.val if A.val.dim() == dots.dim() else A.val[:, None]))


bspmm, bsddmm = spmm, sddmm


def spspmm(A: SparseMatrix, B: SparseMatrix) -> SparseMatrix:
    """A product with a square diagonal matrix keeps the other's entries in their order."""
    if A.shape[1] != B.shape[0]:
        raise DGLError(f"the shapes {A.shape} and {B.shape} do not multiply")
    if A._diagonal and A.shape[0] == A.shape[1]:
        return val_like(B, ew.gather(A.val, B.row) * B.val)
    if B._diagonal and B.shape[0] == B.shape[1]:
        return val_like(A, A.val * ew.gather(B.val, A.col))
    product, val = ew.spgemm(A._edges.graph, B._edges.graph, A.val, B.val)
    return SparseMatrix(Edges.of(product), val)


def matmul(A: Any, B: Any) -> Any:
    if isinstance(A, Tensor):
        return A @ B if isinstance(B, Tensor) else spmm(B.T, A.T).T
    return spmm(A, B) if isinstance(B, Tensor) else spspmm(A, B)


# ---- Along rows and columns ----


def softmax(input: SparseMatrix, dim: int = 1) -> SparseMatrix:
    by: Any = "dst" if one_of("dim", dim, 0, 1) else "src"
    return val_like(input, ew.edge_softmax(input._edges.graph, input.val, by=by))


def reduce(input: SparseMatrix, dim: int | None = None, rtype: str = "sum") -> Any:
    how: Any = one_of("rtype", rtype, "sum", "smean", "smax", "smin", "sprod")
    how = how if how == "sum" else how[1:]
    if one_of("dim", dim, None, 0, 1) is None:
        return getattr(input.val, f"a{how}" if how in ("max", "min") else how)(0)
    edges = input._edges if dim else input._edges.reversed()
    if how in REDUCERS:
        return ew.spmm(edges.graph, None, input.val, reduce=how)
    zeros = input.val.new_zeros(edges.num_dst, *input.val.shape[1:])
    index = per_row(edges.dst.long(), input.val).expand_as(input.val)
    return zeros.scatter_reduce(0, index, input.val, "prod", include_self=False)


def sp_broadcast_v(A: SparseMatrix, v: Tensor, op: str) -> SparseMatrix:
    """v is [rows, 1], [1, columns] or [columns]."""
    function = getattr(operator, one_of("op", op, "add", "sub", "mul", "truediv"))
    is_of_rows = v.shape == (A.shape[0], 1)
    if not is_of_rows and v.shape not in ((A.shape[1],), (1, A.shape[1])):
        raise DGLError(f"v is {list(v.shape)}, which does not broadcast to {A.shape}")
    return val_like(A, function(A.val, ew.gather(v.flatten(), A.row if is_of_rows else A.col)))


# ---- Elements ----


def _is_number(x: Any) -> bool:
    return isinstance(x, numbers.Number) or (isinstance(x, Tensor) and x.dim() == 0)


def _are_alike(A: SparseMatrix, B: Any) -> bool:
    """Whether they have their entries in the same order."""
    if not isinstance(B, SparseMatrix) or A.shape != B.shape:
        raise DGLError(f"the other operand must be a sparse matrix of shape {A.shape}")
    return A._diagonal and B._diagonal


def add(A: SparseMatrix, B: SparseMatrix) -> SparseMatrix:
    if _are_alike(A, B):
        return val_like(A, A.val + B.val)
    return _of_keys(torch.cat([_keys(A), _keys(B)]), torch.cat([A.val, B.val]), A.shape).coalesce()


def neg(A: SparseMatrix) -> SparseMatrix:
    return val_like(A, -A.val)


def sub(A: SparseMatrix, B: SparseMatrix) -> SparseMatrix:
    return add(A, -B)  # type: ignore[operator]


def _matched(A: SparseMatrix, B: SparseMatrix) -> tuple[Tensor, Tensor]:
    """Which of A's entries B has, and where."""
    if A.has_duplicate() or B.has_duplicate():
        raise DGLError("a matrix has an entry twice; coalesce it first")
    firsts, counts = B._edges.by_pair.find(A.col, A.row)
    return counts > 0, B._edges.by_pair.ids[firsts[counts > 0]]


def mul(A: Any, B: Any) -> SparseMatrix:
    A, B = (B, A) if _is_number(A) else (A, B)
    if _is_number(B) or _are_alike(A, B):
        return val_like(A, A.val * (B if _is_number(B) else B.val))
    is_shared, places = _matched(A, B)
    return SparseMatrix(A._edges.some(is_shared), A.val[is_shared] * B.val[places]).coalesce()


def div(A: SparseMatrix, B: Any) -> SparseMatrix:
    if _is_number(B) or _are_alike(A, B):
        return val_like(A, A.val / (B if _is_number(B) else B.val))
    _, places = _matched(A, B)
    if not len(places) == A.nnz == B.nnz:
        raise DGLError("to be divided, two matrices must have the same entries")
    return val_like(A, A.val / B.val[places])


def power(A: SparseMatrix, scalar: Any) -> SparseMatrix:
    return val_like(A, A.val**scalar)


for _name in ("add", "sub", "mul", "div"):
    _op = "truediv" if _name == "div" else _name
    globals()[f"sp_{_name}_v"] = functools.partial(sp_broadcast_v, op=_op)
    setattr(SparseMatrix, f"__{_op}__", globals()[_name])
for _name in ("sum", "smean", "smax", "smin", "sprod"):
    globals()[_name] = functools.partial(reduce, rtype=_name)
    setattr(SparseMatrix, _name, functools.partialmethod(reduce, rtype=_name))
for _name, _dtype in (
    ("float", torch.float32),
    ("double", torch.float64),
    ("int", torch.int32),
    ("long", torch.int64),
):
    setattr(SparseMatrix, _name, functools.partialmethod(SparseMatrix.to, dtype=_dtype))
for _name in ("cpu", "cuda"):
    setattr(SparseMatrix, _name, functools.partialmethod(SparseMatrix.to, _name))
for _name, _own in {
    "__rmul__": mul,
    "__neg__": neg,
    "neg": neg,
    "__pow__": power,
    "softmax": softmax,
    "reduce": reduce,
}.items():
    setattr(SparseMatrix, _name, _own)
