"""From edges to shards."""

from __future__ import annotations

import zlib
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import edgewise as ew
from edgewise._arrays import as_count, as_index
from edgewise.distributed._group import Group, together, wire_of
from edgewise.distributed._shard import Shard, Transfer


def _checked(name: str, given: Any, limit: int, limit_name: str) -> Tensor:
    ids = torch.as_tensor(as_index(given))
    if ids.dtype not in (torch.int32, torch.int64) or ids.dim() != 1:
        raise ew.ArgumentError(
            f"{name} is {ids.dtype} of shape {list(ids.shape)}, but must be a vector of integers"
        )
    if len(ids) and (ids.min() < 0 or ids.max() >= limit):
        at = int(((ids < 0) | (ids >= limit)).nonzero()[0])
        raise ew.BadIndexError(f"split: {name}[{at}] is {ids[at]}, but {limit_name} is {limit}")
    return ids


def _digest(ids: Tensor) -> str:
    return f"{zlib.crc32(ids.cpu().long().contiguous().numpy().data):08x}"


def _balanced(degrees: Tensor, ranks: int) -> Tensor:
    """A node goes where the middle of its edges falls. One edge's worth each spreads the idle."""
    costs = degrees.double() + 1 / max(len(degrees), 1)
    ends = costs.cumsum(0)
    return ((ends - costs / 2) * ranks / ends[-1:]).int().clamp(max=ranks - 1)


def _deal(rows: Tensor, takers: Tensor, group: Group) -> tuple[Tensor, list[int], list[int]]:
    """Sends each row to its rank. Returns those that arrive, and how many went and came."""
    ranks = dist.get_world_size(group)
    _, order, offsets = ew.Index(takers, ranks).sort()
    given, ones = offsets.diff(), [1] * ranks
    counts = given.tolist(), Transfer(given, ones, ones, group).wait().tolist()
    return Transfer(rows[order], *counts, group).wait(), *counts


def _own_edges(
    src: Tensor, dst: Tensor, owners: Tensor, scattered: bool, group: Group
) -> tuple[Tensor, ...]:
    """The ends and the rising ids of the edges into this rank's nodes."""
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    if not scattered:
        ids = (owners == rank)[dst].nonzero().flatten()
        return src[ids].long(), dst[ids].long(), ids
    counts = Transfer(torch.full((ranks,), len(src)), [1] * ranks, [1] * ranks, group).wait()
    ids = torch.arange(len(src), device=src.device) + int(counts[:rank].sum())
    return _deal(torch.stack([src, dst, ids], 1), owners[dst], group)[0].unbind(1)


def _shard_of(
    edges: tuple[Tensor, ...], owners: Tensor, device: torch.device, group: Group
) -> Shard:
    with together(group):
        src, dst, ids = edges
        nodes = (owners == dist.get_rank(group)).nonzero().flatten()
        near = owners[src] == dist.get_rank(group)
        rows = torch.searchsorted(nodes, dst.contiguous())
        # By owner and then by id, which is the order in which they arrive.
        far = src[~near]
        keys, columns = (owners[far].long() << 31 | far).unique(return_inverse=True)
        inner = ew.Graph.from_coo(
            torch.searchsorted(nodes, src[near]).to(device), rows[near].to(device), len(nodes)
        )
        outer = ew.Graph.from_coo(columns.to(device), rows[~near].to(device), len(keys), len(nodes))
        edge_ids = torch.cat([ids[near], ids[~near]]).to(device)
    asked, received, sent = _deal(keys & (2**31 - 1), keys >> 31, group)
    wanted = ew.Index(torch.searchsorted(nodes, asked).to(device), len(nodes))
    return Shard(nodes.to(device), edge_ids, inner, outer, group, wanted, sent, received)


def split(
    src: Any,
    dst: Any,
    num_nodes: int,
    *,
    assignment: Any = None,
    scattered: bool = False,
    device: torch.device | str | None = None,
    group: Group = None,
) -> Shard:
    """This rank's part of the square graph whose edge e goes from `src[e]` to `dst[e]`.

    Every rank passes all edges or, if `scattered`, any share of them; edge ids then count through
    the shares in the order of the ranks. `assignment` is the rank of each node. Without it, ranks
    get ranges of nodes with about as many edges each. The shard goes to `device`, or else stays
    where the edges are. A bad argument on one rank raises on all.
    """
    with together(group) as terms:
        ranks, num_nodes = dist.get_world_size(group), as_count("num_nodes", num_nodes)
        src = _checked("src", src, num_nodes, "num_nodes")
        dst = _checked("dst", dst, num_nodes, "num_nodes").to(src.device)
        if len(src) != len(dst):
            raise ew.ArgumentError(f"src has {len(src)} elements, but dst has {len(dst)}")
        home = torch.empty(0, device=src.device if device is None else device).device
        terms.append(f"{num_nodes} nodes")
        terms.append("a share" if scattered else f"{len(src)} edges {_digest(src)}{_digest(dst)}")
        if assignment is not None:
            owners = _checked("assignment", assignment, ranks, "the number of ranks").to(src.device)
            terms.append(f"the assignment {_digest(owners)}")
            if len(owners) != num_nodes:
                raise ew.ArgumentError(
                    f"assignment has {len(owners)} elements, but there are {num_nodes} nodes"
                )
    if assignment is None:
        degrees = torch.bincount(dst, minlength=num_nodes)
        if scattered:
            degrees = degrees.to(wire_of(group))
            dist.all_reduce(degrees, group=group)
        # On the host, where every rank rounds alike.
        owners = _balanced(degrees.cpu(), ranks).to(src.device)
    return _shard_of(_own_edges(src, dst, owners, scattered, group), owners, home, group)
