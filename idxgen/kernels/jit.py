"""The decorators that compile kernels.

Kernels are serial and release the GIL: numba's thread pool kills forked DataLoader workers.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numba

from .cache import KernelCache, can_cache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


def _refuse_to_interpret(*arguments: Any) -> NoReturn:
    raise RuntimeError("idxgen's kernels use machine instructions and cannot run uncompiled. Unset NUMBA_DISABLE_JIT")


def kernel(function: Function) -> Function:
    """Compile a function on its first use. The kernels of this package are kept on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    dispatcher = numba.njit(function, **_OPTIONS)
    if can_cache(function.__module__):
        dispatcher._cache = KernelCache(f"{function.__module__}.{function.__name__}")  # numba has no public hook.
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a small function that only kernels call, and inline it so that their loops vectorise."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
