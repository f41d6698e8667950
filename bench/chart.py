"""Draws the speedups in the output of `./dev bench spmm`, as FOLDER/spmm-BACKEND.svg.

Usage: chart.py LOG FOLDER
"""

from __future__ import annotations

import math
import re
import statistics
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

HEADING = re.compile(r"spmm, (\w+), on ([a-z]+)[:\d]*: (.*) \(\S+\), (\d+) host threads")
CASE = re.compile(r"^(\S+) +(\d+) +[\d.]+ +([\d.]+) +([\d.]+) ", re.MULTILINE)
PEERS = {"cuda": "cuSPARSE's best algorithm", "cpu": "MKL with hints"}


def draw(title: str, speedups: dict[tuple[str, str], float]) -> Figure:
    graphs, widths = (list(dict.fromkeys(names)) for names in zip(*speedups, strict=True))
    figure = Figure((9, 3.6), layout="constrained")
    axes = figure.subplots()
    step = 0.8 / len(widths)
    for n, width in enumerate(widths):
        axes.bar(
            [place + (n + 0.5) * step - 0.4 for place in range(len(graphs))],
            [speedups.get((graph, width), math.nan) for graph in graphs],
            step,
            label=f"width {width}",
            color=matplotlib.colormaps["Blues"](0.35 + 0.6 * n / len(widths)),
        )
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(graphs)), graphs, rotation=25, ha="right")
    axes.set_ylabel("speedup")
    axes.set_title(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(widths), frameon=False)
    return figure


def main(log: str, folder: str) -> None:
    text = Path(log).read_text()
    heading = HEADING.search(text)
    speedups = {
        (graph, width): float(peer) / float(ours) for graph, width, ours, peer in CASE.findall(text)
    }
    if not heading or not speedups:
        raise SystemExit(f"{log} has no SpMM times beside a peer; on a CPU, set MKLROOT")
    dtype, backend, model, threads = heading.groups()
    where = f"{model}, {threads} threads" if backend == "cpu" else model
    mean = statistics.geometric_mean(speedups.values())
    title = f"Prepared sum SpMM over {PEERS[backend]}: geometric mean {mean:.2f}\n{dtype}, {where}"
    # Text as text, and the same file for the same figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "edgewise"}):
        path = Path(folder) / f"spmm-{backend}.svg"
        draw(title, speedups).savefig(path, metadata={"Date": None, "Creator": None})
    print(path)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
