"""Boosted effects of several arms, treatments, instruments and outcomes, against a known truth."""

import pickle

import numpy as np
import pytest
import rtree_stats as rt
from pytest import approx

ROW_COUNT = 1500


def compute_rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - truth) ** 2, axis=0))


def simulate_study(kind, seed):
    """Return the estimator, the features, the outcome, the roles and the true effects."""
    random = np.random.default_rng(seed)
    x = random.random((ROW_COUNT, 4))
    effects = np.column_stack([3 * x[:, 0], 1 - 2 * x[:, 1]])
    shock = random.normal(size=ROW_COUNT)
    baseline = 2 * x[:, 2] + 0.5 * shock
    if kind == "arms":
        arms = (random.random((ROW_COUNT, 2)) < 0.3 + 0.4 * x[:, [2]]).sum(axis=1)
        y = baseline + np.sum(np.eye(3)[arms, 1:] * effects, axis=1)
        return rt.MultiArmForest, x, y, {"treatment": arms}, effects
    if kind == "outcomes":
        w = random.random(ROW_COUNT) < 0.3 + 0.4 * x[:, 2]
        effects = np.tile(effects, 9)
        y = x[:, [2]] + w[:, None] * effects + 0.5 * random.normal(size=effects.shape)
        return rt.CausalForest, x, y, {"treatment": w}, effects
    z = random.normal(size=(ROW_COUNT, 3))
    w = x[:, [2]] + z @ [[0.6, 0.5], [0, 0.3], [0.2, -0.1]]
    if kind == "treatments":
        return rt.CausalForest, x, baseline + np.sum(w * effects, 1), {"treatment": w}, effects
    w += 0.4 * shock[:, None]
    y = baseline + np.sum(w * effects, axis=1)
    return rt.InstrumentalForest, x, y, {"treatment": w, "instrument": z}, effects


@pytest.fixture(scope="module", params=["arms", "outcomes", "treatments", "instruments"])
def fits(request):
    """Several studies, because the errors within one are strongly correlated."""
    studies = [simulate_study(request.param, seed) for seed in range(1, 4)]
    return [
        (estimator(trees=32).fit(x, y, **roles), x, effects)
        for estimator, x, y, roles, effects in studies
    ]


def test_default_recovers_effects_with_valid_intervals(fits):
    coverages = []
    for forest, x, effects in fits:
        estimates, std_errors = forest.predict(x[:300], return_std=True)
        errors = estimates.reshape(300, -1) - effects[:300]
        assert forest.n_stages_ > 1
        assert np.all(compute_rmse(errors, 0) < 0.3 * effects.std(axis=0))
        assert 0.03 < std_errors.mean() < 0.3
        coverages.append(np.mean(np.abs(errors) < 1.96 * std_errors.reshape(errors.shape)))
    assert np.mean(coverages) > 0.9


def test_summaries_explanations_and_storage_agree_with_predictions(fits):
    forest, x, effects = fits[0]
    estimates = forest.predict(x[:5])
    assert forest.effect_scores().reshape(effects.shape).mean(0) == approx(effects.mean(0), abs=0.2)
    assert set(np.argsort(forest.feature_importances_)[-2:]) == {0, 1}
    values, base = forest.shap(x[:5])
    assert values.sum(axis=-1).ravel() + base.ravel() == approx(estimates.ravel())
    assert np.array_equal(pickle.loads(pickle.dumps(forest)).predict(x[:5]), estimates)


def test_constant_contrast_stops_before_an_interaction():
    random = np.random.default_rng(2)
    x, arms = random.uniform(-1, 1, (2000, 4)), random.integers(3, size=2000)
    effects = np.column_stack([4 * x[:, 0] * x[:, 1], np.ones(2000)])
    y = np.sum(np.eye(3)[arms, 1:] * effects, axis=1) + random.normal(size=2000)
    forest = rt.MultiArmForest().fit(x, y, treatment=arms)
    assert np.all(compute_rmse(forest.predict(x), effects) < [0.5, 0.12])
    ranges = [
        rt.MultiArmForest(trees=16, first_tree=first, tree_count=8).fit(x, y, treatment=arms)
        for first in (0, 8)
    ]
    whole = rt.MultiArmForest(trees=16).fit(x, y, treatment=arms)
    assert np.array_equal(ranges[0].merge(ranges[1:]).predict(x[:9]), whole.predict(x[:9]))


def test_weak_instrument_is_boosted_with_wide_intervals():
    random = np.random.default_rng(3)
    x, (z, shock) = random.random((400, 3)), random.normal(size=(2, 400))
    w = 0.1 * z + shock
    forest = rt.InstrumentalForest(min_first_stage=0).fit(x, w + shock, treatment=w, instrument=z)
    estimates, std_errors = forest.predict(x, return_std=True)
    assert forest.n_stages_ > 1
    assert np.mean(np.abs(estimates - 1) < 1.96 * std_errors) > 0.9
    assert 0.2 < np.median(std_errors) < 20


def simulate_interaction(seed, slope):
    """Return 500 rows in which the effect is slope * x0 * x1, and 5% of x0 is missing."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(500, 8))
    w, is_missing = random.random((2, 500)) < [[0.5], [0.05]]
    effects = np.where(is_missing, 0, slope * x[:, 0] * x[:, 1])
    x[is_missing, 0] = np.nan
    return x, x[:, 2] + w * effects + random.normal(size=500), w, effects


def test_initial_model_fits_a_pure_interaction():
    errors = []
    for seed in range(3):
        x, y, w, effects = simulate_interaction(seed, 1.5)
        forests = [
            rt.CausalForest(additive_start=mode).fit(x, y, treatment=w) for mode in ("auto", "no")
        ]
        errors.append([compute_rmse(forest.predict_oob(), effects) for forest in forests])
    with_initial_model, trees_only = np.mean(errors, axis=0)
    assert 0.1 < with_initial_model < 0.7 * trees_only


def test_interaction_trees_agree_across_predictions_explanations_and_storage():
    x, y, w, _ = simulate_interaction(0, 3)
    forest = rt.CausalForest(trees=32).fit(x, y, treatment=w)
    estimates = forest.predict(x[:50])
    assert forest.predict(x[:50], return_std=True)[0] == approx(estimates)
    assert np.array_equal(pickle.loads(pickle.dumps(forest)).predict(x[:50]), estimates)
    # SHAP traverses the trees, whereas predictions use their compiled form.
    values, base = forest.shap(x[:50])
    assert values.sum(axis=-1) + base == approx(estimates)
    assert forest.feature_importances_[:2].min() > 0.2


def test_noise_is_not_fitted_as_an_interaction():
    deviations = []
    for seed in range(5):
        x, y, w, _ = simulate_interaction(seed, 0)
        deviations.append(rt.CausalForest().fit(x, y, treatment=w).predict(x).std())
    # The standard error of the average effect is 0.09.
    assert 0 < np.mean(deviations) < 0.09
