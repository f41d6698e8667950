"""The functions of other packages under their own signatures, for a one-line change of import."""

from edgewise.compat import pyg_lib, torch_scatter

__all__ = ["pyg_lib", "torch_scatter"]
