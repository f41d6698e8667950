"""What is known of an accelerated layer, and what its latest call did."""

from __future__ import annotations

from typing import Any

from edgewise._torch.deferring import Trust
from edgewise._torch.habits import Habits, methods_of

MESSAGE, EDGE_UPDATE = ("message", "aggregate", "explain_message", "aggr_module"), ("edge_update",)


class Record:
    def __init__(self, layer: Any) -> None:
        #: Why the latest call went to PyG's own code, or "".
        self.reason = ""
        #: A set in order, of what Layered notes.
        self.notes: dict[Any, None] = {}
        self.trust = Trust()
        self.shortcut: Any = None
        passes_messages = hasattr(layer, "edge_update")
        self.of_message = Habits(layer, MESSAGE if passes_messages else ())
        self.of_edge_update = Habits(layer, EDGE_UPDATE if passes_messages else ())

    def begin(self, reason: str = "") -> None:
        self.reason, self.notes = reason, {}

    def habits(self, layer: Any, is_message: bool) -> Habits:
        """Read again if a method has been replaced."""
        known, steps = (
            (self.of_message, MESSAGE) if is_message else (self.of_edge_update, EDGE_UPDATE)
        )
        if known.methods != methods_of(layer, steps):
            known = Habits(layer, steps)
            setattr(self, "of_message" if is_message else "of_edge_update", known)
        return known
