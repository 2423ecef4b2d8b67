"""Local likelihood for the binomial and the Poisson, by Newton's method on each point's window."""

from fastsmooth._engine.likelihood.blocks import Likelihood, likelihood_of
from fastsmooth._engine.likelihood.fits import LINK_LIMIT, fit_likelihood
from fastsmooth._engine.likelihood.links import set_means

__all__ = ["LINK_LIMIT", "Likelihood", "fit_likelihood", "likelihood_of", "set_means"]
