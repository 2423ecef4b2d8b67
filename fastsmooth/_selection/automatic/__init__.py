"""The automatic fit in one column: its bundles, their noise, and the bandwidth along x."""
