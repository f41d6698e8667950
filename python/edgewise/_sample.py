"""Parts of a large graph: neighbour samples, subgraphs, walks, negative edges, feature rows."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any, Literal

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
_BY_TYPE = -2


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
    #: In a disjoint sample, each node's tree, which is the number of its seed. Else None.
    batch: Any = None
    #: How many nodes are seeds, and how many each hop newly found.
    num_nodes: list[int]
    #: How many edges each hop drew.
    num_edges: list[int]

    def __init__(self, handle: _core.Handle, home: _arrays.Home) -> None:
        self._stages = handle.stages()
        self._blocks: list[Graph] = []
        self.graph = Graph(Structure(handle, GRAPH, handle.sizes, home))
        self.nodes, self.all_edge_ids, self.batch = apply(_core.sample_ids, self.graph._structure)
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
            types = None if whole.num_types is None else whole.edge_types()[:edges]
            typing = {"edge_type": types, "num_types": whole.num_types}
            return Graph.from_coo(src[:edges], dst[:edges], sources, rows, **typing)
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


def _seed(given: int | None, home: _arrays.Home) -> int:
    seed = _fresh_seed(home) if given is None else operator.index(given)
    return seed - 2**64 * (seed >= 2**63)


def _weights(given: Any) -> Any:
    weight = _arrays.as_array(given)
    weight = _arrays.borrow(weight) if _arrays.is_foreign(weight) else weight
    weight = weight.detach() if _arrays.is_torch(weight) else weight
    return _arrays.as_floats(weight, wide=True) if _arrays.holds_integers(weight) else weight


def _integers(g: Graph, given: Any) -> Any:
    return _arrays.beside(_arrays.as_index(given), g._structure.home)


def _listed(g: Graph, fanouts: Any) -> list[int]:
    """A number for each hop, and if any goes by type, then one for each hop and type."""
    if not hasattr(fanouts, "__len__"):
        raise TypeError(f"fanouts is {fanouts!r}, but must be a sequence with a number a hop")
    if len(fanouts) > MOST_HOPS:
        raise ArgumentError(f"fanouts has {len(fanouts)} hops, but may have {MOST_HOPS} at most")
    rows = [x.tolist() if hasattr(x, "tolist") else x for x in fanouts]
    if not any(hasattr(row, "__len__") for row in rows):
        return rows
    firsts: list[int] = []
    table: list[int] = []
    for hop, row in enumerate(rows):
        by_type = hasattr(row, "__len__")
        if len(row) != g.num_types if by_type else row == _BY_TYPE:
            raise ArgumentError(
                f"fanouts[{hop}] is {row}, but the graph has {g.num_types or 'no'} edge types"
            )
        firsts.append(_BY_TYPE if by_type else row)
        table += row if by_type else [0] * (g.num_types or 0)
    return firsts + table if table else [0 if x == _BY_TYPE else x for x in firsts]


@never_traced
def sample_neighbors(
    g: Graph,
    seeds: Any,
    fanouts: Sequence[int | Sequence[int]],
    *,
    replace: bool = False,
    weight: Any = None,
    rng_seed: int | None = None,
    disjoint: bool = False,
    node_time: Any = None,
    edge_time: Any = None,
    seed_time: Any = None,
    strategy: Literal["uniform", "last"] = "uniform",
    exclude: Any = None,
    is_sorted: bool = False,
) -> Sample:
    """Each hop draws edges into the nodes that the hop before it newly found. Waits.

    `fanouts` has the edges to draw for each node, the seeds' own hop first: a number, or a list
    with one for each edge type. -1 takes all. With `weight`, [edges], a draw picks an edge in
    proportion to it; the weights that are read must be finite and not negative. The edges whose ids
    are in `exclude` are never taken. One `rng_seed` gives one uniform sample on every device.
    Without one, each call draws afresh from the framework's generator.

    Repeated seeds merge, unless each grows a `disjoint` tree. With integer times they always do,
    and nothing later than a seed's time, by default its `node_time`, enters its tree. `is_sorted`
    promises that times never fall along a node's edges, which spares reading them.
    """
    structure = edges_of(g)
    seeds, weight = _integers(g, seeds), _weights(weight)
    node_time, edge_time, seed_time, exclude = (
        _integers(g, x) for x in (node_time, edge_time, seed_time, exclude)
    )
    home = _home_for(g, seeds, weight, node_time, edge_time, seed_time, exclude)
    inputs = seeds, weight, node_time, edge_time, seed_time, exclude
    flags = bool(replace) + 2 * bool(disjoint) + 4 * bool(is_sorted)
    options = _listed(g, fanouts), len(fanouts), _seed(rng_seed, home), flags, strategy
    return Sample(apply(_core.sample_neighbors, structure, *inputs, *options)[0], home)


@never_traced
def sample_negatives(
    g: Graph, count: int, *, src: Any = None, rng_seed: int | None = None
) -> tuple[Any, Any]:
    """The sources and the destinations of `count` pairs that are no edge, drawn independently and
    uniformly. With `src`, each of those sources gets `count` in turn."""
    structure, src = edges_of(g), _integers(g, src)
    options = _arrays.as_count("count", count), _seed(rng_seed, _home_for(g, src))
    sources, destinations = apply(_core.sample_negatives, structure, src, *options)
    return sources, destinations


@never_traced
def random_walks(
    g: Graph,
    starts: Any,
    length: int,
    *,
    p: float = 1,
    q: float = 1,
    weight: Any = None,
    types: Sequence[int] | None = None,
    rng_seed: int | None = None,
) -> tuple[Any, Any]:
    """Nodes, [walks, length + 1], and edge ids, [walks, length]; -1 after a dead end.

    A step goes from a source to a destination, in proportion to any `weight`. `p` and `q` are
    node2vec's. `types` is a metapath of edge types, which repeats as often as need be.
    """
    structure, starts, weight = edges_of(g), _integers(g, starts), _weights(weight)
    if types is not None and not len(types):
        raise ArgumentError("types is empty")
    path = [] if types is None else types
    options = _arrays.as_count("length", length), p, q, _seed(rng_seed, _home_for(g, starts))
    nodes, edge_ids = apply(_core.random_walks, structure, starts, weight, path, *options)
    return nodes, edge_ids


@never_traced
def subgraph(g: Graph, nodes: Any) -> Sample:
    """Every edge between `nodes`, as a sample of one hop. Repeated nodes merge. Waits."""
    structure = edges_of(g)
    nodes = _integers(g, nodes)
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
