"""Loading backend modules, choosing a device, and saying why one cannot be used."""

import os
import shutil

from support import BUILD, SOURCE, Case, main

USABLE = BUILD / "tests" / "simt" / "usable"
FOREIGN = BUILD / "tests" / "simt" / "foreign"
BUILT = dict(entry.split("=") for entry in os.environ["EDGEWISE_TEST_MODULES"].split())
NO_CARDS = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}


class Modules(Case):
    def info(self, path, **environment):
        info = self.edgewise_json("info", EDGEWISE_BACKEND_PATH=path, **NO_CARDS, **environment)
        return info["selected"], {backend["name"]: backend for backend in info["backends"]}

    def spmm(self, path, *arguments, **options):
        graph = self.write("a.txt", "0 1\n")
        return self.edgewise(
            "spmm", graph, *arguments, EDGEWISE_BACKEND_PATH=path, **NO_CARDS, **options
        )

    def expect_cpu_because(self, words):
        selected, backends = self.info(self.folder / "modules")
        self.assertEqual(selected, "cpu")
        self.assertFalse(backends["cuda"]["usable"])
        self.assertIn(words, backends["cuda"]["reason"])
        result = self.spmm(self.folder / "modules")
        self.assertIn("device  cpu", result.stdout)
        self.assertEqual(result.stderr.count(words), 1)

    def compile_module(self, source, name="cuda.so", *libraries):
        (self.folder / "modules").mkdir(exist_ok=True)
        flags = ["-shared", "-fPIC", "-I", SOURCE / "include", "-o", f"modules/{name}"]
        self.run_program("cc", self.write("module.c", source), *flags, *libraries)

    def preloading(self, library):
        return {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def test_without_a_card_the_cpu_runs_quietly_and_info_says_why(self):
        selected, backends = self.info("")
        self.assertEqual(selected, "cpu")
        self.assertTrue(backends["cpu"]["usable"])
        for name in ("cuda", "hip"):
            self.assertFalse(backends[name]["usable"])
            self.assertEqual(",".join(backends[name]["targets"]), BUILT.get(name, ""))
            reason = "no NVIDIA driver|sees no device" if name in BUILT else f"-Dbackends={name}"
            self.assertRegex(backends[name]["reason"], reason)
        self.assertEqual(self.spmm("", EDGEWISE_FALLBACK="error").stderr, "")

    def test_module_that_is_no_library(self):
        self.write("modules/cuda.so", "not a library")
        self.expect_cpu_because("damaged")

    def test_module_that_was_cut_short(self):
        self.write("modules/cuda.so", (USABLE / "simt32.so").read_bytes()[:8192])
        self.expect_cpu_because("cut short")

    def test_library_that_is_no_backend(self):
        self.compile_module("int unrelated;")
        self.expect_cpu_because("not an Edgewise backend")

    def test_module_of_another_abi(self):
        self.compile_module(
            "#include <edgewise/backend.h>\n"
            "static const ew_backend table = {EW_BACKEND_ABI + 100, sizeof table};\n"
            "const ew_backend *ew_backend_table(void) { return &table; }\n"
        )
        self.expect_cpu_because("has backend ABI 10")

    def test_module_follows_the_runtime_that_the_process_has(self):
        for version in (6, 7, 10):
            runtime = f"libruntime.so.{version}"
            source = f"int version(void) {{ return {version}; }}"
            flags = ["-shared", "-fPIC", f"-Wl,-soname,{runtime}", "-o", runtime]
            self.run_program("cc", self.write("runtime.c", source), *flags)
            # Its refusal tells which one was taken.
            self.compile_module(
                "#include <edgewise/backend.h>\n"
                "int version(void);\n"
                "static ew_backend table;\n"
                "const ew_backend *ew_backend_table(void)"
                "{ table.abi = 100 + version(); return &table; }\n",
                f"hip@{runtime}",
                runtime,
            )

        def reason(**environment):
            backends = self.info(self.folder / "modules", **environment)[1]
            self.assertEqual([*backends], ["cpu", "cuda", "hip"])
            return backends["hip"]["reason"]

        self.assertIn("libruntime.so.6: cannot open", reason())
        self.assertIn("ABI 110", reason(LD_LIBRARY_PATH=self.folder))
        (self.folder / "libruntime.so.10").unlink()
        self.assertIn("ABI 107", reason(LD_LIBRARY_PATH=self.folder))
        # As in PyTorch's wheels, under another name and on no path.
        (self.folder / "libruntime.so.6").rename(self.folder / "bundled.so")
        loaded = self.preloading(self.folder / "bundled.so")
        self.assertIn("ABI 106", reason(LD_LIBRARY_PATH=self.folder, **loaded))

    def test_card_that_nothing_serves_is_named(self):
        shim = self.write(
            "shim.c",
            "#define _GNU_SOURCE\n#include <dlfcn.h>\n"
            "int glob64(const char *pattern, int flags, void *failed, void *found) {"
            '    int (*real)(const char *, int, void *, void *) = dlsym(RTLD_NEXT, "glob64");'
            "    return real(pattern + 1, flags, failed, found); }",
        )
        self.run_program("cc", shim, "-shared", "-fPIC", "-o", "shim.so", "-ldl")
        graph = self.write("a.txt", "0 1\n")

        def run(vendor, kind, **options):
            alias = f"pci:v0000{vendor}d00000001sv00000000sd00000000bc{kind}sc00i00\n"
            self.write("sys/bus/pci/devices/0/modalias", alias)
            # Cards that the machine really has stay out of reach.
            absent = {name: "99" for name in NO_CARDS}
            faked = self.preloading(self.folder / "shim.so")
            return self.edgewise("spmm", graph, **{**absent, **faked, **options}).stderr

        for vendor, maker in (("10DE", "NVIDIA"), ("1002", "AMD")):
            self.assertEqual(run(vendor, "03").count(f"an {maker} card is present, but"), 1)
            self.assertIn(maker, run(vendor, "12", EDGEWISE_FALLBACK="error", status=1))
            self.assertEqual(run(vendor, "04"), "")
            self.assertEqual(run(vendor, "03", **NO_CARDS), "")
            self.assertEqual(run(vendor, "03", EDGEWISE_DEVICE="cpu"), "")
        self.assertEqual(run("8086", "03"), "")

    def test_working_directory_is_never_searched(self):
        shutil.copy(USABLE / "simt32.so", self.folder)
        self.assertNotIn("simt32", self.info("::")[1])

    def test_auto_takes_the_first_usable_gpu_unless_told(self):
        both = f"{FOREIGN}:{USABLE}"
        self.assertEqual(self.info(both)[0], "simt32:0")
        self.assertNotIn("edgewise:", self.spmm(both).stderr)
        self.assertEqual(self.info(both, EDGEWISE_DEVICE="simt64:1")[0], "simt64:1")
        self.assertIn("EDGEWISE_DEVICE", self.spmm(both, EDGEWISE_DEVICE="gpu", status=2).stderr)
        self.assertIn("spmm on simt32:0: spmm_", self.spmm(both, EDGEWISE_LOG="debug").stderr)

    def test_card_without_kernels_falls_back_with_one_warning(self):
        selected, backends = self.info(FOREIGN)
        self.assertEqual(selected, "cpu")
        self.assertIn("no kernel image", backends["simtforeign"]["reason"])
        for arguments in ([], ["--device", "simtforeign"]):
            self.assertEqual(self.spmm(FOREIGN, *arguments).stderr.count("no kernel image"), 1)
            refusal = self.spmm(FOREIGN, *arguments, EDGEWISE_FALLBACK="error", status=1)
            self.assertIn("no kernel image", refusal.stderr)
        self.edgewise("selftest", "--device=simtforeign", EDGEWISE_BACKEND_PATH=FOREIGN, status=1)

    def test_only_the_interface_is_exported(self):
        def exports(path):
            lines = self.run_program("nm", "-D", "--defined-only", path).stdout.splitlines()
            return [line.split()[-1] for line in lines]

        names = exports(BUILD / "src" / "libedgewise.so")
        self.assertIn("ew_spmm", names)
        self.assertEqual([name for name in names if not name.startswith("ew_")], [])
        for name in BUILT:
            self.assertEqual(exports(BUILD / "backends" / f"{name}.so"), ["ew_backend_table"])
        needed = self.run_program("readelf", "-d", BUILD / "src" / "libedgewise.so").stdout
        self.assertNotRegex(needed, r"\[lib(cu|amd|stdc\+\+)")

    def test_selftest_passes_on_the_best_device(self):
        self.assertRegex(self.edgewise("selftest").stdout, r"[1-9]\d+ passed, 0 failed\n$")


main()
