"""Target populations, sensitivity, doses and panels, and their plots."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
from conftest import simulate_study
from pytest import approx
from rtree_stats import plots


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fitted():
    study = simulate_study(1000)
    frame = pd.DataFrame(study.x, columns=["modifier", "confounder", "noise"])
    return rt.CausalForest(threads=1).fit(frame, study.y, treatment=study.w), frame


@pytest.fixture(scope="module")
def panel():
    """Half of 300 firms adopt in 2022 or 2023. The effect is 2 if size > 0.5, and otherwise 0."""
    rng = np.random.default_rng(3)
    size, adoption = rng.random(300), rng.choice([2, 3, 9, 9], 300)
    firm, year = np.divmod(np.arange(1500), 5)
    treatment = year >= adoption[firm]
    y = adoption[firm] + year * size[firm] + 2 * treatment * (size[firm] > 0.5)
    return {
        "X": pd.DataFrame({"size": size[firm]}),
        "y": y + rng.normal(0, 0.3, 1500),
        "treatment": treatment,
        "unit": [f"firm {index}" for index in firm],
        "period": np.datetime64("2020-01-01") + 366 * year,
    }


def test_target_effect_follows_target_rows_and_weights(fitted):
    forest, frame = fitted
    target = frame.assign(modifier=np.sqrt(frame["modifier"]))
    effect, overlap = forest.estimate_target_effect(target)
    assert effect["target", "estimate"] == approx(2 * np.mean(target["modifier"] > 0.5), abs=0.1)
    assert 500 < overlap["training", "effective_rows"] < 950
    weights = 1.0 * (target["modifier"] > 0.6)
    assert forest.estimate_target_effect(target, weights)[0][0, "estimate"] == approx(2, abs=0.1)
    assert plots.overlap(overlap).get_xscale() == "log"
    assert len(plots.effects(forest.average_effect(), effect).get_yticks()) == 2


def test_target_without_overlap_is_refused_but_has_diagnostic(fitted):
    forest, frame = fitted
    with pytest.raises(rt.InvalidDataError, match="poor overlap"):
        forest.estimate_target_effect(frame + 2)
    assert forest.compute_target_overlap(frame + 2)["target", "share_high"] > 0.9


def test_sensitivity_benchmarks_identify_confounder(fitted):
    table = fitted[0].compute_sensitivity([0, 0.1], 0.1, benchmarks=["confounder", "noise"])
    assert table.rows == ["scenario 0", "scenario 1", "confounder", "noise"]
    assert table[0, "lower_bound"] == approx(fitted[0].average_effect()[0, "estimate"])
    assert table["confounder", "outcome_share"] == approx(0.75, abs=0.25)
    assert table["noise", "outcome_share"] < 0.1
    assert len(plots.sensitivity(table).get_yticks()) == 4
    with pytest.raises(rt.InvalidArgumentError, match="treatment_share is 2"):
        fitted[0].compute_sensitivity(0.1, 2)
    with pytest.raises(rt.InvalidArgumentError, match="unequal lengths"):
        fitted[0].compute_sensitivity([0.1] * 2, [0.1] * 3)


def test_dose_response_and_diagnostics(study):
    dose = study.x[:, 1] + study.rng.normal(0, 0.5, 1000)
    y = dose**2 + 2 * study.x[:, 1] + study.noise
    forest = rt.CausalForest(threads=1).fit(study.x, y, treatment=dose)
    assert forest.estimate_dose_response([0, 1])["estimate"] == approx([1, 2], abs=0.15)
    assert len(plots.dose_response(forest.estimate_dose_response()).lines[0].get_xdata()) == 21
    validated = forest.estimate_dose_response(0.5, bandwidth_rule="cv")
    assert validated[0, "estimate"] == approx(1.25, abs=0.15)
    assert forest.overlap()["rows"] == approx([200] * 5)
    assert len(plots.overlap(forest.overlap()).get_yticks()) == 5
    balance = forest.balance()
    assert balance.values[1] == approx([0.5, 0], abs=0.08)
    assert plots.balance(balance).get_yticklabels()[0].get_text() == "x1"
    with pytest.raises(rt.InvalidArgumentError, match="must come from estimate_dose_response"):
        plots.dose_response(balance)


def test_panel_forest_estimates_predicts_and_pickles(panel):
    forest = rt.PanelForest(threads=1).fit(**panel)
    truth = 2 * np.mean(panel["X"]["size"][panel["treatment"]] > 0.5)
    assert forest.average_effect()["treated", "estimate"] == approx(truth, abs=0.12)
    effects, test = forest.estimate_event_study()
    assert list(effects["event_time"]) == [-3, -2, 0, 1, 2]
    assert test[0, "numerator_df"] == 2
    points = pd.DataFrame({"size": [0.25, 0.75]})
    assert forest.predict(points) == approx([0, 2], abs=0.25)
    assert len(plots.event_study(effects).lines[3].get_xdata()) == 3
    copy = pickle.loads(pickle.dumps(forest))
    assert np.array_equal(copy.average_effect().values, forest.average_effect().values)
    loaded = rt.PanelForest.load(forest.to_bytes())
    assert np.array_equal(loaded.predict(points), forest.predict(points))
    with pytest.raises(rt.UnsupportedError, match="only predicts"):
        loaded.average_effect()


def test_panel_forest_refuses_treatment_that_switches_off(panel):
    with pytest.raises(rt.InvalidDataError, match=r"switches off.*categorical feature"):
        rt.PanelForest().fit(**{**panel, "treatment": ~panel["treatment"]})


def test_survival_plot_draws_predicted_curves(study, query_points):
    time = study.rng.exponential(1 + study.step)
    forest = rt.SurvivalForest(trees=100).fit(study.x, time, event=study.w)
    ax = plots.survival(forest, query_points, ["low", "high"])
    assert ax.lines[1].get_ydata() == approx([1, *forest.predict(query_points)[1]])
    assert len(ax.collections) == 2
