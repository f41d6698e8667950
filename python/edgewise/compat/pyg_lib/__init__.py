"""Stands in for pyg_lib: its `ops`, whose functions can also be imported from here."""

from edgewise.compat.pyg_lib import ops as ops
from edgewise.compat.pyg_lib.ops import *  # noqa: F403
