"""The Gaussian in one column, for rows in any order, in memory or in chunks.

The rows are condensed, the fit is solved on what that leaves, and the points are looked up.
"""
