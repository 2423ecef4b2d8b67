"""One estimator a module. Each supplies a `Smoother` and the `Model` that it makes from data."""
