"""How the engine's functions are compiled: on first use, once, for their annotated types."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, cast, get_args, get_origin

import numba
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.event import Listener, install_listener
from numba.core.registry import cpu_target
from numba.core.typing.templates import make_concrete_template

from fastsmooth._engine.runtime.disk_cache import DiskCache
from fastsmooth._engine.runtime.meters import CompileNotice

_NOTICE = CompileNotice()
_SCALARS = {float: types.float64, complex: types.complex128, int: types.int64, bool: types.boolean}

_OPTIONS = {
    "error_model": "numpy",  # 1/0 is inf, not an exception.
    "fastmath": {"contract"},  # a·b + c may be fused, but NaN and the order of sums are kept.
    "no_cfunc_wrapper": True,
    "no_rewrites": True,  # They serve array expressions, which the engine has none of.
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


def _argument_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    hints = inspect.get_annotations(function)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


class _OnCacheMiss(Listener):  # type: ignore[misc]
    """It hears when Numba compiles a function, which it does not if the cache has it."""

    def on_start(self, event: Any) -> None:
        _NOTICE.__enter__()

    def on_end(self, event: Any) -> None:
        _NOTICE.__exit__()


class EntryFunction:
    """A function that is compiled, or loaded from the cache, when Python first calls it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.name = f"{function.__module__}.{function.__name__}"
        self._function, self._helper = function, _Helper(function, _Unoptimised)

    @functools.cached_property
    def dispatcher(self) -> Any:
        with _compiler():
            dispatcher = numba.njit(**_OPTIONS, nogil=True)(self._function)
            with contextlib.suppress(RuntimeError, ValueError):  # Numba found no folder for it.
                dispatcher._cache = DiskCache(self._function)
            with install_listener("numba:compile", _OnCacheMiss()):
                dispatcher.compile(_argument_types(self._function))
        dispatcher.disable_compile()
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        return self._helper._numba_type_

    def fill_cache(self) -> bool:
        """Compile the function if need be, and return whether a later process can load it."""
        cache, signature = self.dispatcher._cache, _argument_types(self._function)
        return cache.load_overload(signature, cpu_target.target_context) is not None

    def __call__(self, *args: Any) -> Any:
        return self.dispatcher(*args)


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a caller, and so needs no machine code of its own."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Unoptimised(_LinkedOnly):
    """Code that is optimised only as part of its caller. Numba does it at every level of calls."""

    def _optimize_final_module(self) -> None:
        pass


class _Helper:
    """A function that is compiled when Numba first meets it inside another."""

    def __init__(
        self, function: Callable[..., Any], library: type, is_inlined: bool = False
    ) -> None:
        self._function, self._library, self._is_inlined = function, library, is_inlined

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Numba reads this attribute to learn how to call the function."""
        name, typing, target = (
            self._function.__name__,
            cpu_target.typing_context,
            cpu_target.target_context,
        )
        options = _OPTIONS | {
            "nopython": True,
            "no_cpython_wrapper": True,
            "forceinline": self._is_inlined,
        }
        flags = cpu_target.options.parse_as_flags(Flags(), options)
        flags.no_compile, library = True, self._library(target.codegen(), name)
        arguments = _argument_types(self._function)
        with _NOTICE:
            result = compile_extra(
                typing, target, self._function, arguments, None, flags, {}, library
            )
        target.insert_user_function(self, result.fndesc, [library])
        return types.Function(make_concrete_template(name, self, [result.signature]))


def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return cast(Callable[P, R], EntryFunction(function))


def helper[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only compiled code calls."""
    return cast(Callable[P, R], _Helper(function, _LinkedOnly))


def inlined[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a helper into its callers, so that its vectors stay in registers."""
    return cast(Callable[P, R], _Helper(function, _Unoptimised, is_inlined=True))
