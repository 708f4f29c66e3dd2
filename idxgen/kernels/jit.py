"""The decorators that compile kernels, and the disk cache behind them.

Kernels are serial and release the GIL: numba's thread pool kills forked DataLoader workers.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()
_CHECKSUM_BYTES = 32


class _CheckedFiles:
    """Stands in for numba's index and data files, which go stale when only a callee's file changes.

    An entry is named after all that went into it, so processes never disagree about a name, and it
    carries a checksum, so a damaged one is compiled again instead of run.
    """

    def __init__(self, folder: str, name: str) -> None:
        self._folder = Path(folder)
        self._name = name

    def _path(self, key: object) -> Path:
        inputs = (key, _SOURCES, sys.version, numba.__version__, numba.config.BOUNDSCHECK)
        return self._folder / f"{self._name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]}.nbc"

    def load(self, key: object) -> object:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return pickle.loads(payload)
        return None

    def save(self, key: object, compiled: object) -> None:
        payload = dumps(compiled)
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        with suppress(OSError):  # A full disk costs a later compile, nothing more.
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            os.replace(draft, self._path(key))


def kernel(function: Function) -> Function:
    """Compile on first use, for callers in Python, and keep the result on disk."""
    dispatcher = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError):  # Nowhere to write: run uncached.
        cache = FunctionCache(function)
        cache._cache_file = _CheckedFiles(cache.cache_path, f"{function.__module__}.{function.__name__}")
        dispatcher._cache = cache
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a small function that only kernels call, and inline it so that their loops vectorise."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
