"""The types of a graph. Those of a block's sources and of its destinations are apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from edgewise.compat.dgl._base import DGLError

Canonical = tuple[str, str, str]


class Schema:
    def __init__(
        self, ntypes: Sequence[str], canonical: Sequence[Canonical], sources: int | None = None
    ) -> None:
        """In a block, the first so many types are of `sources`."""
        self.ntypes, self.canonical, self.sources = [*ntypes], [*canonical], sources
        every = [(name, n) for n, name in enumerate(ntypes)]
        src, dst = dict(every[:sources]), dict(every[sources or 0 :])
        #: The node types of each edge type.
        self.ends = [(src[first], dst[last]) for first, _, last in canonical]
        reached = {last for _, last in self.ends}
        self.is_unibipartite = sources is not None or reached.isdisjoint(x for x, _ in self.ends)
        if self.is_unibipartite and sources is None:
            src, dst = ({k: n for k, n in every if (n in reached) == x} for x in (False, True))
        self.sides = {None: dst | src, "src": src, "dst": dst}

    def __eq__(self, other: Any) -> bool:
        mine = self.ntypes, self.canonical, self.sources
        return self is other or mine == (other.ntypes, other.canonical, other.sources)

    def node_id(self, ntype: str | None, side: str | None = None) -> int:
        known = self.sides[side]
        if ntype is None:
            if len(known if side else self.ntypes) != 1:
                raise DGLError(f"a node type must be named, since the graph has {self.ntypes}")
            return next(iter(known.values()))
        if side is None and self.is_unibipartite and ntype[:4] in ("SRC/", "DST/"):
            return self.node_id(ntype[4:], ntype[:3].lower())
        if ntype not in known:
            raise DGLError(f"node type {ntype!r} is not among {[*known]}")
        return known[ntype]

    def edge_id(self, etype: Any) -> int:
        found = [n for n, own in enumerate(self.canonical) if etype in (None, own, own[1])]
        if len(found) == 1:
            return found[0]
        problem = "is ambiguous" if found else "is not"
        problem = "must be named" if etype is None else f"{etype!r} {problem}"
        raise DGLError(f"the edge type {problem} among {self.canonical}")


HOMOGENEOUS = Schema(["_N"], [("_N", "_E", "_N")])
