"""Conversion and refusal of what users pass in: scalars, columns and label sets."""
