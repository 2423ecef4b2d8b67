"""Passes over Dask arrays, and exact answers for the rows that merged sums leave in doubt."""
