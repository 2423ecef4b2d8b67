"""Labels that put rows into groups, such as folds or clusters."""

import reprlib
from typing import Any

import numpy as np

from fastsmooth._engine.runtime import Flags, Indices
from fastsmooth._io.arrays import as_array
from fastsmooth._io.frames import with_none_for_missing


def _numbered(labels: Any, name: str) -> tuple[Any, Any]:
    """Return the distinct labels in order, and the place of each label among them."""
    if labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < 4 * len(labels):
        is_used = np.bincount(labels) > 0  # Counting is ten times as quick as sorting.
        return np.flatnonzero(is_used), (is_used.cumsum() - 1)[labels]
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)
    listed = labels.tolist()
    try:
        distinct = [*set(listed)]
        if any(label is None for label in with_none_for_missing(np.fromiter(distinct, object))):
            return np.array([np.nan]), None
        places = {label: k for k, label in enumerate(sorted(distinct))}
    except TypeError:
        raise TypeError(f"{name} must hold labels of one kind, such as text or numbers") from None
    return np.fromiter(places, object), np.fromiter(map(places.get, listed), np.int64)


def read_labels(given: Any, n: int, usable: Flags | None, name: str, hint: str = "") -> Indices:
    """Return a number from 0 for each row's label. Rows that take no part need none, and get 0."""
    given = as_array(given, name) if isinstance(given, range) else given
    # A list is read as objects, or NumPy would turn a NaN among text into the label "nan".
    is_list = isinstance(given, (list, tuple))
    labels = np.ma.asanyarray(np.fromiter(given, object) if is_list else given)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"{name} must have a label for each of the {n} rows of x, "
            f"got {reprlib.repr(given)}{hint}"
        )
    rows = slice(None) if usable is None else usable
    labels = labels.reshape(-1)[rows]
    distinct, places = _numbered(labels.data, name)
    if np.ma.is_masked(labels) or np.any(distinct != distinct):
        raise ValueError(
            f"{name} must have a label for every row that takes part, got a missing one"
        )
    if len(distinct) < 2:
        raise ValueError(f"{name} must hold at least two labels, got only {distinct.item(0)!r}")
    numbers = np.zeros(n, np.int64)
    numbers[rows] = places
    return numbers
