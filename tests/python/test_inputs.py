import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import rtree_stats as rt
from numpy.testing import assert_array_equal

FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "single": lambda x: x.astype(np.float32),
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
}


def make_forest(**options):
    return rt.RegressionForest(trees=20, stages=1, **options)


@pytest.fixture
def mixed():
    rng = np.random.default_rng(2)
    columns = {
        "colour": rng.choice(["red", "green", "blue", None], 400).tolist(),
        "flag": rng.choice([True, False, None], 400).tolist(),
        "count": rng.choice([1, 2, 3, None], 400).tolist(),
    }
    y = [
        4 * (colour == "green") + 2 * (flag is None) + (count == 3)
        for colour, flag, count in zip(*columns.values(), strict=True)
    ]
    return columns, np.array(y, dtype=float)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_strided_arrays_are_read_without_copy(step, layout):
    x, y = step[0].astype(np.float32).astype(float), step[1]
    model = make_forest().fit(view := layout(x), y)
    assert model._data.x is view
    assert_array_equal(model.predict(view), make_forest().fit(x, y).predict(x))
    large_matrix = layout(np.tile(x, (40, 1)))
    tracemalloc.start()
    estimates = model.predict(large_matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < estimates.nbytes + large_matrix.nbytes / 4


def test_unsupported_array_layouts_are_converted(step):
    x, y = np.round(100 * step[0]), step[1]
    packed = np.zeros(x.shape, dtype=[("pad", "i1"), ("value", "f8")])
    packed["value"] = x
    expected = make_forest().fit(x, y).predict(x)
    for other in packed["value"], x.astype(">f8"), x.astype(int), x.astype(object), x.tolist():
        assert_array_equal(make_forest().fit(other, y).predict(other), expected)


def test_masked_entries_are_missing_values(step):
    x, y = step
    masked = np.ma.masked_greater(x, 0.9)
    filled = masked.filled(np.nan)
    assert_array_equal(
        make_forest().fit(masked, y).predict(masked), make_forest().fit(filled, y).predict(filled)
    )
    with pytest.raises(rt.InvalidDataError, match="outcome in row"):
        make_forest().fit(x, np.ma.masked_greater(y, 2))


def test_nullable_columns_are_equal_across_frame_libraries(mixed):
    columns, y = mixed
    nullable = {"colour": "string", "flag": "boolean", "count": "Int64"}
    frames = [
        pd.DataFrame(columns),
        pd.DataFrame(columns).astype(nullable),
        pd.DataFrame(columns).astype({"colour": "category"}),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"colour": pl.Categorical}),
        pl.DataFrame(columns).cast({"colour": pl.Enum(["unused", "red", "green", "blue"])}),
    ]
    for training in frames:
        model = rt.RegressionTree(prune="none", min_leaf=1, min_split=2).fit(training, y)
        for query in frames:
            assert model.predict(query) == pytest.approx(y)


@FRAMES
def test_levels_match_by_label_and_unseen_level_warns(frame):
    model = rt.RegressionTree().fit(frame({"c": ["a", "b", "b", "c"] * 20}), [1, 2, 2, 3] * 20)
    assert model.predict(frame({"c": ["c"]})) == pytest.approx([3])
    with pytest.warns(rt.RtreeWarning, match=r"c has levels not seen in training: \['z'\]"):
        assert model.predict(frame({"c": ["z"]})) == pytest.approx([2])


@pytest.mark.parametrize("series", [pd.Series, pl.Series, pd.Categorical])
def test_classifier_accepts_text_series(series):
    tree = rt.ClassificationTree().fit([[0], [1]] * 20, series(["no", "yes"] * 20))
    assert list(tree.predict([[1], [0]])) == ["yes", "no"]


def test_categorical_parameter_applies_to_arrays():
    x = np.array([[10], [20], [30]] * 20)
    model = rt.RegressionTree(categorical=[0]).fit(x, [0, 5, 0] * 20)
    assert model.n_leaves_ == 2
    assert model.predict([[20.0], [30.0]]) == pytest.approx([5, 0])


@FRAMES
def test_predict_rejects_mismatched_columns(step, frame):
    x, y = step
    table = frame(dict(zip("abc", x.T, strict=True)))
    model = make_forest().fit(table, y)
    for fitted in model, rt.RegressionForest.load(model.to_bytes()):
        assert list(fitted.feature_names_in_) == ["a", "b", "c"]
        with pytest.raises(rt.InvalidDataError, match="same order"):
            fitted.predict(table[["b", "a", "c"]])
        with pytest.raises(rt.InvalidDataError, match="now missing:\n- c"):
            fitted.predict(table[["a", "b"]])
        with pytest.raises(rt.InvalidDataError, match="b was numeric in training"):
            fitted.predict(frame({"a": [1.0], "b": ["text"], "c": [1.0]}))
    with pytest.warns(rt.RtreeWarning, match="does not have valid feature names"):
        assert_array_equal(model.predict(x), model.predict(table))


def test_predict_rejects_permuted_integer_columns(step):
    table = pd.DataFrame(step[0])
    with pytest.raises(rt.InvalidDataError, match="out of order"):
        make_forest().fit(table, step[1]).predict(table[[1, 0, 2]])


def test_dates_are_independent_of_resolution():
    days = [datetime.datetime(2020, 1, day) for day in range(1, 31)]
    y = np.arange(30) // 15
    model = rt.RegressionTree().fit(pd.DataFrame({"t": days}).astype("datetime64[ns]"), y)
    for query in pd.DataFrame({"t": days}).astype("datetime64[s]"), pl.DataFrame({"t": days}):
        assert model.predict(query) == pytest.approx(y)


def test_cluster_accepts_text_and_large_integers(step):
    numbers = np.arange(500) % 50
    expected = make_forest().fit(*step, cluster=numbers).predict_oob()
    for labels in numbers + 2**62, [f"{n:02}" for n in numbers], pl.Series(numbers):
        assert_array_equal(make_forest().fit(*step, cluster=labels).predict_oob(), expected)


def test_column_options_accept_names(step):
    table = pd.DataFrame(step[0], columns=["a", "b", "c"])
    assert make_forest(linear_columns=["c"]).fit(table, step[1]).options_["linear_columns"] == [2]
    with pytest.raises(rt.InvalidOptionError, match="no column 'd'"):
        make_forest(linear_columns="d").fit(table, step[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [np.nan] + [0] * 499}, "outcome in row 0"),
        ({"y": pd.Series([1, None] * 250, dtype="Int64")}, "outcome in row 1"),
        ({"y": ["a"] * 500}, "outcome must be numeric"),
        ({"y": [0] * 499}, "499 rows"),
        ({"sample_weight": [1] * 499 + [-1]}, "weight in row 499"),
        ({"cluster": ["a"] * 499 + [None]}, "cluster in row 499"),
        ({"treatment": [0, 1] * 250}, "does not accept the role 'treatment'"),
        ({"X": pd.DataFrame(np.zeros((500, 2)), columns=["a", "a"])}, "duplicate column names"),
        ({"X": pd.DataFrame({"c": pd.Categorical([1, "1"] * 250)})}, "have equal names"),
        ({"X": pd.DataFrame({"c": ["a\0b", "a\0c"] * 250})}, "NUL"),
        ({"clutser": [0] * 500}, "clutser"),
    ],
)
def test_invalid_data_error_names_cause(step, change, message):
    with pytest.raises(ValueError, match=message):
        make_forest().fit(**{"X": step[0], "y": step[1], **change})


def test_predict_oob_rejects_modified_training_data(step):
    model = make_forest().fit(*step)
    step[0][0, 0] += 1
    with pytest.raises(rt.InvalidDataError, match="training data"):
        model.predict_oob()


def test_count_duplicates_counts_copied_rows(step):
    x, y = (values[np.r_[:500, :30]] for values in step)
    assert make_forest().count_duplicates(x, y) == 30
    assert make_forest(duplicates="independent").count_duplicates(x, y) == 0
