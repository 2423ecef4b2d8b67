"""Tells a user which extra to install when an optional library is missing."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Add the extra's name to the error from any import in the block that finds no module."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error}; install fastsmooth with its extra, as fastsmooth[{extra}]"
        raise ModuleNotFoundError(message, name=error.name) from None
