"""Single trees."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._estimator import Estimator
from ._frames import read_numbers
from ._mixins import Classifier, Regressor
from ._model import Model
from ._native import Array, Matrix, call_scalar, copy_bytes, squeeze_outputs
from ._options import make_options
from ._progress import report_progress_to
from .table import Table, call_table


class Tree(Estimator):
    """One tree for any score."""

    _handle_type = "tree"

    def fit_partition(self, X: Any, y: Any, nodes: ArrayLike, **roles: Any) -> Self:
        """Fits the leaves of `nodes`: rows of column, threshold, left, right; -1 marks a leaf."""
        return self._fit_fixed_structure(
            "tree_fit_partition", X, y, read_numbers("nodes", nodes), roles
        )

    def fit_grid(self, X: Any, y: Any, cuts: ArrayLike, **roles: Any) -> Self:
        """Fits the cells of the grid that `cuts` defines: rows of column index and threshold."""
        return self._fit_fixed_structure("tree_fit_grid", X, y, read_numbers("cuts", cuts), roles)

    def _fit_fixed_structure(
        self, function: str, X: Any, y: Any, structure: Array, roles: dict[str, Any]
    ) -> Self:
        data = self._read_training_data(X, y, **roles)
        settings = self._get_fit_settings(data.schema)
        model = Model(
            "tree", settings["score"], function, data, Matrix(structure), make_options(settings)
        )
        return self._set_model(model, data)

    def refit(self, X: Any, y: Any, **roles: Any) -> Self:
        """Returns a new tree with the same splits, and leaf estimates from `X` and `y`."""
        data = self._read_training_data(X, y, schema=self._fitted_model.schema, **roles)
        settings = self._get_fit_settings(data.schema)
        model = Model(
            "tree", settings["score"], "tree_refit", self._model, data, make_options(settings)
        )
        return self._copy_with_model(model, data)

    def pruning_path(self, X: Any, y: Any, **roles: Any) -> Table:
        """Returns the cost-complexity pruning path, with cross-validated errors."""
        data = self._read_training_data(X, y, **roles)
        settings = self._get_fit_settings(data.schema)
        with report_progress_to(self.progress):
            return call_table("tree_pruning_path", data, make_options(settings))

    @property
    def n_leaves_(self) -> int:
        """The number of leaves."""
        return int(self._fitted_model.call_unchecked("leaves"))

    def _describe_fit(self) -> dict[str, object]:
        return {**super()._describe_fit(), "leaves": self.n_leaves_}

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Returns the leaf index of each row of `X`. Leaves are numbered from the left."""
        x = self._encode_query(X)
        leaves = np.empty(len(x), np.int32)
        self._model.call_checked(
            "apply", Matrix(x), self._make_call_options({}), leaves, leaves.size
        )
        return leaves

    def nodes(self) -> Table:
        """Returns the split, row count and estimates of each node, internal nodes first."""
        return call_table("tree_nodes", self._fitted_model)

    def node_levels(self, node: int, column: int | str) -> list[str | None]:
        """Returns the levels of `column` that can reach `node`; None is the missing value."""
        [column_index] = self._fitted_model.schema.find_columns([column])
        levels = [*self._model.schema.levels.get(column_index, []), None]
        reachable = np.empty(len(levels), np.int32)
        self._model.call_checked("node_levels", node, column_index, reachable, reachable.size)
        return [
            level for level, is_reachable in zip(levels, reachable, strict=True) if is_reachable
        ]

    def boxes(self) -> tuple[Array, Array]:
        """Returns the lower and upper corners of the leaves, each leaves x columns."""
        lower, upper = np.empty((2, self.n_leaves_, self.n_features_in_))
        self._model.call_checked("boxes", lower, upper, lower.size)
        return lower, upper

    def leaf_intervals(self, confidence: float = 0.95) -> tuple[Array, Array]:
        """Returns the bounds of each leaf's Student interval, which is valid under honesty."""
        lower, upper = np.empty((2, self.n_leaves_, self.n_outputs_))
        self._model.call_checked("leaf_intervals", confidence, lower, upper, lower.size)
        return squeeze_outputs(lower), squeeze_outputs(upper)

    def export(self, format: Literal["rules", "dot", "json"] = "rules", **options: Any) -> str:
        """Returns the tree as indented rules, a Graphviz graph or JSON."""
        return copy_bytes(
            "tree_export", self._fitted_model, format, self._make_call_options(options)
        ).decode()

    def sise(self) -> float:
        """Returns the sample integrated squared error of a tree for one mean."""
        return float(call_scalar("double", "tree_sise", self._fitted_model))


class RegressionTree(Regressor, Tree):
    """A tree for the mean, or for another `estimand` such as "huber", pruned analytically."""


class ClassificationTree(Classifier, Tree):  # type: ignore[misc, unused-ignore]
    """A tree for class probabilities."""


class CausalTree(Tree):
    """An honest tree for treatment effects: `fit(X, y, treatment=w)`."""

    _fixed_score = "causal"
    _accepted_roles = ("treatment",)
