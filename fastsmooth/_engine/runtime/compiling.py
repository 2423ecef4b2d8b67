"""How the engine's functions are compiled: on first use, once, for their annotated types."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, cast, get_args, get_origin

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from fastsmooth._engine.runtime.disk_cache import DiskCache

_SCALARS = {float: types.float64, complex: types.complex128, int: types.int64, bool: types.boolean}

_OPTIONS = {
    "error_model": "numpy",  # 1/0 is inf, not an exception.
    "fastmath": {"contract"},  # a·b + c may be fused, but NaN and the order of sums are kept.
    "no_cfunc_wrapper": True,
    "_nrt": False,  # Compiled code never allocates, so arrays need no reference counts.
}


def _numba_type(hint: Any) -> Any:
    """The Numba type for an annotation: an array or vector, a scalar, or a NamedTuple of those."""
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    if hint in _SCALARS:
        return _SCALARS[hint]
    fields = [_numba_type(field) for field in inspect.get_annotations(hint).values()]
    return types.BaseTuple.from_types(fields, hint)


@contextlib.contextmanager
def _compiler() -> Iterator[None]:
    """Compile even under NUMBA_DISABLE_JIT, as the engine's vectors have no form in Python."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


class _Lazy:
    """A function that is compiled, or loaded from the cache, when it is first needed."""

    def __init__(self, function: Callable[..., Any], cache: bool, **options: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self._cache, self._options = function, cache, options

    @functools.cached_property
    def dispatcher(self) -> Any:
        hints = inspect.get_annotations(self._function)
        del hints["return"]
        with _compiler():
            dispatcher = numba.njit(**_OPTIONS, **self._options)(self._function)
            if self._cache:
                with contextlib.suppress(RuntimeError, ValueError):  # Numba found no folder for it.
                    dispatcher._cache = DiskCache(self._function)
            dispatcher.compile(tuple(map(_numba_type, hints.values())))
        dispatcher.disable_compile()
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this attribute when it meets the function inside another."""
        return types.Dispatcher(self.dispatcher)

    def __call__(self, *args: Any) -> Any:
        return self.dispatcher(*args)


def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return cast(Callable[P, R], _Lazy(function, cache=True, nogil=True))


def helper[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only compiled code calls."""
    return cast(Callable[P, R], _Lazy(function, cache=False, no_cpython_wrapper=True))


def inlined[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a helper into its callers, so that its vectors stay in registers."""
    lazy = _Lazy(function, cache=False, no_cpython_wrapper=True, forceinline=True)
    return cast(Callable[P, R], lazy)
