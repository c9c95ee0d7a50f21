"""The C functions that describe each training row."""

import numpy as np
import pytest
import rtree_stats as rt
from pytest import approx
from rtree_stats._native import call_checked, lib

ROW_COUNT = 200
random = np.random.default_rng(0)
X = random.random((ROW_COUNT, 2))
treatment = random.integers(2, size=ROW_COUNT).astype(float)
y = X[:, 0] * treatment + random.normal(size=ROW_COUNT)


def call_for_rows(function, forest, argument, array_count, dtype=np.float64):
    arrays = np.empty((array_count, ROW_COUNT), dtype)
    call_checked(function, forest._model, forest._data, argument, *arrays, ROW_COUNT)
    return arrays


def test_oob_errors_sum_to_r_loss():
    forest = rt.CausalForest(stages=1, trees=100).fit(X, y, treatment=treatment)
    estimates, debiased, excess = call_for_rows("forest_compute_oob_errors", forest, None, 3)
    regressor = treatment - forest.centring("treatment_fit")
    assert estimates == approx(forest.predict_oob())
    assert debiased + excess == approx(
        (y - forest.centring("outcome_fit") - regressor * estimates) ** 2
    )


def test_excess_error_is_variance_over_seeds():
    forests = [rt.RegressionForest(stages=1, trees=60, seed=seed).fit(X, y) for seed in range(20)]
    results = np.array([call_for_rows("forest_compute_oob_errors", f, None, 3) for f in forests])
    assert results[:, 2].mean() == approx(results[:, 0].var(axis=0, ddof=1).mean(), rel=0.15)


def test_oob_errors_reject_other_scores():
    forest = rt.QuantileForest(stages=1, trees=10).fit(X, y)
    with pytest.raises(rt.UnsupportedError, match="got score=quantile"):
        call_for_rows("forest_compute_oob_errors", forest, None, 3)


def test_oob_interval_is_proportional_to_standard_error():
    forest = rt.RegressionForest(stages=1, trees=200).fit(X, y)
    lower, upper = call_for_rows("forest_predict_oob_interval", forest, None, 2)
    estimates, std_errors = forest.predict_oob(return_std=True)
    assert (lower + upper) / 2 == approx(estimates)
    assert (upper - estimates) / std_errors == approx(np.full(ROW_COUNT, 2.09), abs=0.01)


def test_estimation_rows_reproduce_tree_estimates():
    forest = rt.RegressionForest(stages=1, trees=4).fit(X, y)
    (usages,) = call_for_rows("forest_get_row_usage", forest, 3, 1, np.int32)
    assert np.bincount(usages).tolist() == [100, 50, 50]
    rows, tree = usages == lib.RTREE_ROW_ESTIMATION, forest.tree(3)
    leaves = tree.apply(X[rows])
    means = np.bincount(leaves, y[rows]) / np.bincount(leaves)
    assert tree.predict(X[rows]) == approx(means[leaves])
    with pytest.raises(rt.InvalidArgumentError, match="index is 4, but must be from 0 to 3"):
        call_for_rows("forest_get_row_usage", forest, 4, 1, np.int32)
