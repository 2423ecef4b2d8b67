"""Passes over Dask arrays, and the exact answers for rows that sums cannot settle."""
