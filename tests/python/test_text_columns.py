"""Columns that a file loader read as text."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import rtree_stats as rt

ROWS = range(60)
OUTCOME = np.arange(60.0)
LOADERS = pytest.mark.parametrize("load", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])

# Each case has the cells of a column, and the cell that the error must show.
MISREAD_COLUMNS = {
    "error cell": ([f"{row / 7:.2f}" for row in ROWS[1:]] + ["#DIV/0!"], "#DIV/0!"),
    "error cell in flags": (["0", "1", "1", "#REF!"] * 15, "#REF!"),
    "mostly missing": ([str(20 + row) if row < 9 else "?" for row in ROWS], "?"),
    "comment": ([str(20 + row) for row in ROWS[1:]] + ["see note"], "see note"),
    "thousands separator": ([f"{40 * row:,}" for row in ROWS], "1,000"),
    "decimal comma": ([f"{row},5" for row in ROWS], "0,5"),
    "currency": ([f"${row}.50" for row in ROWS], "$0.50"),
    "percent": ([f"{row}%" for row in ROWS], "0%"),
    "accounting": ([str(row) for row in ROWS[1:]] + ["(12)"], "(12)"),
    "iso date": ([f"2024-01-{1 + row % 28:02}" for row in ROWS], "2024-01-01"),
    "ambiguous date": ([f"{1 + row % 9:02}/02/2024" for row in ROWS], "01/02/2024"),
    "month name": ([f"{1 + row % 9} Mar 2024" for row in ROWS], "1 Mar 2024"),
    "timestamp": ([f"2024-01-05T10:{row:02}:00Z" for row in ROWS], "2024-01-05T10:00:00Z"),
    "time of day": ([f"10:{row:02}" for row in ROWS], "10:00"),
    "date with error": (
        [f"2024-01-{1 + row % 28:02}" for row in ROWS[1:]] + ["#VALUE!"],
        "#VALUE!",
    ),
}
CODE_COLUMNS = {
    "digits": [str(10115 + row) for row in ROWS],
    "leading zeros and unknown": [f"{1067 * row:05}" for row in ROWS[1:]] + ["unknown"],
    "zip+4": [f"10115-{row:04}" for row in ROWS],
    "british": [f"SW{row} 1AA" for row in ROWS],
    "swedish": [f"114 {row:02}" for row in ROWS],
    "diagnoses": [f"V{3000 + row}" if row < 6 else str(4000 + row) for row in ROWS],
    "capped count": ["1", "2", "3", "4+"] * 15,
    "ranges": ["18-24", "25-34", "35-44"] * 20,
    "month names": ["May", "June", "July"] * 20,
}


@LOADERS
@pytest.mark.parametrize(("cells", "offending"), MISREAD_COLUMNS.values(), ids=MISREAD_COLUMNS)
def test_misread_column_is_refused_unless_categorical(load, cells, offending):
    frame = load(io.BytesIO("\n".join(["amount", *(f'"{cell}"' for cell in cells)]).encode()))
    with pytest.raises(rt.InvalidDataError) as raised:
        rt.RegressionTree().fit(frame, OUTCOME)
    assert "'amount'" in str(raised.value)
    assert f"{offending!r} in row {cells.index(offending)}" in str(raised.value)
    tree = rt.RegressionTree(categorical="amount").fit(frame, OUTCOME)
    assert tree._model.schema.levels[0] == sorted(set(cells))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("cells", CODE_COLUMNS.values(), ids=CODE_COLUMNS)
def test_code_column_becomes_levels(frame, cells):
    tree = rt.RegressionTree().fit(frame({"code": cells}), OUTCOME)
    assert tree._model.schema.levels[0] == sorted(set(cells))


@pytest.mark.parametrize("row", [0, 299])
def test_spreadsheet_column_with_one_text_cell_is_refused(row):
    cells = np.arange(300.0).astype(object)
    cells[row] = "#N/A!"
    with pytest.raises(rt.InvalidDataError, match=f"'amount' mixes types.*'#N/A!' in row {row}"):
        rt.RegressionTree().fit(pd.DataFrame({"amount": cells}), np.arange(300))


def test_text_in_query_or_role_names_column_and_value():
    frame = pd.DataFrame({"amount": OUTCOME})
    misread = frame.astype(str)
    misread.loc[7, "amount"] = "7,0"
    with pytest.raises(rt.InvalidDataError, match=r"amount was numeric.*'7,0' in row 7"):
        rt.RegressionTree().fit(frame, OUTCOME).predict(misread)
    with pytest.raises(rt.InvalidDataError, match=r"'amount'.*'7,0' in row 7"):
        rt.RegressionTree().fit(frame, misread["amount"])
    with pytest.raises(rt.InvalidDataError, match=r"'x0'.*'7,0' in row 7"):
        rt.RegressionTree().fit(misread.to_numpy(), OUTCOME)
