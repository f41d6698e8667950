"""What the tests of whole programs share. Meson says where things are through the environment."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["EDGEWISE_TEST_BUILD"])
COMMAND = BUILD / "src" / "edgewise"


class Case(unittest.TestCase):
    """Gives each test a folder, which is the working directory of what it runs."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def run_program(self, *arguments, status=0, **environment):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("EDGEWISE_") and name != "LD_LIBRARY_PATH"
        }
        result = subprocess.run(
            [str(argument) for argument in arguments],
            cwd=self.folder,
            env={**inherited, **{name: str(value) for name, value in environment.items()}},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def edgewise(self, *arguments, **options):
        return self.run_program(COMMAND, *arguments, **options)

    def edgewise_json(self, *arguments, **options):
        return json.loads(self.edgewise(*arguments, "--json", **options).stdout)


def main():
    """Runs the calling file's tests and prints TAP."""
    suites = unittest.defaultTestLoader.loadTestsFromModule(sys.modules["__main__"])
    tests = [test for suite in suites for test in suite]
    print(f"1..{len(tests)}")
    failures = 0
    for number, test in enumerate(tests, 1):
        result = test.run(unittest.TestResult())
        problems = result.failures + result.errors
        skip = f" # SKIP {result.skipped[0][1]}" if result.skipped else ""
        print(f"{'not ' if problems else ''}ok {number} - {test.id().split('.')[-1]}{skip}")
        for part, trace in problems:
            print("\n".join(f"# {line}" for line in [str(part), *trace.splitlines()]))
        failures += bool(problems)
    sys.exit(bool(failures))
