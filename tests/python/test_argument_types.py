"""A wrong argument type raises an error that names the argument."""

import inspect

import numpy as np
import polars as pl
import pytest
import rtree_stats as rt
from conftest import simulate_study
from rtree_stats import plots, risk


def list_checked_parameters():
    """Yields each public function with each of its parameters that is not data."""
    classes = [value for value in vars(rt).values() if inspect.isclass(value)]
    functions = {
        getattr(member, "__func__", member)
        for owner in classes
        for name, member in inspect.getmembers(owner, inspect.isroutine)
        if owner is not rt.Prediction and (name == "__init__" or not name.startswith("_"))
    }
    functions |= {
        member
        for module in (rt.series, risk, plots)
        for name, member in inspect.getmembers(module, inspect.isfunction)
        if member.__module__ == module.__name__ and not name.startswith("_")
    }
    for function in functions:
        if (getattr(function, "__module__", None) or "").startswith("rtree_stats"):
            for name, parameter in inspect.signature(function).parameters.items():
                annotation = parameter.annotation
                if isinstance(annotation, str) and not annotation.startswith(("Any", "ArrayLike")):
                    yield function, name


def test_every_annotated_parameter_rejects_arbitrary_object():
    parameters = list(list_checked_parameters())
    assert len(parameters) > 50
    for function, name in parameters:
        with pytest.raises(rt.ArgumentTypeError, match=f"{name} must be"):
            function(**{name: object()})


@pytest.fixture(scope="module")
def forest():
    study = simulate_study(300)
    return rt.CausalForest(trees=40).fit(study.x, study.y, treatment=study.w)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda forest: forest.average_effect("treated"), "intervals must be bool"),
        (lambda forest: forest.average_effect(output=-1), "output must be an index below 1"),
        (lambda forest: forest.average_effect(population=1), "population"),
        (lambda forest: forest.average_effect(subset="a"), "subset must be an array"),
        (lambda forest: forest.predict([[0, 0, 0]], [0.1, 0.9]), "return_std must be bool"),
        (lambda forest: forest.predict([[0, 0, 0]], client="localhost"), "client must be Client"),
        (lambda forest: forest.predict(pl.LazyFrame({"a": [1]})), "X is a lazy frame"),
        (lambda forest: forest.extend(True), "trees must be int"),
        (lambda forest: forest.tree(2**64), "index must be int"),
        (lambda forest: forest.merge([1]), "others must contain forests"),
        (lambda forest: forest.centring("propensity"), "role must be Literal"),
        (lambda forest: forest.linear_projection([True, False, True]), "no column True"),
        (lambda forest: forest.group_effects("x0"), "groups must be an array"),
        (lambda forest: forest.load(forest.to_bytes(), labels=[0, 1]), "labels requires classes"),
        (lambda _: risk.ise([[1, 0, 1]], ["a"]), "predictions must be numeric"),
    ],
)
def test_method_rejects_wrong_argument(forest, operation, message):
    with pytest.raises(rt.RtreeError, match=message):
        operation(forest)


@pytest.mark.parametrize(
    "parameters",
    [
        {"trees": True},
        {"trees": "many"},
        {"trees": [10]},
        {"trees": np.timedelta64(10, "s")},
        {"honesty": "no"},
        {"threads": [1]},
        {"sample_fraction": True},
        {"column_weights": ["1", "1", "1"]},
        {"column_weights": {"x0": 1}},
        {"estimand": 1},
        {"progress": "no"},
        {"categorical": True},
    ],
    ids=str,
)
def test_fit_rejects_wrong_parameter_type(step, parameters):
    with pytest.raises(rt.RtreeError, match=next(iter(parameters))):
        rt.RegressionForest(**parameters).fit(*step)
