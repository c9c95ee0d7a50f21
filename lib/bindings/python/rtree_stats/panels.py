"""Difference-in-differences on panel data."""

from __future__ import annotations

from typing import Any, NoReturn, Self

from ._data import Data
from ._estimator import Estimator
from ._frames import check_row_order, read_labels
from ._model import Model
from ._native import Array, Handle, Matrix, call_checked
from ._options import make_options
from ._progress import report_progress_to
from .errors import InvalidDataError, UnsupportedError
from .table import Table, call_table, call_tables, read_table


class _PanelModel(Model):
    """The forest from rtree_panel_fit, which also writes a table to `moments`."""

    def __init__(self, moments: Handle, *arguments: object) -> None:
        Handle.__init__(self, "forest")
        self.score = None
        call_checked("panel_fit", *arguments, self.out_pointer, moments.out_pointer)


class PanelForest(Estimator):
    """Difference-in-differences: `fit(X, y, treatment=w, unit=ids, period=times)`.

    It assumes parallel trends given the features. Adoption may be staggered, and the panel
    unbalanced. `predict` gives the effect on the treated, by their features before adoption."""

    _handle_type = "forest"
    _fixed_score = "causal"
    _accepted_roles = ("treatment",)
    _selected_option_keys = (
        "trees",
        "stages",
        "centring_trees",
        "min_leaf",
        "max_depth",
        "mtry",
        "sample_fraction",
        "equalize_clusters",
        "seed",
        "threads",
        "max_memory",
    )
    _moments: Array | None

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any,
        unit: Any,
        period: Any,
        cluster: Any = None,
    ) -> Self:
        """Fits to one row for each unit and period. `treatment` is 1 from the unit's adoption on.

        `period` holds numbers or dates. `cluster` groups whole units, and defaults to `unit`."""
        data = self._read_training_data(X, y, sample_weight, treatment=treatment, cluster=cluster)
        for name, source in (("unit", unit), ("period", period)):
            if source is None:
                raise InvalidDataError(f"PanelForest requires {name}, got None")
        check_row_order("unit", unit, data.row_keys)
        units, periods = read_labels("unit", unit).values, data.read_aligned("period", period)
        options, moments = make_options(self._get_fit_settings(data.schema)), Handle("table")
        with report_progress_to(self.progress):
            model = _PanelModel(moments, data, Matrix(units), periods, options)
        self._set_model(model, data)
        self._moments = read_table(moments).values
        return self

    def _set_model(self, model: Model, data: Data | None) -> Self:
        self._moments = None
        return super()._set_model(model, data)

    def _get_summary_arguments(self, confidence: float) -> tuple[Matrix, Handle]:
        options = self._make_call_options({"confidence": confidence})
        if self._moments is None:
            raise UnsupportedError("a loaded PanelForest only predicts; a pickle keeps its effects")
        return Matrix(self._moments), options

    def average_effect(self, confidence: float = 0.95) -> Table:
        """Returns the average effect on the treated unit-periods."""
        return call_table("panel_estimate_average_effect", *self._get_summary_arguments(confidence))

    def estimate_event_study(self, confidence: float = 0.95) -> tuple[Table, Table]:
        """Returns the effects by periods since adoption, and a second table with the test that
        those before adoption are 0. The period before adoption is the reference, and has no row."""
        return call_tables("panel_estimate_event_study", *self._get_summary_arguments(confidence))

    def compute_loss(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """Raises, because the loss of a causal forest assumes an unconfounded treatment."""
        raise UnsupportedError("PanelForest has no test loss; see estimate_event_study")
