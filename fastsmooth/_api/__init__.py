"""What users hold, whatever the estimator: a smoother, a fit and a selection."""
