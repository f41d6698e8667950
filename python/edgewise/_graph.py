"""The graph object."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np

from edgewise import _arrays, _core, _tokens
from edgewise._dispatch import apply
from edgewise._errors import ArgumentError
from edgewise._structure import GRAPH, NONE, Structure, transposed


class Graph:
    """An immutable bipartite multigraph on one device, checked once when it is made.

    An edge goes from a source to a destination. As a matrix, a row is a destination and a column a
    source. Edge data is always in the order in which the edges were given. With `ignore_index`, an
    edge with that value at either end is padding: it keeps its id and takes part in nothing.

    Make one with a `from_` method. Arrays that it returns are of the kind that it was made from.
    """

    _uses = 0

    def __init__(
        self, structure: Structure, home: _arrays.Home, num_types: int | None = None
    ) -> None:
        if not isinstance(structure, Structure):
            raise TypeError("make a Graph with Graph.from_coo or another from_ method")
        self._structure = structure
        self._home = home
        self._num_types = num_types

    @classmethod
    def _make(
        cls, ends: tuple[Any, Any, Any], num_src: int, num_dst: int, ignore_index: int | None
    ) -> Graph:
        listed = ends[1] if ends[0] is None else ends[0]
        sizes = (
            _arrays.as_count("num_src", num_src),
            _arrays.as_count("num_dst", num_dst),
            _arrays.rows_of("the index", listed),
        )
        token = apply("make_graph", Structure(None, NONE, sizes, ignore_index), ends)[0]
        # As in `apply`, the first tensor decides, or else the first array.
        tensors = [end for end in ends if _arrays.is_torch(end)]
        home = _arrays.home_of(tensors[0] if tensors else listed)
        return cls(Structure(token, GRAPH, sizes), home)

    @classmethod
    def from_coo(
        cls,
        src: Any,
        dst: Any,
        num_src: int,
        num_dst: int | None = None,
        *,
        edge_type: Any = None,
        num_types: int | None = None,
        ignore_index: int | None = None,
    ) -> Graph:
        """Edge e goes from `src[e]` to `dst[e]`. `num_dst` defaults to `num_src`.

        `edge_type` and `num_types` are as for `with_types`.
        """
        ends = (_arrays.as_index(src), _arrays.as_index(dst), None)
        graph = cls._make(ends, num_src, num_src if num_dst is None else num_dst, ignore_index)
        if edge_type is None and num_types is None:
            return graph
        if edge_type is None or num_types is None:
            raise ArgumentError("edge_type and num_types must be given together")
        return graph.with_types(edge_type, num_types)

    @classmethod
    def from_csr(
        cls, offsets: Any, src: Any, num_src: int, *, ignore_index: int | None = None
    ) -> Graph:
        """Destination v has the sources `src[offsets[v]:offsets[v + 1]]`."""
        offsets = _arrays.as_index(offsets)
        ends = (_arrays.as_index(src), None, offsets)
        return cls._make(ends, num_src, _groups_of(offsets), ignore_index)

    @classmethod
    def from_csc(
        cls, offsets: Any, dst: Any, num_dst: int, *, ignore_index: int | None = None
    ) -> Graph:
        """Source u has the destinations `dst[offsets[u]:offsets[u + 1]]`."""
        offsets = _arrays.as_index(offsets)
        ends = (None, _arrays.as_index(dst), offsets)
        return cls._make(ends, _groups_of(offsets), num_dst, ignore_index)

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Any,
        num_src: int,
        num_dst: int | None = None,
        *,
        edge_type: Any = None,
        num_types: int | None = None,
        ignore_index: int | None = None,
    ) -> Graph:
        """From PyG's [2, edges], whose first row holds the sources."""
        pairs = _arrays.as_index(edge_index)
        if len(pairs.shape) != 2 or pairs.shape[0] != 2:
            raise ArgumentError(f"edge_index has shape {list(pairs.shape)}, but needs [2, edges]")
        return cls.from_coo(
            pairs[0],
            pairs[1],
            num_src,
            num_dst,
            edge_type=edge_type,
            num_types=num_types,
            ignore_index=ignore_index,
        )

    @classmethod
    def from_scipy(cls, matrix: Any) -> tuple[Graph, Any]:
        """A sparse matrix's graph and a copy of its values, so that `spmm` gives `matrix @ x`."""
        if not hasattr(matrix, "tocoo") or len(matrix.shape) != 2:
            raise TypeError(f"expected a SciPy sparse matrix with two axes, got {matrix!r}")
        rows, columns = matrix.shape
        if matrix.format not in ("csr", "csc"):
            entries = matrix.tocoo()
            return cls.from_coo(entries.col, entries.row, columns, rows), entries.data.copy()
        # Its arrays may have room to spare.
        indices, values = matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz].copy()
        if matrix.format == "csr":
            return cls.from_csr(matrix.indptr, indices, columns), values
        return cls.from_csc(matrix.indptr, indices, rows), values

    @classmethod
    def from_torch_sparse(cls, matrix: Any) -> tuple[Graph, Any]:
        """The same for a COO, CSR or CSC tensor. The values carry its gradient."""
        from edgewise._torch import sparse_parts

        src, dst, offsets, values = sparse_parts(matrix)
        graph = cls._make((src, dst, offsets), matrix.shape[1], matrix.shape[0], None)
        return graph, values.clone()

    @classmethod
    def from_file(
        cls,
        path: str | PathLike[str],
        num_nodes: int | None = None,
        *,
        columns: str | Sequence[str | int] | None = None,
        first_id: int = 0,
    ) -> tuple[Graph, Any]:
        """The graph of a Matrix Market file or an edge list, and its float64 weights or None.

        In an edge list, `first_id` is node 0, and the largest id the last unless `num_nodes` says
        otherwise. `columns` are the source, the target and any weight, each by its name or by its
        number from 1, as in "from,to" or [2, 1, 3].
        """
        nodes = -1 if num_nodes is None else _arrays.as_count("num_nodes", num_nodes)
        if columns is not None and not isinstance(columns, str):
            columns = ",".join(map(str, columns))
        num_src, num_dst, src, dst, weights = _core.read_edges(path, nodes, columns, first_id)
        graph = cls.from_coo(
            np.frombuffer(src, np.int32), np.frombuffer(dst, np.int32), num_src, num_dst
        )
        return graph, None if weights is None else np.frombuffer(weights, np.float64)

    @property
    def num_src(self) -> int:
        return self._structure.sizes[0]

    @property
    def num_dst(self) -> int:
        return self._structure.sizes[1]

    @property
    def num_edges(self) -> int:
        """Padding included."""
        return self._structure.sizes[2]

    @property
    def num_types(self) -> int | None:
        """None if the edges have no types."""
        return self._num_types

    @property
    def device(self) -> str:
        return _arrays.describe(self._home)[1]

    @property
    def nbytes(self) -> int:
        """What it holds now, together with its transpose."""
        return _tokens.redeem(self._structure.array).bytes_held()

    @property
    def T(self) -> Graph:
        """With every edge reversed, the same edge ids and shared storage."""
        return Graph(transposed(self._structure), self._home, self._num_types)

    def _apply(self, name: str) -> tuple[Any, ...]:
        return apply(name, self._structure, home=self._home)

    def prepare(self, reorder: bool = False) -> Graph:
        """Builds now what would be built on first need, and returns the graph.

        Operations then take rows community by community, which changes no bit of a result.
        `reorder` has no effect.
        """
        self._apply("prepare")
        return self

    def with_types(self, edge_type: Any, num_types: int) -> Graph:
        """The same edges in shared storage, each of a type below `num_types`.

        Padding may have any type. `T`, `to` and pickles keep types; `coalesce` and its kin do not.
        """
        count = _arrays.as_count("num_types", num_types)
        types = _arrays.beside(_arrays.as_index(edge_type), self._home)
        token = apply("with_types", self._structure, (types,), (count,), self._home)[0]
        return Graph(Structure(token, GRAPH, self._structure.sizes), self._home, count)

    def edge_types(self) -> Any:
        """-1 for padding."""
        return self._apply("edge_types")[0]

    def in_degrees(self) -> Any:
        return self._apply("in_degrees")[0]

    def out_degrees(self) -> Any:
        return self.T.in_degrees()

    def to_coo(self) -> tuple[Any, Any]:
        """The sources and the destinations, with -1 for padding."""
        src, dst = self._apply("to_coo")
        return src, dst

    def to_csr(self) -> tuple[Any, Any, Any]:
        """The offsets of the destinations, and the source and the edge id at each position."""
        offsets, src, edge_ids = self._apply("to_csr")
        return offsets, src, edge_ids

    def to_csc(self) -> tuple[Any, Any, Any]:
        """The offsets of the sources, and the destination and the edge id at each position."""
        return self.T.to_csr()

    def _derived(self, token: Any, edges: int) -> Graph:
        return Graph(Structure(token, GRAPH, (self.num_src, self.num_dst, edges)), self._home)

    def _shrunk(self, name: str) -> tuple[Graph, Any]:
        edge_map, token = self._apply(name)
        return self._derived(token, _tokens.redeem(token).num_edges()), edge_map

    def coalesce(self) -> tuple[Graph, Any]:
        """Without duplicates and padding; and each old edge's new id, or -1. Waits."""
        return self._shrunk("coalesce")

    def remove_self_loops(self) -> tuple[Graph, Any]:
        """Without loops and padding; and each old edge's new id, or -1. Waits."""
        return self._shrunk("remove_self_loops")

    def make_symmetric(self) -> tuple[Graph, Any]:
        """Coalesced with its transpose; and the new ids of the edges, then of their reversals."""
        return self._shrunk("make_symmetric")

    def add_self_loops(self) -> Graph:
        """With the loop of node v as edge `num_edges + v`, even if v has one already."""
        return self._derived(self._apply("add_self_loops")[0], self.num_edges + self.num_src)

    def in_storage_order(self) -> tuple[Graph, Any]:
        """Renumbered so that edge data is read without indirection; and each edge's old id."""
        edge_ids, token = self._apply("in_storage_order")
        return self._derived(token, self.num_edges), edge_ids

    def normalize(
        self, weights: Any = None, *, norm: Literal["symmetric", "row"] = "symmetric"
    ) -> Any:
        """The weights, or float32 ones, divided by degrees that are sums of those weights.

        The divisor is sqrt(out-degree of the source * in-degree of the destination), or for "row"
        the in-degree of the destination. An edge at a node of degree 0 gets 0.
        """
        if norm not in ("symmetric", "row"):
            raise ArgumentError(f"norm is {norm!r}, but must be 'symmetric' or 'row'")
        options = (int(norm == "row"),)
        weights = _arrays.as_array(weights)
        if _arrays.holds_integers(weights):
            weights = _arrays.as_floats(weights, wide=False)
        return apply("normalize", self._structure, (weights,), options, self._home)[0]

    def to(self, device: Any) -> Graph:
        """The same edges on "cpu", "cuda:1", a torch.device or a CuPy device."""
        if str(device) == self.device and (isinstance(device, str) or device == self._home):
            return self
        framework = _arrays.describe(self._home)[0]
        types = () if self.num_types is None else (self.edge_types(), self.num_types)
        return _restore_graph(*self.to_coo(), self.num_src, self.num_dst, framework, device, *types)

    def __reduce__(self) -> tuple[Any, ...]:
        src, dst = (_arrays.to_numpy(end).astype(np.int32) for end in self.to_coo())
        plain = (src, dst, self.num_src, self.num_dst, *_arrays.describe(self._home))
        if self.num_types is None:
            return _restore_graph, plain
        types = _arrays.to_numpy(self.edge_types()).astype(np.int32)
        return _restore_graph, (*plain, types, self.num_types)

    def __copy__(self) -> Graph:
        return self

    def __deepcopy__(self, _: object) -> Graph:
        return self

    def __repr__(self) -> str:
        sizes = f"num_src={self.num_src}, num_dst={self.num_dst}, num_edges={self.num_edges}"
        sizes += "" if self.num_types is None else f", num_types={self.num_types}"
        return f"Graph({sizes}, device={self.device!r})"


def _groups_of(offsets: Any) -> int:
    bounds = _arrays.rows_of("offsets", offsets)
    return bounds - 1 if bounds > 0 else 0


def _restore_graph(
    src: Any,
    dst: Any,
    num_src: int,
    num_dst: int,
    framework: str,
    device: Any,
    edge_type: Any = None,
    num_types: int | None = None,
) -> Graph:
    """Pickles name this function and these arguments, so neither may change."""
    padding = -1 if (src < 0).any() else None
    src, dst = (_arrays.move(end, framework, device) for end in (src, dst))
    types = None if edge_type is None else _arrays.move(edge_type, framework, device)
    return Graph.from_coo(
        src, dst, num_src, num_dst, edge_type=types, num_types=num_types, ignore_index=padding
    )
