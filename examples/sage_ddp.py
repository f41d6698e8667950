"""Trains GraphSAGE on Cora with sampled mini-batches and DistributedDataParallel.

    torchrun --standalone --nproc-per-node 2 sage_ddp.py [FILE.npz] [--device cuda] [--epochs 20]

Each rank samples and trains on its own device, and the features stay on the host. Without a file,
it takes nodes/cora.npz in EDGEWISE_DATA, or else PyG downloads the data set.
"""

from __future__ import annotations

import cora
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.nn import SAGEConv
from tqdm import tqdm

import edgewise as ew

FANOUTS = (15, 10)


class SAGE(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = SAGEConv(features, 64), SAGEConv(64, classes)

    def forward(self, x: Tensor, blocks: list[ew.Graph]) -> Tensor:
        x = self.first((x, x[: blocks[0].num_dst]), blocks[0]).relu()
        x = functional.dropout(x, 0.5, self.training)
        scores: Tensor = self.second((x, x[: blocks[1].num_dst]), blocks[1])
        return scores


def main() -> None:
    options, data = cora.parse(__doc__, epochs=20, batch=32)
    device = ew.distributed.init(options.device)
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(rank)
    g = ew.Graph.from_edge_index(data.edge_index.to(device), data.num_nodes)
    features = data.x.pin_memory() if device.type == "cuda" else data.x
    labels = data.y.to(device)
    model = ew.pyg.accelerate(SAGE(features.shape[1], int(labels.max()) + 1).to(device))
    replicas = DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)

    # One order for all ranks, of which each takes as many seeds.
    seeds, shuffler = data.train_mask.nonzero().flatten(), torch.Generator().manual_seed(0)
    progress = tqdm(range(options.epochs), unit="epoch", disable=rank > 0)
    for _ in progress:
        order = torch.randperm(len(seeds), generator=shuffler)[: len(seeds) // ranks * ranks]
        for batch in seeds[order[rank::ranks]].split(options.batch):
            with ew.distributed.together():
                sample = ew.sample_neighbors(g, batch, FANOUTS)
                x = ew.fetch_rows(features, sample.nodes)
            scores = replicas(x, sample.blocks)
            loss = functional.cross_entropy(scores, labels[sample.nodes[: len(scores)]])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        progress.set_postfix(loss=f"{loss.item():.3f}")
    # Freed after the process group, it would wait for Gloo's threads while they wait for the GIL.
    del replicas

    tested = data.test_mask.nonzero().flatten()
    sample = ew.sample_neighbors(g, tested[rank::ranks], (-1, -1))
    with torch.no_grad():
        scores = model.eval()(ew.fetch_rows(features, sample.nodes), sample.blocks)
    hits = (scores.argmax(1) == labels[sample.nodes[: len(scores)]]).sum()
    dist.all_reduce(hits)
    if rank == 0:
        where = f"{ranks} ranks on {device.type} with {dist.get_backend()}"
        print(f"{where}: test accuracy {int(hits) / len(tested):.1%}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
