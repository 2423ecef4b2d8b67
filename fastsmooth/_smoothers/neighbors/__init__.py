"""The mean of the k nearest rows."""
