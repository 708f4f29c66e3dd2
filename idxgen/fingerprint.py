"""The hash by which a saved state recognises its plan. It is part of the stored format."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def fingerprint_of(parts: Iterable[Any]) -> str:
    """Parts are integers, flags, strings, arrays, or objects with a `_digest` of their own."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"[{len(part)}]".encode())
            digest.update(part.astype(part.dtype.newbyteorder("<"), copy=False).data)
        else:
            digest.update(f"{getattr(part, '_digest', part)};".encode())
    return digest.hexdigest()[:32]
