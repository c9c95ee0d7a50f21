"""Time series."""

from __future__ import annotations

from typing import Any, NamedTuple

from ._frames import read_numbers
from ._native import Array, Matrix, squeeze_outputs
from ._validation import check_types
from .table import call_table


class Lagged(NamedTuple):
    """Training features and outcomes, and the features of the rows to forecast."""

    X: Array
    y: Array
    X_future: Array


@check_types
def lag(series: Any, lags: int, horizon: int = 1) -> Lagged:
    """Returns the design matrix of `lags` values, newest first, for a `horizon`-step forecast.

    Fit it with the option `block_length`, because adjacent rows are dependent."""
    values = read_numbers("series", series)
    design = call_table("series_lag", Matrix(values), lags, horizon).values
    training_count, series_count = max(len(design) - horizon, 0), values.shape[1]
    return Lagged(
        design[:training_count, series_count:],
        squeeze_outputs(design[:training_count, :series_count]),
        design[training_count:, series_count:],
    )
