"""The graph object."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np

from edgewise import _arrays, _core, _frameworks
from edgewise._arrays import as_count, as_index
from edgewise._core import Operator
from edgewise._dispatch import apply, checked, handled, made, make_graphs
from edgewise._errors import ArgumentError, FormatError
from edgewise._structure import GRAPH, NONE, Structure, Unchecked, transposed


class Graph:
    """An immutable bipartite multigraph on one device, checked once when it is made.

    An edge goes from a source to a destination. As a matrix, a row is a destination and a column a
    source. Edge data is always in the order in which the edges were given. With `ignore_index`, an
    edge with that value at either end is padding: it keeps its id and takes part in nothing.

    Make one with a `from_` method. Arrays that it returns are of the kind that it was made from.
    To PyTorch and JAX it is a pytree with one leaf, its buffer, which must not be written to.
    """

    def __init__(self, structure: Structure, *_: object) -> None:
        if not isinstance(structure, Structure):
            raise TypeError("make a Graph with Graph.from_coo or another from_ method")
        self._structure = structure

    @classmethod
    def _make(
        cls, ends: tuple[Any, Any, Any], num_src: int, num_dst: int, ignore_index: int | None
    ) -> Graph:
        listed = ends[1] if ends[0] is None else ends[0]
        edges = _arrays.rows_of("the index", listed)
        sizes = (as_count("num_src", num_src), as_count("num_dst", num_dst), edges)
        # As in `apply`, a tensor or a JAX array decides, or else the first.
        deciding = [end for end in ends if _arrays.is_torch(end) or _arrays.is_jax(end)]
        home = _arrays.home_of(deciding[0] if deciding else listed)
        wanted = Structure(None, NONE, sizes, home, ignore_index)
        return cls(made(apply(_core.make_graph, wanted, *ends, None, 0)[0], GRAPH, sizes, home))

    def _typed(self, edge_type: Any, num_types: int | None) -> Graph:
        if edge_type is None and num_types is None:
            return self
        if edge_type is None or num_types is None:
            raise ArgumentError("edge_type and num_types must be given together")
        return self.with_types(edge_type, num_types)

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
        ends = (as_index(src), as_index(dst), None)
        graph = cls._make(ends, num_src, num_src if num_dst is None else num_dst, ignore_index)
        return graph._typed(edge_type, num_types)

    @classmethod
    def from_csr(
        cls, offsets: Any, src: Any, num_src: int, *, ignore_index: int | None = None
    ) -> Graph:
        """Destination v has the sources `src[offsets[v]:offsets[v + 1]]`."""
        offsets = as_index(offsets)
        ends = (as_index(src), None, offsets)
        return cls._make(ends, num_src, _groups_of(offsets), ignore_index)

    @classmethod
    def from_csc(
        cls, offsets: Any, dst: Any, num_dst: int, *, ignore_index: int | None = None
    ) -> Graph:
        """Source u has the destinations `dst[offsets[u]:offsets[u + 1]]`."""
        offsets = as_index(offsets)
        ends = (None, as_index(dst), offsets)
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
        replace_loops: bool = False,
    ) -> Graph:
        """From PyG's [2, edges], whose first row holds the sources.

        With `replace_loops`, its loops become padding, and the loop of each node v that both sides
        have follows as edge `edges + v`.
        """
        call = _request(edge_index, num_src, num_dst, ignore_index, replace_loops)
        array = apply(_core.make_graph, *call)[0]
        return cls(made(array, GRAPH, call[0].sizes, call[0].home))._typed(edge_type, num_types)

    @classmethod
    def from_edge_indices(
        cls,
        edge_indices: Sequence[Any],
        sizes: Sequence[tuple[int, int]],
        *,
        ignore_index: int | None = None,
    ) -> list[Graph]:
        """A graph for each, with its `(num_src, num_dst)`. Small ones share a launch and a wait."""
        if len(edge_indices) != len(sizes):
            raise ArgumentError(f"there are {len(edge_indices)} indices, but {len(sizes)} sizes")
        calls = [
            _request(pairs, num_src, num_dst, ignore_index, False)
            for pairs, (num_src, num_dst) in zip(edge_indices, sizes, strict=True)
        ]
        return [
            cls(made(array, GRAPH, call[0].sizes, call[0].home))
            for array, call in zip(make_graphs(calls), calls, strict=True)
        ]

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
        src, dst, offsets, values = _frameworks.torch.sparse_parts(matrix)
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
        nodes = -1 if num_nodes is None else as_count("num_nodes", num_nodes)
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
        sizes = self._structure.sizes
        return sizes[3] if len(sizes) > 3 else None

    @property
    def device(self) -> str:
        return _arrays.describe(self._structure.home)[1]

    @property
    def nbytes(self) -> int:
        """What it holds now, together with its transpose."""
        own = self._structure
        held: int = (checked(own) if type(own.array) is Unchecked else own).array.nbytes
        return held

    @property
    def T(self) -> Graph:
        """With every edge reversed, the same edge ids and shared storage."""
        return Graph(transposed(self._structure))

    def prepare(self, reorder: bool = False) -> Graph:
        """Builds now what would be built on first need, and returns the graph.

        Operations then take rows community by community, which changes no bit of a result.
        `reorder` has no effect.
        """
        apply(_core.prepare, self._structure)
        return self

    def with_types(self, edge_type: Any, num_types: int) -> Graph:
        """The same edges in shared storage, each of a type below `num_types`.

        Padding may have any type. Graphs made from this one keep the types.
        """
        count = as_count("num_types", num_types)
        types = _arrays.beside(as_index(edge_type), self._structure.home)
        array = apply(_core.with_types, self._structure, types, count)[0]
        return self._derived(array, self.num_edges, count)

    def edge_types(self) -> Any:
        """-1 for padding."""
        return apply(_core.edge_types, self._structure)[0]

    def in_degrees(self) -> Any:
        return apply(_core.in_degrees, self._structure)[0]

    def out_degrees(self) -> Any:
        return self.T.in_degrees()

    def to_coo(self) -> tuple[Any, Any]:
        """The sources and the destinations, with -1 for padding."""
        src, dst = apply(_core.to_coo, self._structure)
        return src, dst

    def to_csr(self) -> tuple[Any, Any, Any]:
        """The offsets of the destinations, and the source and the edge id at each position."""
        offsets, src, edge_ids = apply(_core.to_csr, self._structure)
        return offsets, src, edge_ids

    def to_csc(self) -> tuple[Any, Any, Any]:
        """The offsets of the sources, and the destination and the edge id at each position."""
        return self.T.to_csr()

    def _derived(self, array: Any, *counts: int) -> Graph:
        return Graph(
            made(array, GRAPH, (self.num_src, self.num_dst, *counts), self._structure.home)
        )

    @_frameworks.never_traced
    def _shrunk(self, operator: Operator[[]]) -> tuple[Graph, Any]:
        edge_map, handle = apply(operator, self._structure)
        return self._derived(handle, *handle.sizes[2:]), edge_map

    def coalesce(self) -> tuple[Graph, Any]:
        """Without duplicates and padding; and each old edge's new id, or -1. Waits."""
        return self._shrunk(_core.coalesce)

    def remove_self_loops(self) -> tuple[Graph, Any]:
        """Without loops and padding; and each old edge's new id, or -1. Waits."""
        return self._shrunk(_core.remove_self_loops)

    def make_symmetric(self) -> tuple[Graph, Any]:
        """Coalesced with its transpose; and the new ids of the edges, then of their reversals."""
        return self._shrunk(_core.make_symmetric)

    def add_self_loops(self) -> Graph:
        """With the loop of node v as edge `num_edges + v`, even if v has one already.

        In a typed graph these loops have a further type, the last.
        """
        array = apply(_core.add_self_loops, self._structure)[0]
        types = [count + 1 for count in self._structure.sizes[3:]]
        return self._derived(array, self.num_edges + self.num_src, *types)

    def in_storage_order(self) -> tuple[Graph, Any]:
        """Renumbered so that edge data is read without indirection; and each edge's old id."""
        edge_ids, array = apply(_core.in_storage_order, self._structure)
        return self._derived(array, *self._structure.sizes[2:]), edge_ids

    @_frameworks.never_traced
    def line_graph(self, *, backtracking: bool = True) -> Graph:
        """Its nodes are these edges. One leads to each other that starts where it ends, and that
        without `backtracking` does not end where it starts. Waits."""
        (handle,) = apply(_core.line_graph, self._structure, int(backtracking))
        return Graph(made(handle, GRAPH, handle.sizes, self._structure.home))

    @staticmethod
    @_frameworks.never_traced
    def disjoint_union(graphs: Sequence[Graph]) -> Graph:
        """The sources, destinations and edges of each graph follow those of the one before."""
        if not all(isinstance(graph, Graph) for graph in graphs):
            raise TypeError("graphs must be a sequence of Graphs")
        parts = tuple(handled(graph._structure) for graph in graphs)
        home = parts[0].home if parts else None
        (handle,) = apply(_core.disjoint_union, Structure(None, NONE, (0,), home), parts)
        return Graph(made(handle, GRAPH, handle.sizes, home))

    def normalize(
        self, weights: Any = None, *, norm: Literal["symmetric", "row", "gcn"] = "symmetric"
    ) -> Any:
        """The weights, or float32 ones, divided by degrees that are sums of those weights.

        The divisor is sqrt(out-degree of the source * in-degree of the destination), or for "row"
        the in-degree of the destination. "gcn" takes the in-degrees of both ends, as PyG does. An
        edge at a node of degree 0 gets 0.
        """
        weights = _arrays.as_array(weights)
        if _arrays.holds_integers(weights):
            weights = _arrays.as_floats(weights, wide=False)
        return apply(_core.normalize, self._structure, weights, norm)[0]

    def to(self, device: Any) -> Graph:
        """The same edges on "cpu", "cuda:1", or a device of PyTorch, CuPy or JAX."""
        if str(device) == self.device and (
            isinstance(device, str) or device == self._structure.home
        ):
            return self
        framework = _arrays.describe(self._structure.home)[0]
        types = () if self.num_types is None else (self.edge_types(), self.num_types)
        return _restore_graph(*self.to_coo(), self.num_src, self.num_dst, framework, device, *types)

    def __getstate__(self) -> tuple[Any, ...]:
        """The version of the format, and the arguments of `_restore_graph`."""
        framework, device = _arrays.describe(self._structure.home)
        src, dst = (stored_index(end, framework) for end in self.to_coo())
        types = None if self.num_types is None else stored_index(self.edge_types(), framework)
        return 2, src, dst, self.num_src, self.num_dst, framework, device, types, self.num_types

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._structure = _restore_graph(*stored_fields(state))._structure

    def __copy__(self) -> Graph:
        return self

    def __deepcopy__(self, _: object) -> Graph:
        return self

    def __repr__(self) -> str:
        sizes = f"num_src={self.num_src}, num_dst={self.num_dst}, num_edges={self.num_edges}"
        sizes += "" if self.num_types is None else f", num_types={self.num_types}"
        return f"Graph({sizes}, device={self.device!r})"


def stored_index(index: Any, framework: str) -> Any:
    """On the host. `torch.load` takes tensors by default, and no other arrays."""
    narrow = _arrays.to_numpy(index).astype(np.int32)
    return _arrays.move(narrow, "torch", "cpu") if framework == "torch" else narrow


def stored_fields(state: tuple[Any, ...]) -> tuple[Any, ...]:
    if state[0] != 2:
        raise FormatError(f"this pickle has format {state[0]!r}; a later Edgewise has written it")
    return state[1:]


def _request(
    edge_index: Any, num_src: int, num_dst: int | None, ignored: int | None, replace_loops: bool
) -> tuple[Any, ...]:
    """The structure and the arguments for `make_graph`."""
    pairs = as_index(edge_index)
    shape = pairs.shape
    if len(shape) != 2 or shape[0] != 2:
        raise ArgumentError(f"edge_index has shape {list(shape)}, but needs [2, edges]")
    sources = as_count("num_src", num_src)
    rows = sources if num_dst is None else as_count("num_dst", num_dst)
    sizes = (sources, rows, shape[1] + min(sources, rows) if replace_loops else shape[1])
    wanted = Structure(None, NONE, sizes, _arrays.home_of(pairs), ignored)
    return wanted, None, None, None, pairs, int(replace_loops)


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
    """Pickles of format 1 name this function, and all hold its arguments."""
    padding = -1 if (src < 0).any() else None
    src, dst = (_arrays.move(end, framework, device) for end in (src, dst))
    types = None if edge_type is None else _arrays.move(edge_type, framework, device)
    return Graph.from_coo(
        src, dst, num_src, num_dst, edge_type=types, num_types=num_types, ignore_index=padding
    )
