"""Every representation of a date, time, period or duration converts to the same seconds."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rtree_stats as rt
from numpy.testing import assert_array_equal
from pytest import approx

DAY = 86400.0
DAY_NUMBERS = [18262 + 3 * row for row in range(40)]
DATES = [datetime.date(1970, 1, 1) + datetime.timedelta(day) for day in DAY_NUMBERS] + [None]
DATE_SECONDS = DAY * np.array([*DAY_NUMBERS, np.nan])
TIMESTAMPS = pd.Series(pd.to_datetime(DATES))
MINUTES = [datetime.timedelta(minutes=7 * row) for row in range(40)] + [None]
TIMES = [(datetime.datetime.min + minutes).time() for minutes in MINUTES[:-1]] + [None]
DURATION_SECONDS = np.append(420.0 * np.arange(40), np.nan)
OUTCOME = np.arange(41.0)

DATE_COLUMNS = {
    "list of dates": DATES,
    "list of timestamps": TIMESTAMPS.tolist(),
    "list of datetime64": list(np.array(DATES, dtype="M8[ns]")),
    "numpy days": np.array(DATES, dtype="M8[D]"),
    "numpy nanoseconds": np.array(DATES, dtype="M8[ns]"),
    "pandas objects": pd.Series(DATES),
    "pandas seconds": TIMESTAMPS.astype("M8[s]"),
    "pandas time zone": TIMESTAMPS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "pandas aware objects": TIMESTAMPS.dt.tz_localize("UTC").dt.tz_convert("EST").astype(object),
    "pandas periods": TIMESTAMPS.dt.to_period("D"),
    "pandas date32": pd.Series(DATES, dtype="date32[pyarrow]"),
    "pandas date64": pd.Series(DATES, dtype="date64[pyarrow]"),
    "pandas arrow timestamps": TIMESTAMPS.astype("timestamp[ms][pyarrow]"),
    "polars dates": pl.Series(DATES),
    "polars time zone": pl.Series(DATES).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone("EST"),
    "arrow dates": pa.array(DATES),
    "arrow chunks": pa.chunked_array([DATES[:9], DATES[9:]]).cast(pa.timestamp("s", "Asia/Tokyo")),
}
DURATION_COLUMNS = {
    "list of timedeltas": MINUTES,
    "list of times": TIMES,
    "numpy minutes": np.array(MINUTES, dtype="m8[m]"),
    "numpy objects": np.array(list(np.array(MINUTES, dtype="m8[ns]")), dtype=object),
    "pandas timedeltas": pd.Series(MINUTES),
    "pandas arrow durations": pd.Series(MINUTES, dtype="duration[s][pyarrow]"),
    "pandas times": pd.Series(TIMES),
    "pandas arrow times": pd.Series(TIMES, dtype="time64[us][pyarrow]"),
    "polars durations": pl.Series(MINUTES),
    "polars times": pl.Series(TIMES),
    "arrow times": pa.array(TIMES),
}
CASES = {name: (column, DATE_SECONDS) for name, column in DATE_COLUMNS.items()}
CASES |= {name: (column, DURATION_SECONDS) for name, column in DURATION_COLUMNS.items()}


def to_features(column):
    if isinstance(column, pd.Series | pl.Series):
        return column.to_frame("t")
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"t": column})
    return [[value] for value in column] if isinstance(column, list) else column[:, None]


def make_full_tree(**options):
    return rt.RegressionTree(prune="none", min_leaf=1, **options)


@pytest.mark.parametrize(("column", "expected"), CASES.values(), ids=CASES)
def test_temporal_feature_converts_to_seconds(column, expected):
    forest = rt.RegressionForest(trees=2, stages=1).fit(to_features(column), OUTCOME)
    assert_array_equal(forest._data.x[:, 0], expected)
    assert_array_equal(forest._encode_query(to_features(column))[:, 0], expected)


@pytest.mark.parametrize(("column", "expected"), CASES.values(), ids=CASES)
def test_temporal_outcome_converts_to_seconds(column, expected):
    x = OUTCOME[:40, None]
    assert make_full_tree().fit(x, column[:40]).predict(x) == approx(expected[:40], rel=1e-12)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("column", DATE_COLUMNS.values(), ids=DATE_COLUMNS)
def test_categorical_dates_match_in_every_representation(column):
    tree = make_full_tree(categorical="t").fit(TIMESTAMPS.to_frame("t"), OUTCOME)
    assert_array_equal(tree._encode_query(to_features(column))[:, 0], [*range(40), np.nan])


def test_temporal_options_and_cuts_convert_to_seconds():
    x, durations = OUTCOME[:40, None], pd.Series(MINUTES[:40])
    forest = rt.SurvivalForest(trees=4).fit(x, durations, event=np.ones(40))
    expected = forest.predict(x, times=3600)
    for times in np.timedelta64(1, "h"), [datetime.timedelta(hours=1)], pd.to_timedelta(["1h"]):
        assert_array_equal(forest.predict(x, times=times), expected)
    kernel = rt.KernelRegression(bandwidth=pd.Timedelta(days=2)).fit(x * DAY, x[:, 0])
    assert kernel.bandwidths_.tolist() == [2 * DAY]
    grid = rt.RegressionTree().fit_grid(TIMESTAMPS.to_frame("t"), OUTCOME, [[0, DATES[5]]])
    assert grid.nodes()[0, "threshold"] == DATE_SECONDS[5]


def test_causal_survival_horizon_accepts_duration(study):
    durations = pd.to_timedelta(np.exp(study.y), unit="D")
    forest = rt.CausalSurvivalForest(trees=20, horizon=np.timedelta64(2, "D"))
    forest.fit(study.x, durations, treatment=study.w, event=np.ones(1000), treatment_fit=0.5)
    assert forest.options_["horizon"] == 2 * DAY
