"""The boundary: what callers hold becomes float64 or a clear error, and results get their labels."""
