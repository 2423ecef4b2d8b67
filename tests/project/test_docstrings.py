"""Every public function, class and method has a docstring in numpydoc's form."""

import inspect
import re

import pytest

import fastsmooth as fs
from fastsmooth import plotnine, seaborn, sklearn


def public_callables():
    for module in fs, fs.reference, sklearn, seaborn, plotnine:
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
    for kind in fs.LocalPolynomial, fs.LocalQuantile, fs.Fit, fs.QuantileFit, fs.Selection:
        for name, value in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_"):
                yield f"{kind.__name__}.{name}", value


CALLABLES = dict(public_callables())


@pytest.mark.parametrize("name", CALLABLES)
def test_parameters_result_and_example_are_documented(name):
    value = CALLABLES[name]
    _, *parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(value), flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert ">>>" in sections["Examples"]
    if value in (fs.Fit, fs.QuantileFit, fs.Selection):  # Users never call these.
        assert sections["Attributes"]
        return
    listed = ", ".join(re.findall(r"^([\w, ]+) : ", sections["Parameters"], flags=re.M))
    assert listed.split(", ") == [
        key for key in inspect.signature(value).parameters if key != "self"
    ]
    assert inspect.isclass(value) or sections["Returns"]
