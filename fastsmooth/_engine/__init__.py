"""The compiled engine. It sees only contiguous float64; docs/architecture.md has the map."""
