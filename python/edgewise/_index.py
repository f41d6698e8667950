"""Ways to put rows into groups."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgewise import _arrays, _core
from edgewise._dispatch import apply, made
from edgewise._errors import ArgumentError
from edgewise._graph import stored_fields, stored_index
from edgewise._structure import CHECKED, INDEX, OFFSETS, Structure


class Index:
    """An index or a list of offsets, checked and sorted once. It is accepted wherever a raw one is.

    Row i is in group `index[i]`, of `size` groups, or in none if that is `ignore_index`.
    """

    _structure: Structure

    def __init__(self, index: Any, size: int, *, ignore_index: int | None = None) -> None:
        self._check(by_index(index, size, ignore_index))

    @classmethod
    def from_offsets(cls, offsets: Any, num_rows: int | None = None) -> Index:
        """Group g has rows `offsets[g]` to `offsets[g + 1]`.

        Without `num_rows` the last offset is read, which waits for the device.
        """
        offsets = _arrays.as_index(offsets)
        if num_rows is None:
            usable = _arrays.rows_of("offsets", offsets) > 0 and len(offsets.shape) == 1
            num_rows = max(int(offsets[-1]), 0) if usable else 0
        index = object.__new__(cls)
        index._check(by_offsets(offsets, num_rows))
        return index

    def _check(self, raw: Structure) -> None:
        if raw.form == CHECKED:
            raise ArgumentError("this is an Index already")
        home = _arrays.home_of(raw.array)
        wanted = Structure(raw.array, raw.form, raw.sizes, home, raw.ignored)
        self._structure = made(apply(_core.make_index, wanted)[0], CHECKED, raw.sizes, home)

    @property
    def num_rows(self) -> int:
        return self._structure.sizes[0]

    @property
    def num_groups(self) -> int:
        return self._structure.sizes[1]

    @property
    def device(self) -> str:
        return _arrays.describe(self._structure.home)[1]

    def sort(self) -> tuple[Any, Any, Any]:
        """A stable sort: the sorted index, the row that each entry came from, and the offsets.

        Rows in no group come last, as -1.
        """
        groups, rows, offsets = apply(_core.sort_index, self._structure)
        return groups, rows, offsets

    def _raw(self) -> Any:
        groups, rows, _ = self.sort()
        index = np.empty(self.num_rows, np.int32)
        index[_arrays.to_numpy(rows)] = _arrays.to_numpy(groups)
        return index

    def to(self, device: Any) -> Index:
        return _restore_index(
            self._raw(), self.num_groups, _arrays.describe(self._structure.home)[0], device
        )

    def __getstate__(self) -> tuple[Any, ...]:
        framework, device = _arrays.describe(self._structure.home)
        return 2, stored_index(self._raw(), framework), self.num_groups, framework, device

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._structure = _restore_index(*stored_fields(state))._structure

    def __repr__(self) -> str:
        return (
            f"Index(num_rows={self.num_rows}, num_groups={self.num_groups}, device={self.device!r})"
        )


def _restore_index(index: Any, size: int, framework: str, device: Any) -> Index:
    """Pickles of format 1 name this function, and all hold its arguments."""
    padding = -1 if (index < 0).any() else None
    return Index(_arrays.move(index, framework, device), size, ignore_index=padding)


def by_index(index: Any, size: int | None, ignore_index: int | None) -> Structure:
    if isinstance(index, Index):
        if ignore_index is not None:
            raise ArgumentError("ignore_index belongs to a raw index; give it to Index() instead")
        if size is not None and size != index.num_groups:
            raise ArgumentError(f"size is {size}, but the Index has {index.num_groups} groups")
        return index._structure
    if size is None:
        raise ArgumentError("size is required with a raw index")
    index = _arrays.as_index(index)
    sizes = (_arrays.rows_of("index", index), _arrays.as_count("size", size))
    return Structure(index, INDEX, sizes, None, ignore_index)


def by_offsets(offsets: Any, rows: int) -> Structure:
    if isinstance(offsets, Index):
        return offsets._structure
    offsets = _arrays.as_index(offsets)
    bounds = _arrays.rows_of("offsets", offsets)
    return Structure(offsets, OFFSETS, (rows, bounds - 1 if bounds > 0 else 0))
