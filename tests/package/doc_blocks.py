"""Usage: doc_blocks.py PREFIX PAGE...

Runs each C and Python block of the Markdown pages as a whole program, in an empty directory. C is
compiled against the library installed in PREFIX.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

BLOCK = re.compile(r"^ *```(c|python)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMPILE = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "block.c", "-o", "block"]


class Block(NamedTuple):
    location: str
    language: str
    code: str


def find_blocks(page: str) -> list[Block]:
    text = Path(page).read_text()
    blocks = []
    for match in BLOCK.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        blocks.append(Block(f"{page}:{line}", match[1], dedent(match[2])))
    return blocks


def get_link_flags(prefix: str) -> list[str]:
    pc_file = next(Path(prefix).resolve().rglob("rtree.pc"))
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", pc_file], text=True)
    return [*shlex.split(flags), "-lm", f"-Wl,-rpath,{pc_file.parents[1]}"]


def run_block(block: Block, flags: list[str]) -> bool:
    is_c = block.language == "c"
    commands = [COMPILE + flags, ["./block"]] if is_c else [[sys.executable, "block.py"]]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "block.c" if is_c else "block.py").write_text(block.code)
        for command in commands:
            result = subprocess.run(
                command, cwd=directory, check=False, capture_output=True, text=True
            )
            if result.returncode != 0:
                print(
                    f"{block.location}: exit status {result.returncode}\n",
                    result.stdout,
                    result.stderr,
                )
                return False
    return True


def main() -> int:
    os.environ["MPLBACKEND"] = "agg"
    flags = get_link_flags(sys.argv[1])
    blocks = [block for page in sys.argv[2:] for block in find_blocks(page)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(lambda block: run_block(block, flags), blocks))
    print(f"docs: {passed} passed, {len(blocks) - passed} failed")
    return 0 if blocks and passed == len(blocks) else 1


if __name__ == "__main__":
    sys.exit(main())
