"""Telling a user which extra to install."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """For the imports of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error}; install fastsmooth with its extra, as fastsmooth[{extra}]"
        raise ModuleNotFoundError(message, name=error.name) from None
