"""The base class of trees, forests and kernel estimators."""

from __future__ import annotations

import copy
import html
import inspect
import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_html_repr
from sklearn.utils.metadata_routing import UNUSED

from ._collections import is_dask_collection, predict_lazily
from ._data import Data, check_role_order
from ._frames import get_row_keys
from ._model import Estimates, Model, restore
from ._native import (
    Array,
    Handle,
    call_scalar,
    call_unchecked,
    copy_bytes,
    copy_list,
    decode_string,
    squeeze_outputs,
)
from ._options import OPTIONS, format_suggestion, make_options
from ._parameters import Parameters
from ._progress import report_progress_to
from ._roles import NAMED_ROLES, Role, encode_known_labels, read_named_role, unpack_survival_outcome
from ._schema import Schema
from ._validation import is_integer
from .errors import (
    InvalidArgumentError,
    InvalidDataError,
    InvalidModelError,
    InvalidOptionError,
    UnsupportedError,
)
from .score import wrap_score

if TYPE_CHECKING:
    from distributed import Client

_DESIGN_ROLES = ("treatment", "instrument", "event")
_OPTIONAL_ROLES = (
    "cluster",
    "exposure",
    "outcome_fit",
    "treatment_fit",
    "instrument_fit",
    "pseudo_outcome",
)
# The role that holds class or arm labels, by score.
LABEL_ROLES = {"probability": "outcome", "multi_arm": "treatment"}


@dataclass(frozen=True)
class Prediction:
    """Estimates with their errors. `reasons` has one entry per row: "" or the cause of a NaN.
    `monte_carlo_errors` is the standard deviation of a forest's estimates over seeds."""

    estimates: Array
    std_errors: Array | None
    monte_carlo_errors: Array | None
    reasons: NDArray[np.object_]
    outputs: list[str]


def describe_reasons(reasons: NDArray[np.int32]) -> NDArray[np.object_]:
    descriptions = [
        decode_string(call_unchecked("reason_string", code))
        for code in range(1, reasons.max(initial=0) + 1)
    ]
    return np.array(["", *descriptions], dtype=object)[reasons]


def unpack_estimates(estimates: Estimates) -> Array | tuple[Array, Array]:
    values = squeeze_outputs(estimates.values)
    return (
        values if estimates.std_errors is None else (values, squeeze_outputs(estimates.std_errors))
    )


def resolve_options(schema: Schema, options: Mapping[str, Any]) -> dict[str, Any]:
    """Validates the keys of `options`, and converts column names to column indices."""
    for name in options:
        if name not in OPTIONS:
            raise InvalidOptionError(f"unknown option {name!r}{format_suggestion(name, OPTIONS)}")
    return {
        name: schema.find_columns(value, name)
        if name.endswith("columns") and value is not None
        else value
        for name, value in options.items()
    }


def find_output(names: Sequence[str], output: Any) -> int:
    """Returns the index of `output`, which is one of `names` or an index into them."""
    if isinstance(output, str) and output in names:
        return names.index(output)
    if is_integer(output) and 0 <= output < len(names):
        return int(output)
    raise InvalidOptionError(
        f"output must be an index below {len(names)} or one of {names[:10]}, got {output!r}"
    )


def _encode_path(path: str | os.PathLike[str]) -> bytes | str:
    """Returns `path` in the file system encoding, or as text for UTF-8 encoding on Windows."""
    name = os.fspath(path)
    return name if os.name == "nt" or "\0" in name else os.fsencode(name)


class Estimator(Parameters):
    """An estimator that wraps one model of the library."""

    _accepted_roles: ClassVar[tuple[str, ...]] = _DESIGN_ROLES
    _requires_outcome: ClassVar[bool] = True
    # The fitted attribute that lists the classes or arms.
    _label_attribute: ClassVar[str | None] = None
    _model: Model

    # These declare the roles in `**roles` to scikit-learn's metadata routing.
    __metadata_request__fit = dict.fromkeys(_DESIGN_ROLES + _OPTIONAL_ROLES)
    __metadata_request__score = dict.fromkeys(_DESIGN_ROLES + _OPTIONAL_ROLES)

    def __init_subclass__(cls, **arguments: Any) -> None:
        """Requests the accepted design roles by default, and hides roles that `score` lacks."""
        if cls.__module__.startswith(f"{__package__}."):
            requests: dict[str, Any] = dict.fromkeys(_OPTIONAL_ROLES)
            requests |= {role: role in cls._accepted_roles for role in _DESIGN_ROLES}
            setattr(cls, "__metadata_request__fit", requests)
            parameters = inspect.signature(cls.score).parameters
            if "keywords" not in parameters:
                requests = {role: None if role in parameters else UNUSED for role in requests}
            setattr(cls, "__metadata_request__score", requests)
        super().__init_subclass__(**arguments)

    # ---- Fitting ----

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        instrument: Any = None,
        event: Any = None,
        cluster: Any = None,
        client: Client | None = None,
        **roles: Any,
    ) -> Self:
        """Fits the outcome `y` on the features `X`, an array or a data frame.

        Keyword arguments are role columns. Other roles, such as `exposure`, `outcome_fit` or
        `treatment_fit`, use their names in rtree_data_set. With a Dask `client`, a forest is
        fitted on the client's workers. If `X` is a Dask array or data frame, its rows are divided
        between them, in `block_count` blocks if that keyword is given.
        """
        roles.update(treatment=treatment, instrument=instrument, event=event, cluster=cluster)
        if is_dask_collection(X):
            return self._fit_collection(client, X, y, sample_weight, roles)
        data = self._read_training_data(X, y, sample_weight=sample_weight, **roles)
        with report_progress_to(self.progress):
            model = self._fit_model(data, self._get_fit_settings(data.schema), client)
        return self._set_model(model, data)

    def fit_memory(self, X: Any, y: Any = None, **roles: Any) -> int:
        """Returns the estimated peak memory, in bytes, of `fit` with the same arguments."""
        data = self._read_training_data(X, y, **roles)
        options = make_options(self._get_fit_settings(data.schema))
        return int(call_scalar("int64_t", f"{self._handle_type}_fit_memory", data, options))

    def count_duplicates(self, X: Any, y: Any = None, **roles: Any) -> int:
        """Returns how many rows `fit` with the same arguments treats as copies of earlier rows."""
        data = self._read_training_data(X, y, **roles)
        options = make_options(self._get_fit_settings(data.schema))
        return int(call_scalar("int64_t", "data_count_duplicates", data, options))

    def _fit_model(self, data: Data, settings: Mapping[str, Any], client: Client | None) -> Model:
        if client is not None:
            raise InvalidArgumentError(f"client requires a forest, got a {self._handle_type}")
        return Model(
            self._handle_type,
            settings["score"],
            f"{self._handle_type}_fit",
            data,
            make_options(settings),
        )

    def _fit_collection(
        self, client: Client | None, X: Any, y: Any, sample_weight: Any, roles: dict[str, Any]
    ) -> Self:
        raise UnsupportedError(
            f"only a forest can be fitted to a Dask collection; for a {self._handle_type}, "
            "call .compute() on X first"
        )

    def _get_score(self) -> Any:
        return wrap_score("estimand", self._fixed_score or self.estimand)

    def _get_fit_settings(self, schema: Schema) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in self._option_keys}
        options.update(threads=self._get_thread_count(), seed=self._draw_seed())
        explicit = {name: value for name, value in options.items() if value is not None}
        return {**resolve_options(schema, explicit), "score": self._get_score()}

    def _read_training_data(
        self,
        X: Any,
        y: Any,
        /,
        sample_weight: Any = None,
        schema: Schema | None = None,
        **roles: Any,
    ) -> Data:
        """Converts the arguments of `fit`. A given `schema` replaces the inference from `X`."""
        name = type(self).__name__
        if y is None and self._requires_outcome:
            raise InvalidDataError(f"{name} requires y to be passed, but the target y is None")
        for role in _DESIGN_ROLES:
            if roles.get(role) is not None and role not in self._accepted_roles:
                raise InvalidDataError(f"{name} does not accept the role {role!r}")
        if "weight" in roles or "outcome" in roles:
            raise InvalidArgumentError("pass the role outcome as y, and weight as sample_weight")
        schema, x = (schema, schema.encode(X)) if schema else Schema.infer(X, self.categorical)
        self._check_features(x, schema)
        if len(x) == 1 and roles.get("treatment") is not None:
            raise InvalidDataError("an effect cannot be estimated from 1 sample")
        roles = {"outcome": y, "weight": sample_weight, **roles}
        if "event" in self._accepted_roles:
            unpack_survival_outcome(roles)
        row_keys = check_role_order(roles, get_row_keys(X))
        self._encode_roles(roles)
        return Data(schema, x, roles, row_keys)

    def _encode_roles(self, roles: dict[str, Any]) -> None:
        """Converts, in place, the `roles` whose conversion depends on the estimator."""
        name = LABEL_ROLES.get(self._get_score())
        if name is not None and roles.get(name) is not None:
            roles[name] = read_named_role(name, roles[name], allow_many_levels=True)

    def _check_features(self, x: Array, schema: Schema) -> None:
        """Rejects values of `x` that the library accepts but scikit-learn's contract does not."""

    def _set_model(self, model: Model, data: Data | None) -> Self:
        self.__dict__.pop("feature_names_in_", None)
        if data is not None and self._label_attribute:
            labels = data.roles[LABEL_ROLES[self._get_score()]].labels
            setattr(self, self._label_attribute, labels)
        self._model = model
        self.n_features_in_ = model.schema.feature_count
        self.n_outputs_ = int(model.call_unchecked("outputs"))
        self.n_rows_ = int(model.call_unchecked("rows"))
        if model.schema.names:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        return self

    def _copy_with_model(self, model: Model, data: Data | None = None) -> Self:
        """Returns a shallow copy of this estimator that holds `model`."""
        return copy.copy(self)._set_model(model, data)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = self._requires_outcome
        return tags

    @property
    def _fitted_model(self) -> Model:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet; call fit first"
            ) from None

    # ---- Predicting ----

    def _encode_query(self, X: Any) -> Array:
        x = self._fitted_model.schema.encode(X, type(self).__name__)
        self._check_features(x, self._model.schema)
        return x

    def _get_call_settings(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Validates the `options` of one call on the fitted model, and adds the thread count."""
        if not options:
            return {"threads": self._get_thread_count()}
        settings = resolve_options(self._fitted_model.schema, options)
        for name in settings:
            if name == "score" or not OPTIONS[name].has_scope("all", "prediction", "summary"):
                raise InvalidOptionError(f"{name} is a fit option; set it in the constructor")
        if isinstance(settings.get("output"), str):
            settings["output"] = find_output(self.output_names(), settings["output"])
        return {"threads": self._get_thread_count(), **settings}

    def _make_call_options(self, options: Mapping[str, Any], **unchecked: Any) -> Handle:
        return self._fitted_model.make_options({**self._get_call_settings(options), **unchecked})

    def _compute_estimates(
        self,
        x: Array,
        options: Mapping[str, Any],
        errors: bool,
        detailed: bool,
        client: Client | None,
    ) -> Estimates:
        settings = self._get_call_settings(options)
        if client is None:
            return self._model.predict(x, settings, errors, detailed)
        from . import _cluster

        arguments = self._model, x, settings, errors, detailed
        return Estimates(*_cluster.predict(client, Model.predict, *arguments))

    def _make_prediction(self, estimates: Estimates, options: Mapping[str, Any]) -> Prediction:
        assert estimates.reasons is not None
        std_errors, monte_carlo_errors = (
            None if part is None else squeeze_outputs(part) for part in estimates[1:3]
        )
        reasons = describe_reasons(estimates.reasons)
        return Prediction(
            squeeze_outputs(estimates.values),
            std_errors,
            monte_carlo_errors,
            reasons,
            self.output_names(**options),
        )

    @overload
    def predict(
        self,
        X: Any,
        return_std: Literal[False] = False,
        *,
        client: Client | None = None,
        **options: Any,
    ) -> Array: ...
    @overload
    def predict(
        self, X: Any, return_std: Literal[True], *, client: Client | None = None, **options: Any
    ) -> tuple[Array, Array]: ...
    def predict(
        self, X: Any, return_std: bool = False, *, client: Client | None = None, **options: Any
    ) -> Array | tuple[Array, Array]:
        """Returns estimates, and standard errors if `return_std`, as vectors or rows x outputs.

        `options` are prediction options, such as `quantiles`. A Dask `client` distributes the rows.
        If `X` is a Dask array or data frame, the results are lazy Dask arrays.
        """
        if is_dask_collection(X):
            return cast(
                "Array", predict_lazily(self, "predict", X, return_std=return_std, **options)
            )
        x = self._encode_query(X)
        if len(x) == 1 and not (return_std or options or client or self._model.score):
            return self._model.predict_row(np.ascontiguousarray(x, np.float64))
        return unpack_estimates(self._compute_estimates(x, options, return_std, False, client))

    def predict_detailed(
        self, X: Any, errors: bool = True, *, client: Client | None = None, **options: Any
    ) -> Prediction:
        """Returns estimates with the reason for each NaN, and their errors if `errors`."""
        if is_dask_collection(X):
            raise UnsupportedError("predict_detailed does not take a Dask collection; use predict")
        return self._make_prediction(
            self._compute_estimates(self._encode_query(X), options, errors, True, client), options
        )

    def confidence_interval(
        self, X: Any, confidence: float = 0.95, *, client: Client | None = None, **options: Any
    ) -> tuple[Array, Array]:
        """Returns the lower and upper bounds of pointwise intervals, within each output's domain.

        A tree's interval covers the value of the row's whole leaf. A kernel's is bias-corrected
        unless `bias_correction` is False."""
        if is_dask_collection(X):
            bounds = predict_lazily(
                self, "confidence_interval", X, confidence=confidence, **options
            )
            return bounds[0], bounds[1]
        x = self._encode_query(X)
        settings = self._get_call_settings({**options, "confidence": confidence})
        if client is None:
            lower, upper = self._model.predict_interval(x, settings)
        else:
            from . import _cluster

            lower, upper = _cluster.predict(
                client, Model.predict_interval, self._model, x, settings
            )
        return squeeze_outputs(lower), squeeze_outputs(upper)

    def output_names(self, **options: Any) -> list[str]:
        """Returns the name of each column of a prediction with `options`."""
        return self._fitted_model.get_output_names(self._make_call_options(options))

    def survival_times(self) -> Array:
        """Returns the time of each survival output of a prediction that does not set `times`."""
        return copy_list(f"{self._handle_type}_survival_times", self._fitted_model)

    @property
    def options_(self) -> dict[str, Any]:
        """The explicitly set options that are stored in the model."""
        return self._fitted_model.get_settings()

    # ---- Scoring ----

    def compute_loss(
        self, X: Any, y: Any = None, sample_weight: Any = None, **keywords: Any
    ) -> float:
        """Returns the mean of the score's own loss on test data; lower is better.

        `keywords` are the roles of the test data, as in `fit`, and prediction options."""
        options = {name: keywords.pop(name) for name in list(keywords) if name in OPTIONS}
        data = self._read_test_data(X, {"outcome": y, "weight": sample_weight, **keywords})
        with report_progress_to(self.progress):
            return self._model.compute_loss(data, self._get_call_settings(options))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **keywords: Any) -> float:
        """Returns the negative of `compute_loss`, so that higher is better."""
        return -self.compute_loss(X, y, sample_weight, **keywords)

    def _read_test_data(self, X: Any, roles: dict[str, Any]) -> Data:
        """Converts test data, with the label codes of the fit."""
        x, row_keys = self._encode_query(X), check_role_order(roles, get_row_keys(X))
        if "event" in self._accepted_roles:
            unpack_survival_outcome(roles)
        for name in self._accepted_roles if self._fixed_score else ():
            if name != "event" and roles.get(name) is None:
                raise InvalidDataError(
                    f"scoring requires the role {name!r} of the test rows. scikit-learn passes it "
                    "after sklearn.set_config(enable_metadata_routing=True)"
                )
        for name in NAMED_ROLES:
            if roles.get(name) is not None:
                roles[name] = self._read_test_role(name, roles[name])
        return Data(self._model.schema, x, roles, row_keys)

    def _read_test_role(self, name: str, source: Any) -> Role:
        labels = self._model.get_labels(name)
        if self._label_attribute and name == LABEL_ROLES[self._get_score()]:
            labels = getattr(self, self._label_attribute)
        if labels is not None:
            return encode_known_labels(name, source, labels)
        role = read_named_role(name, source)
        if role.labels is not None:
            raise InvalidDataError(f"{name} was numeric in training, but has levels {role.labels}")
        expected_names = self._model.get_role_names(name, role.values.shape[1])
        if (
            len(expected_names) > 1
            and all(expected_names)
            and role.names not in (None, expected_names)
        ):
            raise InvalidDataError(
                f"{name} must have the columns {expected_names}, got {role.names}"
            )
        return role

    # ---- Notebook display ----

    def _describe_fit(self) -> dict[str, object]:
        """Returns the rows of the summary that a notebook shows."""
        return {
            "score": self.options_.get("score", OPTIONS["score"].default),
            "training rows": self.n_rows_,
            "features": self.n_features_in_,
            "outputs": textwrap.shorten(", ".join(self.output_names()), 120, placeholder=" ..."),
        }

    def _html_repr(self) -> str:
        """Appends a summary of the fit to scikit-learn's diagram."""
        diagram = str(estimator_html_repr(self))
        if not self.__sklearn_is_fitted__():
            return diagram
        rows = "".join(
            f"<tr><th>{name}</th><td>{html.escape(str(value))}</td></tr>"
            for name, value in self._describe_fit().items()
        )
        return f"{diagram}<table>{rows}</table>"

    # ---- Serialization ----

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model in the library's format, which any language can load."""
        self._fitted_model.call_checked("save", _encode_path(path))

    def to_bytes(self) -> bytes:
        """Returns the bytes that `save` writes."""
        return copy_bytes(f"{self._handle_type}_save_buffer", self._fitted_model)

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str] | bytes,
        *,
        score: Any = None,
        labels: Sequence[Any] | None = None,
    ) -> Self:
        """Reads a model from a file, or from the result of `to_bytes`.

        The format stores no code, so pass `score` for a custom score. `labels` replaces the stored
        classes or arms; a model of release 1.0 stores none, and defaults to 0, 1, ...
        """
        score = wrap_score("score", score)
        if isinstance(source, bytes):
            return cls._from_model(restore(cls._handle_type, score, source), labels)
        return cls._from_model(
            Model(cls._handle_type, score, f"{cls._handle_type}_load", _encode_path(source)), labels
        )

    @classmethod
    def _from_model(cls, model: Model, labels: Sequence[Any] | None = None) -> Self:
        settings = model.get_settings()
        score = settings.get("score", OPTIONS["score"].default)
        if cls._fixed_score not in (None, score):
            raise InvalidModelError(
                f"{cls.__name__} requires score={cls._fixed_score}, but the model has score={score}"
            )
        parameters = {**settings, "estimand": model.score or score}
        estimator = cls(**{name: parameters.get(name) for name in cls._parameter_names})
        if cls._label_attribute:
            setattr(estimator, cls._label_attribute, cls._resolve_labels(model, labels))
        elif labels is not None:
            raise InvalidArgumentError(f"labels requires classes or arms; {cls.__name__} has none")
        return estimator._set_model(model, None)

    @classmethod
    def _resolve_labels(cls, model: Model, labels: Sequence[Any] | None) -> NDArray[Any]:
        label_count = cls._count_labels(model)
        if labels is not None and len(labels) != label_count:
            raise InvalidArgumentError(f"labels must have {label_count} entries, got {len(labels)}")
        if labels is not None:
            return np.asarray(labels)
        stored_labels = model.get_labels(LABEL_ROLES[str(cls._fixed_score)])
        return np.arange(label_count) if stored_labels is None else stored_labels

    @classmethod
    def _count_labels(cls, model: Model) -> int:
        return int(model.call_unchecked("outputs"))
