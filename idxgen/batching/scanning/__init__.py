"""Batch rules over a source, whose draws are read and batched window after window."""
