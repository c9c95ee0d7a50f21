"""Forests for treatment effects, and their summaries."""

from __future__ import annotations

import abc
import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data import Data, check_role_order
from ._estimator import find_output, resolve_options
from ._frames import (
    check_row_order,
    format_labels,
    get_row_keys,
    is_scalar,
    read_labels,
    split_columns,
)
from ._model import Model
from ._native import Array, Handle, Matrix, call_checked, ffi, squeeze_outputs
from ._options import make_options
from ._roles import read_label_role, read_named_role
from ._schema import Schema
from .errors import InvalidDataError, RtreeWarning, UnsupportedError
from .forest import Forest, pop_given_roles, pop_summary_roles
from .policies import PolicySummaries
from .studies import StudySummaries
from .table import Report, Table, call_table, call_tables, read_table

_ESTIMATE_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "lower", "upper")


def _drop_group_columns(table: Table, rows: Sequence[str]) -> Table:
    columns = [column for column in table.columns if column not in ("group", "versus")]
    return Table(np.column_stack([table[column] for column in columns]), columns, rows)


def _name_contrasts(labels: NDArray[Any]) -> list[str]:
    reference, *arms = format_labels(labels)
    return [f"{arm} - {reference}" for arm in arms]


class Summaries(PolicySummaries, StudySummaries):
    """Summaries of doubly robust scores.

    Each method accepts options such as `population`, `confidence` and `output`; `subset`, a mask
    of the training rows; and roles such as `treatment_fit`, which replace a nuisance estimate."""

    @abc.abstractmethod
    def output_names(self, **options: Any) -> list[str]: ...

    def effect_scores(self, **options: Any) -> Array:
        """Returns a doubly robust score per training row. Their mean is the average effect."""
        model, data, handle = self._get_summary_arguments(options)
        scores = np.empty((len(data.x), len(self.output_names())))
        call_checked("forest_effect_scores", model, data, handle, scores, scores.size)
        return squeeze_outputs(scores)

    def average_effect(self, intervals: bool = True, **options: Any) -> Table:
        """Returns one row per output; only estimates and standard errors unless `intervals`."""
        names = self.output_names()
        selected = options.pop("output", None)
        outputs = list(range(len(names))) if selected is None else [find_output(names, selected)]
        row_names = [names[output] for output in outputs]
        if isinstance(self, Forest) and self._blocks is not None:
            roles, columns = pop_given_roles(options), _ESTIMATE_COLUMNS[: None if intervals else 2]
            tables = self._blocks.estimate_average_effects(roles, self._get_call_settings(options))
            pooled = [[tables[output][0, column] for column in columns] for output in outputs]
            return Table(pooled, columns, row_names)
        if not intervals:
            estimates = np.empty((2, len(names)))
            arguments = self._get_summary_arguments(options)
            call_checked("forest_average_effect", *arguments, *estimates, len(names))
            return Table(estimates.T[outputs], _ESTIMATE_COLUMNS[:2], row_names)
        rows = []
        for output in outputs:
            model, data, handle = self._get_summary_arguments({**options, "output": output})
            table = Handle("table")
            call_checked("forest_group_effects", model, data, None, handle, table.out_pointer, None)
            rows.append([read_table(table)[0, column] for column in _ESTIMATE_COLUMNS])
        return Table(rows, _ESTIMATE_COLUMNS, row_names)

    def group_effects(self, groups: Any, **options: Any) -> tuple[Table, Table]:
        """Returns the average effect for each label in `groups`, and a second table with a test
        of equal effects and the pairwise differences."""
        model, data, handle = self._get_summary_arguments(options)
        check_row_order("groups", groups, data.row_keys)
        column = read_labels("groups", groups)
        effects, differences = call_tables(
            "forest_group_effects", model, data, Matrix(column.values), handle
        )
        names = format_labels(column.levels or [])
        pairs = zip(differences["group"][1:], differences["versus"][1:], strict=True)
        contrasts = [f"{names[int(group)]} - {names[int(versus)]}" for group, versus in pairs]
        return (
            _drop_group_columns(effects, [names[int(group)] for group in effects["group"]]),
            _drop_group_columns(differences, ["all equal", *contrasts][: len(differences)]),
        )

    def _summarize_covariates(
        self, function: str, covariates: Any, options: dict[str, Any]
    ) -> Table:
        covariate_data = None if covariates is None else Data(*Schema.infer(covariates), {})
        if covariate_data is not None and options.get("columns") is not None:
            selected = covariate_data.schema.find_columns(options.pop("columns"))
            covariate_data = Data(
                covariate_data.schema.select(selected), covariate_data.x[:, selected], {}
            )
        model, data, handle = self._get_summary_arguments(options)
        check_row_order("covariates", covariates, data.row_keys)
        return call_table(function, model, data, covariate_data, handle)

    def linear_projection(
        self, columns: Any = None, covariates: Any = None, **options: Any
    ) -> Table:
        """Returns the best linear projection of the effect on `columns` of X or `covariates`."""
        return self._summarize_covariates(
            "forest_linear_projection", covariates, {**options, "columns": columns}
        )

    def balance(self, columns: Any = None, covariates: Any = None, **options: Any) -> Table:
        """Returns standardised differences between the arms, before and after weighting."""
        return self._summarize_covariates(
            "forest_balance", covariates, {**options, "columns": columns}
        )

    def rank_effect(self, priorities: Any, **options: Any) -> tuple[Table, Table]:
        """Returns the AUTOC and Qini of one or two ranking rules, and their targeting curves.

        `priorities` must be independent of the outcomes of the evaluated rows."""
        model, data, handle = self._get_summary_arguments(options)
        ranks = data.read_aligned("priorities", priorities)
        return call_tables("forest_rank_effect", model, data, ranks, handle)

    def overlap(self, **options: Any) -> Table:
        """Returns the propensity quantiles and the effective sample size of each arm, or of each
        quintile of a dose."""
        return call_table("forest_overlap", *self._get_summary_arguments(options))

    def calibration(self, **options: Any) -> Table:
        """Returns the calibration test. Both coefficients are 1 for calibrated estimates, and a
        small p-value for "differential" indicates effect heterogeneity."""
        return call_table("forest_calibration", *self._get_summary_arguments(options))

    def summary(self, **options: Any) -> Report:
        """Returns the average effect and the calibration of each output.

        If the data do not identify the average, the report has those of the other populations
        that they do identify, and the overlap table. A warning gives the cause of each omission.
        The call fails only if no table can be computed."""
        report = Report()
        errors: dict[str, InvalidDataError] = {}

        def add_table(title: str, method: Callable[..., Table], **overrides: Any) -> None:
            try:
                report[title] = method(**{**options, **overrides})
            except InvalidDataError as error:
                errors[title] = error

        add_table("Average effect", self.average_effect)
        if errors:
            for population in ("treated", "control", "compliers", "overlap"):
                title = f"Average effect, population={population}"
                with contextlib.suppress(InvalidDataError, UnsupportedError):
                    report[title] = self.average_effect(**{**options, "population": population})
            with contextlib.suppress(UnsupportedError):
                add_table("Overlap", self.overlap)
        names = self.output_names()
        selected = options.get("output")
        for output in range(len(names)) if selected is None else [find_output(names, selected)]:
            title = "Calibration" if len(names) == 1 else f"Calibration: {names[output]}"
            add_table(title, self.calibration, output=output)
        if not report:
            raise errors["Average effect"]
        for title, error in errors.items():
            warnings.warn(f"{title!r} is omitted: {error}", RtreeWarning, stacklevel=2)
        return report


class CausalForest(Forest, Summaries):
    """Conditional average treatment effects: `fit(X, y, treatment=w)`.

    The treatment may be binary or continuous, and it and the outcome may have several columns.
    In an experiment, pass the known propensity as `treatment_fit`."""

    _fixed_score = "causal"
    _accepted_roles = ("treatment",)


class MultiArmForest(Forest, Summaries):
    """The effect of each arm against the first: `fit(X, y, treatment=labels)`.

    `arms_` has the labels: sorted, or in the order of a categorical column."""

    _fixed_score = "multi_arm"
    _accepted_roles = ("treatment",)
    _label_attribute = "arms_"
    arms_: NDArray[Any]

    def _encode_roles(self, roles: dict[str, Any]) -> None:
        if roles.get("treatment") is None:
            raise InvalidDataError("MultiArmForest requires the role 'treatment'")
        roles["treatment"] = read_label_role("treatment", roles["treatment"])

    def output_names(self, **options: Any) -> list[str]:
        """Returns the name of each contrast with the first arm, for each outcome."""
        stored_labels = self._fitted_model.get_labels("treatment")
        if stored_labels is not None and format_labels(stored_labels) == format_labels(self.arms_):
            return super().output_names(**options)
        # The arms are codes, or were given to `load`, or come from a pickle of release 1.0.
        outcomes = self._fitted_model.call_unchecked("outputs") // (len(self.arms_) - 1)
        names = _name_contrasts(self.arms_)
        return (
            names
            if outcomes == 1
            else [f"outcome {k}: {name}" for k in range(outcomes) for name in names]
        )

    @classmethod
    def _count_labels(cls, model: Model) -> int:
        outcomes = ffi.new("rtree_matrix *")
        model.call_checked("centring", "outcome_fit", outcomes)
        return int(model.call_unchecked("outputs") // outcomes.cols + 1)


class InstrumentalForest(Forest, Summaries):
    """Conditional local average effects: `fit(X, y, treatment=w, instrument=z)`."""

    _fixed_score = "instrumental"
    _accepted_roles = ("treatment", "instrument")

    def instrument_strength(self, **options: Any) -> Table:
        """Returns the residual first stage. Row "joint" has the partial R^2 and the robust F."""
        return call_table("forest_instrument_strength", *self._get_summary_arguments(options))


class CausalSurvivalForest(Forest, Summaries):
    """Effects on a censored time, up to `horizon`: `fit(X, time, treatment=w, event=observed)`."""

    _fixed_score = "causal_survival"
    _accepted_roles = ("treatment", "event")


class EffectEstimates(Summaries):
    """Effect summaries for the cross-fitted estimates of another learner.

    `effect_fit`, `outcome_fit` and `treatment_fit` estimate tau(x), E[Y | x] and E[W | x] at each
    row. `roles` are additional roles, such as `cluster`."""

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any,
        effect_fit: Any,
        outcome_fit: Any,
        treatment_fit: Any,
        sample_weight: Any = None,
        categorical: Any = None,
        **roles: Any,
    ) -> None:
        roles.update(outcome=y, treatment=treatment, weight=sample_weight, effect_fit=effect_fit)
        roles.update(outcome_fit=outcome_fit, treatment_fit=treatment_fit)
        row_keys = check_role_order(roles, get_row_keys(X))
        has_many_arms = (
            not is_scalar(effect_fit) and len(split_columns("effect_fit", effect_fit)[0]) > 1
        )
        roles["treatment"] = read_named_role("treatment", treatment, has_many_arms)
        self._data = Data(*Schema.infer(X, categorical), roles, row_keys)

    def _get_summary_arguments(self, options: dict[str, Any]) -> tuple[Model | None, Data, Handle]:
        data = pop_summary_roles(self._data, options)
        labels = data.roles["treatment"].labels
        if labels is not None and len(labels) > 2:
            options.setdefault("score", "multi_arm")
        if options.get("output") is not None:
            options["output"] = find_output(self.output_names(), options["output"])
        return None, data, make_options(resolve_options(data.schema, options))

    def output_names(self, **options: Any) -> list[str]:
        """Returns the name of each effect."""
        count = self._data.roles["effect_fit"].values.shape[1]
        labels = self._data.roles["treatment"].labels
        if labels is not None and len(labels) == count + 1:
            return _name_contrasts(labels)
        return ["effect"] if count == 1 else [f"effect {k}" for k in range(count)]
