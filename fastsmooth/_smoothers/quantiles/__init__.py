"""Local linear quantile regression."""
