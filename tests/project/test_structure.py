"""The rules on the package's shape that the import linter cannot express."""

import ast
import collections
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "fastsmooth"
MODULES = {
    path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}
# These belong to NamedTuple, NumPy or Numba.
FOREIGN = {"_replace", "_fields", "_asdict", "_load_overload", "_impl", "_py_func", "_getvalue"}


def imports(tree):
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    return [node for node in nodes if node.module.startswith("fastsmooth")]


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def test_no_folder_holds_over_twenty_entries():
    entries = collections.defaultdict(set)
    for path in MODULES:
        for depth, part in enumerate(path.parts):
            entries[path.parts[:depth]].add(part)
    assert 10 < max(map(len, entries.values())) <= 20


def test_the_engine_is_used_through_its_front_doors():
    outside = (tree for path, tree in MODULES.items() if path.parts[0] != "_engine")
    used = {node.module for tree in outside for node in imports(tree) if "._engine" in node.module}
    assert {module.count(".") for module in used} == {2}
    assert len(used) <= 20


def foreign_private_names(tree):
    """Return the private names that a module imports, or reads without defining them."""
    nodes = [*ast.walk(tree)]
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    defined = {getattr(node, "attr", None) or getattr(node, "id", None) for node in stored}
    defined |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    read = {node.attr for node in nodes if isinstance(node, ast.Attribute)} - defined - FOREIGN
    imported = {alias.name for node in imports(tree) for alias in node.names}
    return set(filter(is_private, read | imported))


def test_no_module_uses_anothers_private_names():
    found = {path: foreign_private_names(tree) for path, tree in MODULES.items()}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize("source", ["from fastsmooth.a import _b", "fit._b", "self._b()"])
def test_a_foreign_private_name_would_be_seen(source):
    assert foreign_private_names(ast.parse(source)) == {"_b"}
