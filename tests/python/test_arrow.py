"""The Arrow interface of the C library, on the structures that pyarrow and Polars export."""

import datetime
import decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import rtree_stats as rt
from rtree_stats import _arrow, _native
from rtree_stats._native import call_checked, call_unchecked, create_handle, encode_strings, ffi

ROW_COUNT = 120


def make_table():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=ROW_COUNT)
    ticks = rng.integers(10**6, size=ROW_COUNT)
    is_null = rng.random(ROW_COUNT) < 0.1
    columns = {
        "number": pa.array(rng.normal(size=ROW_COUNT).astype(np.float32), mask=is_null),
        "flag": pa.array(codes == 1, mask=is_null[::-1].copy()),
        "price": pa.array([decimal.Decimal(int(tick)) / 4 for tick in ticks], pa.decimal128(12, 2)),
        "day": pa.array([datetime.date(2020, 1, 1 + code) for code in codes]),
        "time": pa.array(ticks, pa.timestamp("ms", "Asia/Tokyo")),
        "delay": pa.array(ticks[::-1].copy(), pa.duration("us")),
        "city": pa.array(np.array(["Oslo", "Bern", "Rome"])[codes]).dictionary_encode(),
        "y": pa.array(codes + ticks / 10**6 + rng.normal(size=ROW_COUNT) / 10),
    }
    table = pa.table(columns)
    return pa.concat_tables([table.slice(0, 37), table.slice(37, 0), table.slice(37)])


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow], ids=["pyarrow", "polars"])
def test_frame_gives_the_predictions_of_the_python_conversion(convert):
    table = make_table()
    features = table.drop_columns("y")
    expected = rt.RegressionForest().fit(features, table["y"]).predict(features)

    frame = _arrow.import_frame(convert(table))
    names = encode_strings(features.column_names)
    data = create_handle("data", "data_create_from_frame", frame, names, len(names))
    call_checked("data_set_from_frame", data, "outcome", frame, encode_strings(["y"]), 1, None)
    forest = create_handle("forest", "forest_fit", data, None)
    reordered = _arrow.import_frame(convert(table.select(table.column_names[::-1])))
    schema = call_unchecked("forest_schema", forest)
    query = create_handle("frame", "frame_encode", reordered, schema)
    actual = np.empty(ROW_COUNT)
    matrix = call_unchecked("frame_get_matrix", query)
    call_checked("forest_predict", forest, matrix, None, actual, None, ROW_COUNT)
    np.testing.assert_array_equal(actual, expected)


def test_chunks_are_borrowed():
    capsules = pa.array([1.5, None, -2], pa.float16()).__arrow_c_array__()
    schema, array = map(_arrow._get_capsule_pointer, capsules, [b"arrow_schema", b"arrow_array"])
    chunks = [ffi.cast("struct ArrowArray *", array)] * 2
    schema = ffi.cast("struct ArrowSchema *", schema)
    frame = create_handle("frame", "frame_import_arrow", schema, chunks, 2)
    values = _native.copy_matrix(call_unchecked("frame_get_matrix", frame))
    np.testing.assert_array_equal(values[:, 0], [1.5, np.nan, -2] * 2)


def test_polars_null_column_is_missing():
    frame = _arrow.import_frame(pl.DataFrame({"x": [None, None]}))
    assert np.isnan(_native.copy_matrix(call_unchecked("frame_get_matrix", frame))).all()


def test_nested_column_is_refused_by_name():
    with pytest.raises(rt.UnsupportedError, match=r'column "x" has the Arrow format "\+l"'):
        _arrow.import_frame(pa.table({"x": [[1], [2]]}))
