"""The wheel and the source distribution that tests/python/run builds in RTREE_DIST."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif("RTREE_DIST" not in os.environ, reason="needs tests/python/run")


def find_distribution(pattern):
    [path] = Path(os.environ["RTREE_DIST"]).glob(pattern)
    return path


def test_wheel_contains_only_package_and_one_library():
    names = zipfile.ZipFile(find_distribution("*-py3-none-*.whl")).namelist()
    assert all(name.startswith(("rtree_stats/", "rtree_stats-")) for name in names)
    assert sum("librtree" in name for name in names) == 1
    assert "rtree_stats/py.typed" in names
    assert any(name.endswith("/LICENSE") for name in names)


def test_wheel_is_manylinux_2_17():
    wheel = find_distribution("*manylinux_2_17*.whl")
    report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert re.search(r'platform\s+tag:\s+"manylinux_2_(5|12|17)_', report)


def test_sdist_contains_sources_and_excludes_example_data():
    with tarfile.open(find_distribution("*.tar.gz")) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    root = Path(__file__).parents[2]
    required = [*root.glob("lib/*/*.[ch]"), *root.glob("include/**/*.h"), *root.glob("cmake/*")]
    assert {path.relative_to(root).as_posix() for path in required} <= names
    assert not any(name.startswith("examples/") or "nsw" in name for name in names)
