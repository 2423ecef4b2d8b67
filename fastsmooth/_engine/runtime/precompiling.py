"""Filling the disk cache with all of the engine, on every core."""

import functools
import importlib
import pkgutil
from concurrent.futures import ProcessPoolExecutor

from fastsmooth._engine.runtime.compiling import EntryFunction
from fastsmooth._engine.runtime.meters import Meter, progress
from fastsmooth._engine.runtime.pool import process_threads

_ENGINE = "fastsmooth._engine"


@functools.cache
def entry_functions() -> dict[str, EntryFunction]:
    """Return every function that Python calls, by its dotted name from the engine down."""
    modules = pkgutil.walk_packages(importlib.import_module(_ENGINE).__path__, _ENGINE + ".")
    return {
        member.name.removeprefix(_ENGINE + "."): member
        for module in modules
        for member in vars(importlib.import_module(module.name)).values()
        if isinstance(member, EntryFunction)
    }


def _fill_cache(name: str) -> bool:
    with progress(False):
        return entry_functions()[name].fill_cache()


def compile_all() -> bool:
    """Return whether the cache now holds every function. The compiler needs a process a core."""
    names = [*entry_functions()]
    with ProcessPoolExecutor(process_threads()) as pool, Meter("compiling", len(names)) as meter:
        return all([*map(meter.counting(bool), pool.map(_fill_cache, names))])
