# Sourced by the scripts that use a preset of CMakePresets.json other than the default one.

# build_variant PRESET TARGET...: builds in build/PRESET.
build_variant() {
    need 'ninja-build=command -v ninja' 'check=pkg-config --exists check'
    cmake --preset "$1" >/dev/null
    ninja -C "build/$1" -j "$cores" --quiet "${@:2}"
}

# test_variant PRESET [CTEST OPTION...]
test_variant() {
    ctest --test-dir "build/$1" --parallel "$cores" --output-on-failure --no-tests=error "${@:2}"
}

need_clang() {
    need_compiler 'clang-22=command -v clang-22' 'lld-22=command -v lld-22' \
        'libclang-rt-22-dev=ls "$(clang-22 -print-resource-dir)"/lib/*/libclang_rt.fuzzer*'
}

# build_sanitized TARGET...
build_sanitized() {
    need_clang
    export UBSAN_OPTIONS=print_stacktrace=1
    build_variant sanitize "$@"
}

# Builds the default configuration, and installs it in build/prefix.
install_library() {
    need_compiler
    cmake -B build >/dev/null
    cmake --build build --parallel "$cores" --target rtree rtree_static >/dev/null
    cmake --install build --prefix "$PWD/build/prefix" >/dev/null
}
