"""Helpers that all plots use."""

from __future__ import annotations

import matplotlib.pyplot as plt
from matplotlib.axes import Axes


def prepare_axes(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def escape_mathtext(text: str) -> str:
    """Escapes `text` so that matplotlib does not parse it as mathtext."""
    return text.replace("$", r"\$")
