"""dgl.function: built-in messages and reducers, which name features."""

from __future__ import annotations

import functools
from typing import NamedTuple

from edgewise.compat.dgl.ops import BINARY, REDUCERS


class Message(NamedTuple):
    op: str
    left: str
    right: str
    lhs_field: str | None
    rhs_field: str | None
    out_field: str


class Reducer(NamedTuple):
    name: str
    msg_field: str
    out_field: str


def copy_u(u: str, out: str) -> Message:
    return Message("copy_lhs", "u", "e", u, None, out)


def copy_e(e: str, out: str) -> Message:
    return Message("copy_rhs", "u", "e", None, e, out)


def _binary(left: str, op: str, right: str, lhs_field: str, rhs_field: str, out: str) -> Message:
    return Message(op, left, right, lhs_field, rhs_field, out)


def _reducer(name: str, msg: str, out: str) -> Reducer:
    return Reducer(name, msg, out)


for _own in BINARY:
    globals()["_".join(_own)] = functools.partial(_binary, *_own)
for _name in REDUCERS:
    globals()[_name] = functools.partial(_reducer, _name)
