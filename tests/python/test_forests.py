import pickle

import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
from numpy.testing import assert_array_equal
from pytest import approx


@pytest.fixture
def random_forest(step):
    return rt.RegressionForest(trees=200, stages=1).fit(*step)


def compute_residual(observations, theta):
    return observations[:, 0] - theta[0]


def test_default_forest_recovers_step_and_reports_parameters(step, query_points):
    forest = rt.RegressionForest().fit(*step)
    actual = forest.predict_detailed(query_points)
    lower, upper = forest.confidence_interval(query_points, 0.9)
    assert actual.estimates == approx([0, 2], abs=0.15)
    # Student's t is slightly wider than the normal quantile.
    assert (upper - lower) / (2 * actual.std_errors) == approx(1.644854 * 1.05, rel=0.05)
    assert (actual.monte_carlo_errors < actual.std_errors).all()
    assert (forest.choices_["stages"], forest.choices_["trees"]) == (
        forest.n_stages_,
        forest.n_trees_,
    )


def test_weights_reproduce_predictions_and_oob_predictions(random_forest, step, query_points):
    assert random_forest.weights(query_points) @ step[1] == approx(
        random_forest.predict(query_points)
    )
    assert random_forest.weights() @ step[1] == approx(
        random_forest.predict_oob(return_std=True)[0]
    )
    assert not random_forest.weights().diagonal().any()


@pytest.mark.parametrize("stages", [1, 3])
def test_forest_prediction_equals_mean_of_booster_sums(step, query_points, stages):
    forest = rt.RegressionForest(trees=4, stages=stages).fit(*step)
    rounds = range(forest.chain_length_)
    trees = [
        forest.tree(index, stage=k).predict(query_points) for index in range(4) for k in rounds
    ]
    assert np.sum(trees, axis=0) / 4 == approx(forest.predict(query_points))


def test_merge_and_extend_equal_single_fit(random_forest, step):
    shards = [
        rt.RegressionForest(trees=200, stages=1, shards=3, shard=k).fit(*step) for k in (2, 0, 1)
    ]
    merged = shards[0].merge(shards[1:])
    assert merged.get_params() == random_forest.get_params()
    assert merged.to_bytes() == random_forest.to_bytes()
    extended = rt.RegressionForest(trees=120, stages=1).fit(*step).extend(80)
    assert extended.get_params() == random_forest.get_params()
    assert_array_equal(extended.predict_oob(), random_forest.predict_oob())


def test_probability_forest_preserves_class_labels(step, query_points):
    labels = np.where(step[1] > 1, "high", "low")
    forest = rt.ProbabilityForest(trees=50).fit(step[0], labels)
    assert list(forest.predict(query_points)) == ["low", "high"]
    assert forest.predict_proba(query_points) == approx(np.array([[0, 1], [1, 0]]), abs=0.1)
    loaded = rt.ProbabilityForest.load(forest.to_bytes(), labels=["H", "L"])
    assert list(loaded.predict(query_points)) == ["L", "H"]


def test_quantile_forest_preserves_quantile_order(step, query_points):
    forest = rt.QuantileForest(trees=200).fit(*step)
    expected = np.array([[0.385, -0.385], [2.385, 1.615]])
    assert forest.predict(query_points, quantiles=[0.9, 0.1]) == approx(expected, abs=0.2)
    assert forest.predict(query_points, cdf_at=1) == approx([1, 0], abs=0.05)
    assert forest.output_names(quantiles=[0.9, 0.1]) == ["quantile 0.9", "quantile 0.1"]


@pytest.mark.parametrize(
    "model",
    [
        rt.SurvivalForest(trees=100),
        rt.Tree(estimand="survival", max_depth=1),
        rt.Kernel(estimand="survival", bandwidth=[0.15, 9, 9]),
    ],
    ids=["forest", "tree", "kernel"],
)
def test_survival_curve_matches_true_hazard(study, query_points, model):
    time, censoring = study.rng.exponential([1 + study.step, np.full(1000, 4)])
    model.fit(study.x, np.minimum(time, censoring), event=time < censoring)
    assert model.predict(query_points, times=1) == approx(np.exp([-1, -1 / 3]), abs=0.12)
    assert_array_equal(
        model.predict(query_points), model.predict(query_points, times=model.survival_times())
    )


def test_fit_accepts_exposure_role(study, query_points):
    exposure = study.rng.uniform(5, 10, 1000)
    counts = study.rng.poisson(exposure * (1 + study.step))
    forest = rt.RegressionForest(estimand="poisson", trees=100).fit(
        study.x, counts, exposure=exposure
    )
    assert "poisson" in rt.SCORES
    assert forest.predict(query_points) == approx([1, 3], abs=0.3)


def test_explanation_methods_identify_relevant_feature(step):
    table = pd.DataFrame(step[0], columns=["a", "b", "c"]).assign(d=["u", "v"] * 250)
    forest = rt.RegressionForest(trees=50).fit(table, step[1] + (table["d"] == "v"))
    assert forest.feature_importances_.argmax() == 0
    importance = forest.permutation_importance(columns=["b", "a"])
    assert importance["a", "importance"] == approx(2, abs=0.5)
    assert importance["b", "importance"] == approx(0, abs=0.05)
    dependence = forest.partial_dependence(["d", "a"], [["u", 0.2], ["v", 0.8]])
    assert dependence.values[:, -1] == approx([0, 3], abs=0.2)
    named = forest.partial_dependence(["d", "a"], pd.DataFrame({"a": [0.2, 0.8], "d": ["u", "v"]}))
    assert_array_equal(named.values, dependence.values)
    values, baselines = forest.shap(table[:5])
    assert values.sum(axis=1) + baselines == approx(forest.predict(table[:5]))
    assert forest.calibration()["differential", "estimate"] == approx(1, abs=0.1)


def test_match_kernels_approximates_forest_weights(step):
    x = step[0][:, :1]
    forest = rt.RegressionForest(trees=500, stages=1, min_leaf=10).fit(x, step[1])
    assert forest.match_kernels([[0.2]], kernel="gaussian")["gaussian", "misfit"] < 0.3
    estimates, errors = forest.predict_as_kernel([[0.2], [0.8]], return_std=True)
    assert estimates == approx([0, 2], abs=0.2)
    assert errors == approx([0.05, 0.05], abs=0.04)


@pytest.mark.parametrize("jacobian", [None, lambda rows, _: -np.ones(len(rows))])
def test_custom_score_equals_builtin_mean_score(step, query_points, jacobian):
    forest = rt.Forest(
        estimand=rt.Score(compute_residual, jacobian), trees=10, max_depth=2, stages=1
    ).fit(*step)
    assert forest.predict(query_points) == approx(forest.weights(query_points) @ step[1], abs=1e-6)
    assert forest.predict(query_points) == approx([0, 2], abs=0.2)


def test_custom_score_supports_multiple_parameters(step, query_points):
    def moments(observations, theta):
        return np.column_stack([observations[:, 0] - theta[0], observations[:, 0] ** 2 - theta[1]])

    kernel = rt.Kernel(estimand=moments, parameters=2, bandwidth=0.1).fit(*step)
    expected = kernel.weights(query_points) @ np.column_stack([step[1], step[1] ** 2])
    assert kernel.predict(query_points) == approx(expected, abs=1e-5)


def test_custom_score_is_pickled_but_not_saved(step, query_points):
    forest = rt.Forest(estimand=compute_residual, trees=4, max_depth=2).fit(*step)
    stored, expected = forest.to_bytes(), forest.predict(query_points)
    assert_array_equal(pickle.loads(pickle.dumps(forest)).predict(query_points), expected)
    assert_array_equal(
        rt.Forest.load(stored, score=compute_residual).predict(query_points), expected
    )
    with pytest.raises(rt.RtreeError, match="score"):
        rt.Forest.load(stored).predict(query_points)


def test_custom_score_exception_propagates(step, query_points):
    pending_errors = []

    def failing_score(observations, theta):
        if pending_errors:
            raise pending_errors[0]
        return compute_residual(observations, theta)

    forest = rt.Forest(estimand=failing_score, trees=2, max_depth=2, stages=1).fit(*step)
    pending_errors.append(ZeroDivisionError("from score"))
    for operation in lambda: forest.predict(query_points), lambda: forest.fit(*step):
        with pytest.raises(ZeroDivisionError, match="from score"):
            operation()
    with pytest.raises(rt.CallbackError, match=r"must return shape \(500, 1\)"):
        rt.Forest(estimand=lambda *_: [0.0]).fit(*step)
