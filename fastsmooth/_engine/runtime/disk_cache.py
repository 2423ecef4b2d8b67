"""Keeping compiled code on disk. A cache that is damaged or cannot be written only costs time."""

import contextlib
import functools
import re
import zlib
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

_ENGINE = resources.files("fastsmooth._engine")
# An entry is module.function_KEY-line.py315.nbi, and beside it a numbered .nbc for each processor.
_ENTRY = re.compile(r"\w+\.\w+_(?P<key>[0-9a-f]{8})-\d+\.py\d+[a-z]*\.(nbi|\d+\.nbc)")


def _walk(folder: Traversable) -> Iterator[Traversable]:
    """Yield a folder, which may lie in a zip file, and all below it outside `__pycache__`."""
    yield folder
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if not path.is_dir():
            yield path
        elif path.name != "__pycache__":
            yield from _walk(path)


def _checksum() -> int:
    """The CRC of Numba's version and of all the engine's modules."""
    checksum = zlib.crc32(numba.__version__.encode())
    for path in _walk(_ENGINE):
        if path.name.endswith((".py", ".pyc")):
            checksum = zlib.crc32(path.read_bytes(), checksum)
    return checksum


# Numba watches only a function's own file, but compiles into it the functions that it calls. The
# key is taken on import, so it is that of the code in memory even if an upgrade follows.
_KEY = f"{_checksum():08x}"


@functools.cache
def _remove_stale_entries(folder: Path) -> None:
    """Delete the entries in one cache folder that were compiled from other source."""
    for path in folder.iterdir():
        if (entry := _ENTRY.fullmatch(path.name)) and entry["key"] != _KEY:
            path.unlink(missing_ok=True)


class DiskCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache for one function, with entries that are named after all the engine's source."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # Numba's own key does not say whether the code checks its indices.
        variant = "_checked" if numba.config.BOUNDSCHECK else ""
        function.__qualname__ = f"{function.__name__}{variant}_{_KEY}"
        super().__init__(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load an entry without starting the compiler, which would take a fifth of a second."""
        try:
            return self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Save an entry, and delete the stale entries of the whole engine."""
        for folder in self._engine_cache_folders():
            with contextlib.suppress(OSError):  # The folder may be missing or read-only.
                _remove_stale_entries(folder)
        with contextlib.suppress(Exception):  # The disk is full, or a damaged index is read-only.
            super().save_overload(signature, result)

    def _engine_cache_folders(self) -> Iterator[Path]:
        """Ask Numba where it would cache a module in each of the engine's folders.

        Numba gives each folder of source a cache folder of its own, named after its full path. So
        these hold no entries of another package, or of another installation.
        """
        locator = type(self._impl.locator)
        for folder in _walk(_ENGINE):
            if folder.is_dir():
                yield Path(locator(self._py_func, str(folder / "__init__.py")).get_cache_path())
