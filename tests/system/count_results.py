"""Prints one line that counts the tests in Meson's JSON logs and pytest's XML reports."""

import json
import os
import sys
from xml.etree import ElementTree


def from_meson(path):
    with open(path, encoding="utf-8") as log:
        for program in map(json.loads, log):
            lines = program.get("stdout", "").splitlines()
            good = [line for line in lines if line.startswith("ok ")]
            skips = sum("# SKIP" in line for line in good)
            bad = sum(line.startswith("not ok ") for line in lines)
            yield len(good) - skips, bad or program["result"] not in ("OK", "SKIP"), skips


def from_pytest(path):
    if not os.path.exists(path):
        yield 0, 1, 0
        return
    for case in ElementTree.parse(path).iter("testcase"):
        tags = {child.tag for child in case}
        bad, skip = bool(tags & {"failure", "error"}), "skipped" in tags
        yield not (bad or skip), bad, skip and not bad


counts = [
    c for path in sys.argv[1:] for c in (from_pytest if path.endswith(".xml") else from_meson)(path)
]
passed, failed, skipped = map(sum, zip((0, 0, 0), *counts))
print(f"{passed} passed, {failed} failed, {skipped} skipped")
