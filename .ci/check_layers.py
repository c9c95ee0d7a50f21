"""Fails on an include in lib that goes against the layer order or that closes a cycle of modules.

The layer order is that of lib/CMakeLists.txt. A module is the files that share a path and a stem,
such as tree/builder.c and tree/builder.h. It also fails on a source that no CMakeLists.txt lists,
on code outside lib/options that reads an option directly, and on a public function with the
parameter `err` that does not start with RT_BEGIN_CALL or RT_BEGIN_OUT, and on a layer that
the R package does not link to.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIB = Path(__file__).resolve().parents[1] / "lib"
LAYERS = re.findall(r"^add_subdirectory\((.+)\)", (LIB / "CMakeLists.txt").read_text(), re.M)
INCLUDE = re.compile(r'^#include "(?!rtree/)(.+)"', re.M)
OPTION_READ = re.compile(r"\brt_option_(get_\w+|is_set|equals)\(")
PUBLIC_FUNCTION = re.compile(r"^\w[\w *]*\s\*?(rtree_\w+)\([^{;]*\*err\)\s*\{\s*(\w+)", re.M)
ENTRY_MACROS = ("RT_BEGIN_CALL", "RT_BEGIN_OUT")
# R CMD build copies the library's sources through the symbolic links in this directory.
R_SOURCE_LINKS = "bindings/r/tools/rtree/lib"
# The codec of the options iterates over every key.
OPTION_READERS = ("options/", "io/records.c")


def find_layer_index(path: str) -> int:
    """The index in LAYERS of the layer that contains `path`, which is relative to lib."""
    return next(index for index, layer in enumerate(LAYERS) if path.startswith(f"{layer}/"))


def check_file(path: str, text: str) -> Iterator[str]:
    """Yields the violations of one file."""
    for function, first_token in PUBLIC_FUNCTION.findall(text):
        if first_token not in ENTRY_MACROS:
            yield f"{path}: {function} must start with RT_BEGIN_CALL() or RT_BEGIN_OUT(out)"
    layer = find_layer_index(path)
    for included in INCLUDE.findall(text):
        if find_layer_index(included) > layer:
            yield f"lib/{path} includes {included}, which is in a later layer"
    if not path.startswith(OPTION_READERS) and (match := OPTION_READ.search(text)):
        yield f"lib/{path} calls {match[0]}); read a struct of lib/options/*_params.h instead"
    listed = (LIB / LAYERS[layer] / "CMakeLists.txt").read_text().replace(")", " ").split()
    if path.endswith(".c") and path.removeprefix(f"{LAYERS[layer]}/") not in listed:
        yield f"lib/{path} is not listed in lib/{LAYERS[layer]}/CMakeLists.txt"


def find_violations() -> Iterator[str]:
    """Yields one message for each violation in lib."""
    for name in sorted({layer.partition("/")[0] for layer in LAYERS}):
        if not (LIB / R_SOURCE_LINKS / name).is_dir():
            yield f"a link is missing: ln -s ../../../../../{name} lib/{R_SOURCE_LINKS}/{name}"
    modules: dict[str, set[str]] = {}
    for file in sorted(LIB.rglob("*")):
        path = file.relative_to(LIB).as_posix()
        if file.suffix not in {".c", ".h", ".inc"} or path.startswith("bindings/"):
            continue
        text = file.read_text()
        yield from check_file(path, text)
        module = path.rpartition(".")[0]
        included = {name.rpartition(".")[0] for name in INCLUDE.findall(text)}
        modules.setdefault(module, set()).update(included - {module})
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as error:
        yield "these modules include each other: " + " <- ".join(error.args[1])


if __name__ == "__main__":
    sys.exit("\n".join(find_violations()) or None)
