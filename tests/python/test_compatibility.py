"""Estimators that release 1.0.0 pickled. Never regenerate data/release_1_0.pickle."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

RELEASE_PICKLE = Path(__file__).parent / "data" / "release_1_0.pickle"


@pytest.fixture
def release():
    return pickle.loads(RELEASE_PICKLE.read_bytes())


@pytest.fixture
def training_frame():
    """The features of the pickled models. Release 1.0 stored day, price and month as levels."""
    index = np.arange(60)
    sizes = ["small", "medium", "large"]
    return pd.DataFrame(
        {
            "x": index / 60,
            "region": np.array(["n", "s", "w"])[index % 3],
            "day": [datetime.date(2020, 1, 1 + row % 4) for row in range(60)],
            "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(index, unit="D"),
            "price": np.array(["1,200", "950", "#N/A", "2,400.5", "80"])[index % 5],
            "month": pd.period_range("2020-01", periods=2, freq="M")[index // 30],
            "size": pd.Categorical.from_codes(index // 7 % 3, sizes, ordered=True),
        }
    )


@pytest.mark.parametrize("name", ["tree", "classifier", "causal", "arms", "kernel"])
def test_release_pickle_reproduces_predictions(release, training_frame, name):
    model = release["models"][name]
    actual = model.predict(training_frame[list(model.feature_names_in_)])
    if name == "classifier":
        assert actual.tolist() == release["expected"][name]
    else:
        assert_allclose(actual, release["expected"][name], rtol=1e-12)


def test_release_pickle_reads_datetime64_arrays_as_ticks(release, training_frame):
    days = training_frame[["time"]].to_numpy().astype("datetime64[D]")
    model = release["models"]["ticks"]
    for restored in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(restored.predict(days), release["expected"]["ticks"])


def test_release_model_accepts_its_training_data(release, training_frame):
    forest = release["models"]["causal"]
    roles = {name: role.values for name, role in forest._data.roles.items()}
    loaded = type(forest).load(forest.to_bytes())
    loaded.attach(training_frame, roles.pop("outcome"), **roles)
    assert_allclose(
        loaded.weights(training_frame).toarray(), forest.weights(training_frame).toarray()
    )


def test_release_date_levels_match_other_representations(release, training_frame):
    query = training_frame.astype({"day": "datetime64[ns]"})
    assert_allclose(release["models"]["tree"].predict(query), release["expected"]["tree"])


@pytest.mark.filterwarnings("ignore:3 of 60 rows")
def test_release_pickle_restores_training_data_and_labels(release):
    actual = release["models"]["causal"].average_effect()[0, "estimate"]
    assert actual == pytest.approx(release["expected"]["average_effect"][0][0], abs=0.01)
    assert release["models"]["arms"].output_names() == ["b - a", "c - a"]


def test_release_pickle_gains_new_parameters(release):
    parameters = clone(release["models"]["classifier"]).get_params()
    assert (parameters["min_leaf"], parameters["class_weight"]) == (1, None)
