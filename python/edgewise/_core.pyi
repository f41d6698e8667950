from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Generic, ParamSpec, final

from edgewise._structure import Structure

_P = ParamSpec("_P")
#: Of any framework, or None.
_A = Any
_Tuple = tuple[Any, ...]

version: str

@final
class Handle:
    place: Any
    sizes: tuple[int, ...]
    nbytes: int
    #: How often layers have used it.
    uses: int
    #: Its buffer for PyTorch.
    tensor: Any
    def stages(self) -> list[tuple[int, int]]: ...
    def move(self, context: Context, /) -> tuple[Any, bool]: ...

@final
class Context:
    #: Whether its device is out of the library's reach.
    stages: bool
    def __new__(
        cls, place: object, device: str, stream: int, allocate: Callable[[int], Any] | None, /
    ) -> Context: ...
    def take_fault(self) -> None: ...
    def wait(self) -> None: ...

@final
class Operator(Generic[_P]):
    name: str
    inputs: list[str]
    options: list[str]
    schema: str
    num_inputs: int
    makes: bool
    is_traceable: bool
    def __call__(
        self, context: Context, /, structure: Structure, *args: _P.args, **kwargs: _P.kwargs
    ) -> tuple[Any, ...]: ...
    def flat(self, context: Context, structure: Structure, /, *args: Any) -> tuple[Any, ...]: ...
    def describe(self, structure: Structure, /, *args: Any) -> tuple[Any, ...]: ...
    def pack(self, structure: Structure, /, *args: Any) -> bytes: ...

def _op(function: Callable[_P, None]) -> Operator[_P]: ...
def make_graphs(context: Context, each: tuple[tuple[Any, ...], ...], /) -> tuple[Handle, ...]: ...
def read_edges(
    path: str | PathLike[str], num_nodes: int, columns: str | None, first_id: int, /
) -> tuple[int, int, bytearray, bytearray, bytearray | None]: ...
def compose_text(
    form: str, parts: _Tuple, kinds: _Tuple, sizes: _Tuple, /
) -> tuple[str, tuple[int, ...], int, bool]: ...
def derive_text(
    how: int, text: str, kinds: _Tuple, sizes: _Tuple, flags: _Tuple, /
) -> tuple[str, tuple[int, ...]]: ...
def outline_text(text: str, /) -> tuple[bytes, int]: ...
def preset_terms(name: str, /) -> list[tuple[int, int, int, int]]: ...
def check_mode(new: int = ..., /) -> int: ...
def xla_handler(backend: str, /) -> object: ...
def take_runtimes_fault() -> None: ...

# Each takes a context and a structure first; src/operators/ says what the others mean.
@_op
def spmm(x: _A, edge_data: _A, reduce: str, op: str, arg: int) -> None: ...
@_op
def spmm_backward(
    x: _A, edge_data: _A, arg: _A, grad_out: _A, reduce: str, op: str, wanted: int
) -> None: ...
@_op
def sddmm(x_src: _A, x_dst: _A, edge_data: _A, op: str, swap: int) -> None: ...
@_op
def sddmm_backward(
    x_src: _A, x_dst: _A, edge_data: _A, grad_out: _A, op: str, swap: int, wanted: int
) -> None: ...
@_op
def softmax(x: _A, log: int) -> None: ...
@_op
def softmax_backward(result: _A, grad_out: _A, log: int) -> None: ...
@_op
def scatter(x: _A, reduce: str, arg: int) -> None: ...
@_op
def scatter_backward(x: _A, result: _A, arg: _A, grad_out: _A, reduce: str) -> None: ...
@_op
def gather(x: _A) -> None: ...
@_op
def fetch_rows(x: _A) -> None: ...
@_op
def make_graph(src: _A, dst: _A, offsets: _A, edge_index: _A, replace_loops: int) -> None: ...
@_op
def with_types(edge_type: _A, num_types: int) -> None: ...
@_op
def normalize(weights: _A, norm: str) -> None: ...
@_op
def matmul(x: _A, weight: _A, bias: _A) -> None: ...
@_op
def weight_gradient(x: _A, grad_out: _A) -> None: ...
@_op
def relational_conv(x: _A, weight: _A, edge_data: _A, reduce: str) -> None: ...
@_op
def relational_conv_backward(
    x: _A, weight: _A, edge_data: _A, grad_out: _A, reduce: str, wanted: int
) -> None: ...
@_op
def sample_neighbors(
    seeds: _A,
    weight: _A,
    node_time: _A,
    edge_time: _A,
    seed_time: _A,
    exclude: _A,
    fanouts: Sequence[int],
    hops: int,
    rng_seed: int,
    flags: int,
    strategy: str,
) -> None: ...
@_op
def sample_negatives(src: _A, count: int, rng_seed: int) -> None: ...
@_op
def random_walks(
    starts: _A, weight: _A, types: Sequence[int], length: int, p: float, q: float, rng_seed: int
) -> None: ...
@_op
def subgraph(nodes: _A) -> None: ...
@_op
def sample_block(layer: int) -> None: ...
@_op
def shifts(pos: _A) -> None: ...
@_op
def farthest_points(pos: _A, batch: _A, start: _A, counts: _A) -> None: ...
@_op
def spgemm(factors: _Tuple) -> None: ...
@_op
def spgemm_values(a_values: _A, b_values: _A, factors: _Tuple) -> None: ...
@_op
def spgemm_backward(values: _A, grad_out: _A, factors: _Tuple, of_b: int) -> None: ...
@_op
def disjoint_union(graphs: _Tuple) -> None: ...
@_op
def line_graph(backtracking: int) -> None: ...

make_index: Operator[[]]
restore: Operator[[]]
store: Operator[[]]
sort_index: Operator[[]]
to_coo: Operator[[]]
to_csr: Operator[[]]
in_degrees: Operator[[]]
edge_types: Operator[[]]
prepare: Operator[[]]
coalesce: Operator[[]]
remove_self_loops: Operator[[]]
make_symmetric: Operator[[]]
add_self_loops: Operator[[]]
in_storage_order: Operator[[]]
sample_ids: Operator[[]]
# Their callers unpack lists of arrays.
expression: Operator[...]
find_neighbors: Operator[...]
pad_neighbors: Operator[...]
triple_score: Operator[...]
triple_score_backward: Operator[...]
triple_rank: Operator[...]
gat: Operator[...]
gat_backward: Operator[...]
gatv2: Operator[...]
gatv2_backward: Operator[...]
dot_attention: Operator[...]
dot_attention_backward: Operator[...]
