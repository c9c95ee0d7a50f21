import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
from pytest import approx


@pytest.fixture
def forest(study):
    table = pd.DataFrame(study.x, columns=["a", "b", "c"])
    return rt.CausalForest(trees=100).fit(table, study.y, treatment=study.w == 1)


def test_average_effect_recovers_true_effect(forest, study):
    average = forest.average_effect()
    assert average["effect", "lower"] < study.step.mean() < average["effect", "upper"]
    assert forest.average_effect(intervals=False).values == approx(average.values[:, :2])
    assert forest.effect_scores().mean() == approx(average[0, "estimate"])
    assert forest.average_effect(subset=study.step > 0)[0, "estimate"] == approx(2, abs=0.1)
    treated = forest.average_effect(population="treated")[0, "estimate"]
    assert treated == approx(study.step[study.w == 1].mean(), abs=0.1)
    assert np.abs(forest.centring("treatment_fit") - study.propensity).mean() < 0.1
    assert "Calibration" in repr(forest.summary())


def test_group_effects_preserves_labels(forest, study):
    effects, differences = forest.group_effects(np.where(study.step > 0, "high", "low"))
    assert effects.rows == ["high", "low"]
    assert effects["estimate"] == approx([2, 0], abs=0.1)
    assert differences["all equal", "p_value"] < 1e-9
    assert differences["low - high", "estimate"] == approx(-2, abs=0.15)


def test_linear_projection_accepts_column_names(forest, study):
    assert forest.linear_projection(["a"])["a", "estimate"] == approx(3, abs=0.3)
    other = pd.DataFrame({"noise": study.noise, "high": study.step > 0})
    assert forest.linear_projection("high", other)["estimate"] == approx([0, 2], abs=0.15)


def test_balance_detects_confounder(forest, study):
    balance = forest.balance()
    assert balance["b", "raw"] > 0.3 > 0.15 > abs(balance["b", "adjusted"])
    assert forest.overlap()["rows"].tolist() == [np.sum(study.w == 0), np.sum(study.w == 1)]


def test_rank_effect_recovers_true_autoc(forest, study):
    summary, curve = forest.rank_effect(study.x[:, 0], fractions=[0.25, 1])
    assert summary["autoc", "estimate"] == approx(np.log(2), abs=0.1)
    assert curve["estimate"] == approx([1, 0], abs=0.15)


def test_effect_estimates_computes_scores_from_supplied_fits(study):
    fits = {"effect_fit": study.step, "treatment_fit": study.propensity}
    outcome_fit = study.x[:, 1] + study.step * study.propensity
    oracle = rt.EffectEstimates(
        study.x, study.y, treatment=study.w, outcome_fit=outcome_fit, **fits
    )
    weights = (study.w - study.propensity) / (study.propensity * (1 - study.propensity))
    assert oracle.effect_scores() == approx(study.step + weights * study.noise)


def test_treatment_fit_accepts_scalar(study):
    w = np.arange(1000) % 2
    forest = rt.CausalForest(trees=20).fit(study.x, w + study.noise, treatment=w, treatment_fit=0.5)
    assert (forest.centring("treatment_fit") == 0.5).all()


def test_multi_arm_forest_uses_first_category_as_reference(study):
    arms = pd.Categorical(study.rng.choice(["none", "low", "high"], 1000), ["none", "low", "high"])
    forest = rt.MultiArmForest(trees=100).fit(study.x, arms.codes + study.noise, treatment=arms)
    assert list(forest.arms_) == ["none", "low", "high"]
    assert forest.average_effect().rows == ["low - none", "high - none"]
    assert forest.average_effect()["estimate"] == approx([1, 2], abs=0.1)
    assert list(rt.MultiArmForest.load(forest.to_bytes()).arms_) == ["none", "low", "high"]
    assert len(forest.summary()) == 3


def test_instrumental_forest_removes_confounding(study):
    z = study.rng.integers(2, size=1000)
    w = (z + 2 * study.noise > 0.5).astype(float)
    forest = rt.InstrumentalForest(trees=100).fit(
        study.x, w + 2 * study.noise, treatment=w, instrument=z
    )
    assert forest.average_effect()[0, "estimate"] == approx(1, abs=0.2)
    assert forest.instrument_strength()["joint", "statistic"] > 100
    assert "Average effect" in forest.summary()


def test_causal_survival_forest_recovers_true_effect(study):
    time, censoring = study.rng.exponential([1 + 2 * study.w, np.full(1000, 5)])
    forest = rt.CausalSurvivalForest(trees=100, horizon=1, survival_target="probability")
    forest.fit(study.x, np.minimum(time, censoring), treatment=study.w, event=time < censoring)
    assert forest.average_effect()[0, "estimate"] == approx(np.exp(-1 / 3) - np.exp(-1), abs=0.1)
    assert "Average effect" in forest.summary()


def test_summary_reports_identified_populations_without_overlap():
    random = np.random.default_rng(0)
    x = random.random((1000, 2))
    propensity = np.where(x[:, 0] < 0.4, 0, 0.5)
    treatment = random.random(1000) < propensity
    estimates = rt.EffectEstimates(
        x,
        treatment + random.normal(size=1000),
        treatment=treatment,
        treatment_fit=propensity,
        outcome_fit=propensity,
        effect_fit=1 + 0.1 * x[:, 1],
    )
    with pytest.warns(rt.RtreeWarning, match="'Average effect' is omitted: .*poor overlap"):
        report = estimates.summary()
    titles = ["Average effect, population=treated", "Average effect, population=overlap"]
    assert list(report) == [*titles, "Overlap", "Calibration"]
    assert [report[title][0, "estimate"] for title in titles] == approx([1, 1], abs=0.25)
    with pytest.raises(rt.InvalidDataError, match="subset"):
        estimates.summary(subset=np.zeros(1000, dtype=bool))
