"""The entries of a SparseTensor, ordered by row and then by column."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import edgewise as ew
from edgewise._torch.ids import check_range
from edgewise.compat._edges import Edges


class SparseStorage:
    #: PyG reads this cache. There is none.
    _csr2csc = None
    _value: Tensor | None

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: Any = None,
        rowcount: Tensor | None = None,
        colptr: Tensor | None = None,
        colcount: Tensor | None = None,
        csr2csc: Tensor | None = None,
        csc2csr: Tensor | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        """What can be derived is derived again, and indices are always checked."""
        rows, columns = (None, None) if sparse_sizes is None else sparse_sizes
        if col is not None and row is None and rowptr is not None:
            row = ew.Index.from_offsets(rowptr, len(col)).sort()[0]
            rows = len(rowptr) - 1 if rows is None else rows
        if row is None or col is None or row.dim() != 1 or row.shape != col.shape:
            raise ew.ArgumentError("col, and row or rowptr, must give as many entries")
        each = ("row", row, rows), ("col", col, columns)
        found = [check_range(*own, ew.BadIndexError) for own in each]
        sizes = [
            own if given is None else int(given)
            for own, given in zip(found, (rows, columns), strict=True)
        ]
        self.edges, self._value = Edges(col.long(), row.long(), sizes[1], sizes[0]), None
        self.set_value_(value)
        if not is_sorted and (self.keys().diff() < 0).any():
            vars(self).update(vars(self.taking(self.keys().argsort(stable=True))))

    @classmethod
    def of(cls, edges: Edges, value: Tensor | None) -> SparseStorage:
        made = object.__new__(cls)
        made.edges = edges
        return made.set_value_(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseStorage, (self.row(), None, self.col(), self._value, self.sparse_sizes())

    def keys(self) -> Tensor:
        return self.row() * self.edges.num_src + self.col()

    def taking(self, ids: Tensor) -> SparseStorage:
        return self.of(self.edges.some(ids), None if self._value is None else self._value[ids])

    def sparse_sizes(self) -> tuple[int, int]:
        return self.edges.num_dst, self.edges.num_src

    def row(self) -> Tensor:
        return self.edges.dst

    def col(self) -> Tensor:
        return self.edges.src

    def value(self) -> Tensor | None:
        return self._value

    def has_value(self) -> bool:
        return self._value is not None

    def rowptr(self) -> Any:
        return self.edges.by_dst[0]

    def colptr(self) -> Any:
        return self.edges.by_src[0]

    def rowcount(self) -> Any:
        return self.edges.in_degrees

    def colcount(self) -> Any:
        return self.edges.out_degrees

    def csr2csc(self) -> Any:
        return self.edges.by_src[2]

    def csc2csr(self) -> Any:
        return self.csr2csc().argsort()

    def in_order(self, x: Tensor, layout: str | None) -> Tensor:
        """Of a row for each entry in that layout."""
        if layout not in (None, "coo", "csr", "csc"):
            raise ew.ArgumentError(f"layout is {layout!r}, but must be coo, csr or csc")
        return x[self.csc2csr()] if layout == "csc" else x

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        if value is not None and value.shape[:1] != (len(self.edges),):
            raise ew.ArgumentError(
                f"value is {list(value.shape)}, but there are {len(self.edges)} entries"
            )
        self._value = None if value is None else self.in_order(value, layout)
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseStorage:
        return self.of(self.edges, None).set_value_(value, layout)

    def values_or_ones(self, dtype: Any = None) -> Tensor:
        if self._value is not None:
            return self._value
        return torch.ones(len(self.edges), dtype=dtype, device=self.col().device)
