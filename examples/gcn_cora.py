"""Trains Kipf and Welling's two-layer GCN on Cora, with PyG's layers on Edgewise's kernels.

    python gcn_cora.py [FILE.npz] [--device cuda] [--seed 0] [--epochs 200]

Without a file, it takes nodes/cora.npz in EDGEWISE_DATA, or else PyG downloads the data set. Each
run with one seed on one device ends in the same weights, as the printed digest shows.
"""

from __future__ import annotations

import hashlib

import cora
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GCNConv

import edgewise as ew


class GCN(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = GCNConv(features, 16), GCNConv(16, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.first(functional.dropout(x, 0.5, self.training), edge_index).relu()
        scores: Tensor = self.second(functional.dropout(x, 0.5, self.training), edge_index)
        return scores


def main() -> None:
    options, data = cora.parse(__doc__, seed=0, epochs=200)
    torch.manual_seed(options.seed)
    x = data.to(options.device).x
    model = ew.pyg.accelerate(GCN(x.shape[1], int(data.y.max()) + 1).to(options.device))
    print(ew.pyg.report(model))
    decayed = {"params": model.first.parameters(), "weight_decay": 5e-4}
    optimizer = torch.optim.Adam([decayed, {"params": model.second.parameters()}], lr=0.01)
    for epoch in range(1, options.epochs + 1):
        optimizer.zero_grad()
        loss = functional.cross_entropy(
            model(x, data.edge_index)[data.train_mask], data.y[data.train_mask]
        )
        loss.backward()
        optimizer.step()
        if epoch % 20 == 0:
            print(f"epoch {epoch}: loss {loss.item():.3f}", flush=True)

    right = model.eval()(x, data.edge_index).argmax(1) == data.y
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).numpy(force=True)
    print(f"test accuracy {right[data.test_mask].float().mean():.1%}")
    print(f"digest of the weights {hashlib.sha256(weights.tobytes()).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
