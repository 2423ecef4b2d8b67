"""The option `period`, which puts x on a circle."""
