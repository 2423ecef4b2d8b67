"""Choosing the smoothing parameter of any estimator."""
