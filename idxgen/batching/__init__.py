"""Batch rules: what may share a batch."""

from .buckets import bucketed

__all__ = ["bucketed"]
