"""Sensitivity bounds beside DoubleML, panels beside the R package did, and target effects and
dose-response curves beside the same estimators written with scikit-learn."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import Array, format_ratio, print_table, run_r, time_call
from python import import_package
from scipy.stats import gaussian_kde
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from studies_coverage import simulate_doses, simulate_panel, simulate_study

BASELINE = {"n_estimators": 100, "min_samples_leaf": 10, "oob_score": True, "random_state": 0}
DID_SCRIPT = """
library(did)
if (!exists("panel")) {
  panel <- with(mpdta, cbind(countyreal, year, first.treat, lemp, lpop))
  keep("panel", panel)
}
data <- setNames(as.data.frame(panel), c("id", "t", "g", "y", paste0("x", 5:ncol(panel))))
fit <- function(formula) {
  cells <- att_gt("y", "t", "id", "g", formula, data, control_group = "notyettreated",
                  base_period = "universal", bstrap = FALSE, cband = FALSE)
  average <- aggte(cells, "simple")
  events <- aggte(cells, "dynamic")
  rbind(c(average$overall.att, average$overall.se),
        cbind(events$att.egt, events$se.egt)[events$egt != -1, ])
}
keep("unadjusted", fit(~1))
keep("adjusted", timed("did", fit(reformulate(names(data)[-(1:4)]))))
"""


def compare_sensitivity(rt: Any) -> Iterator[list[object]]:
    import doubleml

    x, w, y = simulate_study(np.random.default_rng(1), 20_000)
    propensity, effect = 0.5 + 0.25 * np.tanh(x[:, 0]), 1 + x[:, 1]
    nuisances = {"ml_g0": x[:, :1], "ml_g1": (x[:, 0] + effect)[:, None]}
    nuisances["ml_m"] = propensity[:, None]

    def run_peer() -> dict[str, Any]:
        data = doubleml.DoubleMLData.from_arrays(x, y, w)
        model = doubleml.DoubleMLIRM(data, RandomForestRegressor(), RandomForestClassifier())
        model.fit(external_predictions={"d": nuisances}).sensitivity_analysis(cf_y=0.1, cf_d=0.05)
        return dict(model.sensitivity_params)

    roles = {"effect_fit": effect, "treatment_fit": propensity}
    roles["outcome_fit"] = x[:, 0] + propensity * effect
    seconds, table = time_call(
        lambda: rt.EffectEstimates(x, y, treatment=w, **roles).compute_sensitivity(0.1, 0.05)
    )
    peer_seconds, peer = time_call(run_peer)
    pairs = {"robustness_value": peer["rv"], "interval_robustness_value": peer["rva"]}
    for side in "lower", "upper":
        pairs[f"{side}_bound"], pairs[side] = peer["theta"][side], peer["ci"][side]
        pairs[f"{side}_std_error"] = peer["se"][side]
    for name, value in pairs.items():
        yield [name, f"{table[0, name]:.7f}", f"{value[0]:.7f}"]
    yield [f"seconds ({format_ratio(peer_seconds, seconds)})", seconds, peer_seconds]


def fit_panel(rt: Any, panel: dict[str, Array]) -> Array:
    """Returns the estimate and standard error of the average, and then of each event time."""
    forest = rt.PanelForest(threads=1).fit(**panel)
    tables = forest.average_effect(), forest.estimate_event_study()[0]
    return np.vstack([table.values[:, :2] for table in tables])


def compare_counties(rt: Any) -> Iterator[list[object]]:
    """Minimum wages and teen employment in 500 counties (Callaway and Sant'Anna 2021)."""
    peer = run_r(DID_SCRIPT)
    unit, period, adoption, y, population = peer.values["panel"].T
    treatment = (adoption > 0) & (period >= adoption)
    panel = {"y": y, "treatment": treatment, "unit": unit, "period": period}
    unadjusted = fit_panel(rt, {"X": np.zeros((len(y), 1)), **panel})
    seconds, adjusted = time_call(partial(fit_panel, rt, {"X": population[:, None], **panel}))
    results = unadjusted, peer.values["unadjusted"], adjusted, peer.values["adjusted"]
    for row, name in enumerate(["average", -4, -3, -2, 0, 1, 2, 3]):
        yield [name, *("{:.5f} ({:.5f})".format(*result[row]) for result in results)]
    yield ["seconds", None, None, seconds, peer.seconds["did"]]


def estimate_target_baseline(x: Array, scores: Array, target: Array) -> float:
    model = RandomForestRegressor(**BASELINE).fit(x, scores)
    labels = np.arange(len(x) + len(target)) >= len(x)
    classifier = RandomForestClassifier(**BASELINE).fit(np.vstack([x, target]), labels)
    probabilities = classifier.oob_decision_function_[: len(x)]
    odds = probabilities[:, 1] / probabilities[:, 0]
    correction = np.average(scores - model.oob_prediction_, weights=odds)
    return float(model.predict(target).mean() + correction)


def estimate_dose_baseline(x: Array, dose: Array, y: Array, residuals: Array) -> Array:
    """Kennedy's estimator with a grid of 21 doses and a fixed bandwidth, without intervals."""
    grid = np.linspace(dose.min(), dose.max(), 21)
    model = RandomForestRegressor(**BASELINE).fit(np.column_stack([x, dose]), y)
    means = [model.predict(np.column_stack([x, np.full(len(x), value)])).mean() for value in grid]
    ratios = gaussian_kde(dose)(dose) / gaussian_kde(residuals)(residuals)
    pseudo_outcomes = (y - model.oob_prediction_) * ratios + np.interp(dose, grid, means)
    weights = np.exp(-0.5 * ((dose - grid[:, None]) / 0.2) ** 2)
    return np.asarray(weights @ pseudo_outcomes / weights.sum(axis=1))


def time_operations(rt: Any, row_count: int) -> Iterator[list[object]]:
    def make_row(name: str, seconds: float, peer_seconds: float) -> list[object]:
        return [name, row_count, seconds, peer_seconds, format_ratio(peer_seconds, seconds)]

    random = np.random.default_rng(2)
    x, w, y = simulate_study(random, row_count)
    forest, target = rt.CausalForest(threads=1).fit(x, y, treatment=w), random.normal(size=x.shape)
    yield make_row(
        "target effect / scikit-learn",
        time_call(lambda: forest.estimate_target_effect(target), 1)[0],
        time_call(lambda: estimate_target_baseline(x, forest.effect_scores(), target), 1)[0],
    )
    x, dose, y = simulate_doses(random, row_count)
    forest.fit(x, y, treatment=dose)
    residuals = dose - forest.centring("treatment_fit")
    yield make_row(
        "dose-response / scikit-learn",
        time_call(forest.estimate_dose_response, 1)[0],
        time_call(lambda: estimate_dose_baseline(x, dose, y, residuals), 1)[0],
    )
    panel = simulate_panel(random, row_count, observed_share=1)
    adoption = np.full(row_count, np.inf)
    np.minimum.at(adoption, panel["unit"], np.where(panel["treatment"], panel["period"], np.inf))
    cohort = np.where(np.isinf(adoption), 0, adoption + 1)[panel["unit"]]
    columns = [panel["unit"], panel["period"] + 1, cohort, panel["y"], panel["X"]]
    peer = run_r(DID_SCRIPT, panel=np.column_stack(columns))
    yield make_row(
        "panel / did", time_call(lambda: fit_panel(rt, panel), 1)[0], peer.seconds["did"]
    )


def main() -> None:
    rt = import_package()
    print_table("Sensitivity, 20,000 rows", ["", "rtree", "DoubleML"], compare_sensitivity(rt))
    header = ["Event time", "rtree, no feature", "did, no feature", "rtree", "did"]
    print_table("The panel mpdta", header, compare_counties(rt))
    print_table(
        "Seconds on one thread",
        ["Operation / peer", "Rows or units", "rtree", "Peer", "Speed-up"],
        (row for row_count in (2000, 8000) for row in time_operations(rt, row_count)),
    )


if __name__ == "__main__":
    main()
