"""Models of correlated noise, and what each does to a fit.

The noise is white noise plus an AR(1) process, the means of one over each bundle, or a moving
average. Its *figures* are tabled for Gaussian fits in order of increasing leverage, in units of a
bundle's variance. They are linear in the spectrum, so those of a mixture are the same mixture.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime.array_types import Floats

SCALES = 10  # Scale j compares means of 2^j bundles.
LENGTHS = np.tile(2.0 ** np.arange(-1, 8, 1 / 3), 3)  # Each spectrum has its correlation length,
SHARES = np.array([1, 0.98, 0.93, 0.85, 0.7, 0.5, 0.35, 0.2, 0.1])  # and one of these shares.
_DEVIATIONS = 2.0 ** np.arange(-1.5, 9, 1 / 3)  # These are the fits' bandwidths.
TABLED = len(_DEVIATIONS) + 1  # Each figure also has its limit for a leverage of 0.
# These are the figures: a bundle's leverage; its covariance with its fit from the others, over that
# leverage; the variance of that fit's error, over what it is if independent; Σ ℓ² for the whole
# fit; and the fit's variance over that. Last comes the sum of all the autocorrelations.
LEVERAGES, OPTIMISMS, ERRORS, SPREADS, INFLATIONS, LONG_RUN = range(0, 6 * TABLED, TABLED)
FIGURES_SIZE = LONG_RUN + 1
_CIRCLE = 8192  # Spectra are worked out on a circle of this many bundles.
_CONTRAST = np.array([1, -3, 3, -1]) / math.sqrt(20)


class NoiseModels(NamedTuple):
    contrasts: Floats  # This has their variances, on the axes [share, spectrum, scale].
    white: Floats  # These are the figures of white noise,
    changes: Floats  # and each spectrum's differ from them by these.


def _means(spectra: Any, gains: Any) -> Any:
    """Average each product over the circle's frequencies. The two at the ends count for half."""
    shares = np.concatenate([[1], np.full(_CIRCLE // 2 - 1, 2), [1]]) / _CIRCLE
    return np.einsum("sf,gf->sg", spectra, np.asarray(gains) * shares)


def _figures(spectra: Any, lags: Any) -> Any:
    """Return a row for each spectrum, of which the first is white."""
    kernels = np.fft.rfft(np.exp(-((lags / _DEVIATIONS[::-1, None]) ** 2) / 2)).real
    leverages = 1 / kernels[:, 0]
    whole, others = kernels * leverages[:, None], (kernels - 1) / (kernels[:, :1] - 1)
    optimisms = _means(spectra, others) / leverages
    errors, spreads = _means(spectra, (1 - others) ** 2), _means(spectra, whole**2)
    inflations, ones = spreads / spreads[0], np.ones((len(spectra), 1))
    parts = [0 * ones, ones * leverages, optimisms[:, :1], optimisms, ones, errors / errors[0]]
    parts += [0 * ones, ones * spreads[0], inflations[:, :1], inflations, spectra[:, :1]]
    return np.hstack(parts)


@functools.cache
def noise_models() -> NoiseModels:
    lags = np.minimum(np.arange(_CIRCLE), _CIRCLE - np.arange(_CIRCLE))
    rates = 1 / LENGTHS[: len(LENGTHS) // 3, None]
    decays = np.exp(-lags * rates)
    of_means = np.where(lags > 0, decays * (np.cosh(rates) - 1) / (rates + np.expm1(-rates)), 1)
    moving = np.maximum(1 - lags * rates / 2, 0)
    spectra = np.fft.rfft(np.vstack([lags == 0, decays, of_means, moving])).real
    filters = [_CONTRAST.repeat(2**j) / math.sqrt(2**j) for j in range(SCALES)]
    pure = _means(spectra[1:], [np.abs(np.fft.rfft(each, _CIRCLE)) ** 2 for each in filters])
    contrasts, figures = 1 + SHARES[:, None, None] * (pure - 1), _figures(spectra, lags)
    tables = contrasts, figures[0], figures[1:] - figures[0]
    return NoiseModels(*(read_only(table.ravel()) for table in tables))


def inflations_at(figures: Floats, spreads: Floats) -> Floats:
    """Return what dependence multiplies the variances of fits with these Σ ℓ² by."""
    return np.interp(spreads, figures[SPREADS:INFLATIONS], figures[INFLATIONS:LONG_RUN])
