# shellcheck shell=bash
# Finds or installs tools, for ./dev and the scripts here. System packages come from APT, and all
# else goes into .dev/. The caller sets $root.

tools=${root:?}/.dev
export PATH=$tools/venv/bin:$PATH

die() {
    echo "dev: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# Installs Debian packages, or says which are needed.
install_packages() {
    (($#)) || return 0
    local sudo=()
    if ((EUID != 0)); then
        sudo=(sudo -n)
    fi
    if ! has apt-get || ! "${sudo[@]}" true 2>/dev/null; then
        die "these packages are missing (by their Debian names): $*
Install them as an administrator and try again, for example with
    sudo apt-get install $*"
    fi
    echo "dev: installing $*" >&2
    "${sudo[@]}" apt-get update -qq >&2 || true
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null ||
        die "apt-get could not install: $*"
}

need_packages() {
    local missing=() package
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    install_packages "${missing[@]}"
}

install_python_tools() {
    if [[ ! -x $tools/venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
        python3 -m venv "$tools/venv" || die "cannot make a Python environment in $tools"
    fi
    "$tools/venv/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 ||
        die "pip could not install: $*. Install that some other way and try again."
    hash -r
}

has_recent_meson() {
    has meson && [[ $(printf '1.7\n%s\n' "$(meson --version)" | sort -V | head -n 1) == 1.7 ]]
}

# Arguments are further packages that are known to be missing.
need_build_tools() {
    local missing=("$@")
    has "${CC:-cc}" || missing+=(gcc libc6-dev)
    has python3 || missing+=(python3)
    { has_recent_meson && has ninja; } || python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    has pkg-config || missing+=(pkg-config)
    pkg-config --exists zlib 2>/dev/null || missing+=(zlib1g-dev)
    install_packages "${missing[@]}"
    has_recent_meson || install_python_tools 'meson>=1.7'
    has ninja || install_python_tools ninja
}

# Likewise.
# shellcheck disable=SC2120 # most callers know of none
need_test_tools() {
    local missing=("$@")
    has "${CXX:-c++}" || missing+=(g++)
    has nm || missing+=(binutils)
    has cmake || missing+=(cmake)
    pkg-config --exists check 2>/dev/null || missing+=(check)
    need_build_tools "${missing[@]}"
}

# Makes .dev/NAME from conda-forge packages.
need_conda() {
    local prefix=$tools/$1
    [[ -f $prefix/.complete ]] && return 0
    local conda
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        die "this needs micromamba (or conda) on the PATH, to install: ${*:2}"
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --channel conda-forge "${@:2}" >&2
    touch "$prefix/.complete"
}

# Installs into the conda environment .dev/NAME, unless that has the module.
need_from_pypi() {
    compgen -G "$tools/$1/lib/python3*/site-packages/$2" >/dev/null ||
        "$tools/$1/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore "${@:3}" >&2 ||
        die "pip could not install: ${*:3}"
}

# Unpacks packages of a Debian release and architecture into .dev/NAME, without installing them.
need_unpacked() {
    local prefix=$tools/$1 release=$2 architecture=$3
    [[ -f $prefix/.complete ]] && return 0
    need_packages debian-archive-keyring
    mkdir -p "$prefix/apt/lists/partial"
    echo "deb [arch=$architecture signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
        "${DEBIAN_MIRROR:-$(apt-get indextargets --format "\$(REPO_URI)" 'Label: Debian' | head -n 1)} $release main" \
        >"$prefix/apt/sources.list"
    local apt=(apt-get -qq "-oDir::Etc::SourceList=$prefix/apt/sources.list" -oDir::Etc::SourceParts=/dev/null
        "-oDir::State::Lists=$prefix/apt/lists" "-oDir::Cache=$prefix/apt" -oDir::State::status=/dev/null
        "-oAPT::Architecture=$architecture" "-oAPT::Architectures=$architecture" "-oAPT::Sandbox::User=$(id -un)")
    (cd "$prefix/apt" && "${apt[@]}" update && "${apt[@]}" download "${@:4}") >&2 ||
        die "cannot fetch from Debian $release: ${*:4}. DEBIAN_MIRROR names a mirror."
    local package
    for package in "$prefix"/apt/*.deb; do
        dpkg -x "$package" "$prefix"
    done
    rm -r "$prefix/apt"
    touch "$prefix/.complete"
}

# The last toolkit that builds for Maxwell, Pascal and Volta.
need_cuda_12() {
    need_conda cuda-12.9 cuda-version=12.9 cuda-nvcc-impl cuda-cudart-static cuda-cuobjdump cuda-profiler-api
}

# Sets $python to an interpreter with PyTorch, PyG, PyKEEN, JAX, pytest and mypy: PYTHON if that is set, else one
# from conda-forge, which also has the peers, else one from PyPI.
need_python() {
    python=${PYTHON:-$tools/python/bin/python}
    if [[ -n ${PYTHON:-} ]]; then
        return 0
    elif has micromamba || has mamba || has conda; then
        need_conda python python=3.12 'pytorch-cpu=2.7.1=cpu_mkl*' pytorch_geometric pytorch_scatter pytorch_sparse \
            pyg-lib scipy pytest pytest-xdist mypy pip
        need_from_pypi python pykeen 'pykeen>=1.11'
        need_from_pypi python jax jax
        need_from_pypi python vesin vesin
        # Its PyTorch compiles against headers there.
        export CONDA_PREFIX=$tools/python
    elif [[ ! -f $tools/python/.complete ]]; then
        echo "dev: installing PyTorch into $tools/python; PYTHON names an interpreter that has it" >&2
        python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
        { python3 -m venv "$tools/python" && "$python" -m pip install --quiet 'torch==2.11.*' torch-geometric pykeen jax scipy vesin pytest pytest-xdist mypy; } >&2 ||
            die "pip could not install PyTorch, PyG, PyKEEN, JAX, SciPy, pytest and mypy. Set PYTHON to an interpreter that has them."
        touch "$tools/python/.complete"
    fi
}

need_dgl() {
    need_conda dgl python=3.11 'dgl=2.3.0=py311*' 'pytorch=2.3.1=cpu*' scipy networkx pandas pydantic pyyaml 'torchdata<0.10' pytest
}

has_python_headers() {
    python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null
}

need_python_headers() {
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || die "the Python package needs Python 3.10 or later"
    has_python_headers || install_packages python3-dev
    python3 "$root/python/find_dlpack.py" &>/dev/null || install_python_tools --no-deps apache-tvm-ffi
}

# Configures and compiles build/; arguments are options that the build must have.
compile() {
    if [[ ! -f $root/build/build.ninja ]]; then
        local options=(-Dbackends=cpu) extra
        if nvidia-smi -L >/dev/null 2>&1; then
            options=(-Dbackends=auto -Dnvidia_archs=native)
        elif [[ -e /dev/kfd ]]; then
            options=(-Dbackends=auto -Damd_archs=native)
        fi
        read -ra extra <<<"${EDGEWISE_SETUP:-}"
        # A card that the toolkit does not know still leaves the CPU.
        meson setup "$root/build" "$root" "${options[@]}" -Dcpu_isa=native -Dtests=disabled "$@" "${extra[@]}" >&2 || {
            [[ ${options[0]} == -Dbackends=auto ]] || exit 1
            echo "dev: the GPU backend cannot be built (see above), so the CPU is used" >&2
            meson setup --wipe "$root/build" "$root" -Dcpu_isa=native -Dtests=disabled "$@" "${extra[@]}" -Dbackends=cpu >&2
        }
    elif (($#)); then
        meson configure "$root/build" "$@" >&2
    fi
    ninja -C "$root/build" >&2
}

# Runs an interpreter, the first argument, on the package in build/.
with_package() {
    PYTHONPATH=$root/build/python/site PYTHONPYCACHEPREFIX=$tools/pycache "$@"
}

# Runs pytest with an interpreter and the path of its report, on up to twelve workers if it can.
run_pytest() {
    # nproc alone would answer with OMP_NUM_THREADS.
    local workers=() cores
    cores=$(env -u OMP_NUM_THREADS nproc)
    ! "$1" -c 'import xdist' 2>/dev/null || workers=(-n "$((cores < 12 ? cores : 12))" --dist worksteal)
    rm -f "$2"
    # Workers share the cores, so a thread that spins takes one from another.
    (cd "$root" && OMP_WAIT_POLICY=passive with_package "$1" -m pytest -q --junitxml "$2" "${workers[@]}" "${@:3}")
}

check_python() {
    has ruff || install_python_tools ruff
    (cd "$root" && ruff check --quiet . && ruff format --quiet --check . && "$python" -m mypy --cache-dir "$tools/mypy")
}

latest_test_log() {
    find "$1/meson-logs" -name 'testlog*.json' -printf '%T@ %p\n' | sort -n | tail -n 1 | cut -d ' ' -f 2-
}

# Prints "N passed, N failed, N skipped" for Meson's and pytest's logs. A program that died counts as a failure.
count_results() {
    python3 "$root/tests/system/count_results.py" "$@"
}
