"""Usage: c_reference.py OUTPUT_DIRECTORY

Runs Doxygen on the public header, and writes one page for each of the header's sections.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

HEADER = Path(__file__).resolve().parents[2] / "include/rtree/rtree.h"
BANNER = re.compile(r"/\* ---- (.+?) -+ \*/")
# A comment between declarations that Doxygen ignores, such as a section's introduction.
PLAIN_COMMENT = re.compile(r"^/\*(?!\*)(.*?)\*/", re.MULTILINE | re.DOTALL)
DOXYGEN_SETTINGS = """
INPUT = rtree.h
GENERATE_XML = YES
GENERATE_HTML = NO
GENERATE_LATEX = NO
XML_PROGRAMLISTING = NO
OPTIMIZE_OUTPUT_FOR_C = YES
MACRO_EXPANSION = YES
PREDEFINED = RTREE_API=
EXTRACT_ALL = YES
AUTOLINK_SUPPORT = NO
QUIET = YES
WARN_IF_INCOMPLETE_DOC = NO
WARN_AS_ERROR = FAIL_ON_WARNINGS
"""


def prepare_header(header: str) -> str:
    """Returns the input of Doxygen, which has the same line numbers as `header`."""
    # conf.py links the code spans that name a symbol or a page.
    symbol_or_page = re.compile(r"(?<![`\w])(rtree_\w+|docs/[\w-]+\.md)(?![`\w(])")
    header = re.sub(
        r"/\*.*?\*/", lambda comment: symbol_or_page.sub(r"`\1`", comment[0]), header, flags=re.S
    )
    # Sphinx takes a struct and its typedef for duplicates.
    return re.sub(r"typedef (struct \w+ \{.*?\}) \w+;", r"\1;", header, flags=re.DOTALL)


def rewrite_function_pointers(path: Path) -> None:
    """Moves the name of each callback type inside its parentheses, where Breathe expects it."""
    pattern = re.compile(r"\(\*\)(</type>\s*<definition>[^(]*)\(\*\) (\w+)(.*\s*<argsstring>)")
    path.write_text(pattern.sub(r"(*\1(* \2)\3)", path.read_text()))


def format_directive(kind: str, name: str | None) -> str:
    options = ":members:\n:undoc-members:\n" if kind == "struct" else ""
    return f"```{{doxygen{kind}}} {name}\n{options}```"


def find_declarations(xml_directory: Path) -> Iterator[tuple[int, str]]:
    """Yields the line number and the Markdown of each declaration."""
    elements = ElementTree.parse(xml_directory / "rtree_8h.xml").findall(".//memberdef")
    for path in xml_directory.glob("struct*.xml"):
        elements += ElementTree.parse(path).findall("compounddef")
    for element in elements:
        kind, line = element.attrib["kind"], int(element.findall("location")[0].attrib["line"])
        if kind == "enum":
            # The header's enumerations have no names, so only their values are listed.
            yield line, element.findtext("detaileddescription/para", "")
            for value in element.iterfind("enumvalue"):
                yield line, format_directive("enumvalue", value.findtext("name"))
        elif kind != "define":
            name = element.findtext("compoundname" if kind == "struct" else "name")
            yield line, format_directive(kind, name)


def strip_comment_markers(comment: str) -> str:
    return re.sub(r"^ \* ?", "", comment, flags=re.MULTILINE).strip()


def find_comments(header: str) -> Iterator[tuple[int, str]]:
    """Yields the line number and the Markdown of each plain comment. A banner is a heading."""
    for comment in PLAIN_COMMENT.finditer(header):
        banner = BANNER.fullmatch(comment[0])
        text = f"# {banner[1]}" if banner else strip_comment_markers(comment[1])
        yield header.count("\n", 0, comment.start()) + 1, text


def main() -> None:
    output_directory = Path(sys.argv[1])
    header = prepare_header(HEADER.read_text())
    (output_directory / "rtree.h").write_text(header)
    subprocess.run(
        ["doxygen", "-"], input=DOXYGEN_SETTINGS, text=True, cwd=output_directory, check=True
    )
    rewrite_function_pointers(output_directory / "xml/rtree_8h.xml")

    file_comment = strip_comment_markers(header[len("/** @file") : header.index("*/")])
    page = ["# C API", file_comment]
    pages = {"c-api": page}
    blocks = [*find_comments(header), *find_declarations(output_directory / "xml")]
    for _, block in sorted(blocks, key=lambda numbered_block: numbered_block[0]):
        if block.startswith("# "):
            page = pages["c-" + "-".join(re.findall(r"\w+", block.lower()))] = []
        page.append(block)
    pages["c-api"].append("```{toctree}\n:maxdepth: 1\n\n" + "\n".join([*pages][1:]) + "\n```")
    for name, page in pages.items():
        (output_directory / "source" / f"{name}.md").write_text("\n\n".join(page) + "\n")


if __name__ == "__main__":
    main()
