"""Which PyG is installed. Importing this refuses one that is too old."""

import re

import torch_geometric

OLDEST = (2, 6)
VERSION = tuple(map(int, re.findall(r"\d+", torch_geometric.__version__)[:2]))

if VERSION < OLDEST:
    raise ImportError(
        f"edgewise.pyg needs torch_geometric {OLDEST[0]}.{OLDEST[1]} or later, "
        f"but {torch_geometric.__version__} is installed"
    )
