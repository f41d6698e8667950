"""One call of `propagate` or `edge_updater`: its graph, and the arguments of its steps."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

import edgewise as ew
from edgewise._dispatch import checked
from edgewise._expr.value import Expression
from edgewise._structure import Structure, Unchecked
from edgewise._torch.ends import End, gathered, is_fusible
from edgewise._torch.graphs import counted, graph_of, is_fleeting, postponed
from edgewise._torch.scope import Scope
from edgewise._torch.tensors import plain_index
from edgewise.pyg._graphs import as_edge_index, owner_of, sparse_entries

_FROM_VALUES = ("edge_weight", "edge_attr", "edge_type")


class Call:
    def __init__(self, layer: Any, edges: Any, given: dict[str, Any], is_generated: bool) -> None:
        """PyG's generated code and its generic code differ in places."""
        self.layer, self.edges, self.given, self.is_generated = layer, edges, given, is_generated
        #: The rows of an edge_index that hold the ends i and j.
        self.i, self.j = (1, 0) if layer.flow == "source_to_target" else (0, 1)
        self.pairs, self.is_sparse = edges, False
        self.ptr: Any = None
        #: For each argument that ends in _i or _j, the tensor of the nodes.
        self.lifted: dict[str, Any] = {}
        self.size: list[Any] = []
        self.device: Any = None
        self.graph: Any = None

    def obstacle(self, names: list[str], size: Any, reduces: bool) -> str:
        """Finds the sizes as PyG does. Returns why PyG's own code is needed, or ""."""
        layer, edges = self.layer, self.edges
        if isinstance(edges, ew.Graph):
            self.size = [edges.num_src, edges.num_dst]
        else:
            self.size = layer._check_input(edges, size)
            is_dense = isinstance(edges, Tensor) and edges.layout == torch.strided
            if not is_dense and not self._take_entries(names):
                return "its sparse matrix is of a kind that is not served"
            self.device = self.pairs.device
        for name in names:
            if name[-2:] in ("_i", "_j") and not self._lift(name):
                return f"its {name[:-2]} is no dense tensor on the device of its edges"
        if self.size[self.j] is None or (self.size[self.i] is None and not reduces):
            return "nothing tells how many nodes its edges are among"
        for name, x in self.lifted.items():
            if x is not None and x.shape[layer.node_dim] != self.nodes(name[-1] == "i"):
                return "its messages flow from target to source between sets of different sizes"
        if self.device is None:
            self.device = torch.device(edges.device)
        return "" if self.device.type in ("cpu", "cuda") else f"it runs on {self.device.type}"

    def _take_entries(self, names: list[str]) -> bool:
        entries = None if torch.compiler.is_compiling() else sparse_entries(self.edges)
        if entries is None:
            return False
        (self.pairs, values, self.ptr), self.is_sparse = entries, True
        wanted = [name for name in _FROM_VALUES if name in names]
        for name in wanted[:1] if self.is_generated else wanted:
            is_usable = values is not None and (name != "edge_attr" or values.dim() > 1)
            if self.given.get(name) is None:
                self.given = {**self.given, name: values if is_usable else None}
        return True

    def _lift(self, name: str) -> bool:
        x, is_i = self.given.get(name[:-2]), name[-1] == "i"
        side = self.i if is_i else self.j
        if isinstance(x, (tuple, list)) and len(x) == 2:
            for at in (0, 1):
                if isinstance(x[at], Tensor):
                    self.layer._set_size(self.size, at, x[at])
            x = x[int(is_i) if self.is_generated else side]
        elif isinstance(x, Tensor):
            self.layer._set_size(self.size, side, x)
        if name[:-2] in self.given or self.is_generated:
            self.lifted[name] = x
        if not isinstance(x, Tensor):
            return x is None
        self.device = x.device if self.device is None else self.device
        return x.layout == torch.strided and x.device == self.device

    def nodes(self, is_i: bool) -> int:
        own, other = (self.i, self.j) if is_i else (self.j, self.i)
        count: int = self.size[other] if self.size[own] is None else self.size[own]
        return count

    def sizes(self) -> tuple[int, int]:
        """Of the two rows of its edge_index."""
        return self.nodes(self.i == 0), self.nodes(self.i == 1)

    def inward(self, graph: ew.Graph) -> ew.Graph:
        """With j as the source."""
        return counted(graph) if self.j == 0 else counted(graph).T

    def structure(self, postpones: bool = False) -> Structure:
        if self.graph is None:
            owner = None if is_fleeting(self.pairs) else owner_of(self.edges)
            find = postponed if postpones and isinstance(self.pairs, Tensor) else graph_of
            self.graph = self.inward(find(self.pairs, *self.sizes(), owner))._structure
        found: Structure = self.graph
        return found

    def index(self, is_i: bool) -> Tensor:
        """It has been checked."""
        if type(self.structure().array) is Unchecked:
            checked(self.graph)
        if isinstance(self.pairs, ew.Graph):
            self.pairs = as_edge_index(self.pairs, self.device)
        return plain_index(self.pairs)[self.i if is_i else self.j]

    def arguments(self, step: str, scope: Scope | None) -> dict[str, Any]:
        """Without a scope, plain tensors."""
        inspector, found = self.layer.inspector, {}
        for name in inspector.get_param_names(step):
            if name in self.lifted:
                found[name] = self._at_end(self.lifted[name], name[-1] == "i", scope)
            elif name in self.layer.special_args:
                found[name] = self._special(name, scope)
            elif name in self.given:
                is_lazy = scope is not None and step in ("message", "edge_update")
                found[name] = self._data(self.given[name], scope) if is_lazy else self.given[name]
        collected: dict[str, Any] = inspector.collect_param_data(step, found)
        return collected

    def _at_end(self, x: Tensor | None, is_i: bool, scope: Scope | None) -> Any:
        if x is None:
            return None
        axis, made = self.layer.node_dim % x.dim(), None
        if scope is not None and is_fusible(x, self.device) and x.numel():
            made = gathered(scope, self.structure(), x, "dst" if is_i else "src", axis)
        return x.index_select(axis, self.index(is_i)) if made is None else made

    def _data(self, x: Any, scope: Any) -> Any:
        graph = self.structure()
        if type(x) is not Tensor or not x.dim() or x.shape[0] != graph.sizes[2]:
            return x
        if is_fusible(x, self.device):
            return scope.offered(Expression._of_rows(graph, scope.held(x, "edges")), 0, x)
        is_index = x.dim() == 1 and x.dtype is torch.int64 and x.device == self.device
        return scope.announced(End(x, graph, "edge", scope)) if is_index else x

    def _special(self, name: str, scope: Scope | None) -> Any:
        if name in ("index", "edge_index_i", "edge_index_j"):
            is_i = name != "edge_index_j"
            index = self.index(is_i)
            if scope is None:
                return index
            return scope.announced(End(index, self.graph, "dst" if is_i else "src", scope))
        if name == "edge_index":
            return None if self.is_sparse else as_edge_index(self.edges, self.device)
        if name == "adj_t":
            return self.edges if self.is_sparse else None
        if name == "ptr":
            return self._offsets()
        return self.size if name == "size" else self.nodes(name != "size_j")

    def _offsets(self) -> Any:
        edges = self.edges
        if isinstance(edges, EdgeIndex) and self.i == 0 and edges.is_sorted_by_row:
            return edges.get_csr()[0][0]
        if isinstance(edges, EdgeIndex) and self.i == 1 and edges.is_sorted_by_col:
            return edges.get_csc()[0][0]
        return self.ptr
