# Sourced by the scripts that set a machine up.

# need PACKAGE=TEST...: installs each Debian package whose TEST (a shell command) fails.
need() {
    local entry missing=() as_root=()
    for entry; do
        eval "${entry#*=}" >/dev/null 2>&1 || missing+=("${entry%%=*}")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" -eq 0 ] || as_root=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-true}" >/dev/null; then
        echo "Install these (the names are Debian's), then run this again: ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing missing packages with apt-get: ${missing[*]}"
    # The lock serializes the concurrent stages of .ci/run.
    flock /etc/apt "${as_root[@]}" apt-get update -qq
    flock /etc/apt "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_debian PACKAGE...: the same, going by dpkg's record of what is installed.
need_debian() {
    local package entries=()
    for package; do
        entries+=("$package=dpkg-query -W -f '\${Status}' $package | grep 'ok installed'")
    done
    need "${entries[@]}"
}

need_compiler() {
    need 'gcc=command -v "${CC:-cc}"' 'libc6-dev=echo "#include <stdio.h>" | "${CC:-cc}" -E -' \
        'make=command -v make' 'cmake=command -v cmake' 'pkg-config=command -v pkg-config' "$@"
}

cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

# need_python [PIP ARGUMENT...]: enters the virtual environment build/venv, and installs there.
need_python() {
    need 'python3-venv=python3 -c "import ensurepip"'
    [ -x build/venv/bin/pip ] || python3 -m venv build/venv
    export VIRTUAL_ENV=$PWD/build/venv PATH=$PWD/build/venv/bin:$PATH
    [ $# -gt 0 ] || return 0
    echo "Installing in build/venv: $*"
    pip install --quiet --disable-pip-version-check "$@"
}

# need_r: puts conda-forge's R first on PATH, after installing it in $RTREE_R_PREFIX or build/r.
need_r() {
    local prefix=${RTREE_R_PREFIX:-$PWD/build/r}
    if [ ! -d "$prefix/lib/R/library/testthat" ]; then
        echo "Installing R in $prefix"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
            r-base r-generics r-lintr r-matrix r-remotes r-testthat
    fi
    export PATH=$prefix/bin:$PATH
}
