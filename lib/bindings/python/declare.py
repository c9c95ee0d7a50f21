"""Generates the cffi module from the public header. Usage: declare.py HEADER MODULE."""

import re
import sys
from pathlib import Path

import cffi


def extract_declarations(header: Path) -> str:
    """Returns the declarations in `header` without comments or preprocessor directives."""
    text = re.sub(r"/\*.*?\*/", "", header.read_text(encoding="utf-8"), flags=re.DOTALL)
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    return re.sub(r"^\s*#.*|\bRTREE_API\b", "", text, flags=re.MULTILINE)


if __name__ == "__main__":
    builder = cffi.FFI()
    builder.cdef(extract_declarations(Path(sys.argv[1])))
    builder.set_source("rtree_stats._ffi", None)
    builder.emit_python_code(sys.argv[2])
