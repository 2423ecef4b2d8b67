"""Agreement with R, and with a published LOWESS table, on public data.

The data keeps its own licence, so it is not part of this repository. The tests read it from the
folder that FASTSMOOTH_R_RESULTS names, or else from shared/reference beside the checkout.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import fastsmooth as fs

FOLDER = Path(
    os.environ.get("FASTSMOOTH_R_RESULTS", Path(__file__).parents[3] / "shared/reference")
)


def cases():
    if not FOLDER.is_dir():
        yield pytest.param(None, None, marks=pytest.mark.skip(reason=f"no R results in {FOLDER}"))
    for path in sorted(FOLDER.glob("*.json")):
        data = json.loads(path.read_text())
        for number, case in enumerate(data["cases"]):
            yield pytest.param(data, case, id=f"{path.stem}-{number}-{case['get']}")


def by_engine(kind, x, y, get, options, at, weights):
    smoother = getattr(fs, kind)(**options)
    if get.startswith("best"):
        return smoother.select(x, y, criterion=get.split()[1], weights=weights).best
    fit = smoother.fit(x, y, weights=weights)
    if get in ("predict", "derivative"):
        return fit.predict(at, deriv=int(get == "derivative"))
    return fit.se(at, variance="constant") if get == "constant se" else getattr(fit, get)


def by_reference(kind, x, y, get, options, at, weights):
    if kind != "LocalPolynomial":
        name = "knn" if kind == "NearestNeighbors" else kind.lower()
        return getattr(fs.reference, name)(x, y, at=at, weights=weights, **options)
    if get == "leverage":
        return fs.reference.leverage(x, weights=weights, **options)
    if get == "loocv":
        return fs.reference.loocv(x, y, weights=weights, **options)
    deriv = int(get == "derivative")
    return fs.reference.locpoly(x, y, deriv=deriv, at=at, weights=weights, **options)


@pytest.mark.parametrize(("data", "case"), list(cases()))
def test_matches_r(data, case):
    expected = np.array(case["expect"], dtype=float)
    allowed = case["tolerance"] * np.abs(expected).max()
    asked = data["x"], data["y"], case["get"], case["args"], case.get("at"), case.get("weights")
    kind = case["smoother"]
    assert by_engine(kind, *asked) == pytest.approx(expected, rel=0, abs=allowed)
    if case["get"] in ("fitted", "predict") or (
        kind == "LocalPolynomial" and case["get"] in ("derivative", "leverage", "loocv")
    ):
        assert by_reference(kind, *asked) == pytest.approx(expected, rel=0, abs=allowed)
