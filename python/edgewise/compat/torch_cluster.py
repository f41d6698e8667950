"""torch_cluster's searches and walks. Where a cap binds, the nearest are kept."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import edgewise as ew

__all__ = ["fps", "knn", "knn_graph", "nearest", "radius", "radius_graph", "random_walk"]
__version__ = "1.6.3"


def _rows(x: Tensor) -> Tensor:
    return x[:, None] if x.dim() == 1 else x.flatten(1)


def _edge_index(found: ew.Neighbors, flow: str = "target_to_source") -> Tensor:
    if flow not in ("source_to_target", "target_to_source"):
        raise ew.ArgumentError(f"flow is {flow!r}, but must be source_to_target or its reverse")
    src, dst = found.graph.to_coo()
    return torch.stack([src, dst] if flow == "source_to_target" else [dst, src])


def _between(x: Tensor, y: Tensor, batch_x: Tensor | None, batch_y: Tensor | None) -> Any:
    if (batch_x is None) != (batch_y is None):
        batch_x = x.new_zeros(len(x), dtype=torch.long) if batch_x is None else batch_x
        batch_y = y.new_zeros(len(y), dtype=torch.long) if batch_y is None else batch_y
    return {"query": _rows(y), "batch": batch_x, "query_batch": batch_y}


def batch_of(ptr: Any, like: Tensor) -> Tensor:
    """Each point's system, from their offsets."""
    sizes = torch.as_tensor(ptr, device=like.device).diff()
    return torch.repeat_interleave(sizes, output_size=len(like))


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """[2, edges]: rows of y, and then their neighbours in x.

    Here and below, `num_workers` and `batch_size` change nothing. PyG looks for the second here.
    """
    metric: Any = "cosine" if cosine else "euclidean"
    return _edge_index(ew.knn_graph(_rows(x), k, metric=metric, **_between(x, y, batch_x, batch_y)))


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    metric: Any = "cosine" if cosine else "euclidean"
    return _edge_index(ew.knn_graph(_rows(x), k, batch=batch, loop=loop, metric=metric), flow)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """As `knn`."""
    ends = _between(x, y, batch_x, batch_y)
    return _edge_index(ew.radius_graph(_rows(x), r, max_neighbors=max_num_neighbors, **ends))


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    found = ew.radius_graph(_rows(x), r, batch=batch, loop=loop, max_neighbors=max_num_neighbors)
    return _edge_index(found, flow)


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each row of x, the nearest of y."""
    found = knn(y, x, 1, batch_y, batch_x)[1]
    if len(found) < len(x):
        raise ew.ArgumentError("some system of batch_x has no point in batch_y")
    return found


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    batch = batch if ptr is None else batch_of(ptr, src)
    sizes = torch.full((1,), len(src), device=src.device) if batch is None else batch.bincount()
    real = torch.promote_types(src.dtype, torch.float32)
    share = torch.as_tensor(0.5 if ratio is None else ratio, dtype=real, device=src.device)
    start = sizes.cumsum(0) - sizes
    if random_start:
        start += (torch.rand(len(sizes), dtype=torch.float64, device=src.device) * sizes).long()
    counts = (sizes * share).ceil().long()
    taken: Tensor = ew.farthest_points(_rows(src), counts, batch=batch, start=start)
    return taken


def walks_on(g: ew.Graph, start: Tensor, length: int, p: float, q: float) -> tuple[Tensor, Tensor]:
    """A walk stays at a dead end, and its edges are then -1."""
    nodes, edge_ids = ew.random_walks(g, start, length, p=p, q=q)
    last = nodes.gather(1, (edge_ids >= 0).sum(1, keepdim=True))
    return torch.where(nodes < 0, last, nodes), edge_ids


def random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1,
    q: float = 1,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
) -> Any:
    """With `coalesced`, edges are numbered in the order of their rows and columns."""
    count = int(torch.cat([row, col, start]).max()) + 1 if num_nodes is None else num_nodes
    order: Any = (row.long() * count + col).argsort(stable=True) if coalesced else ...
    found = walks_on(ew.Graph.from_coo(row[order], col[order], count), start, walk_length, p, q)
    return found if return_edge_indices else found[0]
