"""The Cora citation graph and the options that its examples share."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data


def load(path: Path | None) -> Data:
    """The file holds src, dst, y, the three masks, and binary features as CSR."""
    if path is None:
        from torch_geometric.datasets import Planetoid

        return Planetoid(Path.home() / ".cache/edgewise", "Cora")[0]
    arrays = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    x = torch.zeros(arrays["x_shape"].tolist())
    x[torch.repeat_interleave(arrays["x_indptr"].diff()), arrays["x_indices"]] = 1
    masks = {name: mask for name, mask in arrays.items() if name.endswith("_mask")}
    edge_index = torch.stack([arrays["src"], arrays["dst"]]).long().unique(dim=1)
    return Data(x=x, edge_index=edge_index, y=arrays["y"].long(), **masks)


def parse(description: str, **counts: int) -> tuple[argparse.Namespace, Data]:
    """The options, with an integer for each of `counts`; and on the host, the normalised data."""
    folder = os.environ.get("EDGEWISE_DATA")
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "file", nargs="?", type=Path, default=Path(folder, "nodes/cora.npz") if folder else None
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if options.file and not options.file.is_file():
        parser.error(f"there is no file {options.file}")
    data = load(options.file)
    data.x = torch.nn.functional.normalize(data.x, p=1)
    return options, data
