"""The families of local likelihood, and the protocol of a model that has one.

The link η is the log odds of the mean μ for the binomial, and its logarithm for the Poisson. Both
are canonical, so the variance function V(μ) is also dμ/dη.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import rel_entr

from fastsmooth._core.model import Model
from fastsmooth._core.sample import Sample
from fastsmooth._engine.likelihood import set_means
from fastsmooth._engine.problem import Rows
from fastsmooth._engine.runtime import Floats, OutFloats, is_present, run, stream_spans
from fastsmooth._io.reading import usable_in

HIGHEST_WITH_FAMILY = 2  # An interval needs one degree more.
_FIRST_LOOK = 64  # This many rows are enough to show that nearly any other y is not of 0 and 1.


class Family(NamedTuple):
    name: str
    highest: float  # y and μ are from 0 to this.

    @property
    def is_binomial(self) -> bool:
        return self.highest == 1

    def check(self, sample: Sample) -> None:
        """Refuse a y that is outside the range."""
        found = sample.checked.y
        if found.low < 0 or found.high > self.highest:
            wanted = "from 0 to 1" if self.is_binomial else "of 0 or more"
            hint = "; divide counts by their trials, and pass those as weights"
            raise ValueError(
                f"family={self.name!r} needs y {wanted}, got "
                + (f"{found.low}" if found.low < 0 else f"{found.high}{hint}")
            )
        if sample.checked.y_scale != 1:
            raise ValueError(
                f"family={self.name!r} needs the greatest y to be between 1e-90 and 1e120, "
                f"got {found.high:g}; rescale y"
            )

    def means(self, links: OutFloats) -> OutFloats:
        """Turn each η into its μ, in place."""
        run(lambda span: set_means(links[span], self.is_binomial), stream_spans(len(links)))
        return links

    def links(self, means: Floats) -> OutFloats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(means) - np.log1p(-means) if self.is_binomial else np.log(means)

    def variances(self, links: Floats) -> OutFloats:
        """Return V(μ) at each η. The binomial's is even in η, so it takes the smaller μ."""
        means = self.means(-np.abs(links) if self.is_binomial else links.copy())
        return np.multiply(means, 1 - means, out=means) if self.is_binomial else means

    def derivative(self, links: Sequence[Floats]) -> OutFloats:
        """Return μ′ from η and η′, or μ″ from those and η″. With η alone, it is used up for μ."""
        if len(links) == 1:
            return self.means(links[0])
        with np.errstate(over="ignore", invalid="ignore"):
            bend = self._skews(links[0]) * links[1] ** 2 if len(links) == 3 else 0.0
            return np.asarray(self.variances(links[0]) * (links[-1] + bend))

    def _skews(self, links: Floats) -> Any:
        """Return d ln V/dη."""
        return -np.tanh(links / 2) if self.is_binomial else 1.0

    def standard_errors(self, links: Sequence[Floats], errors: Sequence[Floats]) -> OutFloats:
        """Return those of the `derivative` by the delta method, as if η's were independent."""
        variances = self.variances(links[0])
        with np.errstate(over="ignore", invalid="ignore"):
            if len(links) == 1:
                return np.multiply(variances, errors[0], out=variances)
            skews = self._skews(links[0])
            parts = [errors[-1], skews * links[-1] * errors[0]]
            if len(links) == 3:
                third = 1 - 6 * variances if self.is_binomial else 1.0  # This is (d²V/dη²)/V.
                parts[1] += third * links[1] ** 2 * errors[0]
                parts.append(2 * skews * links[1] * errors[1])
            return np.asarray(variances * np.hypot.reduce(parts))

    def deviances(self, y: Floats, means: Floats) -> OutFloats:
        """Return twice the log-likelihood that each y of unit weight loses at its μ."""
        rest = rel_entr(1 - y, 1 - means) if self.is_binomial else means - y
        return np.asarray(2 * (rel_entr(y, means) + rest))

    def pearson(self, y: Floats, links: Floats) -> OutFloats:
        """Return (y − μ)/√V(μ). Where μ is at an end of its range, so is every y."""
        residuals = y - self.means(links.copy())
        deviations = np.sqrt(self.variances(links))
        return np.divide(residuals, deviations, out=0 * residuals, where=deviations > 0)

    def score_ends(self, means: Floats, spreads: Floats) -> tuple[OutFloats, OutFloats]:
        """Return the two m with (m − μ)² = spread·V(m), which is Wilson's interval."""
        leading, middles = 1 + spreads * self.is_binomial, means + spreads / 2
        upper = middles + np.sqrt(np.maximum(middles**2 - leading * means**2, 0))
        return means**2 / upper, np.minimum(upper / leading, self.highest)


BINOMIAL, POISSON = Family("binomial", 1.0), Family("poisson", math.inf)
FAMILIES = frozendict(normal=None, binomial=BINOMIAL, poisson=POISSON)


def has_only_zeros_and_ones(rows: Rows) -> bool:
    """Return whether that is so of the y that take part."""

    def holds_in(span: slice) -> bool:
        part = rows.part(span)
        is_other = (part.y != 0) & (part.y != 1)
        return not (is_other.any() and (is_other & usable_in(part)).any())

    return holds_in(slice(_FIRST_LOOK)) and all(run(holds_in, stream_spans(len(rows.x))))


def is_binary(sample: Sample) -> bool:
    """Return whether y has both 0 and 1, and nothing else."""
    found = sample.checked.y
    return (found.low, found.high) == (0, 1) and has_only_zeros_and_ones(sample.rows)


def deviance_of(family: Family, rows: Rows, fitted: Floats) -> float:
    usable = usable_in(rows)
    deviances = family.deviances(rows.y[usable], fitted[usable])
    return float((deviances * rows.w[usable] if is_present(rows.w) else deviances).sum())


class FamilyModel(Model):
    """A model of μ. Its noise and its intervals are those of its `on_link`, which is one of η."""

    family: Family

    @property
    @abstractmethod
    def on_link(self) -> Model: ...

    @property
    def deviance(self) -> float:
        return deviance_of(self.family, self.sample.rows, self.fitted)
