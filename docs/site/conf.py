"""The Sphinx configuration of the manual. docs/build generates the sources and runs Sphinx."""

import re
from pathlib import Path

import rtree_stats
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

project = "rtree"
release = version = rtree_stats.__version__
extensions = [
    "breathe",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
exclude_patterns = ["files"]
default_role = "literal"
highlight_language = "none"
smartquotes = False
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"
myst_heading_anchors = 4

breathe_projects = {"rtree": str(Path(__file__).resolve().parents[2] / "build/docs/xml")}
breathe_default_project = "rtree"
breathe_domain_by_extension = {"h": "c"}
breathe_show_enumvalue_initializer = True

autodoc_mock_imports = ["matplotlib"]
autodoc_typehints = "none"
add_module_names = False

html_theme = "furo"
html_title = f"rtree {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False


def omit_inherited_parameters(
    app: Sphinx, kind: str, name: str, documented: object, options: object, lines: list[str]
) -> None:
    """Lists the keywords of an estimator only under its base class, if they are the same."""
    parameter_names = getattr(documented, "_parameter_names", None)
    if kind != "class" or parameter_names is None or "Parameters" not in lines:
        return
    for base in (rtree_stats.Forest, rtree_stats.Tree, rtree_stats.Kernel):
        is_derived = documented is not base and issubclass(documented, base)
        if is_derived and documented._option_keys == base._option_keys:
            header_end = lines.index("Parameters") + 2
            entries = re.split(r"\n(?=\S)", "\n".join(lines[header_end:]))
            own = [entry for entry in entries if entry.split(" ")[0] not in base._parameter_names]
            lines[header_end if own else header_end - 2 :] = "\n".join([*own, ""]).split("\n")


def link_api_names(app: Sphinx, doctree: nodes.document, page_name: str) -> None:
    """Links each code span that names a C symbol, a Python class or a page of the manual."""
    targets = {
        name.removeprefix("rtree_stats."): (page, anchor)
        for domain in ("c", "py")
        for name, _, kind, page, anchor, _ in app.env.get_domain(domain).get_objects()
        if kind in (("function", "type", "struct") if domain == "c" else ("class", "exception"))
    }
    targets |= {f"docs/{page}.md": (page, "") for page in app.env.found_docs}
    for literal in list(doctree.findall(nodes.literal)):
        target = targets.get(literal.astext().removeprefix("rt."))
        if target and not isinstance(literal.parent, nodes.reference | nodes.title):
            literal.replace_self(make_refnode(app.builder, page_name, *target, literal.deepcopy()))


def setup(app: Sphinx) -> None:
    # The priority runs this before napoleon converts the section "Parameters".
    app.connect("autodoc-process-docstring", omit_inherited_parameters, priority=400)
    app.connect("doctree-resolved", link_api_names)
