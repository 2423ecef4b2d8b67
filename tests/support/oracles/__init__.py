"""Each estimator by its definition, in arithmetic of 120 digits or more."""
