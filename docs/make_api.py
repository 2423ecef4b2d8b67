"""Write api.md from the docstrings. A test fails if it is out of date."""

import inspect
import re
from pathlib import Path

import fastsmooth as fs
from fastsmooth import sklearn

PAGE = Path(__file__).with_name("api.md")


def _markdown(docstring):
    text = re.sub(r"^(\w+)\n-{3,}\n", r"**\1**\n\n", docstring, flags=re.M)
    text = re.sub(r"^>>> .*(\n.+)*", r"```python\n\g<0>\n\n```", text, flags=re.M)
    entry = r"^([\w, ]+)((?:\n    .+)+)"  # a name, and its indented description
    return re.sub(entry, lambda m: f"- `{m[1]}`: {' '.join(m[2].split())}", text, flags=re.M)


def _signature(value):
    if not callable(value):
        return ""
    given = inspect.signature(value).parameters.values()
    plain = [own.replace(annotation=own.empty) for own in given if own.name != "self"]
    return str(inspect.Signature(plain))


def _entries(name, value, level):
    is_made_by_others = value in (fs.Fit, fs.Selection)
    yield f"{'#' * level} `{name}{'' if is_made_by_others else _signature(value)}`"
    yield _markdown(inspect.getdoc(value))
    if is_made_by_others:
        yield from _members(name, value, level + 1)


def _members(name, kind, level):
    for member, value in vars(kind).items():
        if not member.startswith("_"):
            yield from _entries(f"{name}.{member}", value, level)


def _blocks():
    public = {name: getattr(fs, name) for name in fs.__all__}
    yield "# API reference"
    yield "`python docs/make_api.py` writes this page from the docstrings."
    for title, is_listed in ("Functions", inspect.isfunction), ("Classes", inspect.isclass):
        yield f"## {title}"
        for name, value in public.items():
            yield from _entries(name, value, 3) if is_listed(value) else ()
    yield "## What every smoother has"
    yield from _members("smoother", fs.LocalPolynomial.__base__, 3)
    yield "## What some fits add"
    for smoother in fs.Regressogram, fs.Spline:
        yield from _members(f"{smoother.__name__}().fit(…)", smoother._fit_type, 3)
    for module in sklearn, fs.kernels, fs.reference:
        yield from _entries(module.__name__, module, 2)
        for name in module.__all__:
            value = getattr(module, name)
            yield from (
                _entries(name, value, 3) if callable(value) and hasattr(value, "__name__") else ()
            )


def page():
    return "\n\n".join(_blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
