"""Trains Schlichtkrull et al.'s R-GCN on AIFB, with PyG's layers on Edgewise's kernels.

    python rgcn_aifb.py [FILE.npz] [--device cuda] [--seeds 10] [--epochs 50]

Without a file, it takes kg/aifb.npz in EDGEWISE_DATA, or else PyG downloads the data set. The nodes
have no features, so the first layer looks its messages up, and the second is a fused convolution.
"""

from __future__ import annotations

import argparse
import os
import statistics
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.nn import RGCNConv

import edgewise as ew


class RGCN(torch.nn.Module):
    def __init__(self, nodes: int, relations: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = RGCNConv(nodes, 16, relations), RGCNConv(16, classes, relations)

    def forward(self, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        x = self.first(None, edge_index, edge_type).relu()
        scores: Tensor = self.second(x, edge_index, edge_type)
        return scores


def load(path: Path | None) -> Data:
    """The file holds the triples as train, and the labelled nodes. Each triple gets its inverse."""
    if path is None:
        from torch_geometric.datasets import Entities

        return Entities(Path.home() / ".cache/edgewise", "AIFB")[0]
    arrays = {name: torch.from_numpy(array).long() for name, array in np.load(path).items()}
    head, relation, tail = arrays["train"].T
    return Data(
        edge_index=torch.stack([torch.cat([head, tail]), torch.cat([tail, head])]),
        edge_type=torch.cat([2 * relation, 2 * relation + 1]),
        num_nodes=int(arrays["num_entities"]),
        **{name: arrays[name] for name in ("train_idx", "train_y", "test_idx", "test_y")},
    )


def train(data: Data, seed: int, epochs: int) -> float:
    """Returns the test accuracy."""
    torch.manual_seed(seed)
    model = RGCN(data.num_nodes, int(data.edge_type.max()) + 1, int(data.train_y.max()) + 1)
    ew.pyg.accelerate(model.to(data.edge_type.device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, fused=True)
    for _ in range(epochs):
        optimizer.zero_grad()
        scores = model(data.edge_index, data.edge_type)
        functional.cross_entropy(scores[data.train_idx], data.train_y).backward()
        optimizer.step()
    guesses = model(data.edge_index, data.edge_type)[data.test_idx].argmax(1)
    return float((guesses == data.test_y).float().mean())


def main() -> None:
    folder = os.environ.get("EDGEWISE_DATA")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "file", nargs="?", type=Path, default=Path(folder, "kg/aifb.npz") if folder else None
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=50)
    options = parser.parse_args()
    if options.file and not options.file.is_file():
        parser.error(f"there is no file {options.file}")
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")

    data = load(options.file).to(options.device)
    accuracies = []
    for seed in range(options.seeds):
        accuracies.append(train(data, seed, options.epochs))
        print(f"seed {seed}: {accuracies[-1]:.1%}", flush=True)
    mean, deviation = statistics.mean(accuracies), statistics.pstdev(accuracies)
    print(f"test accuracy {mean:.1%}, standard deviation {deviation:.1%}")


if __name__ == "__main__":
    main()
