"""Sparse kernels for graph neural networks, on NumPy, PyTorch, JAX and other DLPack arrays.

A result has the kind and the device of its value inputs, and PyTorch inputs get autograd. It
imports no framework itself.
"""

import importlib
from typing import TYPE_CHECKING, Any

from edgewise import _openmp as _openmp

# isort: split
from edgewise import _frameworks
from edgewise._attention import dot_attention, gat, gatv2
from edgewise._core import version as __version__
from edgewise._edge_index import cached_graph, fusing
from edgewise._errors import (
    ArgumentError,
    BadIndexError,
    DeviceError,
    Error,
    FallbackWarning,
    FormatError,
)
from edgewise._expr.calls import aggregate, at_dst, at_edge, at_index, at_src, evaluate, explain
from edgewise._expr.value import Expression
from edgewise._graph import Graph
from edgewise._index import Index
from edgewise._matmul import gather_matmul, grouped_matmul, relational_conv, segment_matmul
from edgewise._neighbors import Neighbors, farthest_points, knn_graph, radius_graph
from edgewise._ops import (
    edge_softmax,
    gather,
    scatter,
    scatter_softmax,
    sddmm,
    segment_reduce,
    segment_softmax,
    spmm,
)
from edgewise._place import options, synchronize
from edgewise._sample import (
    Sample,
    fetch_rows,
    random_walks,
    sample_negatives,
    sample_neighbors,
    subgraph,
)
from edgewise._spgemm import spgemm
from edgewise._triples import triple_rank, triple_score, triple_score_all

if TYPE_CHECKING:
    from edgewise import compat as compat
    from edgewise import distributed as distributed
    from edgewise import pyg as pyg
    from edgewise import pykeen as pykeen

__all__ = [
    "ArgumentError",
    "BadIndexError",
    "DeviceError",
    "Error",
    "Expression",
    "FallbackWarning",
    "FormatError",
    "Graph",
    "Index",
    "Neighbors",
    "Sample",
    "farthest_points",
    "knn_graph",
    "radius_graph",
    "spgemm",
    "__version__",
    "aggregate",
    "at_dst",
    "at_edge",
    "at_index",
    "at_src",
    "cached_graph",
    "dot_attention",
    "edge_softmax",
    "evaluate",
    "explain",
    "fetch_rows",
    "fusing",
    "gat",
    "gather",
    "gather_matmul",
    "gatv2",
    "grouped_matmul",
    "options",
    "relational_conv",
    "sample_neighbors",
    "sample_negatives",
    "random_walks",
    "scatter",
    "scatter_softmax",
    "sddmm",
    "segment_matmul",
    "segment_reduce",
    "segment_softmax",
    "spmm",
    "subgraph",
    "synchronize",
    "triple_rank",
    "triple_score",
    "triple_score_all",
]

# Pickles then name them as users do.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
_frameworks.watch()


def __getattr__(name: str) -> Any:
    if name in ("compat", "distributed", "pyg", "pykeen"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
