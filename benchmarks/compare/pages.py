"""Putting figures into the docs, between the lines <!-- name --> and <!-- end -->."""

import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numba
from asv.machine import Machine
from llvmlite.binding import get_host_cpu_name
from matplotlib.figure import Figure
from tabulate import tabulate

ROOT = Path(__file__).parents[2]
PAGES = ROOT / "README.md", ROOT / "docs" / "performance.md"
_LIBRARIES = (
    "Numba",
    "NumPy",
    "SciPy",
    "r2py-kernsmooth",
    "statsmodels",
    "scikit-learn",
    "fastlowess",
)


def machine():
    processor = f"{Machine.get_defaults()['cpu']} ({get_host_cpu_name()})"
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    return (
        f"Measured on {numba.config.NUMBA_NUM_THREADS} cores, {processor}, under "
        f"{platform.system()} with Python {platform.python_version()},\n{libraries}."
    )


def number(value):
    """Three digits, or all of the whole part."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds):
    unit, size = (
        ("s", 1) if seconds > 0.9995 else ("ms", 1e-3) if seconds > 9.995e-4 else ("µs", 1e-6)
    )
    return f"{number(seconds / size)} {unit}"


def speed_up(ratio):
    """Two digits, or all of the whole part."""
    return f"{ratio:,.0f}×" if ratio >= 9.95 else f"{ratio:#.2g}×"


def table(header, rows):
    return tabulate(list(rows), header, tablefmt="github", disable_numparse=True)


class Picture(NamedTuple):
    """A block that is a plot. It is saved beside the page."""

    figure: Figure
    file: str
    description: str

    def __str__(self):
        return f"![{self.description}]({self.file})"


def are_from(machine):
    return all(machine in page.read_text("utf-8") for page in PAGES)


def write(blocks, pages=PAGES):
    """Replace each block wherever a page has one of its name."""
    texts = {page: page.read_text("utf-8") for page in pages}
    for name, block in blocks.items():
        place = re.compile(rf"<!-- {name} -->.*?<!-- end -->", re.DOTALL)
        holders = [page for page in pages if place.search(texts[page])]
        if not holders:
            raise LookupError(f"no page has a block <!-- {name} -->")
        for page in holders:
            texts[page] = f"<!-- {name} -->\n\n{block}\n\n<!-- end -->".join(
                place.split(texts[page])
            )
            if isinstance(block, Picture):
                block.figure.savefig(page.parent / block.file)
    for page, text in texts.items():
        page.write_text(text, "utf-8")
