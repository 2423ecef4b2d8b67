"""One folder for each estimator. Its `public` module has what users call."""
