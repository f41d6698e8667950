"""Starts the edgewise command that the package holds."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these, and a program that replaces it would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "native" / "edgewise", ["edgewise", *sys.argv[1:]])


if __name__ == "__main__":
    main()
