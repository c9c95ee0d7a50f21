"""Plots, which need matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from ._axes import escape_mathtext, prepare_axes
from ._columns import ColumnKind, format_label
from ._estimator import Estimator, find_output
from ._native import Array
from ._schema import Schema
from ._study_plots import (
    balance,
    dose_response,
    effects,
    event_study,
    overlap,
    sensitivity,
    survival,
)
from ._temporal import format_datetime, format_duration
from ._validation import check_types
from .errors import InvalidArgumentError, RtreeWarning, UnsupportedError
from .forest import Forest
from .policies import PolicyTree
from .table import Table
from .tree import Tree

__all__ = [
    "balance",
    "budget",
    "dose_response",
    "effects",
    "estimate",
    "event_study",
    "importance",
    "overlap",
    "policy_value",
    "sensitivity",
    "survival",
    "targeting",
    "tree",
    "weights",
]

_MAX_DRAWN_LEAVES = 64


def _to_axis_values(schema: Schema, column: int, values: Array) -> Any:
    """Returns dates as datetime64, which matplotlib labels itself, and other values unchanged."""
    is_date = schema.get_kind(column) == ColumnKind.DATETIME
    return schema.decode_column(column, values) if is_date else values


def _label_axis(axis: Any, schema: Schema, column: int) -> None:
    axis.set_label_text(escape_mathtext(schema.get_name(column)))
    if column in schema.levels:
        levels = schema.levels[column]
        axis.set_ticks(range(len(levels)), list(map(escape_mathtext, levels)))
    elif schema.get_kind(column) == ColumnKind.DATETIME:
        formatter: Any = ConciseDateFormatter
        axis.set_major_formatter(formatter(axis.get_major_locator()))
    elif schema.get_kind(column) == ColumnKind.DURATION:
        axis.set_major_formatter(lambda seconds, _: format_duration(seconds))


def _format_threshold(schema: Schema, column: int, threshold: float) -> str:
    match schema.get_kind(column):
        case ColumnKind.ORDERED:
            return schema.levels[column][int(threshold)]
        case ColumnKind.DATETIME:
            return format_datetime(threshold)
        case ColumnKind.DURATION:
            return format_duration(threshold)
    return f"{threshold:.4g}"


def _format_split(model: Tree, nodes: Table, node: int) -> str:
    """Returns the condition under which a row goes to the left child of `node`."""
    column, threshold = int(nodes[node, "column"]), nodes[node, "threshold"]
    name = model._fitted_model.schema.get_name(column)
    if np.isinf(threshold):
        return f"{name} is present"
    if not np.isnan(threshold):
        return f"{name} ≤ {_format_threshold(model._model.schema, column, threshold)}"
    levels = [level for level in model.node_levels(int(nodes[node, "left"]), column) if level]
    return f"{name} in\n{textwrap.fill(', '.join(levels), 20, max_lines=2, placeholder=' …')}"


def _layout_nodes(nodes: Table, depth: int) -> tuple[dict[int, float], list[int]]:
    """Returns the x coordinate of each drawn node, and the nodes that are drawn as leaves."""
    drawn_leaves, splits, stack = [], [], [0]
    while stack:
        node = stack.pop()
        if np.isnan(nodes[node, "left"]) or nodes[node, "depth"] >= depth:
            drawn_leaves.append(node)
        else:
            splits.append(node)
            stack += [int(nodes[node, "right"]), int(nodes[node, "left"])]
    x_positions = {node: float(index) for index, node in enumerate(drawn_leaves)}
    for node in reversed(splits):
        x_positions[node] = (
            x_positions[int(nodes[node, "left"])] + x_positions[int(nodes[node, "right"])]
        ) / 2
    return x_positions, drawn_leaves


def _format_leaf(
    model: Tree, nodes: Table, node: int, output: int, bounds: Array | None
) -> tuple[str, float]:
    """Returns the text of a node that is drawn as a leaf, and the value that sets its colour."""
    lines, is_leaf = [], not np.isnan(nodes[node, "leaf"])
    if isinstance(model, PolicyTree):
        # The control's leaves show the gain of the best other arm.
        output = int(np.argmax([nodes[node, name] for name in nodes.columns if "estimate" in name]))
        arm = format_label(model.arms_[int(nodes[node, "action"])])
        lines.append(textwrap.fill(f"→ {arm}", 18, max_lines=2, placeholder=" …"))
        if model.n_outputs_ > 1 and nodes[node, "action"] == 0:
            lines.append(textwrap.shorten(f"best other: {model.arms_[1 + output]}", 24))
    value = nodes[node, "estimate" if "estimate" in nodes else f"estimate_{output}"]
    lines.append(f"{value:.3g}")
    if is_leaf and bounds is not None:
        lower, upper = bounds[:, int(nodes[node, "leaf"]), output]
        if np.isfinite(lower) and np.isfinite(upper):
            lines.append(f"[{lower:.3g}, {upper:.3g}]")
    lines.append(f"n = {nodes[node, 'count']:.0f}" + ("" if is_leaf else "\n…"))
    return escape_mathtext("\n".join(lines)), value


def _get_leaf_bounds(model: Tree, confidence: float) -> Array | None:
    """Returns 2 x leaves x outputs interval bounds, or None if the tree has no valid interval."""
    with warnings.catch_warnings(action="ignore", category=RtreeWarning):
        try:
            bounds = np.reshape(model.leaf_intervals(confidence), (2, model.n_leaves_, -1))
        except UnsupportedError:
            return None
    return bounds if np.isfinite(bounds).any() else None


def _draw_edges(ax: Axes, nodes: Table, x_positions: dict[int, float]) -> None:
    for node, x_value in x_positions.items():
        if node == 0:
            continue
        parent, y_value = int(nodes[node, "parent"]), -nodes[node, "depth"]
        x_values = [x_positions[parent], x_value]
        ax.plot(x_values, [y_value + 1, y_value], color="0.6", linewidth=1, zorder=1)
        if parent == 0:
            label = "yes" if node == nodes[0, "left"] else "no"
            style: dict[str, Any] = {"ha": "center", "va": "center", "backgroundcolor": "white"}
            ax.text(sum(x_values) / 2, -0.5, label, fontsize=8, **style)


@check_types
def tree(
    model: Tree,
    depth: int = 4,
    output: int | str = 0,
    ax: Axes | None = None,
    confidence: float = 0.95,
) -> Axes:
    """Plots the top `depth` levels of a tree. A row goes left if the condition is true.

    The leaves of an honest tree show their intervals. Those of a policy tree show the arm, and its
    gain over the control."""
    nodes, output_names = model.nodes(), model.output_names()
    output = find_output(output_names, output)
    x_positions, drawn_leaves = _layout_nodes(nodes, depth)
    if len(drawn_leaves) > _MAX_DRAWN_LEAVES:
        raise InvalidArgumentError(
            f"depth={depth} gives {len(drawn_leaves)} leaves; the maximum is {_MAX_DRAWN_LEAVES}"
        )
    bounds, is_policy = _get_leaf_bounds(model, confidence), isinstance(model, PolicyTree)
    leaves = {node: _format_leaf(model, nodes, node, output, bounds) for node in drawn_leaves}
    levels = nodes["depth"][drawn_leaves].max()
    leaf_width = 1.4 if is_policy or bounds is not None else 1.05
    ax = prepare_axes(ax, (max(4, leaf_width * len(drawn_leaves)), 1.4 + levels))
    normalize = Normalize()
    normalize.autoscale(np.ma.masked_invalid([value for _, value in leaves.values()]))
    _draw_edges(ax, nodes, x_positions)
    for node, x_value in x_positions.items():
        colour: Any = "white"
        text = (
            leaves[node][0]
            if node in leaves
            else escape_mathtext(_format_split(model, nodes, node))
        )
        if node in leaves and is_policy:
            action = int(nodes[node, "action"])
            colour = plt.get_cmap("Pastel1")(1 + (action - 1) % 7) if action else "0.93"
        elif node in leaves:
            colour = plt.get_cmap("Blues")(0.05 + 0.45 * float(normalize(leaves[node][1])))
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "0.4"}
        ax.text(
            x_value, -nodes[node, "depth"], text, ha="center", va="center", fontsize=8, bbox=box
        )
    title = output_names[output]
    if is_policy:
        title = "arm, and gain " + ("over the control" if model.n_outputs_ > 1 else f"of {title}")
    if bounds is not None:
        title += f", with {100 * confidence:g}% intervals"
    elif is_policy:
        title += " (in sample)"
    ax.set(xlim=(-0.6, len(drawn_leaves) - 0.4), ylim=(-levels - 0.5, 0.4))
    ax.set_title(escape_mathtext(title), fontsize=10)
    ax.set_axis_off()
    return ax


@check_types
def estimate(
    model: Estimator,
    X: Any,
    column: int | str = 0,
    confidence: float = 0.95,
    output: int | str = 0,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plots estimates and intervals at the rows of `X`, which should differ only in `column`."""
    schema = model._fitted_model.schema
    [column_index] = schema.find_columns([column])
    x_values = model._encode_query(X)[:, column_index]
    order = np.argsort(x_values, kind="stable")
    prediction = model.predict_detailed(X, errors=False, **options)
    output = find_output(prediction.outputs, output)
    x_values = _to_axis_values(schema, column_index, x_values)
    center, lower, upper = (
        values.reshape(len(x_values), -1)[order, output]
        for values in (prediction.estimates, *model.confidence_interval(X, confidence, **options))
    )
    ax, band = prepare_axes(ax), f"{100 * confidence:g}% pointwise interval"
    if column_index in schema.levels:
        [points] = ax.plot(x_values[order], center, "o", label="estimate")
        ax.vlines(x_values[order], lower, upper, color=points.get_color(), label=band)
    else:
        [line] = ax.plot(x_values[order], center, label="estimate")
        band_style = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0, "label": band}
        ax.fill_between(x_values[order], lower, upper, **band_style)  # type: ignore[arg-type, unused-ignore]
    _label_axis(ax.xaxis, schema, column_index)
    ax.set_ylabel(escape_mathtext(prediction.outputs[output]))
    ax.legend(frameon=False)
    return ax


@check_types
def weights(forest: Forest, point: Any, columns: Any = None, ax: Axes | None = None) -> Axes:
    """Plots the forest weights at `point`, a one-row X, against one or two `columns`."""
    schema, x, query = (
        forest._fitted_model.schema,
        forest._training_data.x,
        forest._encode_query(point),
    )
    column_indices = schema.find_columns(
        range(min(2, schema.feature_count)) if columns is None else columns
    )
    if len(query) != 1 or len(column_indices) not in (1, 2):
        raise InvalidArgumentError(
            f"expected 1 point and 1 or 2 columns, got {len(query)} and {len(column_indices)}"
        )
    alpha: Array = forest.weights(point).toarray()[0]
    nonzero_rows = np.argsort(alpha)[np.count_nonzero(alpha == 0) :]
    ax = prepare_axes(ax)
    coordinates = [_to_axis_values(schema, index, x[:, index]) for index in column_indices]
    center = [_to_axis_values(schema, index, query[:, index])[0] for index in column_indices]
    if len(column_indices) == 1:
        ax.scatter(coordinates[0], alpha, s=6)
        ax.axvline(center[0], color="C3", linewidth=1)
        _label_axis(ax.xaxis, schema, column_indices[0])
        ax.set_ylabel("weight")
        return ax
    x_values, y_values = coordinates
    ax.scatter(x_values, y_values, s=3, color="0.85")
    sizes = 4 + 60 * alpha[nonzero_rows] / alpha.max()
    scatter = ax.scatter(
        x_values[nonzero_rows],
        y_values[nonzero_rows],
        s=sizes,
        c=alpha[nonzero_rows],
        cmap="viridis_r",
        vmin=0,
    )
    ax.plot(*center, "+", color="C3", markersize=14, markeredgewidth=2)
    _label_axis(ax.xaxis, schema, column_indices[0])
    _label_axis(ax.yaxis, schema, column_indices[1])
    ax.figure.colorbar(scatter, ax=ax, label="weight")
    return ax


@check_types
def importance(source: Forest | Table, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plots the `top` features by a forest's split importance, or by permutation importance.

    Error bars show one standard error."""
    table = source if isinstance(source, Table) else source.split_frequencies()
    order = np.argsort(-table["importance"], kind="stable")[:top][::-1]
    ax = prepare_axes(ax, (6, 1.2 + 0.28 * len(order)))
    permuted = "std_error" in table
    errors = table["std_error"][order] if permuted else None
    names = [escape_mathtext(table.rows[row]) if table.rows else f"x{row}" for row in order]
    ax.barh(range(len(order)), table["importance"][order], xerr=errors, tick_label=names)
    ax.set_xlabel("rise in loss when shuffled" if permuted else "share of the splits")
    return ax


def _draw_rules(
    ax: Axes,
    curve: Table,
    x_column: str,
    names: Sequence[str] = ("first rule", "second rule", "difference"),
) -> None:
    """Draws the estimates and intervals of the first len(names) rules against `x_column`."""
    rules = np.unique(curve["rule"]).astype(int)[: len(names)]
    for rule in rules:
        rows = np.flatnonzero(curve["rule"] == rule)
        rows = rows[np.argsort(curve[x_column][rows])]
        x_values, name = curve[x_column][rows], escape_mathtext(names[rule])
        [line] = ax.plot(x_values, curve["estimate"][rows], marker=".", label=name)
        lower, upper = curve["lower"][rows], curve["upper"][rows]
        ax.fill_between(x_values, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    if len(rules) > 1:
        ax.legend(frameon=False)


@check_types
def budget(
    curve: Table, names: Sequence[str] = ("first rule", "second rule"), ax: Axes | None = None
) -> Axes:
    """Plots the curves from `allocate_budget`, with their pointwise intervals.

    `names` labels the rules. A third name also draws their difference."""
    if "budget" not in curve:
        raise InvalidArgumentError(f"curve must come from allocate_budget, got {curve.columns}")
    ax = prepare_axes(ax)
    _draw_rules(ax, curve, "budget", names)
    ax.axhline(0, color="0.5", linewidth=0.8)
    ax.set(xlabel="budget: mean cost per row", ylabel="gain in mean outcome")
    return ax


@check_types
def policy_value(value: Table, ax: Axes | None = None) -> Axes:
    """Plots a policy's gain over each baseline, from `learn_policy` or `estimate_policy_value`."""
    if "disagreement" not in value or not value.rows:
        raise InvalidArgumentError(f"value must be a table of policy values, got {value.columns}")
    names = [escape_mathtext(name.removeprefix("policy - ")) for name in value.rows[1:]]
    ax, positions = prepare_axes(ax, (6, 1.3 + 0.45 * len(names))), range(len(names))
    ax.axvline(0, color="0.5", linewidth=0.8)
    ax.hlines(positions, value["lower"][1:], value["upper"][1:])
    ax.plot(value["estimate"][1:], positions, "o")
    ax.set_yticks(positions, names)
    ax.set(xlabel="gain of the policy in mean outcome", ylabel="baseline")
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


@check_types
def targeting(curve: Table, ax: Axes | None = None) -> Axes:
    """Plots the targeting curves from `rank_effect`, with their pointwise intervals."""
    ax = prepare_axes(ax)
    _draw_rules(ax, curve, "fraction")
    ax.axhline(0, color="0.5", linewidth=0.8)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="share treated, highest priority first", ylabel="gain over the average effect")
    return ax
