"""SciPy's sparse matrices against the dense arrays with the same elements."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np
import pytest
from rtree_stats import (
    CausalForest,
    KernelRegression,
    ProbabilityForest,
    QuantileForest,
    RegressionForest,
    RegressionTree,
    SurvivalForest,
)
from rtree_stats.errors import InvalidDataError, LimitExceededError
from scipy import sparse, special

QUICK: dict[str, Any] = {"trees": 8, "stages": 3, "threads": 1}


def simulate_features(seed: int, rows: int, columns: int, per_row: int) -> Any:
    random = np.random.default_rng(seed)
    count = rows * per_row
    positions = random.integers(rows, size=count), random.integers(columns, size=count)
    return sparse.csr_array((random.integers(1, 9, count) / 4, positions), (rows, columns))


def simulate(rows: int = 300, columns: int = 80) -> tuple[Any, Any]:
    x = simulate_features(1, rows, columns, 3)
    return x, x[:, :5].sum(axis=1) + 0.3 * np.random.default_rng(2).normal(size=rows)


@pytest.fixture(scope="module")
def dense_forest() -> Any:
    x, y = simulate()
    return RegressionForest(**QUICK).fit(x.toarray(), y)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_format_matches_dense_input(dense_forest: Any, layout: str, kind: str) -> None:
    source, y = simulate()
    x = getattr(sparse, f"{layout}_{kind}")(source.astype(np.float32 if kind == "array" else float))
    if layout in ("csr", "csc"):
        index_type = np.int32 if kind == "array" else np.int64
        x.indices, x.indptr = x.indices.astype(index_type), x.indptr.astype(index_type)
    expected = dense_forest.predict(source.toarray(), return_std=True)
    forest = RegressionForest(**QUICK).fit(x, y)
    np.testing.assert_array_equal(forest.predict(x, return_std=True), expected)
    np.testing.assert_array_equal(forest.predict(source[:1]), expected[0][:1])
    np.testing.assert_array_equal(forest.predict(source[:5].tocsc()), expected[0][:5])
    assert forest.predict(source[:0]).shape == (0,)


@pytest.mark.parametrize("seed", range(6))
def test_unsorted_and_repeated_entries_are_summed(dense_forest: Any, seed: int) -> None:
    random = np.random.default_rng(seed)
    offsets = np.r_[0, np.sort(random.integers(200, size=19)), 200]
    values = random.integers(3, size=200).astype([float, np.int8, bool][seed % 3])
    x = sparse.csr_array((values, random.integers(8, size=200), offsets), (20, 80))
    indices, expected = x.indices.copy(), dense_forest.predict(x.toarray())
    x.has_canonical_format = True  # as after an assignment to x.indices
    np.testing.assert_array_equal(dense_forest.predict(x), expected)
    np.testing.assert_array_equal(x.indices, indices)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_malformed_matrix_is_refused(dense_forest: Any, layout: str, value: int) -> None:
    for name in ("row", "col") if layout == "coo" else ("indices", "indptr"):
        for position in (0, 7, -1):
            x = simulate()[0].asformat(layout)
            getattr(x, name)[position] = value
            with pytest.raises(InvalidDataError, match=f"X is a malformed {layout} matrix"):
                dense_forest.predict(x)


def test_invalid_values_and_shapes_are_refused(dense_forest: Any) -> None:
    x, y = simulate()
    with pytest.raises(InvalidDataError, match="real numbers"):
        dense_forest.predict(x * 1j)
    with pytest.raises(InvalidDataError, match="2 dimensions"):
        dense_forest.predict(sparse.coo_array(np.ones(80)))
    with pytest.raises(InvalidDataError, match="X has 79 features"):
        dense_forest.predict(x[:, 1:])
    x.data[0] = np.inf
    for estimator in (RegressionForest(), KernelRegression()):
        with pytest.raises(InvalidDataError, match="infinite"):
            estimator.fit(x, y)


@pytest.mark.parametrize(
    "estimator",
    [
        RegressionTree(),
        KernelRegression(bandwidth=1.0),
        RegressionForest(stages=1, trees=8),
        RegressionForest(categorical=[1, 3], **QUICK),
    ],
)
def test_every_handle_matches_dense_input(estimator: Any) -> None:
    x, y = simulate(columns=6)
    expected = estimator.fit(x.toarray(), y).predict(x.toarray())
    for features in (x, x.tocsc()):
        restored = pickle.loads(pickle.dumps(estimator.fit(features, y)))
        np.testing.assert_array_equal(restored.predict(features), expected)


@pytest.mark.parametrize("estimator", [QuantileForest(**QUICK), SurvivalForest(**QUICK)])
def test_curves_match_dense_input(estimator: Any) -> None:
    x, y = simulate()
    roles = {"event": np.arange(len(y)) % 4 > 0} if isinstance(estimator, SurvivalForest) else {}
    expected = estimator.fit(x.toarray(), np.exp(y), **roles).predict(x.toarray())
    np.testing.assert_array_equal(estimator.fit(x, np.exp(y), **roles).predict(x), expected)


@pytest.mark.filterwarnings("ignore:these are the weights of a random forest")
def test_effects_and_explanations_match_dense_input() -> None:
    x, y = simulate()
    treatment = np.arange(len(y)) % 2
    results = []
    for features in (x.toarray(), x):
        forest = CausalForest(**QUICK).fit(features, y * treatment, treatment=treatment)
        weights = forest.weights(features[:3], trees=8).toarray()
        results.append([forest.average_effect().values, weights, *forest.shap(features[:3])])
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_wide_matrix_is_boosted_but_not_expanded() -> None:
    """The dense matrix would take 1.3 GB."""
    x = simulate_features(3, 4000, 40_000, 1)
    y = np.random.default_rng(4).normal(size=4000)
    forest = RegressionForest(trees=2, stages=2, threads=1, max_memory=300 << 20).fit(x, y)
    assert np.abs(forest.predict(x)).mean() < 0.1
    for estimator, name in (
        (RegressionTree(), "single tree"),
        (RegressionForest(stages=1), "stages=1"),
    ):
        with pytest.raises(LimitExceededError, match=f"{name}.* dense copy of 4000 x 40000"):
            estimator.fit(x, y)
    with pytest.raises(LimitExceededError, match=r"kernel.* dense copy of 700000 x 200"):
        KernelRegression().fit(sparse.csc_array((700_000, 200)), np.zeros(700_000))


@pytest.mark.parametrize("is_binary", [False, True])
def test_many_small_effects_approach_the_bayes_error(is_binary: bool) -> None:
    """Ridge regression with the true penalty is the Bayes estimate of the linear predictor."""
    random = np.random.default_rng(5)
    x = simulate_features(6, 8000, 200, 3)
    link = x @ (0.5 * random.normal(size=200))
    training, test = x[:6000], x[6000:]
    if is_binary:
        mean = special.expit(link)
        classifier = ProbabilityForest(threads=1).fit(training, random.binomial(1, mean[:6000]))
        error = np.mean((classifier.predict_proba(test)[:, 1] - mean[6000:]) ** 2)
        assert 0.05 < error / mean.var() < 0.2
        return
    y = random.normal(link[:6000])
    gram = (training.T @ training).toarray() + 4 * np.eye(200)
    bayes_error = np.mean((test @ np.linalg.solve(gram, training.T @ y) - link[6000:]) ** 2)
    estimates, errors = RegressionForest(threads=1).fit(training, y).predict(test, return_std=True)
    assert 0.9 < np.mean((estimates - link[6000:]) ** 2) / bayes_error < 1.5
    assert 0.9 < np.mean(np.abs(estimates - link[6000:]) < 1.96 * errors) < 0.999


def test_intervals_cover_effects_that_are_shrunk() -> None:
    """Each feature has about 15 nonzero values, and four in five have no effect."""
    random = np.random.default_rng(9)
    x = simulate_features(10, 6000, 800, 3)
    mean = x[:, :160] @ (0.7 * random.normal(size=160))
    forest = RegressionForest(threads=1).fit(x[:4000], random.normal(mean[:4000]))
    estimates, errors = forest.predict(x[4000:], return_std=True)
    assert 0.92 < np.mean(np.abs(estimates - mean[4000:]) < 1.96 * errors) < 0.99


def test_sparse_noise_is_not_fitted() -> None:
    x = simulate_features(7, 4000, 1000, 3)
    y = np.random.default_rng(8).normal(size=4000)
    forest = RegressionForest(threads=1).fit(x, y)
    assert np.var(forest.predict(x)) < 0.003
