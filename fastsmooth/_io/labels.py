"""Labels that put rows into groups: those of `by`, and folds or clusters.

Rows are numbered by the place of their label among the distinct labels in order. A row whose label
is missing gets −1.
"""

import enum
import reprlib
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals.stable.v2 as nw
lazy import pandas

from fastsmooth._engine.runtime import Flags, Indices
from fastsmooth._io.arrays import as_array
from fastsmooth._io.frames import Labels, as_chunked, refuse_lazy, with_none_for_missing

_FEW_VALUES = 4  # Counting is ten times as quick as sorting, up to this many values for each row.
_RUN = 4  # If equal labels come in runs this long on average, only the first of each is looked up.


class Numbered(NamedTuple):
    """The rows' numbers, and the label of each number in each of the columns that gave them."""

    numbers: Indices
    labels: list[Any]
    names: list[Any]
    index: Any = None  # This is the index of a pandas column.

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.labels[0])

    def as_columns(self, like: Labels) -> Labels:
        """Return the labels of a frame of that library, with a column for each group."""
        if like.index is None:
            names: Any = [", ".join(map(str, each)) for each in zip(*self.labels, strict=True)]
        elif len(self.labels) == 1:
            names = pandas.Index(self.labels[0], name=self.names[0], tupleize_cols=False)
        else:
            names = pandas.MultiIndex.from_arrays(self.labels, names=self.names)
        return like._replace(names=names, is_table=True, packed_as=None)


def _of_objects(listed: list[Any], name: str) -> tuple[Indices, Any]:
    try:
        distinct = with_none_for_missing(np.fromiter(dict.fromkeys(listed), object))
        known = [label for label in distinct if label is not None and label == label]
        known.sort(key=lambda label: label.value if isinstance(label, enum.Enum) else label)
    except TypeError:
        raise TypeError(f"{name} must hold labels of one kind, such as text or numbers") from None
    places = {label: k for k, label in enumerate(known)}
    numbers = np.fromiter((places.get(label, -1) for label in listed), np.int64, len(listed))
    return numbers, np.fromiter(known, object, len(known))


def _of_array(labels: Any, name: str) -> tuple[Indices, Any]:
    """Return the numbers, and the distinct labels in order."""
    kind = labels.dtype.kind
    if np.ma.isMaskedArray(labels):
        numbers, is_known = np.full(len(labels), -1), ~np.ma.getmaskarray(labels)
        numbers[is_known], distinct = _of_array(labels.data[is_known], name)
        return numbers, distinct
    if kind == "O" or not len(labels):
        return _of_objects(labels.tolist(), name)
    if kind in "iu" and int(labels.max()) - int(low := labels.min()) < _FEW_VALUES * len(labels):
        offsets = np.subtract(labels, low, dtype=np.int64, casting="unsafe")
        is_used = np.bincount(offsets) > 0
        numbers = offsets if is_used.all() else (is_used.cumsum() - 1)[offsets]
        return numbers, np.flatnonzero(is_used).astype(labels.dtype) + low
    is_first = np.append(True, ~(labels[1:] == labels[:-1]))  # NaN among text is never unequal.
    if np.count_nonzero(is_first) * _RUN < len(labels):
        numbers, distinct = _of_array(labels[is_first], name)
        return numbers.repeat(np.diff(np.flatnonzero(is_first), append=len(labels))), distinct
    if kind in "UST":
        return _of_objects(labels.tolist(), name)
    distinct, numbers = np.unique(labels, return_inverse=True)
    known = np.count_nonzero(distinct == distinct)  # NaN and NaT come last.
    return np.where(numbers < known, numbers, -1), distinct[:known]


def _of_series(series: Any, name: str) -> tuple[Indices, Any]:
    """Number a Narwhals series. Its own library looks text up far sooner than Python would."""
    if series.dtype.is_nested():
        raise TypeError(f"{name} must hold one label in each row, got the type {series.dtype}")
    is_whole = series.dtype.is_integer() and not series.null_count()
    if is_whole or series.dtype.is_float() or series.dtype in (nw.Datetime, nw.Duration):
        return _of_array(series.to_numpy(), name)
    if series.dtype == nw.Categorical:
        series = series.cast(nw.String)
    if not len(distinct := series.drop_nulls().unique().sort().to_list()):
        return np.full(len(series), -1), []
    numbers = series.replace_strict(
        distinct, range(len(distinct)), default=-1, return_dtype=nw.Int64
    )
    return numbers.fill_null(-1).to_numpy().copy(), distinct


def _of_column(given: Any, n: int, name: str, hint: str = "") -> Numbered:
    refuse_lazy(given)
    given = as_array(given, name) if isinstance(given, range) else given
    # A list is read as objects, or NumPy would turn a NaN among text into the label "nan".
    given = np.fromiter(given, object) if isinstance(given, (list, tuple)) else given
    if not isinstance(given, np.ndarray) and not hasattr(given, "factorize"):
        given = nw.from_native(as_chunked(given), series_only=True, pass_through=True)
        given = given if isinstance(given, nw.Series) else np.asanyarray(given)
    if given.shape not in ((n,), (n, 1)):
        shown = reprlib.repr(given.tolist() if isinstance(given, np.ndarray) else given)
        raise ValueError(
            f"{name} must have a label for each of the {n} rows of x, got {shown}{hint}"
        )
    if isinstance(given, np.ndarray):
        numbers, distinct = _of_array(given.reshape(-1), name)
    elif isinstance(given, nw.Series):
        numbers, distinct = _of_series(given, name)
    else:
        numbers, distinct = pandas.factorize(given, sort=True)
    index = getattr(given, "index", None)
    return Numbered(numbers, [distinct], [getattr(given, "name", None)], index)


def _columns_in(given: Any, n: int) -> list[Any]:
    """Split a frame, a table, or a list of columns or of rows. Anything else is one column."""
    if isinstance(given, (list, tuple)):
        if not len(given) or not (isinstance(given[0], tuple) or np.ndim(given[0]) == 1):
            return [given]
        if len(given) != n or (len(given[0]) == n and not isinstance(given[0], tuple)):
            return [*given]
        lengths = {len(row) if isinstance(row, (tuple, list)) else None for row in given}
        return [*zip(*given, strict=True)] if lengths == {len(given[0])} else [given]
    if isinstance(given, np.ndarray):
        return [*given.T] if given.ndim == 2 and given.shape[1] else [given]
    if nw.dependencies.is_pandas_dataframe(given):
        return [column for _, column in given.items()] or [given]
    if nw.dependencies.is_into_dataframe(given):
        return [column.to_native() for column in nw.from_native(given).iter_columns()] or [given]
    return [given]


def read_groups(given: Any, n: int, name: str, hint: str = "") -> Numbered:
    """Number the rows by one column of labels, or by each combination of several."""
    found, *others = (_of_column(column, n, name, hint) for column in _columns_in(given, n))
    for other in others:
        if (
            found.index is not None
            and other.index is not None
            and not found.index.equals(other.index)
        ):
            raise ValueError(f"the columns of {name} must have the same index, got different ones")
        is_missing = (found.numbers < 0) | (other.numbers < 0)
        pairs = np.ma.masked_array(found.numbers * other.count + other.numbers, is_missing)
        numbers, distinct = _of_array(pairs, name)
        places = np.divmod(distinct.astype(np.int64), max(other.count, 1))
        labels = [_taken(each, places[0]) for each in found.labels]
        labels.append(_taken(other.labels[0], places[1]))
        index = other.index if found.index is None else found.index
        found = Numbered(numbers, labels, found.names + other.names, index)
    return found


def _taken(labels: Any, places: Indices) -> Any:
    return [labels[k] for k in places.tolist()] if isinstance(labels, list) else labels[places]


def read_labels(given: Any, n: int, usable: Flags | None, name: str, hint: str = "") -> Indices:
    """Return a number from 0 for each row's label. Rows that take no part need none, and get 0."""
    found = read_groups(given, n, name, hint)
    rows = slice(None) if usable is None else usable
    if found.numbers[rows].min() < 0:
        raise ValueError(
            f"{name} must have a label for every row that takes part, got a missing one"
        )
    numbers = np.zeros(n, np.int64)
    numbers[rows], used = _of_array(found.numbers[rows], name)
    if len(used) < 2:
        [only] = np.asarray(_taken(found.labels[0], used)).tolist()
        raise ValueError(f"{name} must hold at least two labels, got only {only!r}")
    return numbers
