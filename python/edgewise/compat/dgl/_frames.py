"""The features of the nodes or the edges of one type, and the views that DGL has of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import edgewise as ew
from edgewise.compat.dgl._base import DGLError


class Scheme(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


class Rows:
    """Some rows of a tensor on some device, which are fetched when they are first read."""

    def __init__(self, source: Any, index: Tensor, device: torch.device) -> None:
        self.source, self.index, self.device = source, index, device
        self.values: Tensor | None = None

    def fetched(self) -> Tensor:
        if self.values is None:
            self.values = self.source.index_select(0, self.index).to(self.device)
            self.source = None
        return self.values


class _View(MutableMapping[str, Any]):
    def __repr__(self) -> str:
        return repr(dict(self))


class Frame(_View):
    def __init__(self, count: int, device: torch.device, columns: Any = ()) -> None:
        self.count, self.device = count, device
        self.columns: dict[str, Any] = dict(columns)

    def __getitem__(self, name: str) -> Tensor:
        column: Tensor | Rows = self.columns[name]
        return column.fetched() if isinstance(column, Rows) else column

    def __setitem__(self, name: str, values: Any) -> None:
        self.columns[name] = _checked(name, values, self.count, self.device)

    def __delitem__(self, name: str) -> None:
        del self.columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter([*self.columns])

    def __len__(self) -> int:
        return len(self.columns)

    def schemes(self) -> dict[str, Scheme]:
        return {name: Scheme(tuple(x.shape[1:]), x.dtype) for name, x in self.items()}

    def copy(self, is_wanted: bool = True) -> Frame:
        return Frame(self.count, self.device, self.columns if is_wanted else ())

    def unread(self, name: str) -> Rows | None:
        column = self.columns[name]
        return column if isinstance(column, Rows) and column.values is None else None

    def rows(self, ids: Tensor, **more: Tensor) -> Frame:
        made = Frame(len(ids), self.device)
        composed: dict[int, Tensor] = {}
        for name in self.columns:
            if (rows := self.unread(name)) is None:
                made.columns[name] = Rows(self[name], ids, self.device)
                continue
            if id(rows.index) not in composed:
                composed[id(rows.index)] = rows.index[ids.to(rows.index.device)]
            made.columns[name] = Rows(rows.source, composed[id(rows.index)], self.device)
        made.columns |= more
        return made

    def to(self, device: torch.device, **more: Any) -> Frame:
        made = Frame(self.count, device)
        for name in self.columns:
            rows = self.unread(name)
            made.columns[name] = (
                Rows(rows.source, rows.index, device) if rows else self[name].to(device, **more)
            )
        return made

    def extended(self, count: int, given: Mapping[str, Tensor] | None) -> Frame:
        """What the old or the new rows lack is 0."""
        added = Frame(count, self.device)
        added.update(given or {})
        made = Frame(self.count + count, self.device)
        for name in dict.fromkeys([*self, *added]):
            like = self[name] if name in self else added[name]
            made[name] = torch.cat([own.get_or_zeros(name, like) for own in (self, added)])
        return made

    def get_or_zeros(self, name: str, like: Tensor) -> Tensor:
        return self[name] if name in self else like.new_zeros(self.count, *like.shape[1:])

    def write(self, ids: Tensor | None, given: Mapping[str, Any]) -> None:
        """Into those rows of copies, or as all rows."""
        for name, values in given.items():
            if ids is not None:
                values = _checked(name, values, len(ids), self.device)
                values = self.get_or_zeros(name, values).index_copy(0, ids, values)
            self[name] = values


def _checked(name: str, given: Any, count: int, device: torch.device) -> Tensor:
    values = ew.evaluate(given)
    if not isinstance(values, Tensor):
        raise DGLError(f"feature {name!r} is {type(values).__name__}, but must be a tensor")
    if values.shape[:1] != (count,):
        raise DGLError(f"feature {name!r} has shape {list(values.shape)}, but needs {count} rows")
    if values.device != device:
        raise DGLError(f"feature {name!r} is on {values.device}, but the graph on {device}")
    return values


def concatenated(frames: Sequence[Frame], names: Any = None, what: str = "graph") -> Frame:
    """Those without rows need not have the features."""
    filled = [(n, x) for n, x in enumerate(frames) if x.count] or [(0, frames[0])]
    first = filled[0][1]
    made = Frame(sum([x.count for x in frames]), first.device)
    for n, own in filled:
        has = own.columns.keys()
        if has != first.columns.keys() if names is None else not has >= {*names}:
            raise DGLError(f"{what} {n} has the features {[*has]}, but needs {[*(names or first)]}")
    for name in first if names is None else names:
        parts = [own[name] for _, own in filled]
        if len({(x.shape[1:], x.dtype) for x in parts}) > 1:
            raise DGLError(f"feature {name!r} differs in shape or dtype from one {what} to another")
        made.columns[name] = torch.cat(parts)
    return made


class Part(_View):
    """Some rows of a frame, to read and write."""

    def __init__(self, frame: Frame, ids: Tensor) -> None:
        self._frame, self._ids = frame, ids

    def __getitem__(self, name: str) -> Tensor:
        return self._frame[name][self._ids]

    def __setitem__(self, name: str, values: Tensor) -> None:
        self._frame.write(self._ids, {name: values})

    def __delitem__(self, name: str) -> None:
        raise DGLError(f"feature {name!r} can be deleted from all rows only")

    def __iter__(self) -> Iterator[str]:
        return iter(self._frame)

    def __len__(self) -> int:
        return len(self._frame)


class ByType(_View):
    """Of several types: each feature is a dictionary by type."""

    def __init__(self, frames: dict[Any, Frame], resolve: Any) -> None:
        self._frames, self._resolve = frames, resolve

    def __getitem__(self, name: str) -> dict[Any, Tensor]:
        return {kind: own[name] for kind, own in self._frames.items() if name in own}

    def __setitem__(self, name: str, values: Any) -> None:
        if not isinstance(values, Mapping):
            raise DGLError(f"the graph has several types, so {name!r} must be a dictionary by type")
        for kind, own in values.items():
            self._resolve(kind)[name] = own

    def __delitem__(self, name: str) -> None:
        for own in self._frames.values():
            own.columns.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return any(name in own for own in self._frames.values())

    def __iter__(self) -> Iterator[str]:
        return iter({name: None for own in self._frames.values() for name in own})

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Space(NamedTuple):
    data: MutableMapping[str, Any]
