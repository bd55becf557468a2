"""Numba decorators for the reference. Without fast math, each operation rounds as it does in C."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event
from numba.extending import register_jitable

from sysid2c.reference.cache import enable_disk_cache, make_name_unique

# The kernels allocate nothing, so they need no reference counting. No C calls them, and a wrapper
# for that would take a third of the compile time.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code call `function`, inlined. It stays callable as plain Python."""
    return register_jitable(forceinline=True, **_OPTIONS)(make_name_unique(function))


def wrapper_kernel[F: Callable[..., Any]](function: F) -> F:
    """As `inline_kernel`, for a thin `function` around large kernels.

    Numba optimizes all callees again for each function that it compiles. Two attributes of
    `njit(inline="always")` make it merge `function` into its caller first. If a release of Numba
    ignored them, only the compile time would grow, by about a third.
    """
    vars(function).update(targetoptions={"inline": "always"}, py_func=function)
    return inline_kernel(function)


def outlined_kernel[F: Callable[..., Any]](function: F) -> F:
    """As `inline_kernel`, for a `function` that is too large, or too often called, to inline."""
    return register_jitable(**_OPTIONS)(make_name_unique(function))


def cached_njit(**options: Any) -> Any:
    """Return `njit(**options)` with the disk cache of `reference.cache`.

    The GIL is released by default, so that progress is shown during a long call.
    """
    options = {"nogil": True} | options
    return lambda function: enable_disk_cache(njit(**options)(make_name_unique(function)))


def compile_entry(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call from Python, with the options of the kernels."""
    return cached_njit(**_OPTIONS)(function)


def when_compiling(tell: Callable[[], None]) -> None:
    """Register a callback for the first time that the reference has to be compiled.

    Parameters
    ----------
    tell : callable
        Called once, with no arguments. It is not called if all code comes from the cache.
    """
    pending = [tell]

    class Listener(event.Listener):
        def on_start(self, event: Any) -> None:
            if pending:
                pending.pop()()

        def on_end(self, event: Any) -> None:
            pass

    event.register("numba:compile", Listener())  # type: ignore[no-untyped-call]
