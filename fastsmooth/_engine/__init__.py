"""The compiled engine. It sees only contiguous float64, and int64 counts of time.

docs/architecture.md has the map.
"""
