"""The mean of y in bins of x."""
