"""Plots of diagnostics and study designs, which `plots` exports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from ._axes import escape_mathtext, prepare_axes
from ._estimator import Estimator
from ._validation import check_types
from .errors import InvalidArgumentError
from .table import Table

# The usual limit of an acceptable standardised difference.
_BALANCE_LIMIT = 0.1


def _require_columns(table: Table, method: str, *columns: str) -> None:
    if not all(column in table for column in columns):
        raise InvalidArgumentError(f"table must come from {method}, got columns {table.columns}")


def _prepare_row_axes(ax: Axes | None, names: Sequence[str], row_height: float = 0.4) -> Axes:
    """Returns axes with one labelled row for each of `names`, from the top down."""
    ax = prepare_axes(ax, (6.5, 1.6 + row_height * len(names)))
    ax.set_yticks(range(len(names)), list(map(escape_mathtext, names)))
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def _draw_legend_above(ax: Axes) -> None:
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=9)


@check_types
def effects(*tables: Table, ax: Axes | None = None) -> Axes:
    """Plots the estimates and intervals in all rows of `tables`, such as an average effect and a
    target effect, group effects, or a projection."""
    if not tables:
        raise InvalidArgumentError("effects requires at least 1 table")
    for table in tables:
        _require_columns(table, "a summary with intervals", "estimate", "lower", "upper")
    names = [name for table in tables for name in table.rows or map(str, range(len(table)))]
    estimates, lower, upper = (
        np.concatenate([table[column] for table in tables])
        for column in ("estimate", "lower", "upper")
    )
    ax = _prepare_row_axes(ax, names)
    ax.axvline(0, color="0.5", linewidth=0.8)
    ax.hlines(range(len(names)), lower, upper)
    ax.plot(estimates, range(len(names)), "o")
    ax.set_xlabel("estimate and confidence interval")
    return ax


@check_types
def overlap(table: Table, ax: Axes | None = None) -> Axes:
    """Plots the propensities from `overlap`, or the density ratios of a target population."""
    _require_columns(table, "overlap or estimate_target_effect", "effective_rows", "median")
    counts = zip(table.rows or [], table["effective_rows"], table["rows"], strict=True)
    names = [f"{name}\n{effective:,.0f} of {rows:,.0f} rows" for name, effective, rows in counts]
    ax, positions = _prepare_row_axes(ax, names, 0.55), range(len(table))
    ax.hlines(positions, table["min"], table["max"], linewidth=1, label="range")
    ax.hlines(positions, table["q05"], table["q95"], linewidth=7, alpha=0.5, label="5% to 95%")
    ax.plot(table["median"], positions, "o", color="black", label="median")
    if "share_high" in table:
        ax.set(xscale="log", xlabel="density of the target / density of the training rows")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        ax.axvline(1, color="0.5", linewidth=0.8)
    else:
        ax.set(xlim=(0, 1), xlabel="propensity of the arm, over all rows")
    ax.set_ylabel("effective rows")
    _draw_legend_above(ax)
    return ax


@check_types
def balance(table: Table, top: int = 30, ax: Axes | None = None) -> Axes:
    """Plots the `top` terms of `balance` that are the least balanced, raw or adjusted."""
    _require_columns(table, "balance", "raw", "adjusted")
    imbalances = np.fmax(np.abs(table["raw"]), np.abs(table["adjusted"]))
    order = np.argsort(-imbalances, kind="stable")[:top]
    ax = _prepare_row_axes(ax, [(table.rows or [])[row] for row in order], 0.28)
    ax.axvspan(-_BALANCE_LIMIT, _BALANCE_LIMIT, color="0.92")
    ax.axvline(0, color="0.5", linewidth=0.8)
    ax.plot(table["raw"][order], range(len(order)), "o", color="C1", fillstyle="none", label="raw")
    ax.plot(table["adjusted"][order], range(len(order)), "o", color="C0", label="adjusted")
    ax.set_xlabel("standardised difference, or correlation with a dose")
    _draw_legend_above(ax)
    return ax


@check_types
def sensitivity(table: Table, ax: Axes | None = None) -> Axes:
    """Plots the bounds of each row of `compute_sensitivity`, and their confidence limits."""
    _require_columns(table, "compute_sensitivity", "lower_bound", "robustness_value")
    shares = zip(table.rows or [], table["outcome_share"], table["treatment_share"], strict=True)
    names = [f"{name}\n{outcome:.1%}, {treatment:.1%}" for name, outcome, treatment in shares]
    ax, positions = _prepare_row_axes(ax, names, 0.5), range(len(table))
    limits = np.concatenate([table["lower"], table["upper"], table["estimate"], [0]])
    low, high = limits[np.isfinite(limits)].min(), limits[np.isfinite(limits)].max()
    low, high = low - 0.05 * (high - low), high + 0.05 * (high - low)
    # Clipping draws an infinite bound up to the edge of the axes.
    lower, upper, lower_bound, upper_bound = (
        table[column].clip(low, high) for column in ("lower", "upper", "lower_bound", "upper_bound")
    )
    ax.axvline(0, color="0.5", linewidth=0.8)
    ax.hlines(positions, lower, upper, linewidth=1, label="confidence limits")
    ax.hlines(positions, lower_bound, upper_bound, linewidth=7, alpha=0.5, label="bounds")
    ax.plot(table["estimate"], positions, "o", color="black", markersize=4, label="estimate")
    ax.set(xlim=(low, high), xlabel="average effect", ylabel="outcome and treatment share")
    _draw_legend_above(ax)
    return ax


@check_types
def dose_response(table: Table, ax: Axes | None = None) -> Axes:
    """Plots the curve from `estimate_dose_response`, with its pointwise intervals."""
    _require_columns(table, "estimate_dose_response", "dose")
    order, ax = np.argsort(table["dose"]), prepare_axes(ax)
    doses, lower, upper = (table[column][order] for column in ("dose", "lower", "upper"))
    [line] = ax.plot(doses, table["estimate"][order], marker=".")
    ax.fill_between(doses, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="dose", ylabel="mean outcome")
    return ax


@check_types
def event_study(table: Table, ax: Axes | None = None) -> Axes:
    """Plots the effects from `estimate_event_study`, with their pointwise intervals."""
    _require_columns(table, "estimate_event_study", "event_time")
    ax, times = prepare_axes(ax), table["event_time"]
    ax.axhline(0, color="0.5", linewidth=0.8)
    ax.axvline(-0.5, color="0.5", linewidth=0.8, linestyle=":")
    for rows, colour, label in (times < 0, "C1", "before adoption"), (times >= 0, "C0", "after"):
        ax.vlines(times[rows], table["lower"][rows], table["upper"][rows], color=colour)
        ax.plot(times[rows], table["estimate"][rows], "o", color=colour, label=label)
    ax.plot([-1], [0], "o", color="0.3", fillstyle="none", label="reference")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="periods since adoption", ylabel="effect on the treated")
    _draw_legend_above(ax)
    return ax


@check_types
def survival(
    model: Estimator,
    X: Any,
    names: Sequence[str] | None = None,
    confidence: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plots the survival curve of each row of `X`, with pointwise intervals unless `confidence` is
    None. `names` labels the rows."""
    if model.options_.get("score") != "survival":
        raise InvalidArgumentError(f"model must have the survival score, got {model!r}")
    times = np.sort(model.survival_times())
    is_product_limit = model.options_.get("curve") != "nelson_aalen"
    options: dict[str, Any] = {
        "times": times,
        "curve": "kaplan_meier" if is_product_limit else "nelson_aalen",
    }
    bounds = () if confidence is None else model.confidence_interval(X, confidence, **options)
    # Each curve starts from 1 at time 0.
    curves, *bands = (
        np.insert(np.reshape(values, (-1, len(times))), 0, 1, axis=1)
        for values in (model.predict(X, **options), *bounds)
    )
    if names is not None and len(names) != len(curves):
        raise InvalidArgumentError(f"names must have {len(curves)} entries, got {len(names)}")
    ax, times = prepare_axes(ax), np.insert(times, 0, 0)
    for row, curve in enumerate(curves):
        label = escape_mathtext(names[row]) if names else f"row {row}"
        [line] = ax.step(times, curve, where="post", label=label)
        if bands:
            style: dict[str, Any] = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(times, bands[0][row], bands[1][row], step="post", **style)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="time", ylabel="survival probability", ylim=(0, 1.02))
    if 1 < len(curves) <= 10 or names:
        ax.legend(frameon=False)
    return ax
