"""As _layers.py, for PyG's layers that have a weight for each type."""

from __future__ import annotations

from typing import Any

import torch
import torch_geometric
import torch_geometric.nn as pyg
from torch import Tensor

import edgewise as ew
from edgewise._torch.cache import derived, values_of
from edgewise._torch.graphs import graph_among, graph_of
from edgewise._torch.typed import mean_shares
from edgewise.pyg._graphs import Edges, kept_for
from edgewise.pyg._layers import Rewritten, accepts
from edgewise.pyg._obstacles import input_obstacle, patch_obstacle
from edgewise.pyg._served import Layer


class RGCNConv(Rewritten, pyg.RGCNConv):  # type: ignore[misc]
    @staticmethod
    def obstacle(layer: Any) -> bool:
        is_linear = type(layer.aggr_module) in (pyg.aggr.SumAggregation, pyg.aggr.MeanAggregation)
        return not is_linear or Rewritten.obstacle(layer)

    def forward(
        self,
        x: Tensor | tuple[Tensor | None, Tensor] | None,
        edge_index: Edges,
        edge_type: Tensor | None = None,
    ) -> Tensor:
        sources, roots = x if isinstance(x, tuple) else (x, x)
        featureless = sources is None or not sources.is_floating_point()
        if sources is None or featureless:
            fits = not self.num_blocks and (roots is None or not roots.is_floating_point())
            if sources is not None and isinstance(self, pyg.FastRGCNConv):
                fits = fits and sources.shape[0] == self.in_channels_l
        else:
            fits = sources.dim() == 2 and sources.layout == torch.strided
        is_hindered = (
            not fits
            or (self._reverses() and sources is not roots)
            or self.obstacle(self)
            or input_obstacle(self.weight if featureless else sources, edge_index, None)
        )
        if not accepts(self, not is_hindered, "relational_conv"):
            if edge_type is None and isinstance(edge_index, ew.Graph):
                edge_type = torch.as_tensor(edge_index.edge_types(), device=self.weight.device)
            out: Tensor = self._own_forward(x, edge_index, edge_type)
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
                if sources is None or isinstance(self, pyg.FastRGCNConv)
                else ew.gather(weight.transpose(0, 1), sources).transpose(0, 1)
            )
            out = self._look_up(graph, table, mean)
        else:
            inward = graph.T if self._reverses() else graph
            pooled = mean and isinstance(edge_index, Tensor) and self._pools_types(graph)
            by_type = mean and not pooled
            out = ew.relational_conv(inward, sources, weight, reduce="mean" if by_type else "sum")
            out = out / inward.in_degrees().clamp(min=1)[:, None] if pooled else out
        # RGCNConv starts from zeros of the default dtype.
        if not isinstance(self, pyg.FastRGCNConv):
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
        plain = plain and not isinstance(self, pyg.FastRGCNConv)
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


class FastRGCNConv(Rewritten, pyg.FastRGCNConv):  # type: ignore[misc]
    """It computes the same, but that it takes integer features to be the nodes' own ids."""

    obstacle, forward = staticmethod(RGCNConv.obstacle), RGCNConv.forward
    _typed, _pools_types, _look_up = RGCNConv._typed, RGCNConv._pools_types, RGCNConv._look_up


class HeteroLinear(Layer, pyg.HeteroLinear):  # type: ignore[misc]
    def forward(self, x: Tensor, type_vec: Tensor | ew.Index) -> Tensor:
        fits = x.is_floating_point() and x.dim() == 2 and x.layout == torch.strided
        fits = fits and x.device.type in ("cpu", "cuda")
        if not accepts(self, fits and not patch_obstacle(self), "gather_matmul"):
            if not torch.compiler.is_compiling():
                self._record.begin("it is patched, or its input is no dense matrix of floats")
            out: Tensor = super().forward(x, type_vec)
            return out
        types = type_vec
        if not isinstance(types, ew.Index):
            # HGTConv makes its types on the CPU.
            own = types.to(x.device)
            kept = values_of(own, own.device)
            types = derived(kept, ("index", self.num_types), lambda: ew.Index(own, self.num_types))
        # Under autocast too, PyG's result has the dtype of x.
        out = ew.gather_matmul(x, types, self.weight, self.bias)
        return out.to(x.dtype)


LAYERS = (RGCNConv, FastRGCNConv, HeteroLinear)
