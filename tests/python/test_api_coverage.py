from pathlib import Path

import pytest
from rtree_stats import _native


def test_test_suite_calls_every_public_c_function(request):
    files = {item.path for item in request.session.items}
    if files != set(Path(__file__).parent.glob("test_*.py")) or request.config.option.keyword:
        pytest.skip("needs a run of all the tests")
    declared = {name[len("rtree_") :] for name in dir(_native.lib) if name.startswith("rtree_")}
    assert len(declared) > 100
    assert sorted(declared - set(_native.functions)) == []
