"""Keeping compiled code on disk. A cache that is damaged or cannot be written only costs time."""

import contextlib
import functools
import re
import zlib
from collections.abc import Callable
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

_ENGINE = "fastsmooth._engine"
# An entry is module.function_KEY-line.py315.nbi, and beside it a numbered .nbc for each processor.
_ENTRY = re.compile(r"\w+\.\w+_(?P<key>[0-9a-f]{8})-\d+\.py\d+[a-z]*\.(nbi|\d+\.nbc)")


def _checksum(folder: Traversable, checksum: int) -> int:
    """Continue a CRC over the modules in a folder, which may lie in a zip file."""
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.endswith((".py", ".pyc")):
            checksum = zlib.crc32(path.read_bytes(), checksum)
        elif path.name != "__pycache__" and path.is_dir():
            checksum = _checksum(path, checksum)
    return checksum


# Numba watches only a function's own file, but compiles into it the functions that it calls. The
# key is taken on import, so it is that of the code in memory even if an upgrade follows.
_KEY = f"{_checksum(resources.files(_ENGINE), zlib.crc32(numba.__version__.encode())):08x}"


@functools.cache
def _remove_stale_entries(folder: Path) -> None:
    """Each folder of source has a cache folder of its own, so these entries are the engine's."""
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
        """Unlike Numba's own, this saves the fifth of a second that the compiler takes to start."""
        try:
            return self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            _remove_stale_entries(Path(self.cache_path))
        with contextlib.suppress(Exception):  # The disk is full, or a damaged index is read-only.
            super().save_overload(signature, result)
