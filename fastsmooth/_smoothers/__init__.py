"""One folder for each estimator. Its `public` module has the class and functions that users call."""
