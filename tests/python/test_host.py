"""Interpreter integration: exceptions, serialization, threads, signals and progress."""

import copy
import gc
import importlib.metadata
import pickle
import re
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rtree_stats as rt
from numpy.testing import assert_array_equal
from rtree_stats import _native, _progress

MODELS = pytest.mark.parametrize(
    "model",
    [
        rt.RegressionTree(honesty=True),
        rt.RegressionForest(trees=40),
        rt.KernelRegression(bandwidth=0.2),
    ],
    ids=["tree", "forest", "kernel"],
)


def make_slow_forest(**options):
    """Returns a forest whose fit takes minutes and little memory."""
    return rt.RegressionForest(trees=1_000_000, stages=1, max_depth=1, threads=1, **options)


def test_package_version_equals_library_version():
    assert rt.__version__ == importlib.metadata.version("rtree-stats")
    assert rt.__version__ == ".".join(map(str, rt.VERSION))
    assert rt.SIMD in ("portable", "avx2", "avx512", "neon")


@MODELS
def test_serialization_preserves_predictions(model, step, tmp_path):
    model.fit(*step).save(path := tmp_path / "modèle")
    estimator_class = type(model)
    copies = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model), estimator_class.load(path)]
    for other in [*copies, estimator_class.load(model.to_bytes())]:
        assert_array_equal(other.predict(step[0], True), model.predict(step[0], True))
        assert other.options_ == model.options_
        assert other.n_rows_ == 500


@MODELS
def test_single_row_prediction_equals_batch_prediction(model, step):
    x = np.asfortranarray(step[0], dtype=np.float32)
    for y in step[1], np.column_stack([step[1], -step[1]]):
        model.fit(x, y)
        assert_array_equal(model.predict(x[7:8]), model.predict(x[:9])[7:8], strict=True)


def test_single_row_prediction_warns_when_undefined(step):
    kernel = rt.KernelRegression(kernel="uniform", bandwidth=0.1).fit(*step)
    with pytest.warns(rt.RtreeWarning):
        assert np.isnan(kernel.predict([[9, 9, 9]]))


@MODELS
def test_fit_rejects_estimate_above_max_memory(model, step):
    required = model.fit_memory(*step)
    with pytest.raises(rt.LimitExceededError, match="max_memory"):
        copy.copy(model).set_params(max_memory=required // 2).fit(*step)


def test_pickle_includes_training_data_and_load_requires_attach(study):
    forest = rt.CausalForest(trees=40).fit(study.x, study.y, treatment=study.w)
    expected = forest.average_effect().values
    assert_array_equal(pickle.loads(pickle.dumps(forest)).average_effect().values, expected)
    loaded = rt.CausalForest.load(forest.to_bytes())
    with pytest.raises(rt.UnsupportedError, match="attach"):
        loaded.average_effect()
    loaded.attach(study.x, study.y, treatment=study.w)
    assert_array_equal(loaded.average_effect().values, expected)
    assert len(pickle.dumps(forest)) - len(pickle.dumps(forest.detach())) > study.x.nbytes


def test_error_status_maps_to_exception_class(step, tmp_path):
    forest = rt.RegressionForest(trees=4).fit(*step)
    with pytest.raises(rt.InvalidOptionError, match="trees"):
        rt.RegressionForest(trees=0).fit(*step)
    with pytest.raises(rt.InvalidOptionError, match="64 bits"):
        rt.RegressionForest(seed=2**64).fit(*step)
    with pytest.raises(rt.InvalidOptionError, match="trees is a fit option"):
        forest.predict(step[0], trees=5)
    with pytest.raises(rt.InvalidOptionError, match="did you mean 'quantiles'"):
        forest.predict(step[0], quantile=0.5)
    with pytest.raises(OSError, match="absent"):
        rt.Forest.load(tmp_path / "absent")
    with pytest.raises(rt.InvalidModelError):
        rt.Forest.load(forest.to_bytes()[:-1])
    with pytest.raises(rt.InvalidModelError, match="score=mean"):
        rt.CausalForest.load(forest.to_bytes())


def test_failed_fit_preserves_previous_model(step):
    x, y = step
    model = rt.ClassificationTree().fit(x, np.where(y > 1, "high", "low"))
    with pytest.raises(rt.InvalidDataError):
        model.fit(x[:10], y > 1)
    assert set(model.predict(x)) == {"high", "low"}


def test_library_warning_points_at_caller(step):
    forest = rt.RegressionForest(trees=2, stages=1).fit(*step)
    with pytest.warns(rt.RtreeWarning) as caught:
        actual = forest.predict_oob_detailed(errors=False)
    assert caught[0].filename == __file__
    assert_array_equal(np.isnan(actual.estimates), actual.reasons != "")
    assert "out of bag" in max(actual.reasons)


def test_model_is_freed_with_estimator_and_does_not_retain_data(step):
    x = step[0].copy()
    tree = rt.RegressionTree().fit(x, step[1])
    expected, model, data = tree.predict(x), weakref.ref(tree._model), weakref.ref(x)
    del x
    gc.collect()
    assert data() is None
    assert_array_equal(tree.predict(step[0]), expected)
    del tree
    assert model() is None


def test_concurrent_predictions_are_equal(step):
    forest = rt.RegressionForest(trees=40).fit(*step)
    with ThreadPoolExecutor(8) as pool:
        for actual in pool.map(forest.predict, [step[0]] * 32):
            assert_array_equal(actual, forest.predict(step[0]))


def test_library_call_releases_gil(step):
    forest = rt.RegressionForest(trees=2000, stages=1, threads=1).fit(*step)
    rows = _native.Matrix(np.tile(step[0], (20, 1)))
    estimates = np.full(len(rows.array), np.nan)
    # Without options there is no callback, so only a released GIL exposes partial results.
    arguments = "predict", rows, None, estimates, None, estimates.size
    worker = threading.Thread(target=forest._model.call_checked, args=arguments)
    seen = set()
    worker.start()
    while worker.is_alive():
        seen.add(int(np.isnan(estimates[[0, -1]]).sum()))
        time.sleep(0.0002)
    assert 1 in seen


def test_sigint_cancels_fit():
    script = """if True:
        import os, signal, threading, numpy, rtree_stats
        x = numpy.random.default_rng(0).uniform(size=(50_000, 5))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        forest = rtree_stats.RegressionForest(trees=1_000_000, stages=1, max_depth=1)
        try:
            forest.fit(x, x[:, 0])
        except KeyboardInterrupt:
            print(forest.set_params(trees=2).fit(x, x[:, 0]).n_trees_)
    """
    completed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, timeout=60, check=True
    )
    assert (completed.stdout.strip(), completed.stderr) == (b"2", b"")


def test_progress_callback_receives_phases_and_can_cancel(step):
    reports = []
    rt.RegressionForest(trees=20, stages=1, progress=lambda *report: reports.append(report)).fit(
        *step
    )
    assert any(phase == "growing" and completed == total for phase, completed, total in reports)

    def stop(*_):
        raise TimeoutError("cancelled")

    with pytest.raises(TimeoutError, match="cancelled"):
        make_slow_forest(progress=stop).fit(*step)


def test_progress_bar_is_hidden_for_short_fit_unless_forced(step, capsys):
    rt.RegressionForest(trees=20).fit(*step)
    assert capsys.readouterr().err == ""
    rt.RegressionForest(trees=20, stages=1, progress=True).fit(*step)
    assert "growing" in capsys.readouterr().err


def test_progress_bar_requires_terminal_by_default(step, capsys, monkeypatch):
    monkeypatch.setattr("rtree_stats._progress._BAR_DELAY_SECONDS", 0)
    rt.RegressionForest(trees=20, stages=1).fit(*step)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    rt.RegressionForest(trees=20, stages=1).fit(*step)
    assert "growing" in capsys.readouterr().err


def test_progress_bar_rate_is_positive_after_phase_change(capsys):
    bar = _progress._ProgressBar(forced=True)
    bar("centring", 90, 100)
    bar("growing", 10, 100)
    bar.bar.refresh()
    bar.close()
    rate = re.findall(r"10/100 \[.*, *(\S+)it/s", capsys.readouterr().err)[-1]
    assert float(rate) > 0


def test_table_supports_repr_indexing_and_conversion():
    table = rt.Table([[1.23456, np.nan], [20000.4, 1e-9]], ["a", "b<"], ["first", "second"])
    assert repr(table).splitlines() == [
        "            a     b<",
        "first   1.235      -",
        "second  20000  1e-09",
    ]
    assert table["second", "a"] == table[1, "a"] == table.to_pandas().loc["second", "a"]
    assert list(dict(table)) == ["a", "b<"]
    assert "b&lt;" in rt.Report(title=table)._repr_html_()
    assert len(repr(rt.Table(np.zeros((1000, 1)), ["a"])).splitlines()) < 70
    with pytest.raises(KeyError, match="third"):
        table["third", "a"]
