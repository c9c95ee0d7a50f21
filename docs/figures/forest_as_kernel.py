"""Draws what `examples/run forest_as_kernel weights` prints, given on standard input."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

SHAPES: dict[str, Callable[[Array], Array]] = {
    "gaussian": lambda u: np.exp(-u * u / 2),
    "epanechnikov": lambda u: np.maximum(0, 1 - u * u),
    "triangle": lambda u: np.maximum(0, 1 - abs(u)),
    "uniform": lambda u: np.where(abs(u) <= 1, 1.0, 0.0),
    "laplace": lambda u: np.exp(-abs(u)),
    "inverse": lambda u: 1 / (1 + u * u),
}


@dataclass
class Case:
    figure: int
    rows: int
    beta: float
    point: float
    bandwidths: dict[str, float]
    weights: Array


def read_cases() -> list[Case]:
    cases, matches = [], []
    for fields in (line.split() for line in sys.stdin.readlines()[1:]):
        if fields[0] != "weights":
            matches.append(fields)
            continue
        figure, rows, beta, point = matches[0][:4]
        weights = np.zeros(int(rows))
        weights[np.array(fields[1::2], dtype=int) - 1] = np.array(fields[2::2], dtype=float)
        bandwidths = {match[4]: float(match[5]) for match in matches}
        cases.append(Case(int(figure), int(rows), float(beta), float(point), bandwidths, weights))
        matches = []
    return cases


def main() -> None:
    plt.rcParams.update({"font.size": 9})
    figure, axes = plt.subplots(2, 2, figsize=(10, 6), layout="constrained")
    for case in read_cases():
        panel = axes.flat[case.figure - 3]
        x = np.arange(1.0, case.rows + 1)
        offset = x - case.point
        shown = abs(offset) < 4.5 * case.bandwidths["gaussian"]
        across = {3: x, 4: x, 5: offset, 6: offset}[case.figure][shown]
        for shape, bandwidth in case.bandwidths.items():
            kernel = SHAPES[shape](offset / bandwidth)
            labels = {3: shape, 4: None, 5: f"n = {case.rows}", 6: f"s = 5000^{case.beta}"}
            (line,) = panel.plot(
                across, (kernel / kernel.sum())[shown], lw=1.2, label=labels[case.figure]
            )
        colour = "black" if case.figure == 3 else line.get_color()
        panel.plot(across, case.weights[shown], ".", ms=1.5, color=colour, alpha=0.5)
    titles = ["Kernel shapes (n = 10,000)", "Test points", "Sample size", "Subsample size"]
    for k, (panel, title) in enumerate(zip(axes.flat, titles, strict=True)):
        panel.set(title=title, xlabel="X" if k < 2 else "X - test point", ylabel="weight")
        if k != 1:
            panel.legend(frameon=False)
    axes[1, 1].set_xlim(-450, 450)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
