"""Samplers of blocks, from nodes or from edges. Features are fetched when they are read, so the
arguments that name some to prefetch change nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

import edgewise as ew
from edgewise.compat._edges import Edges
from edgewise.compat.dgl._base import EID, NID, DGLError, next_seed, one_of
from edgewise.compat.dgl._convert import heterograph
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl._subgraphs import (
    block_of,
    by_type,
    compact_graphs,
    edge_subgraph,
    to_block,
)
from edgewise.compat.dgl.sampling import sample_neighbors, weights_of


class Sampler:
    def sample(self, g: DGLGraph, indices: Any) -> Any:
        raise NotImplementedError


class BlockSampler(Sampler):
    def __init__(
        self,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
    ) -> None:
        self.output_device = output_device

    def sample_blocks(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        raise NotImplementedError

    def sample(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        return self.sample_blocks(g, seed_nodes, exclude_eids=exclude_eids)


class NeighborSampler(BlockSampler):
    def __init__(
        self,
        fanouts: Sequence[Any],
        edge_dir: str = "in",
        prob: str | None = None,
        mask: str | None = None,
        replace: bool = False,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        fused: bool = True,
    ) -> None:
        super().__init__(output_device=output_device)
        if prob is not None and mask is not None:
            raise DGLError("prob and mask exclude each other")
        self.fanouts, self.prob, self.replace = fanouts, prob or mask, replace
        self.edge_dir = one_of("edge_dir", edge_dir, "in")

    def _block(self, g: DGLGraph, seeds: Any, fanout: Any, exclude: Any) -> DGLGraph:
        if g.is_homogeneous and not any(isinstance(x, Mapping) for x in (seeds, fanout, exclude)):
            options: Any = {"replace": self.replace, "weight": weights_of(g, 0, self.prob)}
            found = ew.sample_neighbors(
                g._edges[0].graph,
                seeds,
                [int(fanout)],
                exclude=exclude,
                rng_seed=next_seed(),
                **options,
            )
            edges = Edges.of(found.blocks[0], g.idtype)
            return block_of(
                g, [edges], [found.nodes], [found.nodes[: edges.num_dst]], [found.all_edge_ids]
            )
        frontier = sample_neighbors(
            g, seeds, fanout, "in", self.prob, self.replace, exclude_edges=exclude
        )
        block = to_block(frontier, seeds)
        for own, sampled in zip(block._edge_frames, frontier._edge_frames, strict=True):
            own[EID] = sampled[EID]
        return block

    def sample_blocks(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        blocks: list[DGLGraph] = []
        nodes = seed_nodes
        for fanout in reversed(self.fanouts):
            block = self._block(g, nodes, fanout, exclude_eids)
            nodes = block.srcdata[NID]
            blocks.insert(0, block.to(self.output_device))
        return nodes, seed_nodes, blocks


MultiLayerNeighborSampler = NeighborSampler


class MultiLayerFullNeighborSampler(NeighborSampler):
    def __init__(self, num_layers: int, **kwargs: Any) -> None:
        super().__init__([-1] * num_layers, **kwargs)


class EdgePredictionSampler(Sampler):
    def __init__(
        self,
        sampler: Any,
        exclude: Any = None,
        reverse_eids: Any = None,
        reverse_etypes: Any = None,
        negative_sampler: Any = None,
        prefetch_labels: Any = None,
    ) -> None:
        if not callable(exclude):
            one_of("exclude", exclude, None, "self", "reverse_id", "reverse_types")
        for name, needed in (("reverse_id", reverse_eids), ("reverse_types", reverse_etypes)):
            if exclude == name and needed is None:
                raise DGLError(f"exclude={name!r} needs reverse_eids or reverse_etypes to match")
        self.sampler, self.exclude, self.negative_sampler = sampler, exclude, negative_sampler
        self.reverse_eids, self.reverse_etypes = reverse_eids, reverse_etypes

    def _excluded(self, g: DGLGraph, seeds: Any) -> Any:
        if self.exclude is None or callable(self.exclude):
            return self.exclude and self.exclude(seeds)
        own = by_type(g, "seed_edges", seeds, "edges")
        parts = [[ids] for ids in own]
        if self.exclude == "reverse_id":
            for kind, reverses in enumerate(self._reverses(g)):
                parts[kind] += (
                    []
                    if reverses is None
                    else [reverses[own[kind].to(reverses.device)].to(own[kind])]
                )
        elif self.exclude == "reverse_types":
            for etype, reverse in self.reverse_etypes.items():
                parts[g.get_etype_id(reverse)].append(own[g.get_etype_id(etype)])
        found = dict(zip(g.canonical_etypes, map(torch.cat, parts), strict=True))
        return found if len(found) > 1 else found.popitem()[1]

    def _reverses(self, g: DGLGraph) -> list[Any]:
        given = (
            self.reverse_eids
            if isinstance(self.reverse_eids, Mapping)
            else {None: self.reverse_eids}
        )
        found = {g.get_etype_id(etype): own for etype, own in given.items()}
        return [found.get(kind) for kind in range(len(g._edges))]

    def sample(self, g: DGLGraph, seed_edges: Any) -> Any:
        graphs = [edge_subgraph(g, seed_edges, relabel_nodes=False)]
        if self.negative_sampler is not None:
            drawn = self.negative_sampler(g, seed_edges)
            drawn = drawn if isinstance(drawn, Mapping) else {None: drawn}
            pairs: Any = dict.fromkeys(g.canonical_etypes, ([], []))
            pairs |= {g.to_canonical_etype(kind): tuple(own) for kind, own in drawn.items()}
            counts = {name: g.num_nodes(name) for name in g.ntypes}
            graphs.append(heterograph(pairs, counts, g.idtype, g.device))
        graphs = compact_graphs(graphs)
        nodes, _, blocks = self.sampler.sample(
            g, graphs[0].ndata[NID], self._excluded(g, seed_edges)
        )
        return nodes, *graphs, blocks


as_edge_prediction_sampler = EdgePredictionSampler
