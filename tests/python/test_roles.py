"""Row alignment, labels and named columns of the roles."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rtree_stats as rt
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from rtree_stats import risk

ARMS = ["control", "email", "phone"]


@pytest.fixture
def frame(study):
    columns = {"y": study.y, "treatment": study.w, "sample_weight": 1 + study.x[:, 2]}
    columns |= {"treatment_fit": study.propensity, "cluster": np.arange(1000) // 2}
    return pd.DataFrame({"a": study.x[:, 0], **columns}, index=[f"id{row}" for row in range(1000)])


@pytest.mark.parametrize("role", ["y", "treatment", "sample_weight", "treatment_fit", "cluster"])
def test_fit_rejects_permuted_index(frame, role):
    roles = dict(frame.drop(columns="a").items())
    roles[role] = roles[role][::-1]
    with pytest.raises(rt.InvalidDataError, match=f"index of {role} "):
        rt.CausalForest().fit(frame[["a"]], **roles)


def test_fit_matches_unrelated_index_by_position(frame):
    expected = rt.RegressionTree().fit(frame[["a"]], frame.y).to_bytes()
    assert (
        rt.RegressionTree().fit(frame[["a"]], frame.y.reset_index(drop=True)).to_bytes() == expected
    )


def test_other_methods_reject_permuted_index(frame):
    x, permuted = frame[["a"]], frame[::-1]
    forest = rt.CausalForest(trees=40).fit(x, frame.y, treatment=frame.treatment)
    forest = pickle.loads(pickle.dumps(forest))
    fits = {"effect_fit": permuted.a, "outcome_fit": 0, "treatment_fit": 0.5}
    for operation in (
        lambda: forest.average_effect(subset=permuted.a > 0.5),
        lambda: forest.group_effects(permuted.a > 0.5),
        lambda: forest.rank_effect(permuted.a),
        lambda: forest.balance(covariates=permuted[["a"]]),
        lambda: rt.EffectEstimates(x, frame.y, treatment=frame.treatment, **fits),
        lambda: rt.MultiArmForest().fit(x, frame.y, treatment=permuted.treatment),
        lambda: rt.ClassificationTree().fit(x, permuted.y > 1),
        lambda: rt.ClassificationTree().fit(x, frame.y > 1).score(x, permuted.y > 1),
        lambda: rt.RegressionTree().fit(x, frame.y).score(x, permuted.y),
        lambda: rt.CausalTree().fit(x.to_numpy(), frame.y, treatment=permuted.treatment),
        lambda: risk.holdout_ise(frame.y, permuted.a),
        lambda: risk.sise(frame.y, permuted.a > 0.5),
    ):
        with pytest.raises(rt.InvalidDataError, match="pandas index"):
            operation()


@pytest.mark.parametrize(
    "names", [ARMS, ARMS[::-1], ["phone", "email"], ["phone", "control"]], ids="-".join
)
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
def test_propensity_columns_are_matched_to_arms_by_name(study, make_frame, names):
    propensity = {"control": np.full(1000, 0.25), "email": 0.2 + 0.3 * study.x[:, 0]}
    propensity["phone"] = 0.75 - propensity["email"]
    named = make_frame({name: propensity[name] for name in names})
    forest = rt.MultiArmForest(trees=2)
    forest.fit(
        study.x, study.y, treatment=np.resize(ARMS, 1000), treatment_fit=named, outcome_fit=0
    )
    expected = np.column_stack([propensity["email"], propensity["phone"]])
    assert_allclose(forest.centring("treatment_fit")[:, -2:], expected)


def test_propensity_columns_with_unknown_names_are_refused(study):
    named = pd.DataFrame({"p_phone": np.full(1000, 0.3), "p_email": 0.3})
    with pytest.raises(rt.InvalidDataError, match=r"'control', 'email', 'phone'.*'p_phone'"):
        rt.MultiArmForest().fit(
            study.x, study.y, treatment=np.resize(ARMS, 1000), treatment_fit=named
        )


def test_nuisance_columns_are_matched_to_role_columns_by_name(study):
    outcomes = pd.DataFrame({"u": study.y, "v": -study.y})
    fits = pd.DataFrame({"v": np.full(1000, -1.0), "u": 1.0})
    forest = rt.CausalForest(trees=2)
    forest.fit(study.x, outcomes, treatment=study.w, outcome_fit=fits, treatment_fit=0.5)
    assert forest.centring("outcome_fit")[0].tolist() == [1, -1]


@pytest.mark.parametrize("series", [np.array, list, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_two_level_text_treatment_equals_indicator(study, query_points, series):
    labels = series(np.where(study.w, "treated", "control").tolist())
    expected = rt.CausalTree().fit(study.x, study.y, treatment=study.w, treatment_fit=0.5)
    actual = rt.CausalTree().fit(study.x, study.y, treatment=labels, treatment_fit=0.5)
    assert_array_equal(actual.predict(query_points), expected.predict(query_points))


def test_two_level_treatment_uses_category_order_and_named_propensity(study, query_points):
    labels = pd.Categorical.from_codes(study.w.astype(int), ["placebo", "drug"])
    forest = rt.CausalForest(trees=50, stages=1)
    placebo = pd.Series(1 - study.propensity, name="placebo")
    forest.fit(study.x, study.y, treatment=labels, treatment_fit=placebo)
    assert forest.predict(query_points) == approx([0, 2], abs=0.3)
    assert_allclose(forest.centring("treatment_fit"), study.propensity)


def test_text_treatment_with_three_levels_is_refused(study):
    with pytest.raises(rt.InvalidDataError, match=r"has 3 levels.*MultiArmForest"):
        rt.CausalForest().fit(study.x, study.y, treatment=np.resize(ARMS, 1000))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_missing_label_error_names_row(step, missing):
    labels = pd.Series(["no", "yes"] * 250, dtype=object)
    labels[7] = missing
    with pytest.raises(rt.InvalidDataError, match="y in row 7 is missing"):
        rt.ClassificationTree().fit(step[0], labels)
    for estimator in rt.CausalTree(), rt.MultiArmForest():
        with pytest.raises(rt.InvalidDataError, match="treatment in row 7 is missing"):
            estimator.fit(*step, treatment=labels)


@pytest.mark.parametrize(
    "make_features",
    [
        lambda ids: pd.DataFrame({"id": pd.array(ids, dtype="Int64")}),
        lambda ids: pd.DataFrame({"id": pd.array(ids, dtype="int64[pyarrow]")}),
        lambda ids: pl.DataFrame({"id": ids}),
        lambda ids: pl.DataFrame({"id": ids}, schema={"id": pl.Int128}),
        lambda ids: pa.table({"id": ids}),
        lambda ids: [[np.nan if value is None else value] for value in ids],
    ],
)
def test_integer_levels_above_2_53_stay_distinct(make_features):
    x, y = make_features([2**60, 2**60 + 1, 2**60 + 2, None] * 10), [0, 1, 2, 3] * 10
    assert rt.RegressionTree(categorical=0).fit(x, y).predict(x) == approx(y)


def test_integer_classes_above_2_53_stay_distinct():
    x, y = [[0], [1]] * 20, [2**60, 2**60 + 1] * 20
    assert rt.ClassificationTree().fit(x, pd.array(y, dtype="Int64")).predict(x).tolist() == y


def test_poisson_score_compares_counts(study):
    exposure = study.rng.uniform(5, 100, 1000)
    counts = study.rng.poisson(exposure * (1 + study.step))
    model = rt.RegressionForest(estimand="poisson", trees=20)
    model.fit(study.x, counts, exposure=exposure)
    residuals = counts - exposure * model.predict(study.x)
    expected = 1 - np.mean(residuals**2) / counts.var()
    assert model.score(study.x, counts, exposure=exposure) == approx(expected)
    assert expected > 0.9
    for fitted in model, rt.RegressionForest.load(model.to_bytes()):
        with pytest.raises(rt.InvalidDataError, match="exposure"):
            fitted.score(study.x, counts)


def test_effect_estimates_accepts_text_arms(study):
    codes = np.arange(1000) % 3
    propensity = pd.DataFrame({"phone": np.full(1000, 1 / 3), "email": 1 / 3})
    fits = {"effect_fit": np.zeros((1000, 2)), "outcome_fit": 1, "treatment_fit": propensity}
    estimates = rt.EffectEstimates(
        study.x, codes + study.noise, treatment=np.array(ARMS)[codes], **fits
    )
    assert estimates.average_effect().rows == ["email - control", "phone - control"]
    assert estimates.average_effect(output="phone - control")[0, "estimate"] == approx(2, abs=0.1)


@pytest.mark.parametrize(
    "labels",
    [pa.array(["b", "a"] * 500).dictionary_encode(), pa.array(["b", "a"] * 500, pa.string_view())],
    ids=["dictionary", "string view"],
)
def test_unordered_arrow_arms_are_sorted(study, labels):
    forest = rt.MultiArmForest(trees=2).fit(study.x, study.y, treatment=labels, treatment_fit=0.5)
    assert forest.arms_.tolist() == ["a", "b"]
