"""Standard errors and intervals, for any model."""
