"""The docs, the benchmarks and what importing the package costs."""
