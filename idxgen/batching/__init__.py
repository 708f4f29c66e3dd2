"""Batch rules: what may share a batch."""

from .buckets import bucketed
from .keys import grouped
from .packs import packed

__all__ = ["bucketed", "grouped", "packed"]
