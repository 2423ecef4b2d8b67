"""Every pair of options gives the reference's result, or the error that the docs' table shows."""

import itertools
import re
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

import fastsmooth as fs

RNG = np.random.default_rng(0)
X, W = RNG.integers(0, 4000, 90) / 100, RNG.lognormal(size=90)
Y, LABELS = RNG.poisson(3 + np.sin(X), (2, 90)).T * 1.0, np.arange(90) % 3
OPTIONS = (
    "`by`",
    "`family`",
    "`period`",
    "`side`",
    "`cluster`",
    "h(x)",
    "weights",
    "dates",
    "series",
    "Dask",
)
PLAIN = {"`by`": {"by": LABELS}, "`family`": {"family": "poisson"}, "`period`": {"period": 20}}
PLAIN |= {"`side`": {"side": "past"}, "weights": {"weights": W}}


def documented():
    """Return the table's cell for each pair."""
    page = (Path(__file__).parents[2] / "docs" / "usage.md").read_text("utf-8")
    lines = re.search(r"^\| +\| `by`.*?\n\n", page, re.M | re.S)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line)
    return {(other, row[0]): cell for row in rows for other, cell in zip(header, row, strict=True)}


def h_of_x(t):
    return 3 + np.sin(t * np.pi / 10)


def call(pair):
    x, y = X, Y if "series" in pair else Y[:, 0]
    options = {"h": h_of_x if "h(x)" in pair else 3.0}
    options |= {key: value for name in pair for key, value in PLAIN.get(name, {}).items()}
    columns = [fs.reference.loclin(x, each, **options) for each in np.atleast_2d(y.T)]
    if "dates" in pair:
        x, h = (100 * X).round().astype("M8[s]"), options["h"]
        options["h"] = (
            (lambda t: (1e11 * h(t.astype("M8[ms]").astype(float) / 1e5)).astype("m8[ns]"))
            if callable(h)
            else "300s"
        )
        options |= {"period": "2000s"} if "`period`" in pair else {}
    if "Dask" in pair:
        x, y = da.from_array(x, 40), da.from_array(y, 40)
    if "`cluster`" not in pair:
        return fs.loclin(x, y, **options), np.column_stack(columns).squeeze()
    of_fit = {name: options.pop(name) for name in ("by", "weights") if name in options}
    fit = fs.LocalPolynomial(**options).fit(x, y, cluster=np.arange(90) // 9, **of_fit)
    assert not np.allclose(fit.se(), fit.smoother.fit(x, y, **of_fit).se())
    return fit.fitted, columns[0]


@pytest.mark.parametrize("pair", [*itertools.combinations(OPTIONS, 2)], ids=" and ".join)
def test_a_pair_does_as_the_docs_say(pair):
    if documented()[pair] == "yes":
        np.testing.assert_allclose(*call(pair), 1e-7, 1e-8)
        return
    assert documented()[pair] == "no"
    with pytest.raises((TypeError, ValueError), match=r"; [a-z]|unexpected keyword argument 'by'"):
        call(pair)
