"""Parts of a large graph: neighbour samples, induced subgraphs, and their feature rows."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise import _arrays, _core, _frameworks
from edgewise._dispatch import apply
from edgewise._errors import ArgumentError
from edgewise._frameworks import never_traced
from edgewise._graph import Graph
from edgewise._index import by_index
from edgewise._ops import edges_of, gather
from edgewise._structure import DTYPES, GRAPH, Structure

MOST_HOPS = 1024


class Sample:
    """Nodes and edges of a graph, numbered afresh. `sample_neighbors` and `subgraph` make one.

    Edges are ordered by destination, and so by hop. It can be pickled.
    """

    #: The original id of each node: the seeds, and then the others in the order of discovery.
    nodes: Any
    #: The original id of each edge of `graph`.
    all_edge_ids: Any
    #: The square graph of all hops.
    graph: Graph
    #: How many nodes are seeds, and how many each hop newly found.
    num_nodes: list[int]
    #: How many edges each hop drew.
    num_edges: list[int]

    def __init__(self, handle: _core.Handle, home: _arrays.Home) -> None:
        self._stages = handle.stages()
        self._blocks: list[Graph] = []
        self.graph = Graph(Structure(handle, GRAPH, handle.sizes, home))
        self.nodes, self.all_edge_ids = apply(_core.sample_ids, self.graph._structure)
        self.num_nodes = [b[0] - a[0] for a, b in itertools.pairwise([(0, 0), *self._stages])]
        self.num_edges = [b[1] - a[1] for a, b in itertools.pairwise(self._stages)]

    @property
    def edge_ids(self) -> list[Any]:
        """`all_edge_ids`, as an array for each hop."""
        return [self.all_edge_ids[a[1] : b[1]] for a, b in itertools.pairwise(self._stages)]

    @property
    @never_traced
    def blocks(self) -> list[Graph]:
        """A bipartite graph for each layer of a model, the input layer first.

        A block has the first `num_edges` edges of `graph`: those of its hop and of all hops nearer
        the seeds. Its sources and its destinations are the first `num_src` and `num_dst` nodes.
        """
        self._blocks = self._blocks or [self._block(n) for n in range(len(self.num_edges))]
        return list(self._blocks)

    def _block(self, layer: int) -> Graph:
        (sources, edges), (rows, _) = self._stages[-1 - layer], self._stages[-2 - layer]
        whole = self.graph
        # An unpickled sample has a plain graph.
        if not whole._structure.array.stages():
            src, dst = whole.to_coo()
            return Graph.from_coo(src[:edges], dst[:edges], sources, rows)
        handle = apply(_core.sample_block, whole._structure, layer)[0]
        return Graph(Structure(handle, GRAPH, handle.sizes, whole._structure.home))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_blocks": []}

    def __repr__(self) -> str:
        sizes = f"num_nodes={self.num_nodes}, num_edges={self.num_edges}"
        return f"Sample({sizes}, device={self.graph.device!r})"


def _fresh_seed(home: _arrays.Home) -> int:
    """PyTorch's generator on the host serves its GPUs too, since reading it needs no wait."""
    if home is None or isinstance(home, _arrays.OnJax):
        return int(np.random.randint(2**62, dtype=np.int64))  # noqa: NPY002 (np.random.seed's)
    if not isinstance(home, int):
        return int(_frameworks.torch.fresh_seed(type(home)("cpu")))
    import cupy

    with cupy.cuda.Device(home):
        return int(cupy.random.randint(2**62, dtype="int64"))


def _home_for(g: Graph, *inputs: Any) -> _arrays.Home:
    return next((x.device for x in inputs if _arrays.is_torch(x)), g._structure.home)


@never_traced
def sample_neighbors(
    g: Graph,
    seeds: Any,
    fanouts: Sequence[int],
    *,
    replace: bool = False,
    weight: Any = None,
    rng_seed: int | None = None,
) -> Sample:
    """Each hop draws edges into the nodes that the hop before it newly found. Waits.

    `fanouts` has the edges to draw for each node, the seeds' own hop first; -1 takes all. Repeated
    seeds merge. With `weight`, [edges], a draw picks an edge in proportion to it; the weights that
    are read must be finite and not negative. One `rng_seed` gives one uniform sample on every
    device. Without one, each call draws afresh from the framework's generator.
    """
    structure = edges_of(g)
    if not hasattr(fanouts, "__len__"):
        raise TypeError(f"fanouts is {fanouts!r}, but must be a sequence with a number a hop")
    if len(fanouts) > MOST_HOPS:
        raise ArgumentError(f"fanouts has {len(fanouts)} hops, but may have {MOST_HOPS} at most")
    seeds = _arrays.beside(_arrays.as_index(seeds), g._structure.home)
    weight = _arrays.as_array(weight)
    weight = _arrays.borrow(weight) if _arrays.is_foreign(weight) else weight
    weight = weight.detach() if _arrays.is_torch(weight) else weight
    weight = _arrays.as_floats(weight, wide=True) if _arrays.holds_integers(weight) else weight
    home = _home_for(g, seeds, weight)
    seed = _fresh_seed(home) if rng_seed is None else operator.index(rng_seed)
    seed -= 2**64 * (seed >= 2**63)
    handle = apply(_core.sample_neighbors, structure, seeds, weight, fanouts, int(replace), seed)[0]
    return Sample(handle, home)


@never_traced
def subgraph(g: Graph, nodes: Any) -> Sample:
    """Every edge between `nodes`, as a sample of one hop. Repeated nodes merge. Waits."""
    structure = edges_of(g)
    nodes = _arrays.beside(_arrays.as_index(nodes), g._structure.home)
    return Sample(apply(_core.subgraph, structure, nodes)[0], _home_for(g, nodes))


@never_traced
def fetch_rows(table: Any, index: Any, *, non_blocking: bool = False) -> Any:
    """`table[index]` on the device of `index`, for a table on the host, of any dtype.

    A GPU reads a pinned PyTorch tensor with contiguous rows directly, unless it needs a gradient.
    Any other table is gathered by the CPU, and the rows are copied. With `non_blocking`, the call
    does not wait for the GPU's reads, so the table has to stay as it is until they have run.
    """
    index, table = _arrays.as_index(index), _arrays.as_array(table)
    table = _arrays.borrow(table) if _arrays.is_foreign(table) else table
    home, rows = _arrays.home_of(index), _arrays.rows_of("table", table)
    framework, device = _arrays.describe(home)
    pick = gather if _arrays.dtype_name(table) in DTYPES else _pick
    if _arrays.describe(_arrays.home_of(table))[1] != "cpu":
        return pick(table, index)
    if pick is gather and framework == "torch" and device != "cpu" and _is_readable(table):
        structure = by_index(index, rows, None)
        out = _frameworks.torch.apply(_core.fetch_rows, structure, (table,), home)[0]
        if not non_blocking:
            _frameworks.torch.wait_for_stream(home)
        return out
    out = pick(table, _arrays.to_numpy(index))
    return out if device == "cpu" else _arrays.move(out, framework, device)


def _is_readable(table: Any) -> bool:
    """By a GPU, where it is."""
    if not _arrays.is_torch(table) or table.requires_grad or len(table) == 0:
        return False
    return bool(table.is_pinned() and table[0].is_contiguous())


def _pick(table: Any, index: Any) -> Any:
    """`gather` by the table's own framework, which never sees a bad index."""
    if _arrays.is_jax(table):
        return table[gather(_arrays.move(np.arange(len(table)), "jax", table.device), index)]
    if _arrays.is_torch(table):
        index = _frameworks.torch.adopt(index).long()
        ones = index.new_ones(1).expand(len(table))
    else:
        ones = np.broadcast_to(np.ones_like(index, shape=1), len(table))
    good = gather(ones, index) > 0
    out = table[index * good]
    out[~good] = 0
    return out
