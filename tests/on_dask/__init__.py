"""Dask arrays, in this process and on a cluster."""
