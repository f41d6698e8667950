"""The product of two sparse matrices."""

from __future__ import annotations

from typing import Any

from edgewise import _arrays, _core
from edgewise._dispatch import apply, handled, made
from edgewise._frameworks import never_traced
from edgewise._graph import Graph
from edgewise._ops import edges_of
from edgewise._structure import GRAPH, NONE, Structure


@never_traced
def spgemm(a: Graph, b: Graph, a_values: Any = None, b_values: Any = None) -> tuple[Graph, Any]:
    """`A @ B` as a graph and its values, so the sources of `a` are the destinations of `b`.

    Values are [edges], and ones if not given. The product's edges are ordered by destination and
    then by source, and include those whose values cancel. Waits.
    """
    factors = handled(edges_of(a)), handled(edges_of(b))
    given = [_arrays.as_array(values) for values in (a_values, b_values)]
    floats = [x for x in given if x is not None and not _arrays.holds_integers(x)]
    is_wide = not floats or any(_arrays.dtype_name(x) == "float64" for x in floats)
    if len({_arrays.dtype_name(x) for x in given if x is not None}) > 1 or not floats:
        given = [x if x is None else _arrays.as_floats(x, is_wide) for x in given]
    home = factors[0].home
    (handle,) = apply(_core.spgemm, Structure(None, NONE, (0,), home), factors)
    product = made(handle, GRAPH, handle.sizes, home)
    return Graph(product), apply(_core.spgemm_values, product, given[0], given[1], factors)[0]
