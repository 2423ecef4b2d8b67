"""Fits, plots and many series, as users meet them."""
