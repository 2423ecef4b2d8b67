"""Pictures of fits and searches. Only this folder imports matplotlib."""

from fastsmooth._io.extras import needs_extra

with needs_extra("plot"):
    import matplotlib  # noqa: F401
