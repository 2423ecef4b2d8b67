"""The least-squares cubic spline."""
