"""Forests."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np
from scipy import sparse

from ._data import Data
from ._estimator import Estimator, Prediction, unpack_estimates
from ._frames import get_row_keys, split_columns, wrap_frame
from ._mixins import Classifier, Regressor
from ._model import Estimates, Model, merge_models
from ._native import Array, Handle, Matrix, copy_bytes, squeeze_outputs
from ._options import OPTIONS, make_options
from ._progress import report_progress_to
from ._schema import Schema
from .errors import ArgumentTypeError, InvalidArgumentError, UnsupportedError
from .table import Table, call_table
from .tree import Tree

if TYPE_CHECKING:
    from distributed import Client

    from ._blocks import Blocks

# Roles that a summary may set, because they are not part of the training data hash.
_SUMMARY_ROLES = (
    "subset",
    "outcome_fit",
    "treatment_fit",
    "instrument_fit",
    "effect_fit",
    "compliance_fit",
    "debiasing_weight",
)
_SINGLE_LEAF = np.array([[-1.0, 0, 0, 0]])


def pop_given_roles(options: dict[str, Any]) -> dict[str, Any]:
    """Removes the summary roles from `options`, and returns those that are not None."""
    roles = {role: options.pop(role) for role in _SUMMARY_ROLES if role in options}
    return {role: values for role, values in roles.items() if values is not None}


def pop_summary_roles(data: Data, options: dict[str, Any]) -> Data:
    """Removes the summary roles from `options`, and returns `data` with those roles set."""
    return data.with_roles(pop_given_roles(options))


def _encode_grid(schema: Schema, indices: list[int], grid: Any) -> Array:
    """Encodes the values of the features `indices`. A frame's columns are matched by name."""
    sources, names = split_columns("grid", grid, preserve_objects=True)
    if names and wrap_frame("grid", grid) is not None:
        expected_names = list(map(schema.get_name, indices))
        if not set(expected_names) <= set(names):
            raise InvalidArgumentError(f"grid must have the columns {expected_names}, got {names}")
        sources = [sources[names.index(name)] for name in expected_names]
    if len(sources) != len(indices):
        raise InvalidArgumentError(f"grid must have {len(indices)} columns, got {len(sources)}")
    return np.column_stack(list(map(schema.encode_column, indices, sources)))


class Forest(Estimator):
    """An honest forest for any score. It keeps its training data, which many methods need."""

    _handle_type = "forest"
    _data: Data | None
    _blocks: Blocks | None = None  # The training data, if it is on a Dask cluster.

    def _fit_model(self, data: Data, settings: Mapping[str, Any], client: Client | None) -> Model:
        if client is None:
            return super()._fit_model(data, settings, None)
        from . import _cluster

        return _cluster.fit(client, data, settings)

    def _fit_collection(
        self, client: Client | None, X: Any, y: Any, sample_weight: Any, roles: dict[str, Any]
    ) -> Self:
        from . import _blocks

        with report_progress_to(self.progress):
            model, sample, blocks = _blocks.fit(self, client, X, y, sample_weight, roles)
        self._set_model(model, sample)
        self._data, self._blocks, self.n_rows_ = None, blocks, sum(blocks.shuffle.row_counts)
        return self

    def _set_model(self, model: Model, data: Data | None) -> Self:
        self.__dict__.pop("_blocks", None)
        self._data = data
        return super()._set_model(model, data)

    # ---- The training data ----

    @property
    def _training_data(self) -> Data:
        if self._blocks is not None:
            raise UnsupportedError("this method is not available after a fit on a Dask collection")
        if self._fitted_model and self._data is None:
            raise UnsupportedError("this method requires the training data; call attach() first")
        assert self._data is not None
        return self._data

    def _get_summary_arguments(self, options: dict[str, Any]) -> tuple[Model | None, Data, Handle]:
        """Returns the model, data and options arguments of a C summary function."""
        return (
            self._fitted_model,
            pop_summary_roles(self._training_data, options),
            self._make_call_options(options),
        )

    def attach(self, X: Any, y: Any, **roles: Any) -> Self:
        """Attaches the arguments of `fit` to a loaded forest. Each use validates their hash."""
        data = self._read_training_data(X, y, schema=self._fitted_model.schema, **roles)
        return self._set_model(self._model, data)

    def detach(self) -> Self:
        """Releases the training data, which a pickle would otherwise include."""
        model, row_count = self._fitted_model, self.n_rows_
        self._set_model(model, None).n_rows_ = row_count
        return self

    # ---- Fitted attributes ----

    @property
    def n_trees_(self) -> int:
        """The number of base estimators: trees, or boosters in a boosted forest."""
        return int(self._fitted_model.call_unchecked("trees"))

    @property
    def n_stages_(self) -> int:
        """The boosting rounds of the longest booster, or 1 for a random forest."""
        return int(self._fitted_model.call_unchecked("stages"))

    @property
    def chain_length_(self) -> int:
        """The number of trees in each booster. The option `stage` of `tree` indexes them."""
        return int(self._fitted_model.call_unchecked("chain_length"))

    @property
    def choices_(self) -> dict[str, Any]:
        """The hyperparameters of the fit, whether selected out of bag or set explicitly."""
        return dict(json.loads(copy_bytes("forest_report", self._fitted_model)))

    def _describe_fit(self) -> dict[str, object]:
        sizes = {"base estimators": self.n_trees_, "boosting rounds": self.n_stages_}
        return {**super()._describe_fit(), **sizes}

    def centring(self, role: Literal["outcome_fit", "treatment_fit", "instrument_fit"]) -> Array:
        """Returns the nuisance estimates for `role`; "treatment_fit" is the propensity."""
        values = self._fitted_model.get_nuisance(role)
        return squeeze_outputs(self._blocks.get_nuisance(role, values) if self._blocks else values)

    def tree(self, index: int, **options: Any) -> Tree:
        """Returns tree `index`, with leaf estimates from its estimation sample."""
        arguments = self._fitted_model, self._training_data, index, self._make_call_options(options)
        return Tree._from_model(Model("tree", self._model.score, "forest_tree", *arguments))

    def extend(self, trees: int) -> Self:
        """Returns a new forest with `trees` additional base estimators."""
        arguments = self._fitted_model, self._training_data, trees, self._make_call_options({})
        with report_progress_to(self.progress):
            model = Model("forest", self._model.score, "forest_extend", *arguments)
        extended = self._copy_with_model(model, self._data)
        extended.set_params(trees=extended.n_trees_)
        return extended

    def merge(self, others: Iterable[Forest]) -> Self:
        """Returns the union of shards of one forest; see the options `shards` and `first_tree`."""
        others = list(others)
        for other in others:
            if not isinstance(other, Forest):
                raise ArgumentTypeError(f"others must contain forests, got {type(other).__name__}")
        merged = self._copy_with_model(
            merge_models([self._fitted_model, *(other._fitted_model for other in others)]),
            self._data,
        )
        ranges = {key: merged.options_.get(key) for key in ("first_tree", "tree_count")}
        merged.set_params(shard=None, shards=None, **ranges)
        return merged

    # ---- Out of bag ----

    @overload
    def predict_oob(self, return_std: Literal[False] = False, **options: Any) -> Array: ...
    @overload
    def predict_oob(self, return_std: Literal[True], **options: Any) -> tuple[Array, Array]: ...
    def predict_oob(self, return_std: bool = False, **options: Any) -> Array | tuple[Array, Array]:
        """Returns out-of-bag estimates, from trees that excluded each row and its cluster."""
        if self._blocks is not None:
            settings = self._get_call_settings(options)
            return unpack_estimates(self._blocks.predict_oob(self._model, settings, return_std))
        return unpack_estimates(
            self._fitted_model.predict(
                self._training_data, self._get_call_settings(options), return_std
            )
        )

    def predict_oob_detailed(self, errors: bool = True, **options: Any) -> Prediction:
        """Returns the out-of-bag estimates in the form of `predict_detailed`."""
        estimates = self._fitted_model.predict(
            self._training_data, self._get_call_settings(options), errors, True
        )
        return self._make_prediction(estimates, options)

    def weights(self, X: Any = None, trees: int | None = None, **options: Any) -> sparse.csr_array:
        """Returns the weights alpha_i(x), rows of `X` by training rows; out of bag without `X`.

        A boosted forest returns the weights of a surrogate random forest of `trees` trees."""
        x = None if X is None else Matrix(self._encode_query(X))
        return self._fitted_model.compute_weights(
            self._training_data, x, self._make_call_options(options, trees=trees)
        )

    # ---- Explanations ----

    def split_frequencies(self, **options: Any) -> Table:
        """Returns each feature's depth-weighted split fraction, and its split counts by depth."""
        return call_table(
            "forest_split_frequencies", self._fitted_model, self._make_call_options(options)
        )

    @property
    def feature_importances_(self) -> Array:
        """The column "importance" of `split_frequencies`."""
        return self.split_frequencies()["importance"]

    def permutation_importance(self, **options: Any) -> Table:
        """Returns the increase in out-of-bag loss when each of `columns` is permuted."""
        with report_progress_to(self.progress):
            return call_table(
                "forest_permutation_importance", *self._get_summary_arguments(options)
            )

    def _get_background_data(self, X: Any, options: dict[str, Any]) -> Data:
        if X is None:
            return pop_summary_roles(self._training_data, options)
        data = Data(self._fitted_model.schema, self._encode_query(X), {}, get_row_keys(X))
        return pop_summary_roles(data, options)

    def partial_dependence(
        self, columns: Any, grid: Any = None, X: Any = None, **options: Any
    ) -> Table:
        """Returns the mean prediction over `X` or the training rows, with `columns` at `grid`.

        Both `grid` and the result give levels by name, and dates as dates."""
        data, schema = self._get_background_data(X, options), self._model.schema
        indices = schema.find_columns(columns)
        points = None if grid is None else Matrix(_encode_grid(schema, indices, grid))
        handle = self._make_call_options({**options, "columns": indices})
        with report_progress_to(self.progress):
            table = call_table("forest_partial_dependence", self._model, data, points, handle)
        table.columns[len(indices) :] = self.output_names(**options)
        for position, index in enumerate(indices):
            table._set_labels(position, schema.decode_column(index, table.values[:, position]))
        return table

    def shap(self, X: Any, background: Any = None, **options: Any) -> tuple[Array, Array]:
        """Returns exact SHAP values, rows (x outputs) x features, and their base values."""
        x, data = self._encode_query(X), self._get_background_data(background, options)
        values = np.empty((len(x), self.n_outputs_, x.shape[1] + 1))
        with report_progress_to(self.progress):
            self._model.call_checked(
                "shap", data, Matrix(x), self._make_call_options(options), values, values.size
            )
        return squeeze_outputs(values[:, :, :-1]), squeeze_outputs(values[:, :, -1])

    def explain(self, X: Any, background: Any = None, **options: Any) -> Any:
        """Returns the result of `shap` as a `shap.Explanation`, which the plots of shap accept.

        With several outputs, its shape is rows x features x outputs. It requires shap."""
        from shap import Explanation

        values, base_values = self.shap(X, background, **options)
        x, schema = self._encode_query(X), self._model.schema
        columns = range(schema.feature_count)
        display_data = np.array(x, dtype=object)
        for column in columns:
            display_data[:, column] = schema.format_column(column, x[:, column])
        return Explanation(
            values if values.ndim == 2 else values.transpose(0, 2, 1),
            base_values=base_values,
            data=np.array(x, dtype=np.float64),
            display_data=display_data,
            feature_names=list(map(schema.get_name, columns)),
            output_names=None if values.ndim == 2 else self.output_names(),
        )

    def calibration(self, **options: Any) -> Table:
        """Returns the calibration test. Both coefficients are 1 for a calibrated forest."""
        return call_table("forest_calibration", *self._get_summary_arguments(options))

    # ---- Kernel approximation ----

    def match_kernels(self, X: Any, kernel: str | None = None, **options: Any) -> Table:
        """Returns the kernels that best approximate the forest weights at each row of `X`."""
        x, handle = Matrix(self._encode_query(X)), self._make_call_options(options, kernel=kernel)
        return call_table("forest_match_kernels", self._model, self._training_data, x, handle)

    def predict_as_kernel(
        self, X: Any, return_std: bool = False, kernel: str | None = None, **options: Any
    ) -> Array | tuple[Array, Array]:
        """Returns the estimates of the kernels that `match_kernels` selects."""
        x, handle = self._encode_query(X), self._make_call_options(options, kernel=kernel)
        values = np.empty((len(x), self._model.count_outputs(handle)))
        errors = np.empty_like(values) if return_std else None
        self._model.call_checked(
            "predict_as_kernel", self._training_data, Matrix(x), handle, values, errors, values.size
        )
        return unpack_estimates(Estimates(values, errors))


class RegressionForest(Regressor, Forest):
    """An honest forest for the mean, or for another `estimand` such as "poisson" or "huber"."""


class ProbabilityForest(Classifier, Forest):  # type: ignore[misc, unused-ignore]
    """An honest forest for class probabilities."""


class QuantileForest(Forest):
    """Conditional quantiles. A prediction accepts the options `quantiles`, `cdf_at` and
    `prediction_interval`."""

    _fixed_score = "quantile"
    _accepted_roles = ()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:  # type: ignore[override]
        """Returns the fraction of pinball loss explained, averaged over the fit's `quantiles`."""
        levels = self.options_.get("quantiles") or json.loads(f"[{OPTIONS['quantiles'].default}]")
        data = self._read_test_data(X, {"outcome": y, "weight": sample_weight})
        # The baseline predicts the quantiles of y itself: it is a tree whose root is a leaf.
        options = make_options({"score": "quantile"})
        baseline = Model("tree", None, "tree_fit_partition", data, Matrix(_SINGLE_LEAF), options)
        scores = []
        for level in levels:
            settings = self._get_call_settings({"quantiles": level})
            loss, baseline_loss = (m.compute_loss(data, settings) for m in (self._model, baseline))
            scores.append(1 - loss / baseline_loss if baseline_loss else float(loss == 0))
        return float(np.mean(scores))


class SurvivalForest(Forest):
    """Survival curves from right-censored times: `fit(X, time, event=observed)`. A prediction has a
    column for each of `survival_times()`, or of its own option `times`."""

    _fixed_score = "survival"
    _accepted_roles = ("event",)
