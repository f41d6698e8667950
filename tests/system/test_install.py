"""Configuring, installing, and building other programs against Edgewise."""

import os
import re
import shutil

from support import SOURCE, Case, main

EXAMPLE = SOURCE / "examples" / "spmm.c"
QUICK = ["-Doptimization=0", "-Ddebug=false"]
SMALL = "cpu_isa=baseline"
# Meson sets this for tests, and it makes the compiler several times as slow.
os.environ.pop("MALLOC_PERTURB_", None)


class Install(Case):
    def refusal(self, *options):
        return self.run_program("meson", "setup", "b", SOURCE, *options, status=1).stdout

    def test_installed_library_serves_c_and_cpp_without_its_build(self):
        prefix = self.folder / "prefix"
        options = [f"--prefix={prefix}", "-Dbackends=cpu", "-Dtests=disabled", "-Dzlib=disabled"]
        options.append(f"-D{SMALL}")
        unversioned = shutil.ignore_patterns(".*", "build", "build-*", "dist")
        shutil.copytree(SOURCE, self.folder / "source", ignore=unversioned)
        summary = self.run_program("meson", "setup", "source/b", "source", *QUICK, *options).stdout
        self.assertRegex(summary, r"Backends and targets\n +cpu +: \w+")
        self.run_program("meson", "install", "-C", "source/b")
        shutil.rmtree(self.folder / "source")

        self.assertIn("selected: cpu", self.run_program(prefix / "bin/edgewise", "info").stdout)
        folder = next(prefix.rglob("edgewise.pc")).parent
        query = ["pkg-config", "--cflags", "--libs", "edgewise"]
        flags = self.run_program(*query, PKG_CONFIG_PATH=folder).stdout.split()
        strict = ["-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
        every_initialiser = self.write(
            "all.h",
            "#include <edgewise/backend.h>\n"
            + "".join(
                f"ew_{name}_args a_{name} = EW_{name.upper()}_ARGS_INIT;\n"
                for header in (prefix / "include/edgewise").glob("*.h")
                for name in re.findall(r"} ew_(\w+)_args;", header.read_text())
            ),
        )
        for compiler in (["cc", "-std=c11"], ["c++", "-std=c++17", "-x", "c++"]):
            self.run_program(*compiler, *strict, "-include", every_initialiser, EXAMPLE, *flags)
            self.assertEqual(self.run_program("./a.out").stdout, "means on cpu: 1.5 3 1.5 0\n")
        self.serves_cmake(prefix.rename(self.folder / "moved here"))

    def serves_cmake(self, prefix):
        where = f"-DCMAKE_PREFIX_PATH={prefix}"
        self.run_program("cmake", "-GNinja", "-S", SOURCE / "examples", "-B", "examples", where)
        self.run_program("cmake", "--build", "examples")
        self.assertIn("1.5 3 1.5 0", self.run_program("examples/spmm").stdout)
        for wanted, status in (("", 0), ("0.1...<1", 0), ("0.99", 1), ("0.0.1...<0.1", 1)):
            self.write(
                "user/CMakeLists.txt",
                "cmake_minimum_required(VERSION 3.19)\nproject(user C)\n"
                f"find_package(edgewise {wanted} REQUIRED)\n",
            )
            self.run_program("cmake", "-GNinja", "-S", "user", "-B", "b", where, status=status)

    def test_works_as_a_subproject(self):
        self.write(
            "user/meson.build",
            "project('user', 'c')\n"
            "executable('user', 'main.c', dependencies: dependency('edgewise'))\n",
        )
        shutil.copy(EXAMPLE, self.folder / "user/main.c")
        (self.folder / "user/subprojects").mkdir()
        (self.folder / "user/subprojects/edgewise").symlink_to(SOURCE)
        options = [
            "--force-fallback-for=edgewise",
            "-Dedgewise:backends=cpu",
            f"-Dedgewise:{SMALL}",
        ]
        self.run_program(
            "meson", "setup", "b", "user", *QUICK, *options, "-Dedgewise:buildtype=plain"
        )
        self.run_program("meson", "compile", "-C", "b")
        self.assertIn("1.5 3 1.5 0", self.run_program("b/user").stdout)

    def test_missing_toolchain_says_what_to_install(self):
        self.assertIn("Install the CUDA", self.refusal("-Dbackends=cuda,cpu", "-Dnvidia_path=/no"))
        self.assertIn("Install ROCm", self.refusal("-Dbackends=hip,cpu", "-Drocm_path=/no"))

    def test_architecture_lists(self):
        if not shutil.which("nvcc"):
            self.skipTest("there is no nvcc")
        self.assertIn("newer CUDA", self.refusal("-Dbackends=cuda", "-Dnvidia_archs=990"))
        options = ["-Dbackends=cuda", "-Dtests=disabled", "-Dnvidia_archs=7.5,sm_86,90+ptx,ptx80"]
        summary = self.run_program("meson", "setup", "b", SOURCE, *options).stdout
        self.assertIn("sm_75,sm_86,sm_90,compute_90,compute_80", summary)


main()
