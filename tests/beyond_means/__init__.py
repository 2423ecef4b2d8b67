"""Rates, counts and quantiles."""
