"""Labels, level order and column kinds are stored in the model, and appear in its results."""

import datetime

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rtree_stats as rt
from numpy.testing import assert_array_equal
from pytest import approx
from rtree_stats import plots

SIZES = ["small", "medium", "large", "huge"]


@pytest.mark.parametrize(
    "classes", [["1", "5"], [1, 5], [0, 1], [False, True], [-1, 2**60 + 1]], ids=str
)
def test_loaded_classifier_restores_classes_with_their_type(classes):
    x, y = [[0], [1]] * 20, classes * 20
    for model in rt.ClassificationTree(), rt.ProbabilityForest(trees=4), rt.KernelClassifier():
        actual = type(model).load(model.fit(x, y).to_bytes()).predict(x[:2]).tolist()
        assert repr(actual) == repr(classes)


def test_contrast_names_appear_in_tables_plots_and_exports(study, query_points):
    treatment = np.where(study.w, "email", "control")
    forest = rt.CausalForest(trees=50).fit(study.x, study.y, treatment=treatment)
    assert rt.CausalForest.load(forest.to_bytes()).output_names() == ["email - control"]
    assert forest.average_effect().rows == ["email - control"]
    assert forest.overlap().rows == ["control", "email"]
    assert forest.partial_dependence(0, [0.5]).columns == ["x0", "email - control"]
    assert plots.estimate(forest, query_points).get_ylabel() == "email - control"
    tree = rt.CausalTree().fit(study.x, study.y, treatment=treatment)
    assert "email - control" in tree.export("json")
    assert plots.tree(tree).get_title() == "email - control, with 95% intervals"
    plt.close("all")


def test_output_names_use_outcome_column_names(study):
    outcomes = pd.DataFrame({"visits": study.y, "cost": -study.y})
    forest = rt.MultiArmForest(trees=4)
    forest.fit(study.x, outcomes, treatment=np.where(study.w, "b", "a"), treatment_fit=0.5)
    assert forest.output_names() == ["visits: b - a", "cost: b - a"]


@pytest.mark.parametrize(
    "make_frame",
    [
        lambda sizes: pd.DataFrame({"size": pd.Categorical(sizes, SIZES, ordered=True)}),
        lambda sizes: pl.DataFrame({"size": sizes}, schema={"size": pl.Enum(SIZES)}),
        lambda sizes: pa.table({"size": pa.array(pd.Categorical(sizes, SIZES, ordered=True))}),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_ordered_levels_keep_their_order(make_frame):
    # "huge" does not occur in training, and only its rank relates it to "large".
    frame, y = make_frame(["small"] * 40 + ["medium", "large"] * 10), [0] * 40 + [0, 1] * 10
    tree = rt.RegressionTree.load(rt.RegressionTree().fit(frame, y).to_bytes())
    assert tree.predict(pd.DataFrame({"size": SIZES})) == approx([0, 0, 1, 1])
    assert "size ≤ medium" in [text.get_text() for text in plots.tree(tree).texts]
    assert np.isnan(rt.RegressionTree(categorical="size").fit(frame, y).nodes()[0, "threshold"])
    with pytest.warns(rt.RtreeWarning, match="not seen in training"):
        assert np.isnan(tree._encode_query(pd.DataFrame({"size": ["tiny"]}))).all()
    plt.close("all")


@pytest.fixture
def dated():
    index = np.arange(200)
    frame = pd.DataFrame({"region": np.resize(["north", "south"], 200)})
    frame["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(index, unit="D")
    frame["wait"] = pd.to_timedelta(index % 7, unit="h")
    return frame, (index >= 100) + 2.0 * (index % 2)


def test_partial_dependence_shows_level_names_and_dates(dated):
    forest = rt.RegressionForest(trees=20, stages=1).fit(*dated)
    assert forest.partial_dependence("region")["region"].tolist() == ["north", "south"]
    grid = [["north", datetime.date(2020, 2, 1)], ["south", np.datetime64("2020-06-01")]]
    table = forest.partial_dependence(["region", "joined"], grid)
    assert table["mean"] == approx([0, 3], abs=0.2)
    assert_array_equal(table.to_pandas()["joined"], pd.to_datetime(["2020-02-01", "2020-06-01"]))
    assert repr(table).splitlines()[2].split()[-3:-1] == ["south", "2020-06-01"]
    assert forest.partial_dependence("wait")["wait"].max() == np.timedelta64(6, "h")


def test_plots_show_dates(dated):
    forest = rt.RegressionForest(trees=100, stages=1).fit(*dated)
    profile = dated[0].assign(region="north", wait=pd.Timedelta(0))
    assert_array_equal(
        plots.estimate(forest, profile, "joined").lines[0].get_xdata(), profile.joined
    )
    ax = plots.weights(forest, profile[:1], ["joined", "wait"])
    ax.figure.canvas.draw()
    assert "Mar" in [label.get_text() for label in ax.get_xticklabels()]
    texts = [text.get_text() for text in plots.tree(rt.RegressionTree().fit(*dated)).texts]
    assert any(text.startswith("joined ≤ 2020-04-09") for text in texts)
    plt.close("all")


def test_query_rejects_temporal_values_of_another_kind(dated):
    frame, y = dated
    tree = rt.RegressionTree.load(rt.RegressionTree().fit(frame.assign(age=y), y).to_bytes())
    with pytest.raises(rt.InvalidDataError, match="age was numeric in training, but has a date"):
        tree.predict(frame.assign(age=frame.joined))
    with pytest.raises(
        rt.InvalidDataError, match="wait was a duration in training, but has a date"
    ):
        tree.predict(frame.assign(age=y, wait=frame.joined))


def test_error_messages_name_the_column():
    frame = pd.DataFrame({"age": np.arange(40.0), "income": [1.0, np.inf] * 20})
    for model in rt.RegressionTree(), rt.RegressionForest(), rt.KernelRegression():
        with pytest.raises(rt.InvalidDataError, match="income"):
            model.fit(frame, frame.age)
