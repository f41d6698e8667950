"""Link prediction on a heterogeneous graph with times: which item does a user buy next?

The shop is made up: each user buys mostly from one shelf, and nothing but past purchases tells
which. A purchase is scored from the edges before it alone, and the latest tenth are the test.
"""

from __future__ import annotations

import argparse
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import HeteroConv, SAGEConv

import edgewise as ew

USERS, ITEMS, SHELVES, PURCHASES, WIDTH = 1000, 600, 12, 12_000, 32
BUYS, BOUGHT = ("user", "buys", "item"), ("item", "rev_buys", "user")


def shop() -> HeteroData:
    users = torch.randint(USERS, (PURCHASES,))
    shelves = torch.where(torch.rand(PURCHASES) < 0.9, users, torch.randint_like(users, SHELVES))
    items = torch.randint_like(users, ITEMS // SHELVES) * SHELVES + shelves % SHELVES
    data = HeteroData()
    data["user"].x = torch.zeros(USERS, SHELVES)
    data["item"].x = torch.eye(SHELVES).repeat(ITEMS // SHELVES, 1)
    data[BUYS].edge_index = torch.stack([users, items])
    data[BOUGHT].edge_index = torch.stack([items, users])
    data[BUYS].time = data[BOUGHT].time = torch.arange(PURCHASES)
    return data


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(
            HeteroConv({kind: SAGEConv(width, WIDTH) for kind in (BUYS, BOUGHT)})
            for width in (SHELVES, WIDTH)
        )

    def forward(self, batch: Any) -> Tensor:
        x = self.layers[0](batch.x_dict, batch.edge_index_dict)
        x = self.layers[1]({kind: own.relu() for kind, own in x.items()}, batch.edge_index_dict)
        users, items = batch[BUYS].edge_label_index
        scores: Tensor = (x["user"][users] * x["item"][items]).sum(1)
        return scores


def loader_of(data: HeteroData, part: slice) -> Any:
    return ew.pyg.LinkNeighborLoader(
        data,
        [8, 4],
        edge_label_index=(BUYS, data[BUYS].edge_index[:, part]),
        edge_label_time=data[BUYS].time[part] - 1,
        time_attr="time",
        temporal_strategy="last",
        neg_sampling="binary",
        batch_size=128,
        shuffle=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    torch.manual_seed(0)
    data, split = shop().to(options.device), PURCHASES * 9 // 10
    training, test = loader_of(data, slice(split)), loader_of(data, slice(split, None))
    model = ew.pyg.accelerate(Model().to(options.device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(options.epochs):
        for batch in training:
            optimizer.zero_grad()
            labels = batch[BUYS].edge_label
            loss = torch.nn.functional.binary_cross_entropy_with_logits(model(batch), labels)
            torch.autograd.backward(loss)
            optimizer.step()
        with torch.no_grad():
            right = torch.cat([(model(x) > 0) == x[BUYS].edge_label for x in test])
        print(f"epoch {epoch + 1}: test accuracy {right.float().mean():.3f}")


if __name__ == "__main__":
    main()
