"""A graph split by destination over the ranks of a `torch.distributed` group.

Every rank of the group makes the same calls in the same order.
"""

from edgewise.distributed._attention import dot_attention, gat, gatv2
from edgewise.distributed._group import RankError, init, together
from edgewise.distributed._ops import edge_softmax, sddmm, spmm
from edgewise.distributed._shard import Shard
from edgewise.distributed._split import split

__all__ = [
    "RankError",
    "Shard",
    "dot_attention",
    "edge_softmax",
    "gat",
    "gatv2",
    "init",
    "sddmm",
    "split",
    "spmm",
    "together",
]
