"""DGL's file of graphs, version 2, in which all numbers are little-endian.

After a header of 4,096 bytes come the offset of the first graph, the labels, the graphs, and the
list of their offsets with its size in bytes on both sides. A graph has its graph of types, a matrix
for each edge type, the counts of nodes, the features, and the names of its types.
"""

from __future__ import annotations

import contextlib
import math
import os
import struct
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from edgewise import ArgumentError
from edgewise._torch.ids import check_range
from edgewise.compat._edges import Edges
from edgewise.compat.dgl._base import DGLError
from edgewise.compat.dgl._convert import expanded
from edgewise.compat.dgl._graph import DGLGraph, assembled, edges_between
from edgewise.compat.dgl._schema import Schema

_HEADER, _MOST_AXES = 4096, 64
_MARKS = {
    "file of graphs": 0xDD2E4FF046B4A13F,
    "graph": 0xDD589FBE35224ABF,
    "graph of types": 0xDD3C5FFE20046ABF,
    "relation": 0xDD2E60F0F6B4A127,
    "compressed matrix": 0xDD6CD31205DFF127,
    "list of edges": 0xDD61FFD305DFF127,
    "tensor": 0xDD5E40F096B4A13F,
}
#: DLPack's code and bits.
_DTYPES = {
    **{(0, x.itemsize * 8): x for x in (torch.int8, torch.int16, torch.int32, torch.int64)},
    **{(2, x.itemsize * 8): x for x in (torch.float16, torch.float32, torch.float64)},
    (1, 8): torch.uint8,
    (4, 16): torch.bfloat16,
}
#: A word with this bit has a bit for each format, and else the number of one.
_AS_BITS = 1 << 32


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, os.fstat(file.fileno()).st_size

    def need(self, count: int) -> int:
        if not 0 <= count <= self.size - self.file.tell():
            raise DGLError(f"it ends before the {count} bytes that should follow")
        return count

    def numbers(self, form: str) -> tuple[int, ...]:
        return struct.unpack(f"<{form}", self.file.read(self.need(struct.calcsize(f"<{form}"))))

    def word(self) -> int:
        return self.numbers("Q")[0]

    def expect(self, what: str) -> None:
        if self.word() != _MARKS[what]:
            raise DGLError(f"a {what} should start here")

    def listed(self, item: Callable[[], Any]) -> list[Any]:
        return [item() for _ in range(self.need(self.word() * 8) // 8)]

    def text(self) -> str:
        return self.file.read(self.need(self.word())).decode()

    def tensor(self) -> Tensor:
        self.expect("tensor")
        axes, code, bits, lanes = self.numbers("16xiBBH")
        if (code, bits) not in _DTYPES or lanes != 1 or not 0 <= axes <= _MOST_AXES:
            raise DGLError(f"a tensor has {axes} axes and the dtype {code, bits, lanes}")
        *shape, size = self.numbers(f"{axes + 1}Q")
        if size != math.prod(shape) * bits // 8 or math.prod(filter(None, shape)) >= 2**60:
            raise DGLError(f"a tensor of shape {shape} has {size} bytes")
        values = torch.empty(self.need(size), dtype=torch.uint8)
        self.file.readinto(values.numpy())  # type: ignore[attr-defined]
        return (
            values.view(_DTYPES[code, bits]).view(shape)
            if size
            else torch.empty(shape, dtype=_DTYPES[code, bits])
        )

    def named(self) -> dict[str, Tensor]:
        return dict(self.listed(lambda: (self.text(), self.tensor())))

    def matrix(self, is_compressed: bool) -> tuple[Tensor, Tensor]:
        self.expect("compressed matrix" if is_compressed else "list of edges")
        self.numbers("2Q")
        parts = [self.tensor() for _ in range(3)]
        self.numbers("B" if is_compressed else "2B")
        if any(x.dim() != 1 or x.dtype not in (torch.int32, torch.int64) for x in parts):
            raise DGLError("a matrix is not made of vectors of integers")
        rows, columns = expanded(*parts) if is_compressed else parts[:2]
        if rows.shape != columns.shape:
            raise DGLError(f"a matrix has {len(rows)} rows for {len(columns)} columns")
        return rows, columns

    def types(self) -> tuple[Tensor, Tensor]:
        self.expect("graph of types")
        return self.matrix(True)

    def relation(self) -> tuple[Tensor, Tensor]:
        self.expect("relation")
        saved = self.numbers("2Q")[0]
        formats = [n for n in range(3) if (saved >> n & 1 if saved & _AS_BITS else saved == n + 1)]
        if not formats:
            raise DGLError(f"a relation has the format {saved}")
        found = [(self.types(), self.matrix(n > 0))[1] for n in formats][0]
        return (found[1], found[0]) if formats[0] == 2 else found

    def graph(self) -> DGLGraph:
        self.expect("graph")
        ends, pairs, counts = self.types(), self.listed(self.relation), self.listed(self.word)
        features = [self.listed(self.named) for _ in range(2)]
        ntypes, etypes = self.listed(self.text), self.listed(self.text)
        of_nodes, of_edges = (
            (counts, features[0], ntypes, {*ntypes}),
            (ends[0], pairs, features[1], etypes),
        )
        if any(len({*map(len, own)}) > 1 for own in (of_nodes, of_edges)):
            raise DGLError("a graph's lists of types differ in length")
        if len({x.dtype for pair in pairs for x in pair}) > 1:
            raise DGLError("a graph's ids differ in dtype")
        check_range("an edge type", torch.cat(ends), len(ntypes), DGLError)
        each = zip(ends[0].tolist(), etypes, ends[1].tolist(), strict=True)
        schema = Schema(ntypes, [(ntypes[first], name, ntypes[last]) for first, name, last in each])
        made = assembled(schema, edges_between(schema, pairs, counts), counts)
        for edges in made._edges:
            check_range("a source", edges.src, edges.num_src, DGLError)
            check_range("a destination", edges.dst, edges.num_dst, DGLError)
        for frame, own in zip(made._frames(), features[0] + features[1], strict=True):
            frame.update(own)
        return made


@contextlib.contextmanager
def _opened(filename: Any) -> Iterator[tuple[_Reader, int]]:
    """At its labels; and the number of its graphs."""
    if not Path(filename).is_file():
        raise DGLError(f"{filename} is no file")
    with Path(filename).open("rb") as file:
        try:
            reader = _Reader(file)
            reader.expect("file of graphs")
            version, _, count = reader.numbers("3Q")
            if version != 2:
                raise DGLError(
                    f"it has version {version}, and only 2 is served; save it again with DGL"
                )
            file.seek(_HEADER + 8)
            yield reader, count
        except (DGLError, ArgumentError, UnicodeDecodeError) as fault:
            raise DGLError(f"{filename} cannot be read, near byte {file.tell()}: {fault}") from None


def load_labels(filename: Any) -> dict[str, Tensor]:
    with _opened(filename) as (reader, _):
        return reader.named()


def load_graphs(filename: Any, idx_list: Any = None) -> tuple[list[DGLGraph], dict[str, Tensor]]:
    with _opened(filename) as (reader, count):
        labels, size = reader.named(), reader.need(8 * count + 8)
        reader.file.seek(reader.size - size - 16)
        before, listed, *offsets, after = reader.numbers(f"{count + 3}Q")
        if (before, listed, after) != (size, count, size) or max(offsets, default=0) > reader.size:
            raise DGLError("its list of graphs is missing, as when a file is cut short")
        graphs = []
        for n in range(count) if idx_list is None else idx_list:
            if not 0 <= n < count:
                raise DGLError(f"idx_list has {n}, but there are {count} graphs")
            reader.file.seek(offsets[n])
            graphs.append(reader.graph())
        return graphs, labels


class _Writer:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def words(self, *values: int) -> None:
        self.file.write(struct.pack(f"<{len(values)}Q", *values))

    def listed(self, items: Any, item: Callable[[Any], object]) -> None:
        self.words(len(items))
        for x in items:
            item(x)

    def text(self, name: str) -> None:
        self.words(len(name.encode()))
        self.file.write(name.encode())

    def tensor(self, x: Tensor) -> None:
        """As in DGL, truth values become bytes."""
        dtype = torch.uint8 if x.dtype == torch.bool else x.dtype
        code = next((key for key, own in _DTYPES.items() if own == dtype), None)
        if code is None:
            raise DGLError(f"DGL's files cannot hold {dtype}")
        self.file.write(struct.pack("<2Q3iBBH", _MARKS["tensor"], 0, 1, 0, x.dim(), *code, 1))
        self.words(*x.shape, x.nbytes)
        if x.numel():
            self.file.write(
                x.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data
            )

    def named(self, tensors: Any) -> None:
        self.listed(tensors.items(), lambda own: (self.text(own[0]), self.tensor(own[1])))  # type: ignore[func-returns-value]

    def types(self, count: int, ends: list[tuple[int, int]]) -> None:
        src, dst = torch.tensor(ends).T
        self.words(_MARKS["graph of types"], _MARKS["compressed matrix"], count, count)
        for x in Edges(src, dst, count, count).by_src:
            self.tensor(x)
        self.file.write(bytes(1))

    def graph(self, g: DGLGraph) -> None:
        self.words(_MARKS["graph"])
        self.types(len(g.ntypes), g._schema.ends)
        self.words(len(g._edges))
        for edges, ends in zip(g._edges, g._schema.ends, strict=True):
            self.words(_MARKS["relation"], _AS_BITS | 1, _AS_BITS | 7)
            self.types(len({*ends}), [(0, len({*ends}) - 1)])
            self.words(_MARKS["list of edges"], edges.num_dst, edges.num_src)
            for x in (edges.src, edges.dst, edges.src[:0].long()):
                self.tensor(x)
            self.file.write(bytes(2))
        self.listed([x.count for x in g._node_frames], self.words)
        for frames in (g._node_frames, g._edge_frames):
            self.listed(frames, self.named)
        for names in (g.ntypes, g.etypes):
            self.listed(names, self.text)


def save_graphs(filename: Any, g_list: Any, labels: Any = None, formats: Any = None) -> None:
    """It writes lists of edges, from which DGL makes any format. A failure leaves an older file."""
    graphs = [g_list] if isinstance(g_list, DGLGraph) else [*g_list]
    if not all(type(g) is DGLGraph for g in graphs):
        raise DGLError("g_list must be a graph or a list of graphs, and no block")
    path = Path(filename).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            writer, offsets = _Writer(file), []
            writer.words(_MARKS["file of graphs"], 2, 2, len(graphs))
            file.seek(_HEADER + 8)
            writer.named(labels or {})
            first = file.tell()
            for g in graphs:
                offsets.append(file.tell())
                writer.graph(g)
            writer.words(8 * len(graphs) + 8, len(graphs), *offsets, 8 * len(graphs) + 8)
            file.seek(_HEADER)
            writer.words(first)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
