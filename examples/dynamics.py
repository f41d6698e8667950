"""Molecular dynamics with a small learned potential in a periodic box.

The potential learns the forces of soft spheres, and then drives velocity Verlet. Each step finds
its neighbours afresh. On a GPU the whole step is one replay of a CUDA graph.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import edgewise as ew

CUTOFF, SPACING, BASIS, TIME_STEP = 2.0, 1.1, 8, 0.005
#: Room for each atom's edges. More would be an error, and never a missed neighbour.
MOST_NEIGHBOURS = 48


class Potential(torch.nn.Module):
    """Each atom's energy is a function of the density around it."""

    def __init__(self) -> None:
        super().__init__()
        self.centres = torch.nn.Parameter(torch.linspace(0.5, CUTOFF, BASIS))
        self.energy = torch.nn.Sequential(
            torch.nn.Linear(BASIS, 32), torch.nn.SiLU(), torch.nn.Linear(32, 1)
        )

    def forward(self, length: Any) -> Tensor:
        fading = (1 - (length / CUTOFF) ** 2) ** 2
        density = ew.aggregate(fading * torch.exp(-8 * (length - self.centres) ** 2))
        energies: Tensor = self.energy(density)
        return energies


def soft_spheres(length: Any) -> Tensor:
    energies: Tensor = ew.aggregate(4 * (1 - length / CUTOFF) ** 4)
    return energies


def energy_and_forces(
    potential: Callable[[Any], Tensor], pos: Tensor, cell: Tensor, trains: bool = False
) -> tuple[Tensor, Tensor]:
    pos = pos.detach().requires_grad_()
    found = ew.radius_graph(pos, CUTOFF, cell=cell, max_edges=MOST_NEIGHBOURS * len(pos))
    energy = potential(found.vectors().norm(dim=1, keepdim=True)).sum()
    return energy.detach(), -torch.autograd.grad(energy, pos, create_graph=trains)[0]


def crystal(side: int, device: str) -> tuple[Tensor, Tensor]:
    row = torch.arange(side, device=device) * SPACING
    pos = torch.cartesian_prod(row, row, row)
    return pos + 0.1 * torch.randn_like(pos), torch.eye(3, device=device) * side * SPACING


def trained(device: str) -> Potential:
    model = Potential().to(device)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(200):
        atoms = crystal(5, device)
        wanted = energy_and_forces(soft_spheres, *atoms)[1]
        error = (energy_and_forces(model, *atoms, True)[1] - wanted).norm() / wanted.norm()
        optimiser.zero_grad()
        error.square().backward()
        optimiser.step()
    print(f"the learned forces are off by {error.item():.1%}")
    return model.requires_grad_(False)


def captured(step: Callable[[], None]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--side", type=int, default=10, help="atoms along an edge of the box")
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    torch.manual_seed(0)
    model = trained(options.device)
    pos, cell = crystal(options.side, options.device)
    velocity = 0.3 * torch.randn_like(pos)
    energy, forces = energy_and_forces(model, pos, cell)

    def step() -> None:
        velocity.add_(forces, alpha=TIME_STEP / 2)
        pos.add_(velocity, alpha=TIME_STEP)
        for old, new in zip((energy, forces), energy_and_forces(model, pos, cell), strict=True):
            old.copy_(new)
        velocity.add_(forces, alpha=TIME_STEP / 2)

    def total() -> float:
        return float(energy + velocity.square().sum() / 2) / len(pos)

    step()
    run = captured(step) if pos.is_cuda else step
    before, start = total(), time.perf_counter()
    for _ in range(options.steps):
        run()
    ew.synchronize()
    each = (time.perf_counter() - start) / options.steps * 1e3
    print(
        f"{len(pos)} atoms, {each:.3f} ms a step; energy drifts by {total() - before:.1e} an atom"
    )


if __name__ == "__main__":
    main()
