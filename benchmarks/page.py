"""Writes figures into docs/background/performance.md."""

import os
import platform
import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "background" / "performance.md"


def row(*cells):
    return f"| {' | '.join(cells)} |"


def hardware():
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = name[1] if name else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, Linux, Python {platform.python_version()}"


def publish_block(marker, text):
    """Print the text, and put it between `<!-- marker -->` and `<!-- /marker -->`."""
    print(text)
    before, start, rest = PAGE.read_text("utf-8").partition(f"<!-- {marker} -->\n")
    end = rest.index(f"<!-- /{marker} -->")
    PAGE.write_text(f"{before}{start}\n{text}\n\n{rest[end:]}", "utf-8")


def publish_rows(command, rows):
    """Print rows of (measure, target, figure), and put them in place of the command's last ones."""
    new = [row(*cells, f"`{command}`") for cells in rows]
    print("\n".join(new))
    lines = PAGE.read_text("utf-8").splitlines()
    old = [number for number, line in enumerate(lines) if line.endswith(f"| `{command}` |")]
    lines[old[0] : old[-1] + 1] = new
    PAGE.write_text("\n".join(lines) + "\n", "utf-8")


def judged(figure, *, met):
    return figure if met else f"{figure}, **missed**"
