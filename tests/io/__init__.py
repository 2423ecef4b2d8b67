"""Containers, dates and missing values, on the way in and on the way back."""
