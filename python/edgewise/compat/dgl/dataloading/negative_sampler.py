"""Negative edges for each positive one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.sampling import global_uniform_negative_sampling


class _BaseNegativeSampler:
    def _generate(self, g: DGLGraph, eids: Tensor, canonical_etype: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def __call__(self, g: DGLGraph, eids: Any) -> Any:
        if not isinstance(eids, Mapping):
            return self._generate(g, eids, g.to_canonical_etype(None))
        named = {g.to_canonical_etype(kind): own for kind, own in eids.items()}
        return {kind: self._generate(g, own, kind) for kind, own in named.items()}


class PerSourceUniform(_BaseNegativeSampler):
    """As in DGL, a pair may be an edge."""

    def __init__(self, k: int) -> None:
        self.k = k

    def _generate(self, g: DGLGraph, eids: Tensor, canonical_etype: Any) -> tuple[Tensor, Tensor]:
        src = g.find_edges(eids, canonical_etype)[0].repeat_interleave(self.k)
        return src, torch.randint_like(src, g.num_nodes(canonical_etype[2]))


Uniform = PerSourceUniform


class GlobalUniform(_BaseNegativeSampler):
    def __init__(self, k: int, exclude_self_loops: bool = True, replace: bool = False) -> None:
        self.k, self.exclude_self_loops, self.replace = k, exclude_self_loops, replace

    def _generate(self, g: DGLGraph, eids: Tensor, canonical_etype: Any) -> tuple[Tensor, Tensor]:
        options = self.exclude_self_loops, self.replace, canonical_etype
        return global_uniform_negative_sampling(g, len(eids) * self.k, *options)
