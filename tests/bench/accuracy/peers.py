"""The peers of the accuracy study, each at its defaults on one thread."""

from __future__ import annotations

import time

import numpy as np
from cases import Case, Result, run_in_r
from designs import Design

REGRESSION_PEERS = ("grf", "grf-tuned", "grf-boosted", "grf-linear", "scikit-learn")
CAUSAL_PEERS = ("grf", "grf-tuned", "econml")


def get_peers(design: Design) -> tuple[str, ...]:
    return CAUSAL_PEERS if design.has_treatment else REGRESSION_PEERS


def run_scikit_learn(case: Case) -> Result:
    from sklearn.ensemble import RandomForestRegressor

    train, test = case.sample("train"), case.sample("test")
    start = time.process_time()
    forest = RandomForestRegressor(random_state=case.seed).fit(train.x, train.outcome)
    seconds = time.process_time() - start
    return Result(forest.predict(test.x), np.full(len(test.x), np.nan), seconds)


def run_econml(case: Case) -> Result:
    from econml.dml import CausalForestDML

    train, test = case.sample("train"), case.sample("test")
    start = time.process_time()
    forest = CausalForestDML(discrete_treatment=True, n_jobs=1, random_state=case.seed)
    forest.fit(train.outcome, train.treatment, X=train.x)
    seconds = time.process_time() - start
    inference = forest.effect_inference(test.x)
    return Result(inference.point_estimate.ravel(), inference.stderr.ravel(), seconds)


def run_peer(peer: str, cases: list[Case]) -> None:
    """Run the peer on those of the cases that suit it and are not cached."""
    cases = [case for case in cases if peer in get_peers(case.design) and not case.has(peer)]
    if peer.startswith("grf"):
        run_in_r(peer, cases)
        return
    for case in cases:
        case.store(peer, *{"scikit-learn": run_scikit_learn, "econml": run_econml}[peer](case))
