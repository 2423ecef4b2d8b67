"""Agreement with R's np, locfit and ksmooth on public data.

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
    os.environ.get("FASTSMOOTH_R_RESULTS", Path(__file__).parents[2] / "shared/reference")
)
QUANTITIES = {"fitted", "predict", "derivative", "leverage"}


def cases():
    if not FOLDER.is_dir():
        yield pytest.param(None, None, marks=pytest.mark.skip(reason=f"no R results in {FOLDER}"))
    for path in sorted(FOLDER.glob("*.json")):
        data = json.loads(path.read_text())
        for number, case in enumerate(data["cases"]):
            if (
                np.ndim(data["x"]) == 1
                and case["smoother"] == "LocalPolynomial"
                and case["get"] in QUANTITIES
            ):
                yield pytest.param(data, case, id=f"{path.stem}-{number}-{case['get']}")


@pytest.mark.parametrize("module", [fs, fs.reference], ids=["engine", "reference"])
@pytest.mark.parametrize(("data", "case"), list(cases()))
def test_matches_r(data, case, module):
    options = {**case["args"], "weights": case.get("weights")}
    if case["get"] == "leverage":
        value = module.leverage(data["x"], **options)
    else:
        deriv = int(case["get"] == "derivative")
        value = module.locpoly(data["x"], data["y"], deriv=deriv, at=case.get("at"), **options)
    expected = np.array(case["expect"], dtype=float)
    assert value == pytest.approx(expected, rel=0, abs=case["tolerance"] * np.abs(expected).max())
