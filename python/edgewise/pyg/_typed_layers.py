"""As _layers.py, for PyG's layers that have a weight for each type."""

from __future__ import annotations

from typing import Any

import torch
import torch_geometric
import torch_geometric.nn as pyg
from torch import Tensor

import edgewise as ew
from edgewise._torch.cache import derived, values_of
from edgewise._torch.typed import mean_shares
from edgewise.pyg._graphs import Edges, graph_among, graph_of, kept_for
from edgewise.pyg._layers import Accelerated, Replacement, as_edge_index
from edgewise.pyg._obstacles import input_obstacle


class RGCNConv(Accelerated, pyg.RGCNConv):  # type: ignore[misc]
    @staticmethod
    def obstacle(layer: Any) -> str:
        if type(layer.aggr_module) not in (pyg.aggr.SumAggregation, pyg.aggr.MeanAggregation):
            return f"its aggregation is {layer.aggr}, not sum or mean"
        return Accelerated.obstacle(layer)

    def forward(
        self,
        x: Tensor | tuple[Tensor | None, Tensor] | None,
        edge_index: Edges,
        edge_type: Tensor | None = None,
    ) -> Tensor:
        sources, roots = x if isinstance(x, tuple) else (x, x)
        featureless = sources is None or not sources.is_floating_point()
        reason = self.obstacle(self) or input_obstacle(
            self.weight if featureless else sources, edge_index, None
        )
        if (
            not reason
            and sources is not None
            and not featureless
            and (sources.dim() != 2 or sources.layout != torch.strided)
        ):
            reason = "its features are no dense matrix"
        if not reason and self._reverses() and sources is not roots:
            reason = "messages flow from target to source between two sets of features"
        if (
            not reason
            and featureless
            and (self.num_blocks or (roots is not None and roots.is_floating_point()))
        ):
            reason = "it has no input features, but blocks or root features"
        if not self._accepts(reason):
            if edge_type is None and isinstance(edge_index, ew.Graph):
                edge_type = torch.as_tensor(edge_index.edge_types(), device=self.weight.device)
            out: Tensor = super().forward(x, as_edge_index(edge_index, self.weight), edge_type)
            return out
        num_src = self.in_channels_l if sources is None else sources.shape[0]
        graph = self._typed(
            edge_index, edge_type, num_src, num_src if roots is None else roots.shape[0]
        )
        weight = self.weight
        if self.num_bases is not None:
            weight = (self.comp @ weight.flatten(1)).view(-1, *weight.shape[1:])
        mean = type(self.aggr_module) is pyg.aggr.MeanAggregation
        if sources is None or featureless:
            table = (
                weight
                if sources is None
                else ew.gather(weight.transpose(0, 1), sources).transpose(0, 1)
            )
            out = self._look_up(graph, table, mean)
        else:
            inward = graph.T if self._reverses() else graph
            pooled = mean and isinstance(edge_index, Tensor) and self._pools_types(graph)
            by_type = mean and not pooled
            out = ew.relational_conv(inward, sources, weight, reduce="mean" if by_type else "sum")
            out = out / inward.in_degrees().clamp(min=1)[:, None] if pooled else out
        # PyG starts from zeros of the default dtype.
        out = out.to(torch.promote_types(out.dtype, torch.get_default_dtype()))
        if self.root is not None and roots is None:
            out = out + self.root
        elif self.root is not None and roots is not None:
            out = out + (ew.gather(self.root, roots) if featureless else roots @ self.root)
        return out if self.bias is None else out + self.bias

    def _typed(self, edges: Edges, types: Tensor | None, num_src: int, num_dst: int) -> ew.Graph:
        if types is None and (not isinstance(edges, ew.Graph) or edges.num_types is None):
            raise ew.ArgumentError("edge_type is None, and the edges are no Graph with types")
        if types is None:
            return graph_of(edges, num_src, num_dst)
        kept = kept_for(edges)
        return derived(
            kept,
            ("types", num_src, num_dst, self.num_relations),
            lambda: graph_among(kept, edges, num_src, num_dst).with_types(
                types, self.num_relations
            ),
            types,
        )

    def _pools_types(self, graph: ew.Graph) -> bool:
        """Where PyG would hand over to pyg-lib, it takes one mean over the edges of all types."""
        backend = torch_geometric.backend
        plain = self.num_bases is None and self.num_blocks is None
        if not plain or not torch_geometric.typing.WITH_SEGMM or torch.compiler.is_compiling():
            return False
        if backend.use_segment_matmul is not None:
            return bool(backend.use_segment_matmul)
        kept = kept_for(graph)

        def largest() -> int:
            return int(
                ew.Index(graph.edge_types(), self.num_relations, ignore_index=-1)
                .sort()[2]
                .diff()
                .max()
            )

        # Under capture, PyG could not count the edges either.
        return kept is not None and bool(
            backend.use_segment_matmul_heuristic(
                self.num_relations, derived(kept, "largest type", largest), *self.weight.shape[1:]
            )
        )

    def _look_up(self, graph: ew.Graph, table: Tensor, mean: bool) -> Tensor:
        """Without features, each edge reads the row of its type and source in [R, sources, M]."""
        inward = graph.T if self._reverses() else graph
        device, (types, sources, _) = table.device, table.shape
        if (types, sources) != (inward.num_types, inward.num_src):
            raise ew.ArgumentError(
                f"the layer has {types} relations and {sources} nodes, unlike {graph}"
            )
        dtype = torch.promote_types(table.dtype, torch.float32)

        def link() -> tuple[ew.Graph, Tensor | None]:
            src, dst, kind = [
                torch.as_tensor(ids, device=device)
                for ids in (*inward.to_coo(), inward.edge_types())
            ]
            rows = torch.where(kind < 0, -1, kind * sources + src)
            links = ew.Graph.from_coo(rows, dst, types * sources, inward.num_dst, ignore_index=-1)
            return links, mean_shares(inward._structure, dtype, device) if mean else None

        links, shares = derived(kept_for(graph), ("rows", self._reverses(), mean, dtype), link)
        return ew.spmm(links, table.flatten(0, 1), shares)


class HeteroLinear(Replacement, pyg.HeteroLinear):  # type: ignore[misc]
    def forward(self, x: Tensor, type_vec: Tensor | ew.Index) -> Tensor:
        served = x.is_floating_point() and x.dim() == 2 and x.layout == torch.strided
        reason = self.obstacle(self)
        if not served or x.device.type not in ("cpu", "cuda"):
            reason = "its input is no floating-point matrix on a CPU or GPU"
        if not self._accepts(reason):
            out: Tensor = super().forward(x, type_vec)
            return out
        types = type_vec
        if not isinstance(types, ew.Index):
            kept = values_of(type_vec, torch.device(type_vec.device))
            types = derived(
                kept, ("index", self.num_types), lambda: ew.Index(type_vec, self.num_types)
            )
        # Under autocast too, PyG's result has the dtype of x.
        out = ew.gather_matmul(x, types, self.weight, self.bias)
        return out.to(x.dtype)


LAYERS = (RGCNConv, HeteroLinear)
