"""Detection of numeric and date columns that a file loader read as text.

Such a column would become one unordered level per value. It is refused and not parsed, because
1,234 and 01/02/2024 each have two readings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import Column, get_value_kind
from .errors import InvalidDataError

_CURRENCY = r"(?:[A-Z]{0,2}[$\u00a2-\u00a5\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY)"
_SIGN = r"[-+\u2212\u2013]"
_MAGNITUDE = r"(?:\d{1,3}(?:(?:,\d\d)*[,.'\u2019\s]\d{3})+|\d+|(?=[.,]\d))(?:[.,]\d*)?"
_NUMBER = re.compile(
    rf"[(']?\s*{_SIGN}?\s*{_CURRENCY}?\s*[(]?{_SIGN}?{_MAGNITUDE}(?:[eE][-+]?\d+)?"
    rf"\s*(?:%|{_CURRENCY}|-)?\)?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"(?:[0-2]?\d|3[01])"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_TIME = r"\d+:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]m)?\s*(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
_DATE_FORMS = (
    rf"{_YEAR}[-/.]\d\d?[-/.]{_DAY}",
    rf"{_DAY}[-/.]\s?{_DAY}[-/.]\s?(?:{_YEAR}|\d\d)",
    rf"(?:[a-z]+,?\s)?{_DAY}(?:st|nd|rd|th|\.)?[-\s/]?{_MONTH}[-\s/,]*(?:{_YEAR}|\d\d)",
    rf"(?:[a-z]+,?\s)?{_MONTH}[-\s](?:{_DAY}(?:st|nd|rd|th)?,?\s)?(?:{_YEAR}|\d\d)",
    rf"{_YEAR}(?:[-/](?:0[1-9]|1[0-2])|-?q[1-4]|-w\d\d)",
    r"-?\d+ days?,?",
)
_DATE = re.compile(rf"(?:{'|'.join(_DATE_FORMS)})(?:[t\s]+\+?{_TIME})?|{_TIME}", re.IGNORECASE)
_MISSING_MARKER = re.compile(
    r"|#.*|err(?:or|:\d+)?|n[./]?a\.?|<na>|nan|nat|null|none|nil|missing|\\n|-?inf|[-\u2013\u2014.?*]+",
    re.IGNORECASE,
)
_ALPHANUMERIC_CODE = re.compile(r"(?=.*\d)[A-Z\d][-A-Z\d. ]*")

# Text among numbers is an error, and not a level, if it is this rare in any column...
_MAX_ERROR_FRACTION = 0.02
# ...or this rare in a column with more distinct numbers than a rating scale has.
_MAX_ERROR_FRACTION_CONTINUOUS = 0.3
_MAX_SCALE_LEVELS = 12
# More distinct values such as "V3000" than this make the digit strings beside them codes too.
_MAX_ALPHANUMERIC_ERRORS = 3


def _count_rows(column: Column) -> NDArray[np.intp]:
    return np.bincount(column.values[~np.isnan(column.values)].astype(np.intp))


def _is_code_set(digit_texts: Sequence[str], other_texts: Sequence[str]) -> bool:
    """Checks whether strings of digits are identifiers, such as postcodes."""
    if not all(text.isdigit() for text in digit_texts):
        return False
    # A loader parses a column of digits, so one without other values was made text on purpose.
    return (
        not other_texts
        or any(len(text) > 1 and text[0] == "0" for text in digit_texts)
        or sum(bool(_ALPHANUMERIC_CODE.fullmatch(text)) for text in other_texts)
        > _MAX_ALPHANUMERIC_ERRORS
    )


def _find_offending_code(column: Column, pattern: re.Pattern[str]) -> int | None:
    """Returns the code of a level to report, if the column consists of matches of `pattern`."""
    texts: list[str] = column.levels or []
    is_match = np.array([bool(pattern.fullmatch(text.strip())) for text in texts], dtype=bool)
    if not is_match.any():
        return None
    matches = [texts[code] for code in np.flatnonzero(is_match)]
    if _is_code_set(matches, [texts[code] for code in np.flatnonzero(~is_match)]):
        return None
    is_other = ~is_match & [not _MISSING_MARKER.fullmatch(text.strip()) for text in texts]
    counts = _count_rows(column)
    is_continuous = len(matches) > _MAX_SCALE_LEVELS
    if not is_continuous and any(re.search(r"\d", texts[k]) for k in np.flatnonzero(is_other)):
        return None  # A scale with a level such as "5+".
    other_fraction = counts[is_other].sum() / counts[is_other | is_match].sum()
    if other_fraction > (_MAX_ERROR_FRACTION_CONTINUOUS if is_continuous else _MAX_ERROR_FRACTION):
        return None
    return int(np.argmin(is_match)) if not is_match.all() else find_non_numeric_level(texts)


def find_non_numeric_level(levels: Sequence[Any]) -> int:
    """Returns the index of the first level that `float` rejects, or else of the first string."""
    for code, level in enumerate(levels):
        try:
            float(level)
        except (TypeError, ValueError):
            return code
    return next((code for code, level in enumerate(levels) if isinstance(level, str)), 0)


def describe_level(column: Column, code: int) -> str:
    """Returns the level with `code` and its first row, for an error message."""
    assert column.levels is not None
    return f"{column.levels[code]!r} in row {np.argmax(column.values == code)}"


def check_text_column(name: str, column: Column) -> None:
    """Raises if the inferred levels of `column` are numbers or dates, or mix types."""
    levels = column.levels or []
    remedy = f"To use its values as levels, pass categorical=[{name!r}] or a categorical dtype."
    if not all(isinstance(level, str) for level in levels):
        kinds = list(map(get_value_kind, levels))
        if len(set(kinds)) > 1:
            kind_counts = np.bincount(kinds, weights=_count_rows(column))
            code = kinds.index(min(set(kinds), key=lambda kind: kind_counts[kind]))
            raise InvalidDataError(
                f"column {name!r} mixes types: it has {describe_level(column, code)}. {remedy}"
            )
        return
    for pattern, content in (_NUMBER, "numbers"), (_DATE, "dates or times"):
        offending_code = _find_offending_code(column, pattern)
        if offending_code is not None:
            raise InvalidDataError(
                f"column {name!r} holds {content} as text: it has "
                f"{describe_level(column, offending_code)}. Parse the column. {remedy}"
            )
