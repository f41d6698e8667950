"""dgl.nn, with the arguments and the keys of the state dict that DGL has."""

from edgewise.compat.dgl.nn._attention import GATConv, GATv2Conv
from edgewise.compat.dgl.nn._convolutions import (
    APPNPConv,
    ChebConv,
    EdgeConv,
    EdgeWeightNorm,
    GINConv,
    GINEConv,
    GraphConv,
    NNConv,
    SAGEConv,
    SGConv,
)
from edgewise.compat.dgl.nn._pooling import (
    AvgPooling,
    GlobalAttentionPooling,
    InducedSetAttentionBlock,
    MaxPooling,
    MultiHeadAttention,
    PMALayer,
    Set2Set,
    SetAttentionBlock,
    SetTransformerDecoder,
    SetTransformerEncoder,
    SortPooling,
    SumPooling,
    WeightAndSum,
)
from edgewise.compat.dgl.nn._shared import expand_as_pair
from edgewise.compat.dgl.nn._typed import (
    GatedGraphConv,
    HeteroEmbedding,
    HeteroGraphConv,
    HeteroLinear,
    HGTConv,
    RelGraphConv,
    TypedLinear,
)
from edgewise.compat.dgl.ops import edge_softmax

__all__ = [
    "APPNPConv",
    "AvgPooling",
    "ChebConv",
    "EdgeConv",
    "EdgeWeightNorm",
    "GATConv",
    "GATv2Conv",
    "GINConv",
    "GINEConv",
    "GatedGraphConv",
    "GlobalAttentionPooling",
    "GraphConv",
    "HGTConv",
    "HeteroEmbedding",
    "HeteroGraphConv",
    "HeteroLinear",
    "InducedSetAttentionBlock",
    "MaxPooling",
    "MultiHeadAttention",
    "NNConv",
    "PMALayer",
    "RelGraphConv",
    "SAGEConv",
    "SGConv",
    "Set2Set",
    "SetAttentionBlock",
    "SetTransformerDecoder",
    "SetTransformerEncoder",
    "SortPooling",
    "SumPooling",
    "TypedLinear",
    "WeightAndSum",
    "edge_softmax",
    "expand_as_pair",
]
# Pickles then name them as users do.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
