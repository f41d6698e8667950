"""SparseTensor: its construction, sizes and formats. The package adds the operations."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise.compat.torch_sparse._storage import SparseStorage


class SparseTensor:
    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: Any = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        self.storage = SparseStorage(row, rowptr, col, value, sparse_sizes, is_sorted=is_sorted)

    @classmethod
    def from_storage(cls, storage: SparseStorage) -> SparseTensor:
        made = object.__new__(SparseTensor)
        made.storage = storage
        return made

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        sparse_sizes: Any = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> SparseTensor:
        return cls(edge_index[0], None, edge_index[1], edge_attr, sparse_sizes, is_sorted)

    @classmethod
    def from_dense(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        row, col = (mat if mat.dim() == 2 else mat.flatten(2).any(2)).nonzero().T
        return cls(row, None, col, mat[row, col] if has_value else None, mat.shape[:2], True)

    @classmethod
    def from_torch_sparse_coo_tensor(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        mat = mat.to_sparse_coo().coalesce()
        return cls.from_edge_index(
            mat.indices(), mat.values() if has_value else None, mat.shape[:2]
        )

    from_torch_sparse_csr_tensor = from_torch_sparse_coo_tensor

    @classmethod
    def from_scipy(cls, mat: Any, has_value: bool = True) -> SparseTensor:
        own = mat.tocoo()
        value = torch.tensor(own.data) if has_value else None
        return cls(torch.tensor(own.row), None, torch.tensor(own.col), value, own.shape)

    @classmethod
    def eye(
        cls,
        M: int,
        N: int | None = None,
        has_value: bool = True,
        dtype: Any = None,
        device: Any = None,
        fill_cache: bool = False,
    ) -> SparseTensor:
        sizes = M, M if N is None else N
        ids = torch.arange(min(sizes), device=device)
        value = torch.ones(len(ids), dtype=dtype, device=device) if has_value else None
        return cls(ids, None, ids, value, sizes, True)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"SparseTensor.{name} is not served by Edgewise's stand-in")

    def __repr__(self) -> str:
        row, col, value = self.coo()
        values = "" if value is None else f"val={value}, "
        sizes = f"size={tuple(self.sizes())}, nnz={self.nnz()}"
        return f"SparseTensor(row={row}, col={col}, {values}{sizes})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SparseTensor) or self.sizes() != other.sizes():
            return False
        each = zip(self.coo(), other.coo(), strict=True)
        return all(a is b if a is None or b is None else torch.equal(a, b) for a, b in each)

    __hash__ = object.__hash__

    # ---- Sizes ----

    def sparse_sizes(self) -> tuple[int, int]:
        return self.storage.sparse_sizes()

    def sparse_size(self, dim: int) -> int:
        return self.sparse_sizes()[dim]

    def sizes(self) -> list[int]:
        return (
            [*self.sparse_sizes(), *self.storage.values_or_ones().shape[1:]]
            if self.has_value()
            else [*self.sparse_sizes()]
        )

    def size(self, dim: int) -> int:
        return self.sizes()[dim]

    def dim(self) -> int:
        return len(self.sizes())

    def nnz(self) -> int:
        return len(self.storage.edges)

    def numel(self) -> int:
        return self.nnz() * math.prod(self.sizes()[2:])

    def density(self) -> float:
        return self.nnz() / max(math.prod(self.sparse_sizes()), 1)

    def sparsity(self) -> float:
        return 1 - self.density()

    def is_quadratic(self) -> bool:
        return self.sparse_size(0) == self.sparse_size(1)

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> SparseTensor:
        row, col, value = self.coo()
        return SparseTensor(row, None, col, value, sparse_sizes, True)

    # ---- Formats ----

    def coo(self) -> tuple[Tensor, Tensor, Any]:
        return self.storage.row(), self.storage.col(), self.storage.value()

    def csr(self) -> tuple[Tensor, Tensor, Any]:
        return self.storage.rowptr(), self.storage.col(), self.storage.value()

    def csc(self) -> tuple[Tensor, Tensor, Any]:
        row, _, value = self.coo()
        order = self.storage.csr2csc()
        return self.storage.colptr(), row[order], None if value is None else value[order]

    def to_dense(self, dtype: Any = None) -> Tensor:
        value = self.storage.values_or_ones(dtype)
        return value.new_zeros(self.sizes()).index_put(self.coo()[:2], value, accumulate=True)

    def to_torch_sparse_coo_tensor(self, dtype: Any = None) -> Tensor:
        index = torch.stack(self.coo()[:2])
        return torch.sparse_coo_tensor(index, self.storage.values_or_ones(dtype), self.sizes())

    def to_torch_sparse_csr_tensor(self, dtype: Any = None) -> Tensor:
        return torch.sparse_csr_tensor(
            *self.csr()[:2], self.storage.values_or_ones(dtype), self.sizes()
        )

    def to_scipy(self, layout: str | None = None, dtype: Any = None) -> Any:
        from scipy.sparse import coo_matrix

        parts = self.storage.values_or_ones(dtype), *self.coo()[:2]
        value, row, col = (x.detach().cpu().numpy() for x in parts)
        return coo_matrix((value, (row, col)), self.sparse_sizes()).asformat(layout or "coo")

    # ---- Values and places ----

    def has_value(self) -> bool:
        return self.storage.has_value()

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseTensor:
        return self.from_storage(self.storage.set_value(value, layout))

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseTensor:
        self.storage = self.storage.set_value(value, layout)
        return self

    def fill_value(self, fill_value: float, dtype: Any = None) -> SparseTensor:
        return self.copy().fill_value_(fill_value, dtype)

    def fill_value_(self, fill_value: float, dtype: Any = None) -> SparseTensor:
        return self.set_value_(
            torch.full((self.nnz(),), fill_value, dtype=dtype, device=self.device())
        )

    def _changed(self, function: Any) -> SparseTensor:
        value = self.storage.value()
        return self.set_value(None if value is None else function(value))

    def copy(self) -> SparseTensor:
        return self._changed(lambda x: x)

    def clone(self) -> SparseTensor:
        return self._changed(Tensor.clone)

    def detach(self) -> SparseTensor:
        return self._changed(Tensor.detach)

    def requires_grad(self) -> bool:
        return self.has_value() and self.storage.values_or_ones().requires_grad

    def requires_grad_(self, requires_grad: bool = True, dtype: Any = None) -> SparseTensor:
        if requires_grad or self.has_value():
            self.set_value_(self.storage.values_or_ones(dtype).requires_grad_(requires_grad))
        return self

    def fill_cache_(self) -> SparseTensor:
        self.storage.edges.graph.prepare()
        return self

    def device(self) -> torch.device:
        return self.storage.col().device

    def dtype(self) -> torch.dtype:
        return self.storage.values_or_ones().dtype if self.has_value() else torch.float32

    def is_cuda(self) -> bool:
        return self.storage.col().is_cuda

    def is_floating_point(self) -> bool:
        return self.dtype().is_floating_point

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        like = torch.empty(0, dtype=self.dtype(), device=self.device()).to(*args, **kwargs)
        value = self.storage.value()
        edges = self.storage.edges.to(like.device)
        return self.from_storage(SparseStorage.of(edges, None if value is None else value.to(like)))

    def cpu(self) -> SparseTensor:
        return self.to("cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> SparseTensor:
        return self.to("cuda" if device is None else device)

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> SparseTensor:
        return self.to(tensor.dtype)


def axis_of(src: SparseTensor, dim: int) -> int:
    if not -src.dim() <= dim < src.dim():
        raise ew.ArgumentError(f"dim is {dim}, but the matrix has {src.dim()} axes")
    return dim % src.dim()
