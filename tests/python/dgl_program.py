"""Programs as they are written for DGL. Usage: dgl_program.py sage DEVICE START | sddmm DEVICE"""

import sys

import dgl
import dgl.sparse as dglsp
import torch
from dgl.dataloading import DataLoader, NeighborSampler
from dgl.nn.pytorch import SAGEConv


def sage(device, start):
    """A node's class shows only in its neighbours' features."""
    dst = torch.arange(6000) % 600
    g = dgl.graph((torch.randint(300, (6000,)) * 2 + dst % 2, dst))
    g.ndata["label"] = torch.arange(600) % 2
    g.ndata["feat"] = torch.randn(600, 8) + g.ndata["label"][:, None] * 0.5
    workers = {"num_workers": 1, "multiprocessing_context": start} if start else {}
    g = g.to(device)
    loader = DataLoader(
        g, g.nodes(), NeighborSampler([5, 5]), batch_size=20, shuffle=True, **workers
    )
    layers = torch.nn.ModuleList([SAGEConv(8, 16, "mean"), SAGEConv(16, 2, "mean")]).to(device)
    optimizer, losses = torch.optim.Adam(layers.parameters(), 0.02), []
    for _, _, blocks in loader:
        y = layers[1](blocks[1], layers[0](blocks[0], blocks[0].srcdata["feat"]).relu())
        losses.append(torch.nn.functional.cross_entropy(y, blocks[1].dstdata["label"]))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert sum(losses[-10:]) < 2, losses
    print("trained")


def sddmm(kind):
    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    device = torch.device(kind, rank % torch.cuda.device_count()) if kind == "cuda" else kind
    pairs, a, b = torch.randint(50, (2, 400)), torch.rand(50, 8), torch.rand(8, 50)
    found = dglsp.sddmm(
        dglsp.spmatrix(pairs.to(device), shape=(50, 50)), a.to(device), b.to(device)
    )
    torch.testing.assert_close(found.val.cpu(), (a @ b)[pairs[0], pairs[1]])
    g = dgl.graph(([0], [1]))
    ids = [
        x for _, own, _ in DataLoader(g, [0, 1], NeighborSampler([1]), use_ddp=True) for x in own
    ]
    assert ids == [rank]
    torch.distributed.destroy_process_group()
    print("agrees")


if __name__ == "__main__":
    torch.manual_seed(0)
    {"sage": sage, "sddmm": sddmm}[sys.argv[1]](*sys.argv[2:])
