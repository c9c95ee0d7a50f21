"""Losses on test data, and model selection with scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
import sklearn
from pytest import approx
from sklearn.metrics import d2_pinball_score, log_loss, r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_causal_score_is_negative_r_loss(study):
    forest = rt.CausalForest(trees=20, stages=1).fit(study.x, study.y, treatment=study.w)
    outcome_fit = study.x[:, 1] + study.step * study.propensity
    residuals = study.y - outcome_fit - (study.w - study.propensity) * forest.predict(study.x)
    fits = {"outcome_fit": outcome_fit, "treatment_fit": study.propensity}
    assert forest.score(study.x, study.y, treatment=study.w, **fits) == approx(
        -np.mean(residuals**2)
    )
    with pytest.raises(rt.InvalidDataError, match="enable_metadata_routing"):
        forest.score(study.x, study.y)


def test_score_uses_label_codes_of_fit(study):
    labels = np.where(study.w, "treated", "control")
    fits = {"outcome_fit": 1, "treatment_fit": 0.5}
    reordered = pd.Categorical(labels, ["treated", "control"])
    for model in rt.CausalTree(), rt.MultiArmForest(trees=20):
        model.fit(study.x, study.y, treatment=labels, **fits)
        expected = model.score(study.x, study.y, treatment=labels, **fits)
        assert model.score(study.x, study.y, treatment=reordered, **fits) == expected
        with pytest.raises(rt.InvalidDataError, match="label 'other'"):
            model.score(study.x, study.y, treatment=np.where(study.w, "other", "control"))


def test_compute_loss_rejects_permuted_outcome_columns(step):
    outcomes = pd.DataFrame({"u": step[1], "v": -step[1]})
    tree = rt.RegressionTree().fit(step[0], outcomes)
    expected = np.mean((tree.predict(step[0]) - outcomes.to_numpy()) ** 2)
    assert tree.compute_loss(step[0], outcomes) == approx(expected)
    with pytest.raises(rt.InvalidDataError, match=r"must have the columns \['u', 'v'\]"):
        tree.compute_loss(step[0], outcomes[["v", "u"]])


def test_classifier_loss_accepts_subset_of_classes(step):
    x, labels = step[0], np.array(["a", "b", "c"])[np.digitize(step[1], [0, 2])]
    model, rows = rt.KernelClassifier(bandwidth=0.3).fit(x, labels), labels != "a"
    expected = log_loss(labels[rows], model.predict_proba(x[rows]), labels=model.classes_)
    assert model.compute_loss(x[rows], labels[rows]) == approx(expected)


def test_quantile_score_is_explained_pinball_loss(step):
    (x, y), levels = step, [0.2, 0.7]
    forest = rt.QuantileForest(trees=20, quantiles=levels).fit(x, y)
    columns = zip(forest.predict(x).T, levels, strict=True)
    expected = np.mean([d2_pinball_score(y, column, alpha=level) for column, level in columns])
    assert forest.score(x, y) == approx(expected)


@pytest.mark.usefixtures("routing")
def test_grid_search_selects_heterogeneous_effect_model(study):
    forest = rt.CausalForest(trees=20, stages=1).set_fit_request(treatment_fit=True)
    search = GridSearchCV(
        forest.set_score_request(treatment_fit=True), {"min_leaf": [400, 5]}, cv=2
    )
    search.fit(study.x, study.y, treatment=study.w, treatment_fit=study.propensity)
    assert search.best_params_ == {"min_leaf": 5}


def test_grid_search_selects_survival_model_with_structured_y(study):
    time, censoring = study.rng.exponential([1 + 4 * study.step, np.full(1000, 10)])
    y = np.rec.fromarrays([time < censoring, np.minimum(time, censoring)])
    search = GridSearchCV(rt.SurvivalForest(trees=20), {"min_leaf": [400, 10]}, cv=2)
    assert search.fit(study.x, y).best_params_ == {"min_leaf": 10}
    assert -0.25 < search.best_score_ < -0.05


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    "model",
    [
        rt.InstrumentalForest(trees=20, stages=1),
        rt.CausalSurvivalForest(trees=20, horizon=5, stages=1),
    ],
    ids=["instrumental", "causal survival"],
)
def test_cross_val_score_routes_design_roles(study, model):
    roles = {"treatment": study.w, "instrument": study.w, "event": study.x[:, 2] < 0.9}
    roles = {name: roles[name] for name in model._accepted_roles}
    y = 2 + study.y
    flexible = cross_val_score(model, study.x, y, params=roles, cv=2)
    constant = cross_val_score(model.set_params(min_leaf=400), study.x, y, params=roles, cv=2)
    assert (constant < flexible).all()


@pytest.mark.usefixtures("routing")
def test_regressor_score_ignores_roles_that_only_fit_uses(step):
    tree = rt.RegressionTree().set_fit_request(cluster=True)
    assert cross_val_score(tree, *step, params={"cluster": np.arange(500) // 2}, cv=2).min() > 0.8


def test_poisson_score_without_exposure_is_r_squared(study):
    counts = study.rng.poisson(1 + 5 * study.step)
    tree = rt.RegressionTree.load(
        rt.RegressionTree(estimand="poisson").fit(study.x, counts).to_bytes()
    )
    assert tree.score(study.x, counts) == approx(r2_score(counts, tree.predict(study.x)))


def test_probability_interval_stays_in_unit_interval(step):
    forest = rt.ProbabilityForest(trees=100).fit(step[0], step[1] > 1)
    lower, upper = forest.confidence_interval(step[0])
    probabilities = forest.predict_proba(step[0])
    assert ((lower >= 0) & (lower <= probabilities) & (probabilities <= upper) & (upper <= 1)).all()
    assert (lower < upper).all()
