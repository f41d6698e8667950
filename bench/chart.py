"""Draws the speedups in the output of `./dev bench spmm`, as FOLDER/spmm-BACKEND.svg, or in that
of `./dev bench models`, as FOLDER/models.svg.

Usage: chart.py LOG FOLDER [HARDWARE]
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
MODEL = re.compile(r"^(\w+) +([\d.]+) +(\S+) +(\S+) +(\S+) ", re.MULTILINE)
PEERS = {"cuda": "cuSPARSE's best algorithm", "cpu": "MKL with hints"}
VARIANTS = "compiled PyG", "accelerated", "accelerated and compiled"
#: By the group of bars, and the bar's label.
Speedups = dict[tuple[str, str], float]


def draw(title: str, speedups: Speedups) -> Figure:
    groups, labels = (list(dict.fromkeys(names)) for names in zip(*speedups, strict=True))
    figure = Figure((9, 3.6), layout="constrained")
    axes = figure.subplots()
    step = 0.8 / len(labels)
    for n, label in enumerate(labels):
        axes.bar(
            [place + (n + 0.5) * step - 0.4 for place in range(len(groups))],
            [speedups.get((group, label), math.nan) for group in groups],
            step,
            label=label,
            color=matplotlib.colormaps["Blues"](0.2 + 0.7 * (n + 1) / len(labels)),
        )
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(groups)), groups, rotation=25, ha="right")
    axes.set_ylabel("speedup")
    axes.set_title(title, fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(labels), frameon=False)
    return figure


def of_spmm(text: str) -> tuple[str, Figure]:
    heading = HEADING.search(text)
    speedups = {
        (graph, f"width {width}"): float(peer) / float(ours)
        for graph, width, ours, peer in CASE.findall(text)
    }
    if not heading or not speedups:
        raise SystemExit("the log has no SpMM times beside a peer; on a CPU, set MKLROOT")
    dtype, backend, model, threads = heading.groups()
    where = f"{model}, {threads} threads" if backend == "cpu" else model
    mean = statistics.geometric_mean(speedups.values())
    title = f"Prepared sum SpMM over {PEERS[backend]}: geometric mean {mean:.2f}\n{dtype}, {where}"
    return f"spmm-{backend}", draw(title, speedups)


def of_models(text: str, hardware: str) -> tuple[str, Figure]:
    speedups = {
        (model, variant): float(eager) / float(time)
        for model, eager, *times in MODEL.findall(text)
        for variant, time in zip(VARIANTS, times, strict=True)
        if time != "-"
    }
    return "models", draw(f"A training step, over eager PyG\n{hardware}", speedups)


def main(log: str, folder: str, hardware: str = "") -> None:
    text = Path(log).read_text()
    name, figure = of_models(text, hardware) if "over eager" in text else of_spmm(text)
    # Text as text, and the same file for the same figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "edgewise"}):
        path = Path(folder) / f"{name}.svg"
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    print(path)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
