"""Draws the tables that `examples/run optimal_trees` prints, given on standard input."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

tables = [
    np.array([line.split() for line in block.splitlines()[1:] if line[0] == " "], dtype=float).T
    for block in sys.stdin.read().strip("\n").split("\n\n")
]
rate, sise, normal = tables[-3:]
plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rtree", "font.size": 9})
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(10, 3.1), layout="constrained")

left.loglog(rate[0], rate[1], "k-", label="theory, slope -2/3")
left.loglog(rate[0], rate[2], "o", label="optimal partition")
left.loglog(rate[0], rate[3], "s:", label="greedy tree")
left.set(xlabel="rows", ylabel="excess ISE", title="Risk against sample size")

middle.plot(sise[0], sise[1], "k-", label="exact ISE")
middle.plot(sise[0], sise[2], "o", label="SISE")
middle.plot(sise[0], sise[3], "s:", label="training error")
middle.set(
    xlabel="equal cells, for 1,000 rows", ylabel="mean of 500 fits", title="A fixed partition"
)

right.plot(normal[0], normal[1], "k-", label="standard normal")
right.plot(normal[0], normal[2], "o", label="2,000 fits")
right.set(xlabel="standardised error", ylabel="share below", title="One leaf's estimate")

for panel in (left, middle, right):
    panel.legend(frameon=False)
figure.savefig(Path(__file__).with_suffix(".svg"), metadata={"Date": None, "Creator": None})
