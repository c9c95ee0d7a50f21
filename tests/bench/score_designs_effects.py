"""The designs of score_accuracy.py for treatment effects."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import expit, softmax
from score_designs import QUERY_COUNT, SIGNALS, Design, Signal, Study


def generate_study(kind: str, signal: Signal, rng: Generator) -> Study:
    """The two functions of `signal` are the effects. The features confound every treatment."""
    row_count = signal.row_count
    x = rng.random((row_count, signal.feature_count))
    query = rng.random((QUERY_COUNT, signal.feature_count))
    effects, truth = (
        np.column_stack([signal.main(v.T), signal.secondary(v.T)]) for v in (x, query)
    )
    shock = rng.normal(size=row_count)
    baseline = 2 * x[:, 1] + np.sin(3 * x[:, -1]) + shock
    if kind in ("causal", "many outcomes"):
        treatment = (rng.random(row_count) < expit(2 * x[:, 1] - 1)).astype(float)
        loadings = np.array([[1.0], [0.0]]) if kind == "causal" else rng.normal(size=(2, 20)) / 1.4
        noise = rng.normal(size=(row_count, loadings.shape[1]))
        y = (baseline - shock)[:, None] + treatment[:, None] * (effects @ loadings) + noise
        return Study(
            x, y, query, truth @ loadings, {"estimand": "causal"}, {"treatment": treatment}
        )
    if kind == "multi_arm":
        propensities = softmax(np.column_stack([0 * x[:, 0], x[:, 1] - 0.5, 0.5 - x[:, 0]]), axis=1)
        arms = (rng.random((row_count, 1)) > propensities.cumsum(axis=1)[:, :2]).sum(axis=1)
        y = baseline + np.sum(np.eye(3)[arms, 1:] * effects, axis=1)
        return Study(x, y, query, truth, {"estimand": "multi_arm"}, {"treatment": arms})
    if kind == "several treatments":
        treatments = x[:, :2] + rng.normal(size=(row_count, 2)) @ [[0.6, 0.4], [0, 0.45]]
        y = baseline + np.sum(treatments * effects, axis=1)
        return Study(x, y, query, truth, {"estimand": "causal"}, {"treatment": treatments})
    count, first_stage = {
        "instrumental": (1, [[0.6]]),
        "several instruments": (2, [[0.6, 0.2], [0.1, 0.5], [0.3, -0.3]]),
    }[kind]
    instruments = rng.normal(size=(row_count, len(first_stage))) + x[:, [1]]
    treatments = (0.5 + x[:, [0]]) * (instruments @ first_stage) + 0.4 * shock[:, None]
    treatments += 0.3 * rng.normal(size=treatments.shape)
    y = baseline + np.sum(treatments * effects[:, :count], axis=1)
    roles = {"treatment": treatments, "instrument": instruments}
    return Study(x, y, query, truth[:, :count], {"estimand": "instrumental"}, roles)


KINDS = (
    "causal",
    "many outcomes",
    "multi_arm",
    "several treatments",
    "instrumental",
    "several instruments",
)
DESIGNS = [
    Design(
        kind, signal.name, partial(generate_study, kind, signal), signal.is_smooth, signal.is_tuning
    )
    for kind in KINDS
    for signal in SIGNALS
]
