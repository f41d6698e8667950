"""What became of each layer of a model."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from torch.nn import Module
from torch_geometric.nn import MessagePassing

from edgewise._expr import texts
from edgewise.pyg._served import REWRITTEN, Layer, obstacle


class LayerReport(NamedTuple):
    name: str
    kind: str
    accelerated: bool
    #: Why it is not; or, if it is, why its latest call went to PyG's own code. Else "".
    reason: str
    #: The functions that its latest eager call ran inside kernels.
    fused: tuple[str, ...] = ()
    #: What that call stored for each edge, and why.
    stored: tuple[str, ...] = ()


class Report(tuple[LayerReport, ...]):
    """A LayerReport for each message-passing or typed layer. It prints as a list."""

    def __str__(self) -> str:
        lines = []
        for name, kind, accelerated, reason, fused, stored in self:
            state = "accelerated" if accelerated else "left as it is"
            because = (
                f"{', but not its latest call' if accelerated else ''}: {reason}" if reason else ""
            )
            lines.append(f"{name or 'the model'} ({kind}): {state}{because}")
            lines += [f"  fused: {', '.join(fused)}"] * bool(fused)
            lines += [
                f"  stored for each edge: {one}" for one in stored or ["nothing"] * bool(fused)
            ]
        return "\n".join(lines) or "no message-passing layers"


def _stored(note: tuple[Any, ...]) -> list[str]:
    """Of a tensor, or inside the expression that a text describes."""
    if len(note) == 3:
        row, dtype, why = note
        return [f"{list(row)} of {str(dtype).removeprefix('torch.')}, because {why}"]
    text, kinds, sizes, wanted = note
    saving = texts.derived(texts.SAVING, text, kinds, sizes, wanted)[0] if any(wanted) else text
    told = texts.derived(texts.EXPLAINED, saving, kinds, sizes, ())[0]
    found = re.findall(r"Stored for each edge: (\w+) (\d+), (.*)\.", told)
    return [
        what.replace("it is a result", "the gradients read it")
        for kind, number, what in found
        if kind != "result" or int(number) >= texts.outline(text)[1]
    ]


def report(model: Module) -> Report:
    layers = []
    for name, layer in model.named_modules():
        kind = type(layer).__name__
        if isinstance(layer, Layer):
            notes = layer._record.notes
            fused = tuple(note for note in notes if isinstance(note, str))
            stored = tuple(x for note in notes if not isinstance(note, str) for x in _stored(note))
            layers.append(LayerReport(name, kind, True, layer._record.reason, fused, stored))
        elif isinstance(layer, MessagePassing) or type(layer) in REWRITTEN:
            reason = obstacle(layer) or "accelerate has not been called on it"
            layers.append(LayerReport(name, kind, False, reason))
    return Report(layers)
