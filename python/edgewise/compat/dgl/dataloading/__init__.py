"""dgl.dataloading."""

from edgewise.compat.dgl.dataloading import negative_sampler
from edgewise.compat.dgl.dataloading._loaders import DataLoader, GraphDataLoader
from edgewise.compat.dgl.dataloading._samplers import (
    BlockSampler,
    EdgePredictionSampler,
    MultiLayerFullNeighborSampler,
    MultiLayerNeighborSampler,
    NeighborSampler,
    Sampler,
    as_edge_prediction_sampler,
)

__all__ = [
    "BlockSampler",
    "DataLoader",
    "EdgePredictionSampler",
    "GraphDataLoader",
    "MultiLayerFullNeighborSampler",
    "MultiLayerNeighborSampler",
    "NeighborSampler",
    "Sampler",
    "as_edge_prediction_sampler",
    "negative_sampler",
]
