"""Prints one line that counts the tests in Meson's JSON logs."""

import json
import sys

passed = failed = skipped = 0
for path in sys.argv[1:]:
    with open(path, encoding="utf-8") as log:
        for program in map(json.loads, log):
            lines = program.get("stdout", "").splitlines()
            good = [line for line in lines if line.startswith("ok ")]
            skips = sum("# SKIP" in line for line in good)
            bad = sum(line.startswith("not ok ") for line in lines)
            passed += len(good) - skips
            skipped += skips
            failed += bad or program["result"] not in ("OK", "SKIP")
print(f"{passed} passed, {failed} failed, {skipped} skipped")
