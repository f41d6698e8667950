"""Trains the two-layer GAT of Veličković et al. on Cora, with PyG's layers on Edgewise's kernels.

    python gat_cora.py [FILE.npz] [--device cuda] [--seeds 10] [--epochs 1000] [--patience 100]

Without a file, it takes nodes/cora.npz in EDGEWISE_DATA, or else PyG downloads the data set. A run
stops when the validation loss has not fallen for `patience` epochs, and is tested at its lowest.
"""

from __future__ import annotations

import math
import statistics

import cora
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.nn import GATConv

import edgewise as ew

DROPOUT = 0.6


class GAT(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first = GATConv(features, 8, heads=8, dropout=DROPOUT)
        self.second = GATConv(64, classes, dropout=DROPOUT)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.first(functional.dropout(x, DROPOUT, self.training), edge_index)
        x = functional.dropout(functional.elu(x), DROPOUT, self.training)
        scores: Tensor = self.second(x, edge_index)
        return scores


def train(data: Data, epochs: int, patience: int) -> float:
    """Returns the test accuracy."""
    model = ew.pyg.accelerate(GAT(data.x.shape[1], int(data.y.max()) + 1).to(data.x.device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
    lowest, lowest_at, accuracy = math.inf, 0, math.nan
    for epoch in range(epochs):
        optimizer.zero_grad()
        scores = model.train()(data.x, data.edge_index)
        functional.cross_entropy(scores[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            scores = model.eval()(data.x, data.edge_index)
        loss = functional.cross_entropy(scores[data.val_mask], data.y[data.val_mask]).item()
        if loss < lowest:
            lowest, lowest_at = loss, epoch
            accuracy = (scores.argmax(1) == data.y)[data.test_mask].float().mean().item()
        elif epoch - lowest_at >= patience:
            break
    return accuracy


def main() -> None:
    options, data = cora.parse(__doc__, seeds=10, epochs=1000, patience=100)
    accuracies = []
    for seed in range(options.seeds):
        torch.manual_seed(seed)
        accuracies.append(train(data.to(options.device), options.epochs, options.patience))
        print(f"seed {seed}: test accuracy {accuracies[-1]:.1%}", flush=True)
    if len(accuracies) > 1:
        mean, deviation = statistics.mean(accuracies), statistics.stdev(accuracies)
        print(f"mean {mean:.1%}, standard deviation {deviation:.1%}")


if __name__ == "__main__":
    main()
