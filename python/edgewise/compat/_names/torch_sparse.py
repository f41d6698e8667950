from edgewise.compat._install import adopt

adopt(__name__)
