"""Draws stages.png, beside this script. Needs rtree_stats and matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import rtree_stats as rt
from numpy.typing import NDArray


def friedman(x: NDArray[np.float64]) -> NDArray[np.float64]:
    wave = 10 * np.sin(np.pi * x[:, 0] * x[:, 1])
    return np.asarray(wave + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4])


random = np.random.default_rng(0)
x = random.random((2000, 10))
y = friedman(x) + random.normal(size=len(x))
line = np.full((200, 10), 0.5)
line[:, 2] = along = np.linspace(0, 1, len(line))

figure, axes = plt.subplots(1, 2, figsize=(9, 3), sharey=True, layout="constrained")
titles = {1: "Random forest (stages = 1)", 0: "Boosted forest (the default)"}
for ax, (stages, title) in zip(axes, titles.items(), strict=True):
    forest = rt.RegressionForest(stages=stages).fit(x, y)
    ax.fill_between(along, *forest.confidence_interval(line), alpha=0.25, label="95% interval")
    ax.plot(along, forest.predict(line), label="estimate")
    ax.plot(along, friedman(line), "k--", linewidth=1, label="truth")
    ax.set(title=title, xlabel="third feature")
axes[0].set_ylabel("Friedman-1, 2,000 rows")
axes[0].legend(loc="upper center", frameon=False)
figure.savefig(Path(__file__).with_name("stages.png"), dpi=100)
