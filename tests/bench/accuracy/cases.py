"""One replication of one design: its data and each method's results, cached in a directory."""

from __future__ import annotations

import subprocess
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from designs import TEST_ROWS, Array, Design


class Sample(NamedTuple):
    truth: Array
    """The true mean or effect; for real data, the outcome."""
    outcome: Array
    treatment: Array
    x: Array


class Result(NamedTuple):
    estimates: Array
    std_errors: Array
    fit_seconds: float


@dataclass(frozen=True)
class Case:
    design: Design
    replication: int
    cache: Path

    @property
    def label(self) -> str:
        return f"{self.design.suite}/{self.design.name}/{self.replication}"

    @property
    def directory(self) -> Path:
        return self.cache / self.label

    @property
    def seed(self) -> int:
        return zlib.crc32(self.label.encode()) >> 1

    def has(self, name: str) -> bool:
        return (self.directory / f"{name}.csv").exists()

    def sample(self, part: str) -> Sample:
        table = np.loadtxt(self.directory / f"{part}.csv", delimiter=",")
        return Sample(table[:, 0], table[:, 1], table[:, 2], table[:, 3:])

    def result(self, method: str) -> Result:
        table = np.loadtxt(self.directory / f"{method}.csv", delimiter=",")
        return Result(table[:, 0], table[:, 1], float(table[0, 2]))

    def store(self, name: str, *columns: Array | float) -> None:
        table = np.column_stack(np.broadcast_arrays(*columns))
        np.savetxt(self.directory / f"{name}.csv", table, delimiter=",", fmt="%.17g")


def run_in_r(task: str, cases: list[Case]) -> None:
    if not cases:
        return
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as jobs:
        for case in cases:
            design = case.design
            fields = (
                task,
                design.suite,
                design.name,
                design.rows,
                design.cols,
                case.seed,
            )
            print(*fields, case.directory, sep="\t", file=jobs, flush=True)
        subprocess.run(["Rscript", Path(__file__).with_name("peers.R"), jobs.name], check=True)


def write_missing_data(cases: list[Case]) -> None:
    """Write the data of the cases that have none yet."""
    missing = [case for case in cases if not case.has("train")]
    for case in missing:
        case.directory.mkdir(parents=True, exist_ok=True)
        design = case.design
        if design.mean is None:
            continue
        rng = np.random.default_rng(case.seed)
        for part, rows in (("test", TEST_ROWS), ("train", design.rows)):
            x = design.draw(rng, rows, design.cols)
            mean = design.mean(x)
            case.store(part, mean, design.noise(rng, x, mean), 0.0, *x.T)
    run_in_r("data", [case for case in missing if case.design.mean is None])
