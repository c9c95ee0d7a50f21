"""The accuracy study of docs/accuracy.md: the default forest beside grf, scikit-learn and EconML.

The peers take over an hour of CPU time, once: their results are cached. Needs Rscript, with grf and
the packages named in peers.R, and a Python with scikit-learn and EconML.
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

import report
from cases import Case, Result, write_missing_data
from designs import DESIGNS
from peers import CAUSAL_PEERS, REGRESSION_PEERS, run_peer

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness import Data, Option, fit

ONE_REPLICATION_FROM_ROWS = 10000


def run_rtree(case: Case, **options: Option) -> Result:
    train, test = case.sample("train"), case.sample("test")
    roles = {"treatment": train.treatment} if case.design.has_treatment else {}
    score = "causal" if roles else "mean"
    data = Data(train.x, None, outcome=train.outcome, **roles)
    start = time.process_time()
    forest = fit("forest", data, score=score, threads=1, **options)
    seconds = time.process_time() - start
    estimates, std_errors = forest.predict_with_errors(test.x, threads=1)
    return Result(estimates, std_errors, seconds)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rtree-accuracy")
    parser.add_argument("--replications", type=int, default=5)
    parser.add_argument("--held-out", action="store_true", help="include the held-out designs")
    parser.add_argument("--suite", action="append", choices=sorted({d.suite for d in DESIGNS}))
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases = [
        Case(design, replication, arguments.cache)
        for design in DESIGNS
        if (arguments.held_out or not design.held_out)
        and design.suite in (arguments.suite or [design.suite])
        for replication in range(arguments.replications)
        if replication == 0 or design.rows < ONE_REPLICATION_FROM_ROWS
    ]
    write_missing_data(cases)
    run_peer("grf", cases)
    ours = {case: run_rtree(case) for case in cases}
    print(report.format_summary_table(ours))
    print(report.format_design_table(ours))

    # The other peers are too slow for more.
    first = [c for c in cases if c.replication == 0 and c.design.rows < ONE_REPLICATION_FROM_ROWS]
    methods = {
        "rtree": {case: ours[case] for case in first},
        "rtree, stages = 1": {case: run_rtree(case, stages=1) for case in first},
    }
    for peer in dict.fromkeys(REGRESSION_PEERS + CAUSAL_PEERS):
        run_peer(peer, first)
        methods[peer] = {case: case.result(peer) for case in first if case.has(peer)}
    print(report.format_peer_table(methods))


if __name__ == "__main__":
    main()
