"""Kernel estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import DensityMixin

from ._estimator import Estimator
from ._mixins import Classifier, Regressor
from ._native import Array, Matrix, copy_array, squeeze_outputs
from ._schema import Schema
from ._sparse import find_non_finite
from .errors import InvalidDataError


class Kernel(Estimator):
    """A local polynomial for any score."""

    _handle_type = "kernel"

    def _check_features(self, x: Array, schema: Schema) -> None:
        if position := find_non_finite(x):
            row, column = position
            raise InvalidDataError(
                f"column {schema.get_name(column)!r} is NaN or infinite in row {row}; "
                "kernels require finite X"
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags

    @property
    def bandwidths_(self) -> Array:
        """The bandwidth of each feature, whether set explicitly or selected by the fit."""
        return copy_array(self._fitted_model.call_unchecked("bandwidths"), self.n_features_in_)

    @property
    def degree_(self) -> int:
        """The degree of the local polynomial."""
        return int(self._fitted_model.call_unchecked("degree"))

    def _describe_fit(self) -> dict[str, object]:
        bandwidths = np.array2string(self.bandwidths_, precision=4, threshold=10)
        return {**super()._describe_fit(), "degree": self.degree_, "bandwidths": bandwidths}

    def _evaluate_rows(
        self, function_suffix: str, X: Any, options: dict[str, Any], *shape: int
    ) -> Array:
        x = self._encode_query(X)
        values = np.empty((len(x), *shape))
        self._model.call_checked(
            function_suffix, Matrix(x), self._make_call_options(options), values, values.size
        )
        return values

    def local_bandwidths(self, X: Any, **options: Any) -> Array:
        """Returns the bandwidths at each row of `X`, which increase in sparse regions."""
        return self._evaluate_rows(
            "local_bandwidths", X, options, self._fitted_model.schema.feature_count
        )

    def density(self, X: Any, **options: Any) -> Array:
        """Returns the feature density at each row of `X`."""
        return self._evaluate_rows("density", X, options)

    def derivatives(self, X: Any, order: int = 1, **options: Any) -> Array:
        """Returns partial derivatives, as rows x features or rows x outputs x features."""
        x, handle = self._encode_query(X), self._make_call_options(options)
        values = np.empty((len(x), self._model.count_outputs(handle), x.shape[1]))
        self._model.call_checked("derivatives", Matrix(x), order, handle, values, None, values.size)
        return squeeze_outputs(values)

    def weights(self, X: Any, **options: Any) -> sparse.csr_array:
        """Returns the Nadaraya-Watson weights, rows of X by training rows."""
        return self._fitted_model.compute_weights(
            Matrix(self._encode_query(X)), self._make_call_options(options)
        )


class KernelRegression(Regressor, Kernel):
    """Local polynomial regression, with bandwidths selected unless `bandwidth` is set."""


class KernelClassifier(Classifier, Kernel):  # type: ignore[misc, unused-ignore]
    """Class probabilities by kernel weights."""


class KernelDensity(DensityMixin, Kernel):  # type: ignore[misc, unused-ignore]
    """Kernel density estimation: `fit(X)`."""

    _fixed_score = "density"
    _accepted_roles = ()
    _requires_outcome = False

    def _encode_roles(self, roles: dict[str, Any]) -> None:
        del roles["outcome"]  # A pipeline passes y to every step.

    def score_samples(self, X: Any) -> Array:
        """Returns the log density at each row of `X`."""
        return self._evaluate_rows("log_density", X, {})

    def score(self, X: Any, y: Any = None) -> float:  # type: ignore[override]
        """Returns the log likelihood of `X`."""
        return float(self.score_samples(X).sum())
