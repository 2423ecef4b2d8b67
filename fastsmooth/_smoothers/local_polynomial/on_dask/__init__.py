"""The Gaussian local polynomial on Dask arrays."""
