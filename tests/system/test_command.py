"""The edgewise command, as a user runs it."""

import ast
import gzip
import json
import math
import os
import pty
import struct
import subprocess
import time
from pathlib import Path

from support import COMMAND, Case, main

DATA = os.environ.get("EDGEWISE_DATA")
MATRIX = "%%MatrixMarket matrix coordinate real general\n3 2 3\n2 1 2\n1 2 3\n2 2 4\n"
CODES = {"<f2": "e", "<f4": "f", "<f8": "d", "<i8": "q"}


def npy(descr, shape, values, fortran=False):
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    data = struct.pack(f"<{len(values)}{CODES[descr]}", *values)
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


def load_npy(path):
    content = path.read_bytes()
    start = 10 + struct.unpack("<H", content[8:10])[0]
    header = ast.literal_eval(content[10:start].decode())
    layout = f"<{math.prod(header['shape'])}{CODES[header['descr']]}"
    return header["descr"], header["shape"], list(struct.unpack(layout, content[start:]))


class Usage(Case):
    def test_bad_usage_exits_with_2(self):
        path = self.write("a.mtx", MATRIX)
        for arguments in (
            [],
            ["frobnicate"],
            ["graph"],
            ["graph", path, path],
            ["graph", path, "--width", "3"],
            ["info", "--bogus"],
            ["spmm", path, "--width"],
            ["spmm", path, "--width", "-1"],
            ["spmm", path, "--reduce", "median"],
            ["spmm", path, "--device", "gpu"],
            ["spmm", path, "--width", "3", "--features", "x.npy"],
            ["spmm", path, "--out", path],
        ):
            with self.subTest(arguments):
                result = self.edgewise(*arguments, status=2)
                self.assertEqual(result.stdout, "")
                self.assertIn("--help", result.stderr)
        self.assertEqual(path.read_text(), MATRIX)

    def test_help_and_version(self):
        self.assertIn("selftest", self.edgewise("spmm", "--help").stdout)
        self.assertRegex(self.edgewise("--version").stdout, r"^edgewise \d+\.\d+\.\d+\n$")

    def test_bad_input_exits_with_1_and_names_the_file(self):
        self.write("a.mtx", MATRIX)
        self.write("bad.txt", "0 1\n2 x\n")
        self.write("short.npy", npy("<f4", (1, 1), [1]))
        self.write("vast.mtx", "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1e300\n")
        self.write("sparse.txt", "2000000000 0\n")
        for arguments, words in (
            (["graph", "absent.mtx"], "absent.mtx: cannot be opened"),
            (["graph", "bad.txt"], "bad.txt: line 2: the target 'x'"),
            (["graph", "a.mtx", "--nodes", "9"], "but the number of nodes is given as 9"),
            (["spmm", "a.mtx", "--features", "short.npy"], "short.npy: has 1 rows"),
            (["spmm", "a.mtx", "--features", "bad.txt"], "bad.txt: is no .npy"),
            (["spmm", "a.mtx", "--out", "no/y.npy"], "no/y.npy: cannot be written"),
            (["spmm", "a.mtx", "--device", "cuda:63"], "there is no cuda"),
            (["spmm", "vast.mtx"], "vast.mtx: the value 1e+300 is beyond f32"),
            (["spmm", "sparse.txt", "--width", "100000"], "sparse.txt: this needs about"),
        ):
            with self.subTest(arguments):
                self.assertIn(words, self.edgewise(*arguments, status=1).stderr)


class Spmm(Case):
    def test_each_reduction_and_dtype(self):
        self.write("a.mtx", MATRIX)
        results = {
            "sum": [30, 60, 42, 84, 0, 0],
            "mean": [30, 60, 21, 42, 0, 0],
            "max": [30, 60, 40, 80, 0, 0],
            "min": [30, 60, 2, 4, 0, 0],
        }
        for descr, (reduce, wanted) in zip(CODES, results.items()):
            with self.subTest(reduce):
                self.write("x.npy", npy(descr, (2, 2), [1, 10, 2, 20], fortran=True))
                options = ["--features", "x.npy", "--reduce", reduce, "--out", "y.npy"]
                output = self.edgewise("spmm", "a.mtx", *options).stdout
                self.assertRegex(output, r"device +\S+.*\nkernel +spmm_.*\ntime +[\d.]+ ms")
                kind = descr.replace("i", "f")
                self.assertEqual(load_npy(self.folder / "y.npy"), (kind, (3, 2), wanted))

    def test_edge_list_goes_from_first_column_to_second(self):
        self.write("a.txt", "0 1\n")
        self.write("x.npy", npy("<f4", (3,), [5, 7, 9]))
        self.edgewise("spmm", "a.txt", "--nodes", "3", "--features", "x.npy", "--out", "y.npy")
        self.assertEqual(load_npy(self.folder / "y.npy")[2], [0, 5, 0])

    def test_the_advice_on_ids_from_1_works(self):
        self.write("a.txt", "1 2\n3 1\n")
        self.write("x.npy", npy("<f4", (3,), [5, 7, 9]))
        arguments = ["spmm", "a.txt", "--features", "x.npy", "--out", "y.npy"]
        advice = self.edgewise(*arguments, status=1).stderr
        self.assertNotIn("from 0", advice)
        self.edgewise(*arguments, *advice.split("give ")[1].split())
        self.assertEqual(load_npy(self.folder / "y.npy")[2], [9, 5, 0])

    def test_columns_that_it_does_not_know_can_be_named(self):
        self.write("a.csv", "cited,citing,n\n0,1,4\n")
        self.write("x.npy", npy("<f4", (2,), [5, 7]))
        arguments = ["spmm", "a.csv", "--features", "x.npy", "--out", "y.npy"]
        self.assertIn("'cited', 'citing', 'n'", self.edgewise(*arguments, status=1).stderr)
        for columns, wanted in (("citing,cited", [7, 0]), ("1,2,n", [0, 20])):
            self.edgewise(*arguments, "--columns", columns)
            self.assertEqual(load_npy(self.folder / "y.npy")[2], wanted)

    def test_generated_features_are_the_same_on_every_instruction_set(self):
        self.write("a.txt", "0 1\n1 0\n")
        results = []
        for isa in ("scalar", "baseline", "auto"):
            arguments = ["spmm", "a.txt", "--width", "40", "--device", "cpu", "--out", "y.npy"]
            output = self.edgewise(*arguments, EDGEWISE_CPU_ISA=isa).stdout
            self.assertEqual("spmm_scalar" in output, isa == "scalar")
            results.append(load_npy(self.folder / "y.npy"))
        self.assertEqual(results, [results[0]] * 3)
        self.assertEqual(len(set(results[0][2])), 80)
        self.assertIn("is unknown", self.edgewise("info", EDGEWISE_CPU_ISA="mmx").stderr)


class Graph(Case):
    def setUp(self):
        super().setUp()
        self.has_zlib = os.environ["EDGEWISE_TEST_ZLIB"] == "1"

    def test_histogram(self):
        output = self.edgewise("graph", self.write("a.mtx", MATRIX)).stdout
        self.assertRegex(output, r"entries +3\nvalue_sum +9\n")
        self.assertRegex(output, r"0 +1 #+\n +1 +1 #+\n +2-3 +1 #+\n$")

    def test_gzip_whole_joined_cut_and_damaged(self):
        whole = gzip.compress(b"0 1\n" * 5000)
        if not self.has_zlib:
            self.assertIn(
                "no zlib", self.edgewise("graph", self.write("a", whole), status=1).stderr
            )
            return
        joined = self.write("a", whole + whole + bytes(9))
        self.assertEqual(self.edgewise_json("graph", joined)["entries"], 10000)
        for content, words in ((whole[:-3], "cut short"), (whole[:-8] + bytes(8), "damaged")):
            self.assertIn(words, self.edgewise("graph", self.write("a", content), status=1).stderr)

    def test_nothing_after_gzip_data_is_dropped(self):
        if not self.has_zlib:
            self.skipTest("this build has no zlib")
        self.write("padded.gz", gzip.compress(b"0 1\n") + bytes(513))
        self.assertEqual(self.edgewise_json("graph", "padded.gz")["entries"], 1)
        self.write("more.gz", gzip.compress(b"0 1\n") + b"1 2\n")
        self.assertIn("other data follows", self.edgewise("graph", "more.gz", status=1).stderr)

    def test_wide_text_of_many_chunks(self):
        text = "ursprung,ziel,größe 😀\n" + "# 😀😀😀😀😀😀😀😀😀\n0,1,2\n" * 30_001
        for encoding in ("utf-16", "utf-16-be", "utf-32"):
            self.write("a.csv", text.encode(encoding))
            found = self.edgewise_json("graph", "a.csv", "--columns", "ursprung,ziel,größe 😀")
            self.assertEqual((found["entries"], found["value_sum"]), (30_001, 60_002))

    def test_promise_beyond_memory_is_refused_before_reading(self):
        header = "%%MatrixMarket matrix coordinate real general\n9 9 99999999999999\n"
        result = subprocess.run(
            [COMMAND, "graph", "/dev/stdin"], input=header, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, 1)
        self.assertIn("line 2: a graph of this size would take", result.stderr)

    def test_long_read_shows_progress_on_a_terminal(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        arguments = [COMMAND, "graph", "/dev/stdin"]
        pipe = subprocess.PIPE
        with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, stderr=theirs) as process:
            os.close(theirs)
            process.stdin.write(b"0 1\n" * 100000)
            time.sleep(0.5)
            process.communicate(b"0 1\n")
            self.assertIn(b"\rreading /dev/stdin", os.read(ours, 4096))

    def test_files_of_other_tools(self):
        if not DATA or not self.has_zlib:
            self.skipTest("EDGEWISE_DATA is not set, or there is no zlib")
        files = Path(DATA).resolve() / "files"
        expected = json.loads((files / "expected.json").read_text())
        # SciPy refuses this one for a comment after its size line.
        expected["lagraph_west0067_jumbled.mtx"] = expected["lagraph_west0067.mtx"]
        for name, wanted in expected.items():
            with self.subTest(name):
                if "unsupported" in wanted or "sum_imag" in wanted:
                    error = self.edgewise("graph", files / name, status=1).stderr
                    self.assertRegex(error, name + ": line 1: .*(complex|vector)")
                    continue
                got = self.edgewise_json("graph", files / name)
                for key in ("rows", "cols", "entries"):
                    self.assertEqual(got[key], wanted[key])
                if wanted["sum"] == "nan":
                    self.assertIsNone(got["value_sum"])
                else:
                    room = 1e-14 * wanted.get("abs_sum", wanted["sum"])
                    self.assertAlmostEqual(got["value_sum"], wanted["sum"], delta=room)

    def test_real_graph_gives_its_degrees(self):
        if not DATA or not self.has_zlib:
            self.skipTest("EDGEWISE_DATA is not set, or there is no zlib")
        self.write("x.npy", npy("<f4", (37700,), [1] * 37700))
        path = Path(DATA).resolve() / "graphs" / "github.mtx.gz"
        self.edgewise("spmm", path, "--features", "x.npy", "--out", "y.npy")
        degrees = load_npy(self.folder / "y.npy")[2]
        self.assertEqual((sum(degrees), max(degrees)), (578006, 9458))


main()
