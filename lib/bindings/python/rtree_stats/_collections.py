"""Entry points for Dask collections. This module does not import Dask, which is optional."""

from __future__ import annotations

import functools
from typing import Any

from ._columns import is_instance

_COLLECTION_TYPES = (
    ("dask.array", "Array"),
    ("dask.dataframe", "DataFrame"),
    ("dask.dataframe", "Series"),
)


def is_dask_collection(source: object) -> bool:
    """Checks for a Dask array, data frame or series."""
    return hasattr(source, "__dask_graph__") and any(
        is_instance(source, *names) for names in _COLLECTION_TYPES
    )


def _call_method(estimator: Any, method: str, keywords: dict[str, Any], rows: Any) -> Any:
    results = getattr(estimator, method)(rows, **keywords)
    return results if isinstance(results, tuple) else (results,)


def predict_lazily(estimator: Any, method: str, X: Any, /, **keywords: Any) -> Any:
    """Returns the one or two results of a prediction `method` for the collection `X`, as Dask
    arrays. The workers get the estimator without its training data."""
    from ._partitions import map_rows

    detached = estimator._copy_with_model(estimator._fitted_model).set_params(progress=False)
    if detached.threads is None and detached.n_jobs is None:
        detached.set_params(threads=1)  # Dask runs one task on each of a worker's threads.
    results = map_rows(functools.partial(_call_method, detached, method, keywords), X)
    return results[0] if len(results) == 1 else tuple(results)
