"""Prints docs/options.md from the option table of the shared library named as the argument."""

import ctypes
import sys

INTRODUCTION = """\
# Options

<!-- Generated from the option table in lib/options by .ci/record. -->

Set a key with `rtree_options_set_int`, `_set_double`, `_set_string` or `_set_doubles`. An integer
may be given for a real, and one number for a list. The setter refuses a value outside the range,
whose ends are included, and an unknown key, for which it names the nearest one. A value that you
set is never tuned.

Setting a key to its default does not change the model. A default of `auto` depends on the
estimator, the score or the data, and `none` means that the key is off until it is set. Passing that
word to `rtree_options_set_string` unsets the key, whatever its type.

A fit warns, by name, about each fit option that has no effect on its estimator or score. It does
not warn about the keys of summaries, so one options object can serve a fit, its predictions and its
summaries.

A key marked † may also be set in a prediction, where it overrides the value of the fit. Bindings
can read this table through `rtree_key_count` and `rtree_key_describe`."""

TITLES = {
    "all": "Every estimator",
    "forest, tree": "Forests and trees",
    "forest": "Forests",
    "tree": "Trees",
    "policy": "Policy trees",
    "kernel": "Kernel estimators",
    "": "Predictions only",
    "summary": "Summaries of a forest",
    "risk": "Error evaluation",
}
TYPES = {"int": "integer", "double": "real", "string": "text", "doubles": "list"}
WORDS = {
    "INT64_MIN to INT64_MAX": "any",
    "-DBL_MAX to DBL_MAX": "any finite",
    " to DBL_MAX": " or more",
    " to INT64_MAX": " or more",
    "INT32_MAX": "2^31 - 1",
}
FIELDS = ("name", "type", "default", "range", "scope", "help")


def read_keys(path: str) -> list[dict[str, str]]:
    library = ctypes.CDLL(path)
    library.rtree_key_count.restype = ctypes.c_int64
    describe = library.rtree_key_describe
    describe.argtypes, describe.restype = (ctypes.c_int64, ctypes.c_char_p), ctypes.c_char_p
    return [
        {field: describe(index, field.encode()).decode() for field in FIELDS}
        for index in range(library.rtree_key_count())
    ]


def format_row(key: dict[str, str]) -> str:
    allowed = key["range"]
    for constant, words in WORDS.items():
        allowed = allowed.replace(constant, words)
    mark = " †" if "prediction" in key["scope"] else ""
    cells = (f"`{key['name']}`{mark}", TYPES[key["type"]], key["default"], allowed, key["help"])
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def main() -> None:
    sections: dict[str, list[str]] = {title: [] for title in TITLES.values()}
    for key in read_keys(sys.argv[1]):
        scope = ", ".join(sorted(set(key["scope"].split(", ")) - {"prediction"}))
        sections.setdefault(TITLES.get(scope, scope.capitalize()), []).append(format_row(key))
    print(INTRODUCTION)
    for title, rows in sections.items():
        if rows:
            print(f"\n## {title}\n\n| Key | Type | Default | Range | Meaning |\n|{'---|' * 5}")
            print("\n".join(rows))


if __name__ == "__main__":
    main()
