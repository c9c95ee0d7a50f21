"""Effects in another population, sensitivity to confounding, and dose-response curves."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._data import Data
from ._frames import get_row_keys, is_scalar, read_vector
from ._model import Model
from ._native import Handle, Matrix, call_checked, create_handle
from ._progress import report_progress_to
from ._validation import TypeChecked
from .errors import InvalidArgumentError
from .table import Table, call_table, call_tables

_SCENARIO_COLUMNS = ("outcome_share", "treatment_share", "correlation")


def _name_benchmarks(benchmarks: Any) -> Mapping[str, Any]:
    """Returns the features of each benchmark, by row name."""
    if isinstance(benchmarks, Mapping):
        return {str(name): columns for name, columns in benchmarks.items()}
    return {
        str(columns) if is_scalar(columns) else ", ".join(map(str, columns)): columns
        for columns in ([benchmarks] if is_scalar(benchmarks) else benchmarks)
    }


class StudySummaries(TypeChecked, abc.ABC):
    """The summaries that fit further models to the training data."""

    @abc.abstractmethod
    def _get_summary_arguments(
        self, options: dict[str, Any]
    ) -> tuple[Model | None, Data, Handle]: ...

    def _get_target_arguments(
        self, X_target: Any, roles: Mapping[str, Any], options: dict[str, Any]
    ) -> tuple[Model | None, Data, Data, Handle]:
        model, data, handle = self._get_summary_arguments(options)
        x = data.schema.encode(X_target, type(self).__name__)
        return model, data, Data(data.schema, x, roles, get_row_keys(X_target)), handle

    def estimate_target_effect(
        self, X_target: Any, sample_weight: Any = None, cluster: Any = None, **options: Any
    ) -> tuple[Table, Table]:
        """Returns the average effect over the rows of `X_target`, and a second table with their
        overlap with the training rows. `sample_weight` and `cluster` describe the target rows."""
        roles = {"weight": sample_weight, "cluster": cluster}
        arguments = self._get_target_arguments(X_target, roles, options)
        with report_progress_to(getattr(self, "progress", None)):
            return call_tables("forest_estimate_target_effect", *arguments)

    def compute_target_overlap(
        self, X_target: Any, sample_weight: Any = None, cluster: Any = None, **options: Any
    ) -> Table:
        """Returns the second table of `estimate_target_effect`, even if overlap is too poor."""
        roles = {"weight": sample_weight, "cluster": cluster}
        arguments = self._get_target_arguments(X_target, roles, options)
        with report_progress_to(getattr(self, "progress", None)):
            return call_table("forest_estimate_target_effect", *arguments, None)

    def benchmark_confounding(self, benchmarks: Any, **options: Any) -> Table:
        """Returns the strength as a confounder of each of `benchmarks`, from a refit without it.

        A benchmark is a feature or a list of features. A dict also gives their row names."""
        named_columns = _name_benchmarks(benchmarks)
        if not named_columns:
            raise InvalidArgumentError("benchmarks must name at least 1 feature")
        with report_progress_to(getattr(self, "progress", None)):
            tables = [
                call_table(
                    "forest_benchmark_confounding",
                    *self._get_summary_arguments({**options, "columns": columns}),
                )
                for columns in named_columns.values()
            ]
        return Table(np.vstack(tables), tables[0].columns, named_columns)

    def compute_sensitivity(
        self,
        outcome_share: Any = 0.03,
        treatment_share: Any = 0.03,
        correlation: Any = 1.0,
        *,
        benchmarks: Any = None,
        null_effect: float = 0.0,
        **options: Any,
    ) -> Table:
        """Returns bounds on the average effect under an omitted confounder, and robustness values.

        The confounder explains `outcome_share` of the outcome's residual variance, and
        `treatment_share` of the variance of the inverse-propensity weights. Sequences give a row
        for each scenario. Each of `benchmarks` adds a row for a confounder as strong as it."""
        arguments = outcome_share, treatment_share, correlation
        columns = list(map(read_vector, _SCENARIO_COLUMNS, arguments))
        lengths = list(map(len, columns))
        if len(set(lengths) - {1}) > 1:
            raise InvalidArgumentError(f"{_SCENARIO_COLUMNS} have the unequal lengths {lengths}")
        scenarios = np.column_stack(np.broadcast_arrays(*columns))
        names = [f"scenario {index}" for index in range(len(scenarios))]
        if benchmarks is not None:
            strengths = self.benchmark_confounding(benchmarks, **options)
            scenarios = np.vstack([scenarios, strengths.values[:, : len(columns)]])
            names += strengths.rows or []
        model, data, handle = self._get_summary_arguments(options)
        table = call_table(
            "forest_compute_sensitivity", model, data, Matrix(scenarios), null_effect, handle
        )
        return Table(table.values, table.columns, names)

    def estimate_dose_response(
        self, doses: Any = None, bandwidth_rule: str | None = None, **options: Any
    ) -> Table:
        """Returns the mean outcome if every row had each of `doses` of a continuous treatment.

        The default is 21 doses from the 5% to the 95% quantile. `bandwidth` or `bandwidth_rule`
        sets the smoothing."""
        values = None if doses is None else read_vector("doses", doses)
        count = 0 if values is None else len(values)
        model, data, handle = self._get_summary_arguments(options)
        if bandwidth_rule is not None:
            handle = create_handle("options", "options_copy", handle)
            call_checked("options_set_string", handle, "bandwidth_rule", bandwidth_rule)
        with report_progress_to(getattr(self, "progress", None)):
            return call_table("forest_estimate_dose_response", model, data, values, count, handle)
