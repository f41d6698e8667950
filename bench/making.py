"""Making graphs, beside the peers of each device.

Usage: making.py [search] [spgemm]

Points are uniform, with about 50 within the radius. Beside SciPy's tree and vesin they are f64. The
tree's search within a radius has one thread, and finds each pair once. Products have one thread.
"""

from __future__ import annotations

import functools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from suite import SMALL, arguments, load, milliseconds, must_agree
from torch import Tensor

import edgewise as ew

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def timed(run: Callable[[], object]) -> float:
    """A long call on the CPU gets the better of two runs."""
    times = []
    for _ in range(2 * (DEVICE == "cpu")):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return min(times) if times and min(times) > 100 else milliseconds(run)


def show(name: str, ours: Callable[[], object], **peers: Callable[[], object]) -> float:
    own, theirs = timed(ours), {peer: timed(run) for peer, run in peers.items()}
    ratio = min(theirs.values(), default=math.nan) / own
    beside = "".join(f"; {peer} {ms:.3f}" for peer, ms in theirs.items())
    print(f"{name:46} {own:9.3f} ms{beside}{f': {ratio:.2f}' * bool(peers)}", flush=True)
    return ratio


def box(count: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    side = (count * 4 / 3 * math.pi / 50) ** (1 / 3)
    pos = torch.rand(count, 3, dtype=dtype, device=DEVICE) * side
    return pos, torch.eye(3, dtype=dtype, device=DEVICE) * side


def in_tiles(x: Tensor, k: int) -> Tensor:
    """Of [clouds, points, features]."""
    rows = max((1 << 29) // (x.shape[0] * x.shape[1]), 1)
    return torch.cat([torch.cdist(y, x).topk(k, largest=False)[1] for y in x.split(rows, 1)], 1)


def beside_tiles(name: str, x: Tensor, k: int) -> None:
    batch = torch.arange(len(x), device=DEVICE).repeat_interleave(x.shape[1])
    ours = functools.partial(
        ew.knn_graph, x.flatten(0, 1), k, batch=batch if len(x) > 1 else None, loop=True
    )
    found = ours().graph.to_coo()[0].view(-1, k) % x.shape[1]
    if (found[:, :, None] == in_tiles(x, k).view(-1, 1, k)).any(2).float().mean() < 0.99:
        raise SystemExit("the peer finds other neighbours")
    show(name, ours, cdist=lambda: in_tiles(x, k))


def search_on_cpu(count: int) -> list[float]:
    import vesin
    from scipy.spatial import cKDTree

    pos, cell = box(count, torch.float64)
    points, threads = pos.numpy(), torch.get_num_threads()
    lists = vesin.NeighborList(cutoff=1, full_list=True, n_threads=threads)
    ratios = []
    for periodic in (True, False):
        ours = functools.partial(ew.radius_graph, pos, 1, cell=cell if periodic else None)

        side = cell[0, 0].item() if periodic else None

        def by_tree(side: Any = side) -> Any:
            return cKDTree(points, boxsize=side).query_pairs(1, output_type="ndarray")

        if ours().graph.num_edges != 2 * len(by_tree()):
            raise SystemExit("SciPy finds other pairs")
        wanted = "ijS" if periodic else "ij"
        by_lists = functools.partial(lists.compute, points, cell.numpy(), periodic, wanted, False)
        name = f"radius, {count:,} points{', periodic' * periodic}"
        ratios.append(show(name, ours, vesin=by_lists, SciPy=by_tree))
    nearest = functools.partial(ew.knn_graph, pos, 16)
    name = f"16 nearest, {count:,} points"
    return [
        *ratios,
        show(name, nearest, SciPy=lambda: cKDTree(points).query(points, 17, workers=threads)),
    ]


def search() -> None:
    if DEVICE == "cpu":
        ratios = [ratio for count in (8000, 200_000) for ratio in search_on_cpu(count)]
        print(f"over the faster peer: geometric mean {statistics.geometric_mean(ratios):.2f}")
    else:
        for count in (8000, 1_000_000):
            pos, cell = box(count, torch.float32)
            show(
                f"radius, {count:,} points, periodic",
                functools.partial(ew.radius_graph, pos, 1, cell=cell),
            )
        beside_tiles("16 nearest, 100,000 points", torch.rand(1, 100_000, 3, device=DEVICE), 16)
    clouds = torch.randn(32, 1024, 64, device=DEVICE)
    beside_tiles("20 nearest, 32 clouds of 1,024 by 64", clouds, 20)
    pos = torch.randn(200_000, 3, device=DEVICE) * 1e-3 + 100 * torch.randint(
        3, (200_000, 3), device=DEVICE
    )
    pos[:50_000], pos[-1] = 0, 1e30
    show("16 nearest, 200,000 in clusters and one heap", lambda: ew.knn_graph(pos, 16))
    batch = torch.arange(32 * 4096, device=DEVICE) // 4096
    pos = torch.rand(len(batch), 3, device=DEVICE)
    show("1,024 farthest, 32 clouds of 4,096", lambda: ew.farthest_points(pos, 1024, batch=batch))


def square(name: str) -> float:
    nodes, edges = load(name, DEVICE)
    g = ew.Graph.from_edge_index(edges, nodes).coalesce()[0]
    values = torch.rand(g.num_edges, device=DEVICE) + 0.5
    offsets, columns = (x.int() for x in g.to_csr()[:2])
    if DEVICE == "cpu":
        from scipy.sparse import csr_matrix

        matrix: Any = csr_matrix((values.numpy(), columns.numpy(), offsets.numpy()), (nodes, nodes))
    else:
        matrix = torch.sparse_csr_tensor(offsets, columns, values, (nodes, nodes))
    ours = functools.partial(ew.spgemm, g, g, values, values)
    product, found = ours()
    title, x = f"{name}, {product.num_edges:,} entries", torch.rand(nodes, 1, device=DEVICE)
    must_agree(ew.spmm(product, x, found), ew.spmm(g, ew.spmm(g, x, values), values))
    del product, found
    try:
        return show(
            title, ours, **{"SciPy" if DEVICE == "cpu" else "cuSPARSE": lambda: matrix @ matrix}
        )
    except RuntimeError:
        return show(f"{title}; the peer fails", ours)


def spgemm() -> None:
    torch.set_num_threads(1)
    ratios = np.array([square(name) for name in SMALL if not name.endswith("-like")])
    print(f"over the peer: geometric mean {statistics.geometric_mean(ratios[ratios > 0]):.2f}")


def main(*words: str) -> None:
    parts = {"search": search, "spgemm": spgemm}
    if not set(words) <= set(parts):
        raise SystemExit(__doc__)
    torch.manual_seed(0)
    for word in words or parts:
        parts[word]()


if __name__ == "__main__":
    main(*arguments())
