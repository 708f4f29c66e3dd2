"""Batch rules: what may share a batch."""
