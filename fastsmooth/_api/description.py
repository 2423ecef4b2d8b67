"""A smoother as users describe it, and the way from that description to an estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.estimator import CurveEstimator, Parameter
from fastsmooth._core.model import Model
from fastsmooth._core.sample import Sample, TooFewRowsError
from fastsmooth._io.presentation import Query


class Recipe(NamedTuple):
    """The classes that carry out one kind of smoother."""

    estimator: type[CurveEstimator]
    fit: Any = None  # A subclass of `Fit`, if the fit shows more than others do.
    # A function that returns the `ChunkedEstimator`, if any, so that only Dask users import it.
    on_dask: Callable[[], Any] | None = None
    columns: str | None = None  # If the option of this name is a tuple, each entry gives a curve.


class Description:
    """A frozen dataclass with a field for the smoothing parameter and one for each option.

    A subclass gives its `Recipe` as a class keyword, which keeps it out of users' sight.
    """

    _recipe: ClassVar[Recipe]

    def __init_subclass__(cls, recipe: Recipe | None = None) -> None:
        if recipe is not None:
            cls._recipe = recipe


def recipe_of(smoother: Description) -> Recipe:
    return smoother._recipe


def parameter_of(smoother: Description) -> Parameter:
    return smoother._recipe.estimator.parameter


def value_of(smoother: Description) -> Any:
    """Return the smoothing parameter as it was given, or None if it is left to choose."""
    return getattr(smoother, parameter_of(smoother).name)


def required_value(smoother: Description) -> Any:
    """Return the smoothing parameter, or raise its reader's error if it was left as None."""
    parameter, value = parameter_of(smoother), value_of(smoother)
    return parameter.read(None, parameter.name) if value is None else value


def options_of(smoother: Description) -> dict[str, Any]:
    """Return every field but the smoothing parameter."""
    options = vars(smoother).copy()
    del options[parameter_of(smoother).name]
    return options


def estimator_of(smoother: Description, cache: SampleCache) -> Any:
    """Return the smoother's estimator on this sample, with the parameter left open."""
    return smoother._recipe.estimator(cache, **options_of(smoother))


def curves_of(smoother: Description) -> tuple[Any, ...]:
    """Return the names of the smoother's curves, or nothing if it gives a single one."""
    option = smoother._recipe.columns
    return names if option and isinstance(names := getattr(smoother, option), tuple) else ()


def query_for(smoother: Description, sample: Sample, at: Any) -> Query:
    """Read the caller's `at`, for a result with a column for each of the smoother's curves."""
    query = sample.query(at)
    if not (names := curves_of(smoother)):
        return query
    labels, series = query.conventions[2:]
    if series not in ((), (1,)):
        raise ValueError(
            f"a list for {smoother._recipe.columns} takes one column of y, got {series[0]}; "
            "make a call for each"
        )
    if labels:
        shown = [*names] if labels.index is not None else [*map(str, names)]
        labels = labels._replace(names=shown, is_table=True, packed_as=None)
    return query._replace(conventions=query.conventions._replace(y=labels, y_columns=(len(names),)))


def left_open[S: Description](smoother: S) -> S:
    """Return the smoother without the options that belong to its parameter's value."""
    companions = [name for name in parameter_of(smoother).companions if vars(smoother)[name]]
    return replace(smoother, **dict.fromkeys(companions)) if companions else smoother  # type: ignore[type-var]


def with_choice[S: Description](smoother: S, chosen: dict[str, Any], sample: Sample) -> S:
    """Return a copy with the chosen fields, and its parameter put back in the caller's terms."""
    parameter = parameter_of(smoother)
    value = parameter.present(chosen[parameter.name], sample)
    return replace(smoother, **chosen | {parameter.name: value})  # type: ignore[type-var]


def measured_value(smoother: Description, sample: Sample) -> Any:
    """Return the smoothing parameter in the estimator's terms, such as a duration as a float."""
    return parameter_of(smoother).measure(required_value(smoother), sample)


def has_enough_rows(smoother: Description, sample: Sample) -> bool:
    """Return whether any row takes part, and as many as the parameter needs (k, for k-NN)."""
    try:
        if value_of(smoother) is not None:
            measured_value(smoother, sample)
        return sample.n > 0
    except TooFewRowsError:
        return False


def apply_in_memory[S: Description](smoother: S, cache: SampleCache) -> tuple[S, Model]:
    """Return the smoother, with its parameter chosen if need be, and its model."""
    if value_of(smoother) is None:
        smoother = left_open(smoother)
        smoother = with_choice(smoother, estimator_of(smoother, cache).choose(), cache.sample)
    return smoother, estimator_of(smoother, cache).model(measured_value(smoother, cache.sample))
