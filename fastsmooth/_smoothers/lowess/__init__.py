"""LOWESS: a local polynomial over the nearest rows, refitted so as to ignore outliers."""
