"""Base classes of scikit-learn regressors and classifiers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import column_or_1d

from ._collections import is_dask_collection, predict_lazily
from ._columns import sort_levels
from ._data import check_role_order
from ._estimator import Estimator
from ._frames import get_row_keys, read_labels, read_numbers, split_columns
from ._native import Array
from ._roles import make_label_role
from ._validation import is_real
from .errors import InvalidDataError, InvalidOptionError

if TYPE_CHECKING:
    from distributed import Client


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc, unused-ignore]
    _accepted_roles = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:  # type: ignore[override]
        """Returns R^2. A Poisson model predicts rates, which are multiplied by `exposure`."""
        roles = {"outcome": y, "weight": sample_weight, "exposure": exposure}
        data = self._read_test_data(X, roles)
        values = {name: role.values for name, role in data.roles.items()}
        estimates = self._compute_estimates(data.x, {}, False, False, None).values
        if self.options_.get("score") != "poisson":
            if exposure is not None:
                raise InvalidDataError("exposure requires estimand='poisson'")
        elif exposure is not None:
            estimates *= values["exposure"]
        else:
            # The library raises if the fit had an exposure, because y and the rates then differ.
            self._model.compute_loss(data, self._get_call_settings({}))
        weights = values["weight"][:, 0] if "weight" in values else None
        return float(r2_score(values["outcome"], estimates, sample_weight=weights))


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc, unused-ignore]
    _fixed_score = "probability"
    _accepted_roles = ()
    _label_attribute = "classes_"
    class_weight: Any
    classes_: NDArray[Any]

    def _encode_roles(self, roles: dict[str, Any]) -> None:
        y = roles["outcome"]
        if len(getattr(y, "shape", ())) == 2:
            column_or_1d(y, warn=True)  # scikit-learn's checks require its warning and its error.
        # scikit-learn's metrics assume sorted classes, whatever the order of a categorical y.
        role = make_label_role("y", sort_levels(read_labels("y", y)), split_columns("y", y)[1])
        assert role.labels is not None
        for label in role.labels.tolist():
            if isinstance(label, float) and not label.is_integer():
                raise InvalidDataError(f"Unknown label type: y has the continuous value {label}")
        if len(role.labels) == 1:
            raise InvalidDataError(f"y has only one class, {role.labels.tolist()[0]!r}")
        roles["outcome"] = role
        if self.class_weight is not None:
            codes = role.values[:, 0].astype(np.intp)
            weights = np.ones(len(codes))
            if roles["weight"] is not None:
                weights = read_numbers("sample_weight", roles["weight"]).ravel()
            if len(weights) != len(codes):
                raise InvalidDataError(
                    f"sample_weight has {len(weights)} rows, but y has {len(codes)}"
                )
            class_weights = self._compute_class_weights(role.labels.tolist(), codes, weights)
            roles["weight"] = weights * class_weights[codes]

    def _compute_class_weights(
        self, classes: list[Any], codes: NDArray[np.intp], weights: Array
    ) -> Array:
        class_weight = self.class_weight
        if isinstance(class_weight, str) and class_weight == "balanced":
            totals = np.bincount(codes, weights)
            # A class whose rows all have weight 0 is absent.
            mean_total = totals.sum() / max(1, np.count_nonzero(totals))
            return np.asarray(mean_total / np.where(totals > 0, totals, np.inf))
        if not isinstance(class_weight, Mapping) or not all(map(is_real, class_weight.values())):
            raise InvalidOptionError(
                f"class_weight must be None, 'balanced' or a dict of numbers, got {class_weight!r}"
            )
        # A cross-validation fold may lack a class, so an unknown key alone is not an error.
        unknown_keys = [key for key in class_weight if key not in classes]
        if unknown_keys and any(label not in class_weight for label in classes):
            raise InvalidOptionError(
                f"class_weight has {unknown_keys}, but the classes are {classes}"
            )
        return np.array([class_weight.get(label, 1) for label in classes], dtype=np.float64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:  # type: ignore[override]
        """Returns the accuracy."""
        check_role_order({"outcome": y, "weight": sample_weight}, get_row_keys(X))
        return float(super().score(X, y, sample_weight))

    def predict_proba(self, X: Any, *, client: Client | None = None, **options: Any) -> Array:
        """Returns probabilities, rows x `classes_`. `predict_detailed` adds standard errors."""
        if is_dask_collection(X):
            return cast("Array", predict_lazily(self, "predict_proba", X, **options))
        return self._compute_estimates(self._encode_query(X), options, False, False, client).values

    def predict(self, X: Any, *, client: Client | None = None, **options: Any) -> NDArray[Any]:  # type: ignore[override]
        """Returns the most probable class of each row."""
        if is_dask_collection(X):
            return cast("Array", predict_lazily(self, "predict", X, **options))
        probabilities = self.predict_proba(X, client=client, **options)
        undefined_rows = np.flatnonzero(np.isnan(probabilities[:, 0]))
        if undefined_rows.size:
            raise InvalidDataError(
                f"row {undefined_rows[0]} has no estimate; predict_detailed gives the reason"
            )
        labels: NDArray[Any] = self.classes_[probabilities.argmax(axis=1)]
        return labels
