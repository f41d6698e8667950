"""Runs the benchmarks that docs/performance.md names, and writes their output into it.

Usage: record.py [WORD...]

A block of that page starts with a comment that has the kind of device and the command. This
machine's kind is measured; with words, only the commands that contain one of them.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
BLOCK = re.compile(r"(<!-- (cpu|gpu)(, whole)?: (.*) -->\n)(?s:.*?)(<!-- end -->)")
HEADER = "| Figure | Geometric mean | Least | Most | Losses to the peer |\n|---|---|---|---|---|\n"


def hardware() -> tuple[str, str]:
    """Its kind and its name."""
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    host = f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else 'a CPU'}"
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    if shutil.which(query[0]) and (card := subprocess.getoutput(" ".join(query))):
        return "gpu", f"{card}, beside {host}"
    return ("gpu", f"an AMD card, beside {host}") if Path("/dev/kfd").exists() else ("cpu", host)


def rendered(output: str, whole: bool) -> str:
    """The rows of its summary if it has one, and else all that it printed."""
    lines = output.splitlines()
    rows = "".join(f"{line}\n" for line in lines if line.startswith("| "))
    rest = [line for line in lines if not line.startswith("| ") and " host threads" not in line]
    listing = "```\n" + "".join(f"{line.rstrip()}\n" for line in rest) + "```\n"
    return HEADER + rows if rows and not whole else listing


def measured(command: str) -> str | None:
    print(f"== ./dev bench {command}", flush=True)
    done = subprocess.run(
        [ROOT / "dev", "bench", *command.split()], stdout=subprocess.PIPE, text=True
    )
    log = ROOT / "build/figures" / (re.sub(r"\W+", "-", command) + ".txt")
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text(done.stdout)
    return done.stdout if done.returncode == 0 else None


def main(*words: str) -> None:
    kind, machine = hardware()
    failed = []
    for block in BLOCK.finditer(PAGE.read_text()):
        start, own_kind, whole, command, end = block.groups()
        if own_kind != kind or (words and not any(word in command for word in words)):
            continue
        output = measured(command)
        if output is None:
            failed.append(command)
            continue
        text = f"`{command}`, on {machine}:\n\n{rendered(output, bool(whole))}"
        PAGE.write_text(PAGE.read_text().replace(block[0], start + text + end))
        if kind == "gpu" and command in ("spmm", "models"):
            chart = "chart", ROOT / f"build/figures/{command}.txt", PAGE.parent, machine
            subprocess.run([ROOT / "dev", "bench", *chart], check=True)
    if failed:
        raise SystemExit(f"these did not finish: {'; '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
