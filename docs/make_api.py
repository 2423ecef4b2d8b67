"""Write api.md from the numpydoc docstrings. A test fails if it is out of date."""

import inspect
import re
from itertools import groupby
from pathlib import Path

import fastsmooth as fs
from fastsmooth import plotnine, seaborn, sklearn
from fastsmooth._api.description import recipe_of
from fastsmooth._api.smoother import Smoother

PAGE = Path(__file__).with_name("api.md")

_INTRODUCTION = """\
# API reference

`python docs/make_api.py` writes this page from the docstrings. Its examples assume:

```python
>>> import numpy as np, fastsmooth as fs

```"""
_RESULTS = fs.Fit, fs.QuantileFit, fs.Selection
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.M)
_ENTRY = re.compile(r"^(\S.*)((?:\n    .+)*)", re.M)  # `name : type`, and its indented description
_ASSUMED_IMPORT = re.compile(r"^>>> import (numpy as np, )?fastsmooth as fs\n", re.M)
_EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.M)


def _prose(text):
    """Return the text with its examples fenced. The blank line ends a doctest's output."""
    return _EXAMPLE.sub(r"```python\n\g<0>\n\n```", _ASSUMED_IMPORT.sub("", text)).strip()


def _term(head):
    """Format `name : type`, or a lone type. The signature shows what is optional."""
    name, _, kind = head.removesuffix(", optional").rpartition(" : ")
    return f"`{name}` ({kind})" if name else kind


def _bullets(section):
    """Yield a line for each entry. Neighbours with the same description share one."""
    entries = _ENTRY.findall(section)
    for text, alike in groupby(entries, lambda entry: " ".join(entry[1].split())):
        yield f"{', '.join(_term(head) for head, _ in alike)}: {text}"


def _markdown(docstring, is_brief):
    """Yield a docstring's blocks or, if it `is_brief`, only the text before its sections."""
    opening, *rest = _HEADING.split(docstring)
    yield _prose(opening)
    for title, section in () if is_brief else zip(rest[::2], rest[1::2], strict=True):
        if title in ("Examples", "Notes"):
            yield _prose(section)
        elif title in ("Parameters", "Attributes"):
            yield "\n".join(f"- {line}" for line in _bullets(section))
        else:
            yield f"**{title}** {' '.join(_bullets(section))}"


def _signature(function):
    given = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(plain))


def _entry(name, value, depth, is_brief=False):
    is_called = callable(value) and value not in _RESULTS
    yield f"{'#' * depth} `{name}{_signature(value) if is_called else ''}`"
    yield from _markdown(inspect.getdoc(value), is_brief)


def _members(name, kind, depth):
    """Yield a table of a class's public properties, and an entry for each public method."""
    public = {key: value for key, value in vars(kind).items() if not key.startswith("_")}
    rows = [
        f"| `{key}` | {inspect.getdoc(value)} |"
        for key, value in public.items()
        if not callable(value)
    ]
    if rows:
        yield "\n".join([f"| `{name}` has | |", "|---|---|", *rows])
    for key, value in public.items():
        if callable(value):
            yield from _entry(f"{name}.{key}", value, depth)


def _module(module, is_brief):
    yield from _entry(module.__name__, module, 2)
    for name in module.__all__:
        if inspect.isfunction(value := getattr(module, name)) or inspect.isclass(value):
            yield from _entry(name, value, 3, is_brief)


def _blocks():
    public = {name: getattr(fs, name) for name in fs.__all__}
    yield _INTRODUCTION
    yield "## Functions"
    for name, value in public.items():
        if inspect.isfunction(value):
            yield from _entry(name, value, 3)
    yield "## Smoothers"
    for name, value in public.items():
        if inspect.isclass(value) and issubclass(value, Smoother):
            yield from _entry(name, value, 3)
            if fit_class := recipe_of(value()).fit:
                yield from _members(f"{name}().fit(…)", fit_class, 4)
    yield from _entry("LocalQuantile", fs.LocalQuantile, 3)
    yield from _entry("LocalQuantile.fit", fs.LocalQuantile.fit, 4)
    yield "## What every linear smoother has"
    yield from _members("smoother", Smoother, 3)
    yield "## Results"
    for kind in _RESULTS:
        yield from _entry(kind.__name__, kind, 3)
        yield from _members(kind.__name__, kind, 4)
    # The regressors and the references repeat the parameters above, so their entries are brief.
    yield from _module(sklearn, is_brief=True)
    for method in sklearn.SplineRegressor.fit, sklearn.SplineRegressor.predict:
        yield from _entry(f"regressor.{method.__name__}", method, 3)
    yield from _module(seaborn, is_brief=False)
    yield from _module(plotnine, is_brief=False)
    yield from _module(fs.kernels, is_brief=False)
    yield from _module(fs.reference, is_brief=True)


def page():
    return "\n\n".join(_blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
