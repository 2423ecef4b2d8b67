"""The boundary. What callers hold becomes float64 or a clear error, and results get labels."""
