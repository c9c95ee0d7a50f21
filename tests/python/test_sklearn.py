import inspect

import joblib
import numpy as np
import pytest
import rtree_stats as rt
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

# The checks' data sets are tiny, so some rows are never out of bag, or overlap is poor.
pytestmark = pytest.mark.filterwarnings("ignore::rtree_stats.RtreeWarning")


class WithRoles:
    """The checks pass only X and y, so this mixin supplies the other required roles."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight, **self.make_roles(X))

    def score(self, X, y, sample_weight=None):
        return super().score(X, y, sample_weight, **self.make_roles(X))

    def make_roles(self, X):
        alternating = np.arange(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))) % 2
        roles = {"treatment": alternating, "instrument": alternating, "event": alternating**0}
        return {role: roles[role] for role in self._accepted_roles}

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = "event" in self._accepted_roles
        return tags


class CausalTree(WithRoles, rt.CausalTree): ...


class CausalForest(WithRoles, rt.CausalForest): ...


class MultiArmForest(WithRoles, rt.MultiArmForest): ...


class InstrumentalForest(WithRoles, rt.InstrumentalForest): ...


class SurvivalForest(WithRoles, rt.SurvivalForest): ...


class CausalSurvivalForest(WithRoles, rt.CausalSurvivalForest): ...


SMALL_FOREST_OPTIONS = {"trees": 20, "n_jobs": 1}
ESTIMATORS = [
    rt.RegressionTree(),
    rt.ClassificationTree(),
    CausalTree(),
    rt.RegressionForest(**SMALL_FOREST_OPTIONS),
    rt.ProbabilityForest(**SMALL_FOREST_OPTIONS),
    rt.QuantileForest(**SMALL_FOREST_OPTIONS),
    CausalForest(**SMALL_FOREST_OPTIONS),
    MultiArmForest(**SMALL_FOREST_OPTIONS),
    InstrumentalForest(**SMALL_FOREST_OPTIONS),
    SurvivalForest(**SMALL_FOREST_OPTIONS),
    CausalSurvivalForest(horizon=10, **SMALL_FOREST_OPTIONS),
    rt.KernelRegression(),
    rt.KernelClassifier(),
    rt.KernelDensity(),
]


# scikit-learn's own forests fail these checks too.
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{layout}_data": "subsamples, leaf sizes and bandwidths "
    "count rows, so a weight of 2 is not two rows"
    for layout in ("dense", "sparse")
}
# test_sparse.py covers the estimators to which these apply.
EXPECTED_CURVE_FAILURES = {
    f"check_estimator_sparse_{kind}": "it requires one prediction for each row, not one for each "
    "quantile or time"
    for kind in ("array", "matrix")
}


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_estimator_passes_sklearn_checks(estimator):
    predicts_curves = isinstance(estimator, rt.QuantileForest | rt.SurvivalForest)
    expected_failures = EXPECTED_FAILURES | (EXPECTED_CURVE_FAILURES if predicts_curves else {})
    results = estimator_checks.check_estimator(
        estimator, expected_failed_checks=expected_failures, on_skip=None, on_fail=None
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed, "\n".join(f"{name}: {error!r}" for name, error in failed.items())
    assert len(results) > 40


@pytest.mark.parametrize("estimator", ESTIMATORS[:6], ids=lambda e: type(e).__name__)
def test_estimator_passes_sklearn_column_name_check(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator_class", [rt.Tree, rt.Forest, rt.Kernel, rt.CausalForest])
def test_constructor_documents_every_option_without_shadowing_methods(estimator_class):
    keywords = set(inspect.signature(estimator_class).parameters)
    for key in rt.OPTIONS.values():
        if key.has_scope("all", estimator_class._handle_type) and key.name != "score":
            assert key.name in keywords
            assert f"\n{key.name} : {key.type}" in estimator_class.__doc__
    assert keywords.isdisjoint(dir(estimator_class))


def test_constructor_suggests_parameter_for_unknown_keyword():
    with pytest.raises(TypeError, match="did you mean 'trees'"):
        rt.RegressionForest(n_estimators=10)
    with pytest.raises(TypeError, match="did you mean 'min_leaf'"):
        rt.RegressionTree(minleaf=10)


@pytest.mark.parametrize("estimator_class", [rt.RegressionForest, rt.CausalTree, rt.KernelDensity])
def test_n_jobs_maps_to_threads(estimator_class, monkeypatch):
    monkeypatch.setattr("rtree_stats._parameters.cpu_count", lambda: 8)
    for n_jobs, expected in {None: None, 3: 3, -1: None, -2: 7, -20: 1}.items():
        assert estimator_class(n_jobs=n_jobs)._get_thread_count() == expected
    with joblib.parallel_config(n_jobs=2):
        assert estimator_class()._get_thread_count() == 2
        assert estimator_class(threads=5)._get_thread_count() == 5


def test_n_jobs_reaches_fit_and_prediction(step):
    forest = rt.RegressionForest(trees=2, stages=1, n_jobs=2000)
    with pytest.raises(rt.InvalidOptionError, match="threads"):
        forest.fit(*step)
    forest.set_params(n_jobs=1).fit(*step).set_params(n_jobs=2000)
    with pytest.raises(rt.InvalidOptionError, match="threads"):
        forest.predict(step[0])


def test_random_state_maps_to_seed(step):
    def fit_model(**parameters):
        return rt.RegressionForest(trees=4, stages=1, **parameters).fit(*step).to_bytes()

    assert fit_model(random_state=7) == fit_model(seed=7) != fit_model(seed=8)
    for make_state in np.random.RandomState, np.random.default_rng:
        state = make_state(0)
        first, second = fit_model(random_state=state), fit_model(random_state=state)
        assert second != first == fit_model(random_state=make_state(0))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_jobs": 0},
        {"n_jobs": 1.5},
        {"n_jobs": 1, "threads": 2},
        {"random_state": "0"},
        {"random_state": 1, "seed": 2},
        {"class_weight": "auto"},
        {"class_weight": {"yes": 2}},
    ],
    ids=str,
)
def test_fit_rejects_invalid_sklearn_parameter(step, parameters):
    with pytest.raises(rt.InvalidOptionError, match=next(iter(parameters))):
        rt.ClassificationTree(**parameters).fit(step[0], step[1] > 1)


@pytest.mark.parametrize(
    ("class_weight", "expected"), [(None, 1 / 7), ({"rare": 3}, 1 / 3), ("balanced", 1 / 2)]
)
def test_class_weight_multiplies_sample_weight(class_weight, expected):
    x, y = np.zeros((40, 1)), ["rare", "common", "common", "common"] * 10
    for classifier in rt.ClassificationTree(), rt.KernelClassifier(bandwidth=1):
        classifier.set_params(class_weight=class_weight).fit(x, y, [1, 2, 2, 2] * 10)
        assert classifier.predict_proba(x)[0, 1] == pytest.approx(expected)


def test_survival_estimators_accept_structured_y(study):
    time, event = np.exp(study.y), study.x[:, 2] < 0.8
    y = np.rec.fromarrays([event, time], names="status,days")
    for model, roles in (
        (rt.SurvivalForest(trees=4), {}),
        (rt.Tree(estimand="survival", max_depth=1), {}),
        (rt.CausalSurvivalForest(trees=20, horizon=2), {"treatment": study.w}),
    ):
        expected = model.fit(study.x, time, event=event, **roles).to_bytes()
        assert model.fit(study.x, y, **roles).to_bytes() == expected
    with pytest.raises(rt.InvalidDataError, match="event was given twice"):
        rt.SurvivalForest().fit(study.x, y, event=event)
    with pytest.raises(rt.InvalidDataError, match="boolean event field"):
        rt.SurvivalForest().fit(study.x, np.rec.fromarrays([time, event]))


def test_notebook_representation_summarizes_fit(study):
    forest = rt.MultiArmForest(trees=4)
    assert "training rows" not in forest._repr_html_()
    forest.fit(study.x, study.y, treatment=np.resize(["<a>", "<b>"], 1000), treatment_fit=0.5)
    assert "<td>&lt;b&gt; - &lt;a&gt;</td>" in forest._repr_mimebundle_()["text/html"]
    assert "<th>training rows</th><td>1000</td>" in forest._repr_html_()
    tree = rt.RegressionTree(max_leaves=2).fit(study.x, study.y)
    assert "<th>leaves</th><td>2</td>" in tree._repr_html_()
    assert "[0.25 0.25 0.25]" in rt.KernelDensity(bandwidth=0.25).fit(study.x)._repr_html_()


def test_grid_search_selects_min_leaf(step):
    search = GridSearchCV(rt.RegressionTree(), {"min_leaf": [400, 5]}, cv=3).fit(*step)
    assert search.best_params_ == {"min_leaf": 5}


def test_quantile_forest_score_supports_cross_validation(step):
    assert cross_val_score(rt.QuantileForest(trees=50), *step, cv=2).min() > 0.5


def test_cross_validation_routes_exposure(study):
    exposure = study.rng.uniform(5, 100, 1000)
    counts = study.rng.poisson(exposure * (1 + study.step))
    with sklearn.config_context(enable_metadata_routing=True):
        tree = rt.RegressionTree(estimand="poisson")
        tree.set_fit_request(exposure=True).set_score_request(exposure=True)
        scores = cross_val_score(tree, study.x, counts, params={"exposure": exposure}, cv=2)
    assert scores.min() > 0.9


def test_pipeline_routes_treatment(study, query_points):
    with sklearn.config_context(enable_metadata_routing=True):
        forest = rt.CausalForest(trees=50).set_fit_request(treatment=True, treatment_fit=True)
        pipeline = make_pipeline(StandardScaler(), clone(forest))
        pipeline.fit(study.x, study.y, treatment=study.w, treatment_fit=study.propensity)
        assert_array_equal(pipeline[-1].centring("treatment_fit"), study.propensity)
        assert pipeline.predict(query_points) == pytest.approx([0, 2], abs=0.3)
