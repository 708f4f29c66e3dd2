"""The disk cache of compiled kernels.

numba's own goes stale when only a callee's file changes, and is not read where it cannot be written.
"""

import hashlib
import pickle
import sys
import uuid
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_PACKAGE = __name__.rpartition(".")[0]
_BESIDE_PACKAGE = Path(__file__).parent / "__pycache__"
_CHECKSUM_BYTES = 32


def _read_sources() -> dict[str, bytes]:
    """The text of each module of this package, from a folder or a zip file."""
    folder = resources.files(_PACKAGE)
    files = [file for file in folder.iterdir() if file.name.endswith(".py")] if folder.is_dir() else []
    return {f"{_PACKAGE}.{file.name.removesuffix('.py')}": file.read_bytes() for file in files}


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


_SOURCES = _read_sources()
_REVISION = _short_hash(sorted(_SOURCES.items()))


def can_cache(module: str) -> bool:
    """Only where all sources are known: not for a kernel outside this package, or in a frozen install."""
    return module in _SOURCES


def cache_folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "idxgen")]
    return [_BESIDE_PACKAGE, Path(user_cache_dir("numba", appauthor=False), "idxgen")]


class _Format(CompileResultCacheImpl):  # type: ignore[misc]
    """numba's way to store machine code, without its search for a writable folder."""

    def __init__(self) -> None:
        pass


class KernelCache(NullCache):  # type: ignore[misc]
    """An entry is named after all that went into it, and has a checksum, so that a damaged one is never run."""

    def __init__(self, kernel_name: str) -> None:
        self._kernel_name = kernel_name

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = sys.version, numba.__version__, np.__version__
        variant = _short_hash((signature, codegen.magic_tuple(), versions, numba.config.BOUNDSCHECK))
        return f"{self._kernel_name}-{_REVISION}-{variant}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for folder in cache_folders():
            with suppress(OSError):
                stored = (folder / self._file_name(signature, context.codegen())).read_bytes()
                payload = stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == stored[:_CHECKSUM_BYTES]:
                    return _Format().rebuild(context, pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = dumps(_Format().reduce(compiled))
        for folder in cache_folders():
            with suppress(OSError):  # Nowhere to write costs a later compile, nothing more.
                folder.mkdir(parents=True, exist_ok=True)
                draft = folder / f"{uuid.uuid4().hex}.tmp"
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(folder / self._file_name(signature, compiled.codegen))
                break
        self._remove_old_revisions()

    def _remove_old_revisions(self) -> None:
        """Only beside the package: the other folders may serve several installs."""
        with suppress(OSError):
            for entry in _BESIDE_PACKAGE.glob(f"{self._kernel_name}-*.nbc"):
                if _REVISION not in entry.name:
                    entry.unlink(missing_ok=True)
