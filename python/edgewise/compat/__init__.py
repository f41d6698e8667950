"""Other packages' functions under their own signatures: by a change of import, or by `install`."""

from edgewise.compat import pyg_lib, torch_scatter
from edgewise.compat._install import install

__all__ = ["install", "pyg_lib", "torch_scatter"]
