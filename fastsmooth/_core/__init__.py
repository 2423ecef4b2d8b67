"""The sample and its cache, and what an estimator and its model must supply."""
