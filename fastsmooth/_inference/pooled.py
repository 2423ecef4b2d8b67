"""The noise of `variance="auto"`, which is the automatic fit's whatever the smoother."""

import math

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model
from fastsmooth._core.noise import Noise
from fastsmooth._engine.arrays import intervals_to, slots_for
from fastsmooth._engine.automatic import inflations_at
from fastsmooth._engine.means import look_up
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, OutFloats, is_present, run, stream_spans
from fastsmooth._selection.automatic.pilot import pilot_of


def _deviations(cache: SampleCache, variances: Floats) -> Floats:
    """Return a standard deviation for each row, such that each bundle's mean has its variance.

    Noise that a bundle's rows share is thereby spread over them, as their ℓ are in proportion.
    """
    sample, pilot = cache.sample, pilot_of(cache)
    bundles, precise, (x, _, w) = pilot.bundles, pilot.precise, sample.rows
    intervals = intervals_to(np.append(bundles.highs, math.inf), slots_for(len(bundles), len(x)))

    def at_rows(of_bundles: Floats) -> OutFloats:
        values, out = np.append(of_bundles, 0.0), np.empty(len(x))
        run(lambda span: look_up(values, intervals, x[span], out[span]), stream_spans(len(x)))
        return out

    unit = bundles.y_unit / sample.checked.y_scale
    surveyed = variances / bundles.concentrations
    if not (precise and is_present(w)):
        return at_rows(np.sqrt(surveyed) * unit)
    weights = bundles.means.w * (bundles.w_unit / sample.weight_scale)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        of_rows = at_rows((1 - precise) * surveyed) + at_rows(precise * variances * weights) / w
        return np.asarray(np.sqrt(of_rows) * unit)


def pooled_noise(model: Model, is_curve: bool) -> Noise:
    """Return independent noise that gives this model's curve the variance that the real noise does.

    Dependence raises that variance the more, the more bundles the curve averages there. So does
    noise that all the bundles share, which no averaging lessens and no derivative feels.
    """
    cache, pilot = model.noise_cache, pilot_of(model.noise_cache)
    bundles, variances = pilot.bundles, pilot.settled.noise
    noise = Noise(model.cache, _deviations(cache, variances))
    shared, dependence = pilot.shared_noise if is_curve else 0.0, pilot.evidence.dependence
    if not ((shared or is_present(dependence)) and noise.greatest):
        return noise
    errors = model.linear.standard_errors(read_only(bundles.lows), 0, noise)
    del noise
    spreads = (
        errors * (cache.sample.checked.y_scale / bundles.y_unit)
    ) ** 2 / pilot.settled.variances
    spreads = np.nan_to_num(spreads)
    inflations = inflations_at(dependence, spreads) if is_present(dependence) else 1.0
    inflations = inflations + shared / np.where(spreads > 0, spreads, 1)
    return Noise(model.cache, _deviations(cache, variances * inflations))
