"""Usage: collect_pages.py SOURCE_DIRECTORY

Copies the manual's pages into one directory for Sphinx. The README becomes the home page.
"""

import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELATIVE_LINK = re.compile(r"(?<=\]\()(?![a-z]+:|#)[^)#\s]+")
# The pages outside docs/, and their names in the site.
OUTSIDE_PAGES = {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
    ROOT / "examples/data/README.md": "example-data.md",
}


def copy_link_target(target: Path, source_directory: Path) -> str:
    """Returns the path of `target` in the site. A file that is not a page is copied there."""
    if target in OUTSIDE_PAGES:
        return OUTSIDE_PAGES[target]
    if target.parent == ROOT / "docs" and target.suffix == ".md":
        return target.name
    copy = Path("files", target.relative_to(ROOT))
    (source_directory / copy).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(target, source_directory / copy)
    return copy.as_posix()


def copy_page(page: Path, source_directory: Path) -> None:
    def rewrite_link(match: re.Match[str]) -> str:
        return copy_link_target((page.parent / match[0]).resolve(), source_directory)

    # Odd parts are fenced code blocks and code spans, in which "](" is not a link.
    parts = re.split(r"(^ *```.*?^ *```$|`[^`\n]*`)", page.read_text(), flags=re.M | re.S)
    parts[::2] = [RELATIVE_LINK.sub(rewrite_link, part) for part in parts[::2]]
    (source_directory / OUTSIDE_PAGES.get(page, page.name)).write_text("".join(parts))


def main() -> None:
    source_directory = Path(sys.argv[1])
    source_directory.mkdir(parents=True)
    for page in [*OUTSIDE_PAGES, *ROOT.glob("docs/*.md")]:
        copy_page(page, source_directory)
    with (source_directory / "index.md").open("a") as index:
        index.write("\n" + (ROOT / "docs/site/navigation.md").read_text())


if __name__ == "__main__":
    main()
