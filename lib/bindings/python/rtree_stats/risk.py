"""Mean and integrated squared error: from data, exactly, and asymptotically.

`rows` is the size of a training set, `noise` is sigma^2(x) and `density` is f(x).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._data import Data
from ._frames import check_row_order, read_labels, read_numbers, read_vector
from ._native import (
    Array,
    Matrix,
    Pointer,
    call_checked,
    call_scalar,
    copy_array,
    ffi,
    make_callback,
)
from ._options import make_options
from ._schema import Schema
from ._validation import check_types
from .errors import InvalidArgumentError
from .table import Table, call_record, call_table

# ---- From data ----


def _make_outcome_data(y: Any, sample_weight: Any, cluster: Any = None) -> Data:
    roles = {"outcome": y, "weight": sample_weight, "cluster": cluster}
    return Data(Schema(1), np.broadcast_to(0.0, (len(read_numbers("y", y)), 1)), roles)


def _read_matrix(name: str, source: Any) -> Matrix:
    return Matrix(read_numbers(name, source))


@check_types
def sise(y: Any, cells: Any, sample_weight: Any = None, **options: Any) -> float:
    """Returns the sample integrated squared error of cell means. `cells` labels each row."""
    data = _make_outcome_data(y, sample_weight)
    check_row_order("cells", cells, data.row_keys)
    codes = Matrix(read_labels("cells", cells).values)
    return float(call_scalar("double", "risk_sise", data, codes, make_options(options)))


@check_types
def holdout_ise(
    y: Any, predictions: Any, sample_weight: Any = None, cluster: Any = None, **options: Any
) -> Table:
    """Returns the mean squared error of one model over a test set, with its standard error."""
    data = _make_outcome_data(y, sample_weight, cluster)
    estimates = data.read_aligned("predictions", predictions)
    return call_table("risk_test_ise", data, estimates, make_options(options))


@check_types
def holdout_mse(y: Any, predictions: Any, **options: Any) -> Table:
    """Returns the MSE per test row. `predictions` has a column per independent training set."""
    data = _make_outcome_data(y, None)
    estimates = data.read_aligned("predictions", predictions)
    return call_table("risk_test_mse", data, estimates, make_options(options))


# ---- Under a known distribution ----


@make_callback("rtree_population_fn")
def _on_population(context: Pointer, x: Pointer, values: Pointer) -> int:
    population, dimensions = ffi.from_handle(context)
    values[0], values[1], values[2] = map(float, population(copy_array(x, dimensions)))
    return 0


@check_types
def moments(
    population: Callable[[Array], Sequence[float]],
    lower: ArrayLike,
    upper: ArrayLike,
    support: ArrayLike | None = None,
    **options: Any,
) -> Table:
    """Returns each cell's probability, mean, variance and noise, by quadrature.

    `population(x)` returns m(x), sigma^2(x) and f(x). The cells are as from `Tree.boxes`, and are
    clipped to `support`, whose two rows are its lower and upper corner."""
    support_box = None if support is None else _read_matrix("support", support)
    boxes = _read_matrix("lower", lower), _read_matrix("upper", upper), support_box
    context = ffi.new_handle((population, boxes[0].array.shape[1]))
    return call_table("risk_moments", _on_population, context, *boxes, make_options(options))


@check_types
def ise(moments: ArrayLike, predictions: ArrayLike) -> dict[str, float]:
    """Returns the ISE and its components for one prediction for each cell."""
    return call_record(
        "risk_ise", _read_matrix("moments", moments), _read_matrix("predictions", predictions)
    )


@check_types
def mse(moments: ArrayLike, rows: int, points: ArrayLike) -> Table:
    """Returns the MSE of the cell means at each of `points`: its cell, m(x) and sigma^2(x)."""
    return call_table(
        "risk_mse",
        _read_matrix("moments", moments),
        rows,
        _read_matrix("points", np.atleast_2d(points)),
    )


@check_types
def mise(moments: ArrayLike, rows: int) -> dict[str, float]:
    """Returns the MISE of the cell means and its components."""
    return call_record("risk_mise", _read_matrix("moments", moments), rows)


# ---- Asymptotically ----


def _to_vectors(
    gradient: ArrayLike, **others: ArrayLike | None
) -> tuple[Array, list[Array | None]]:
    slopes = read_vector("gradient", gradient)
    vectors = [
        None if source is None else read_vector(name, source) for name, source in others.items()
    ]
    for name, vector in zip(others, vectors, strict=True):
        if vector is not None and vector.size != slopes.size:
            raise InvalidArgumentError(
                f"{name} must have {slopes.size} entries, as gradient does; got {vector.size}"
            )
    return slopes, vectors


@check_types
def asymptotic_mse(
    rows: int,
    noise: float,
    density: float,
    gradient: ArrayLike,
    widths: ArrayLike,
    offsets: ArrayLike | None = None,
) -> float:
    """Returns the MSE in a cell with sides `widths`, at `offsets` from its centre or averaged."""
    slopes, vectors = _to_vectors(gradient, widths=widths, offsets=offsets)
    return float(
        call_scalar(
            "double", "risk_asymptotic_mse", rows, noise, density, slopes, *vectors, slopes.size
        )
    )


@check_types
def cell_sides(
    rows: int, noise: float, density: float, gradient: ArrayLike, ranges: ArrayLike | None = None
) -> Array:
    """Returns the side lengths, bounded by `ranges`, that minimise the average MSE in a cell."""
    slopes, vectors = _to_vectors(gradient, ranges=ranges)
    widths = np.empty_like(slopes)
    call_checked("risk_cell_sides", rows, noise, density, slopes, *vectors, slopes.size, widths)
    return widths


@check_types
def cell_width(rows: int, noise: float, density: float, slope: float, offset: float) -> float:
    """Returns the width that minimises the MSE at one offset from the centre, in one dimension."""
    return float(call_scalar("double", "risk_cell_width", rows, noise, density, slope, offset))


@check_types
def lipschitz_width(
    rows: int, noise: float, density: float, constant: float
) -> tuple[float, float]:
    """Returns the width that minimises the MSE bound for a Lipschitz `constant`, and the bound."""
    width = ffi.new("double *")
    bound = call_scalar("double", "risk_lipschitz_width", rows, noise, density, constant, width)
    return width[0], bound


@check_types
def kernel_bandwidth(
    kernel: str, rows: int, noise: float, density: float, curvature: float
) -> float:
    """Returns the optimal bandwidth of a local linear fit where m''(x) is `curvature`."""
    return float(
        call_scalar("double", "risk_kernel_bandwidth", kernel, rows, noise, density, curvature)
    )


@check_types
def histogram_width(rows: int, density: float, slope: float) -> float:
    """Returns the optimal width of a histogram's bin where f'(x) is `slope`."""
    return float(call_scalar("double", "risk_histogram_width", rows, density, slope))


@check_types
def kernel_constants() -> Table:
    """Returns the peak, roughness, second moment and bandwidth constant of each kernel shape."""
    return call_table("kernel_constants")


@check_types
def forest_asymptotics(rows: int, beta: float, omega: float, pi: float) -> dict[str, float]:
    """Evaluates the conditions of Shiraishi, Nakamura and Suzuki (2023) for s = rows^beta."""
    return call_record("risk_forest_asymptotics", rows, beta, omega, pi)
