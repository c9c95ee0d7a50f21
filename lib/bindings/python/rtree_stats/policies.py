"""Policy trees, the value of a policy, and budgets."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._columns import is_instance
from ._data import Data
from ._estimator import resolve_options
from ._frames import (
    check_row_order,
    format_labels,
    is_scalar,
    read_labels,
    read_numbers,
    read_vector,
    split_columns,
    wrap_frame,
)
from ._labels import make_label_array
from ._model import Model
from ._native import Array, Handle, Matrix, call_checked
from ._options import make_options, read_options
from ._progress import report_progress_to
from ._roles import Role
from ._validation import TypeChecked
from .errors import InvalidArgumentError, InvalidDataError, InvalidModelError, UnsupportedError
from .table import Table, call_table, read_table
from .tree import Tree

# The options that apply to a policy tree, and not to the forest that learns it.
_TREE_KEYS = (
    "max_depth",
    "min_leaf",
    "columns",
    "search_depth",
    "split_points",
    "max_search_steps",
    "honesty",
    "honesty_fraction",
)


class ArmMatrix(np.ndarray[Any, np.dtype[np.float64]]):
    """An array of rows x arms whose `arms` labels its columns.

    Selecting rows and arithmetic keep the labels. Selecting columns sets `arms` to None."""

    arms: NDArray[Any] | None

    def __array_finalize__(self, source: Any) -> None:
        is_same_layout = self.ndim == 2 and getattr(source, "shape", ())[1:] == self.shape[1:]
        self.arms = getattr(source, "arms", None) if is_same_layout else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape != self.shape:
            return array[()] if return_scalar else np.asarray(array)
        return super().__array_wrap__(array, context, return_scalar)

    def __getitem__(self, key: Any) -> Any:
        selected = super().__getitem__(key)
        if isinstance(selected, ArmMatrix) and isinstance(key, tuple) and len(key) > 1:
            keeps_columns = isinstance(key[-1], slice) and key[-1] == slice(None)
            selected.arms = selected.arms if keeps_columns else None
        return selected

    def __reduce__(self) -> tuple[Any, ...]:
        return label_columns, (np.asarray(self), self.arms)


def label_columns(values: Array, arms: NDArray[Any] | None) -> ArmMatrix:
    """Returns a view of `values` with `arms`. Pickles refer to this function by name."""
    matrix = values.view(ArmMatrix)
    matrix.arms = arms
    return matrix


class PolicyTree(Tree):
    """The tree whose actions have the largest total reward: `fit(X, rewards)`.

    It is exactly optimal up to a `max_depth` of 3, and the default is 2. `arms_` has the labels."""

    _fixed_score = "mean"
    _accepted_roles = ()
    _label_attribute = "arms_"
    _selected_option_keys = (
        *_TREE_KEYS,
        "seed",
        "threads",
        "max_memory",
        "equalize_clusters",
        "block_length",
        "duplicates",
    )
    arms_: NDArray[Any]

    def fit(  # type: ignore[override]
        self,
        X: Any,
        rewards: Any,
        sample_weight: Any = None,
        *,
        cluster: Any = None,
        arms: Any = None,
    ) -> Self:
        """Fits to `rewards`, which has a column for each arm, with the control first.

        `arms` defaults to the labels from `compute_rewards`, to the column names of a data frame,
        or else to 0, 1, ..."""
        values = read_numbers("rewards", rewards)
        invalid_rows = np.flatnonzero(~np.isfinite(values).all(axis=1))
        if invalid_rows.size:
            raise InvalidDataError(
                f"rewards in row {invalid_rows[0]} is not finite; drop the rows that "
                "compute_rewards excluded, or use learn_policy"
            )
        data = self._read_training_data(X, Role(values), sample_weight, cluster=cluster)
        check_row_order("rewards", rewards, data.row_keys)
        labels = _get_reward_labels(rewards, arms, values.shape[1])
        data = data.with_roles({"treatment": Role(np.zeros((len(values), 1)), labels)})
        options = make_options(self._get_fit_settings(data.schema))
        with report_progress_to(self.progress):
            model = Model("tree", None, "tree_fit_policy", data, options)
        return self._set_model(model, data)

    def predict(self, X: Any) -> NDArray[Any]:  # type: ignore[override]
        """Returns the label of the arm that each row of `X` gets."""
        x = self._encode_query(X)
        actions = np.empty(len(x), np.int32)
        options = self._make_call_options({})
        self._model.call_checked("predict_actions", Matrix(x), options, actions, actions.size)
        return self.arms_[actions]

    def predict_gains(self, X: Any) -> Array:
        """Returns the mean reward of each arm minus that of the control, in each row's leaf."""
        return super().predict(X)

    def _set_model(self, model: Model, data: Data | None) -> Self:
        if data is not None:
            self.arms_ = np.asarray(data.roles["treatment"].labels)
        return super()._set_model(model, None)

    @classmethod
    def _resolve_labels(cls, model: Model, labels: Sequence[Any] | None) -> NDArray[Any]:
        if model.get_settings().get("partition") != "policy":
            raise InvalidModelError("PolicyTree requires a policy tree; load this model with Tree")
        arms = model.get_labels("treatment") if labels is None else labels
        return _get_reward_labels(None, arms, int(model.call_unchecked("outputs")) + 1)

    def _reject_method(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """Not available for a policy tree."""
        raise UnsupportedError("a PolicyTree is fitted only by fit, or by a forest's learn_policy")

    fit_partition = fit_grid = refit = pruning_path = fit_memory = _reject_method


def _get_reward_labels(rewards: Any, arms: Any, arm_count: int) -> NDArray[Any]:
    if arms is None and isinstance(rewards, ArmMatrix):
        arms = rewards.arms
    elif arms is None and (frame := wrap_frame("rewards", rewards)) is not None:
        arms = frame.columns
    labels = list(range(arm_count)) if arms is None else np.asarray(arms, object).tolist()
    if len(labels) != arm_count or len(set(format_labels(labels))) != arm_count:
        raise InvalidArgumentError(f"arms must have {arm_count} distinct labels, got {labels}")
    return make_label_array(labels)


def _get_arms(data: Data, arm_count: int) -> NDArray[Any]:
    """Returns the label of each arm of the treatment in `data`, with the control first."""
    values, labels, names = data.roles["treatment"]
    if labels is not None:
        return labels[:arm_count]
    if values.shape[1] > 1:
        return np.array(["control", *names]) if names else np.arange(arm_count)
    weight = data.roles.get("weight")
    levels = np.unique(values if weight is None else values[weight.values > 0])
    return levels.astype(np.int64) if np.array_equal(levels, np.round(levels)) else levels


def _count_arms(data: Data) -> int:
    values, labels, _ = data.roles["treatment"]
    return max(values.shape[1] + 1, 0 if labels is None else len(labels))


def _read_actions(name: str, source: Any, data: Data, arms: NDArray[Any]) -> Array:
    """Converts one arm label for each row, or one for all rows, to arm indices."""
    check_row_order(name, source, data.row_keys)
    column = read_labels(name, [source] if is_scalar(source) else source)
    codes, levels = column.values, column.levels or []
    if np.isnan(codes).any():
        raise InvalidDataError(f"{name} in row {np.argmax(np.isnan(codes))} is missing")
    index_of_label = {label: index for index, label in enumerate(arms.tolist())}
    index_of_level = np.zeros(len(levels))
    for code in np.unique(codes).astype(int):
        level = levels[code]
        if level not in index_of_label:
            raise InvalidDataError(f"{name} has {level!r}, but the arms are {arms.tolist()}")
        index_of_level[code] = index_of_label[level]
    indices: Array = index_of_level[codes.astype(np.intp)]
    if not is_scalar(source) and len(indices) != len(data.x):
        raise InvalidDataError(f"{name} has {len(indices)} rows, but X has {len(data.x)}")
    return np.broadcast_to(indices, len(data.x))


def _read_arm_values(name: str, source: Any, data: Data, arms: NDArray[Any]) -> Array:
    """Converts costs or effects to rows x (arms - 1), without copying repeated values.

    `source` is a number, a vector by arm or by row, a matrix, or a mapping or data frame whose
    keys are the labels of the arms besides the control."""
    control, *arm_names = format_labels(arms)
    shape = (len(data.x), len(arm_names))
    if is_instance(source, "pandas", "Series") and len(source) == len(arm_names):
        is_positional = source.index.tolist() == list(range(len(source)))
        source = source.to_numpy() if is_positional else source.to_dict()
    keys = None
    if isinstance(source, Mapping):
        keys = format_labels(source)
        columns = [_read_arm_values(name, value, data, arms[:2]) for value in source.values()]
        values = np.hstack(columns or [np.empty((shape[0], 0))])
    else:
        check_row_order(name, source, data.row_keys)
        values = read_numbers(name, [source] if is_scalar(source) else source)
        if values.shape == (len(arm_names), 1):
            values = values.T
        elif values.shape[1] > 1:
            keys = split_columns(name, source)[1]
    if keys is not None:
        keys = [key.removesuffix(f" - {control}") for key in keys]
        if sorted(keys) != sorted(arm_names):
            raise InvalidDataError(
                f"{name} must be named for the arms besides the control, {arm_names}; got {keys}"
            )
        values = values[:, [keys.index(arm_name) for arm_name in arm_names]]
    if any(size not in (1, expected) for size, expected in zip(values.shape, shape, strict=True)):
        raise InvalidDataError(
            f"{name} has shape {values.shape}, but must have 1 or {shape[0]} rows, and 1 column or "
            f"one for each arm besides the control: {arm_names}"
        )
    return np.broadcast_to(values, shape)


def _read_costs(costs: Any, data: Data, arms: NDArray[Any]) -> Matrix | None:
    return None if costs is None else Matrix(_read_arm_values("costs", costs, data, arms))


class BudgetCurve(Table):
    """The table from `allocate_budget`, which can also give the allocation at any budget."""

    def __init__(
        self,
        table: Table,
        data: Data,
        effects: ArrayLike,
        costs: ArrayLike,
        arms: ArrayLike,
        settings: dict[str, Any],
    ) -> None:
        super().__init__(table.values, table.columns)
        self._data, self._effects, self._costs = data, np.asarray(effects), np.asarray(costs)
        self._arms, self._settings = np.asarray(arms), settings

    def compute_allocation(self, budget: float) -> ArmMatrix:
        """Returns each row's probability of each arm under the first rule, with the control first.

        The probabilities are 0 or 1, except for the rows at the margin of `budget`."""
        probabilities = np.empty((len(self._effects), len(self._arms)))
        call_checked(
            "forest_compute_allocation",
            None,
            self._data,
            Matrix(self._effects),
            Matrix(self._costs),
            float(budget),
            make_options(self._settings),
            probabilities,
            probabilities.size,
        )
        return label_columns(probabilities, self._arms)


class PolicySummaries(TypeChecked, abc.ABC):
    """Decisions from doubly robust scores, for a binary or multi-arm treatment.

    `costs` is a number, a vector by arm or by row, a matrix of rows x arms, or a dict or data
    frame by arm label. It omits the control, which costs nothing."""

    @abc.abstractmethod
    def _get_summary_arguments(
        self, options: dict[str, Any]
    ) -> tuple[Model | None, Data, Handle]: ...

    def compute_rewards(self, costs: Any = None, **options: Any) -> ArmMatrix:
        """Returns a doubly robust score of each row's outcome under each arm, minus `costs`.

        The result has shape rows x arms, with the control first, and labels in `arms`."""
        model, data, handle = self._get_summary_arguments(options)
        arms = _get_arms(data, _count_arms(data))
        table = call_table(
            "forest_compute_rewards", model, data, _read_costs(costs, data, arms), handle
        )
        return label_columns(table.values, arms)

    def estimate_policy_value(
        self, actions: Any, costs: Any = None, *, versus: Any = None, **options: Any
    ) -> Table:
        """Returns the mean outcome, net of `costs`, when each training row gets the arm labelled
        in `actions`. The next rows are its paired differences from treating no one, from treating
        everyone, and from the actions `versus`.

        `actions` must not have been learned from these rows' outcomes; see `learn_policy`."""
        model, data, handle = self._get_summary_arguments(options)
        arms = _get_arms(data, _count_arms(data))
        columns = [_read_actions("actions", actions, data, arms)]
        if versus is not None:
            columns.append(_read_actions("versus", versus, data, arms))
        indices, cost_matrix = Matrix(np.column_stack(columns)), _read_costs(costs, data, arms)
        return call_table("forest_estimate_policy_value", model, data, indices, cost_matrix, handle)

    def learn_policy(self, costs: Any = None, **options: Any) -> tuple[PolicyTree, Table]:
        """Returns a policy tree of all training rows, and its cross-fitted value net of `costs`.

        The table is that of `estimate_policy_value`, with each of `folds` folds evaluated under a
        tree of the other folds. `options` include those of PolicyTree, such as `max_depth`, and
        `columns`, the features that the policy may use."""
        tree_options = {key: options.pop(key) for key in (*_TREE_KEYS, "folds") if key in options}
        model, data, handle = self._get_summary_arguments(options)
        arms = _get_arms(data, _count_arms(data))
        handle = make_options(
            {**read_options(handle), **resolve_options(data.schema, tree_options)}
        )
        value = Handle("table")
        with report_progress_to(getattr(self, "progress", None)):
            tree_model = Model(
                "tree",
                None,
                "forest_learn_policy",
                model,
                data,
                _read_costs(costs, data, arms),
                handle,
                value.out_pointer,
            )
        return PolicyTree._from_model(tree_model, arms.tolist()), read_table(value)

    def allocate_budget(
        self, effects: Any, costs: Any, budgets: Any = None, *, versus: Any = None, **options: Any
    ) -> BudgetCurve:
        """Returns the gain in mean outcome over treating no one, at each of `budgets`.

        A budget is a mean cost per row, and is spent where `effects` per unit of `costs` is
        largest. `effects` has the forms of `costs`, and must not have been learned from these
        rows' outcomes. `versus`, the effects of a second rule, adds its curve as rule 1 and the
        paired difference as rule 2. Constant effects give the curve without targeting."""
        model, data, handle = self._get_summary_arguments(options)
        arms = _get_arms(data, _count_arms(data))
        rules = [_read_arm_values("effects", effects, data, arms)]
        if versus is not None:
            rules.append(_read_arm_values("versus", versus, data, arms))
        cost_values = _read_arm_values("costs", costs, data, arms)
        grid = None if budgets is None else read_vector("budgets", budgets)
        table = call_table(
            "forest_allocate_budget",
            model,
            data,
            Matrix(np.hstack(rules)),
            Matrix(cost_values),
            grid,
            0 if grid is None else len(grid),
            handle,
        )
        settings = {**(model.get_settings() if model else {}), **read_options(handle)}
        return BudgetCurve(table, data, rules[0], cost_values, arms, settings)
