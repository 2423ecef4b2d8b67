"""Choosing how much to smooth."""
