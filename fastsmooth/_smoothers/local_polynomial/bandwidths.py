"""The bandwidth as callers give it, which may be a duration, a function or one for each column."""

from typing import Any

from fastsmooth._core.sample import Sample
from fastsmooth._io.arguments import as_bandwidths, one_for_each
from fastsmooth._io.frames import open_up
from fastsmooth._smoothers.local_polynomial.varying import GivenBandwidth


class _Labelled:
    """A bandwidth that came from a pandas series, whose labels must follow the columns of x."""

    labels: list[Any]


class _LabelledFloat(_Labelled, float):
    pass


class _LabelledTuple(_Labelled, tuple[Any, ...]):
    pass


def read_h(h: Any) -> Any:
    """Return a valid bandwidth that keeps any labels. None and a function stay as they are."""
    if h is None or callable(h):
        return h
    value = as_bandwidths(h)
    labels = None if type(h) is float else open_up(h).labels
    if labels is None or labels.index is None or not isinstance(value, (float, tuple)):
        return value
    labelled = _LabelledTuple(value) if isinstance(value, tuple) else _LabelledFloat(value)
    labelled.labels = [*labels.index]
    return labelled


def measure_h(h: Any, sample: Sample) -> Any:
    """Return a float, a tuple of floats or a `GivenBandwidth`, in the measured units of x."""
    conventions = sample.conventions
    if type(h) is float and not conventions.has_times:
        return h
    if callable(h):
        return GivenBandwidth(h, sample)
    if isinstance(h, _Labelled) and sample.columns > 1 and conventions.x:
        names = [*conventions.x.names]
        if h.labels != names and not set(names).isdisjoint(h.labels):
            raise ValueError(f"h must follow the columns of x, {names}, got one for {h.labels}")
    pairs = zip(conventions.axes, one_for_each(h, sample.columns), strict=True)
    return as_bandwidths([axis.measure_length(length, "h") for axis, length in pairs])


def present_h(h: Any, sample: Sample) -> Any:
    """Return a measured bandwidth with a duration for each column that holds times."""
    if not sample.conventions.has_times:
        return h
    pairs = zip(sample.conventions.axes, one_for_each(h, sample.columns), strict=True)
    return as_bandwidths([axis.length(length) for axis, length in pairs])
