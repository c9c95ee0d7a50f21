"""Usage: python_reference.py SOURCE_DIRECTORY

Writes one autodoc page for each public module of rtree_stats.
"""

import inspect
import sys
from collections import defaultdict
from pathlib import Path

import rtree_stats

TITLES = {
    "forest": "Forests",
    "effects": "Treatment effects",
    "policies": "Policies",
    "panels": "Panels",
    "tree": "Trees",
    "kernel": "Kernel estimators",
    "table": "Tables",
    "score": "Custom scores",
    "series": "Time series",
    "errors": "Errors and warnings",
}
SUBMODULE_TITLES = {"risk": "Error evaluation", "plots": "Plots"}
INTRODUCTION = """\
# Python API

These pages are generated from the docstrings of `rtree_stats`. [Using Python](python.md) describes
the data formats and the conventions. A class lists the parameters and methods that it adds to its
base class, so those that all forests share are under `Forest`.
"""
EXPORTS = {name: getattr(rtree_stats, name) for name in rtree_stats.__all__}


def find_exported_base(cls: type) -> type | None:
    return next((base for base in cls.__mro__[1:] if base in EXPORTS.values()), None)


def count_exported_bases(exported: object) -> int:
    base = find_exported_base(exported) if inspect.isclass(exported) else None
    return 1 + count_exported_bases(base) if base else 0


def list_own_members(cls: type) -> list[str]:
    """Returns the public members that the package defines for `cls`, but not for its base."""
    base = find_exported_base(cls)
    names = {
        name
        for owner in cls.__mro__
        if owner.__module__.startswith("rtree_stats.") and not (base and issubclass(base, owner))
        for name in [*vars(owner), *inspect.get_annotations(owner)]
    }
    # The constructor's keywords are listed as parameters, and scikit-learn generates set_*_request.
    names -= set(getattr(cls, "_parameter_names", ()))
    return sorted(name for name in names if not name.startswith("_") and "_request" not in name)


def format_member_directive(cls: type, name: str) -> str:
    member = getattr(cls, name, None)
    if isinstance(member, property):
        return f".. autoproperty:: {name}"
    return f".. automethod:: {name}" if callable(member) else f".. attribute:: {name}"


def format_directive(name: str) -> str:
    exported = EXPORTS[name]
    if not inspect.isclass(exported):
        return f".. autofunction:: {name}\n"
    signature = "(**parameters)" if hasattr(exported, "_parameter_names") else ""
    lines = [format_member_directive(exported, member) for member in list_own_members(exported)]
    if base := find_exported_base(exported):
        lines.insert(0, f"Inherits the members of :class:`{base.__name__}`.\n")
    return f".. autoclass:: {name}{signature}\n\n" + "".join(f"   {line}\n" for line in lines)


def main() -> None:
    names_by_module = defaultdict(list)
    for name, exported in EXPORTS.items():
        if inspect.isclass(exported) or inspect.isfunction(exported):
            module = exported.__module__.rpartition(".")[2]
            # A private module has no page of its own.
            names_by_module["table" if module.startswith("_") else module].append(name)

    pages = {}
    for module in {**TITLES, **names_by_module}:
        names = sorted(
            names_by_module[module], key=lambda name: count_exported_bases(EXPORTS[name])
        )
        title = TITLES.get(module, module.capitalize())
        directives = [".. currentmodule:: rtree_stats\n", *map(format_directive, names)]
        pages[f"python-{module}"] = title, "\n".join(directives)
    for module, title in SUBMODULE_TITLES.items():
        directive = f".. automodule:: rtree_stats.{module}\n   :members:\n   :undoc-members:\n"
        pages[f"python-{module}"] = title, directive

    source_directory = Path(sys.argv[1])
    for name, (title, body) in pages.items():
        (source_directory / f"{name}.rst").write_text(f"{title}\n{'=' * len(title)}\n\n{body}")
    (source_directory / "python-api.md").write_text(
        INTRODUCTION + "\n```{toctree}\n:maxdepth: 1\n\n" + "\n".join(pages) + "\n```\n"
    )


if __name__ == "__main__":
    main()
