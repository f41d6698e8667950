from collections.abc import Callable
from os import PathLike
from typing import Any, final

version: str

@final
class Handle:
    def num_edges(self) -> int: ...
    def bytes_held(self) -> int: ...
    def stages(self) -> list[tuple[int, int]]: ...

@final
class Context:
    def __new__(
        cls,
        device: str,
        stream: int,
        export: Callable[[Any], object],
        allocate: Callable[[int], tuple[object, int]] | None,
        /,
    ) -> Context: ...
    def run(
        self,
        name: str,
        subject: object,
        form: int,
        sizes: tuple[int, ...],
        ignored: int | None,
        inputs: tuple[Any, ...],
        outputs: tuple[Any, ...],
        options: tuple[float, ...],
        threads: int,
        check: int,
        /,
    ) -> Handle | None: ...

def read_edges(
    path: str | PathLike[str], num_nodes: int, columns: str | None, first_id: int, /
) -> tuple[int, int, bytearray, bytearray, bytearray | None]: ...
def prefer_huge_pages(address: int, size: int, /) -> None: ...
def preset_terms(name: str, /) -> list[tuple[int, int, int, int]]: ...
