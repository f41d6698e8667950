"""Makes the layers of an existing PyTorch Geometric model use Edgewise's kernels."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from torch.nn import Module
from torch_geometric.nn import MessagePassing

from edgewise.pyg import _version as _version

# isort: split
from edgewise._torch.cache import cache_info, clear_cache
from edgewise.pyg import _attention_layers, _layers, _typed_layers
from edgewise.pyg._layers import REPLACEMENTS, blank_layer
from edgewise.pyg._loader import NeighborLoader, NeighborSampler

__all__ = [
    "LayerReport",
    "NeighborLoader",
    "NeighborSampler",
    "Report",
    "accelerate",
    "blank_layer",
    "cache_info",
    "clear_cache",
    "report",
]

Model = TypeVar("Model", bound=Module)
for _layer in (*_layers.LAYERS, *_typed_layers.LAYERS, *_attention_layers.LAYERS):
    REPLACEMENTS[_layer.__bases__[1]] = _layer
# Pickles then name them as users do.
for _public in (blank_layer, NeighborLoader, NeighborSampler):
    _public.__module__ = __name__


def accelerate(model: Model) -> Model:
    """Changes the model's layers in place, and returns it. `report` says which, and why not others.

    Parameters, the state dict and call signatures stay as they are. In place of `edge_index`, an
    accelerated layer also takes an `edgewise.Graph`.
    """
    if not isinstance(model, Module):
        raise TypeError(f"expected a torch.nn.Module, got {type(model).__name__}")
    for layer in model.modules():
        if type(layer) in REPLACEMENTS and not REPLACEMENTS[type(layer)].obstacle(layer):
            layer.__class__ = REPLACEMENTS[type(layer)]
    return model


class LayerReport(NamedTuple):
    name: str
    kind: str
    accelerated: bool
    #: Why it is not; or, if it is, why its latest call went to PyG's own code. Else "".
    reason: str


class Report(tuple[LayerReport, ...]):
    """A LayerReport for each message-passing or typed layer. It prints as a table."""

    def __str__(self) -> str:
        lines = []
        for name, kind, accelerated, reason in self:
            state = "accelerated" if accelerated else "left as it is"
            because = (
                f"{', but not its latest call' if accelerated else ''}: {reason}" if reason else ""
            )
            lines.append(f"{name or 'the model'} ({kind}): {state}{because}")
        return "\n".join(lines) or "no message-passing layers"


def report(model: Module) -> Report:
    layers = []
    for name, layer in model.named_modules():
        if isinstance(layer, _layers.Replacement):
            layers.append(
                LayerReport(
                    name, type(layer).__name__, True, layer.obstacle(layer) or layer._declined
                )
            )
        elif isinstance(layer, MessagePassing) or type(layer) in REPLACEMENTS:
            reason = "Edgewise has no version of this class"
            if type(layer) in REPLACEMENTS:
                reason = (
                    REPLACEMENTS[type(layer)].obstacle(layer)
                    or "accelerate has not been called on it"
                )
            layers.append(LayerReport(name, type(layer).__name__, False, reason))
    return Report(layers)
