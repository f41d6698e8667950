"""Two hooks that pickled models of format 1 hold."""


def _enter(*_: object) -> None:
    pass


_leave = _enter
