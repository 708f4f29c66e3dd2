"""Shares and labels as short text."""

from typing import Any

import numpy as np


def percent(share: float) -> str:
    return np.format_float_positional(100 * share, precision=3, fractional=False, trim="-") + "%"


def short_name(label: Any) -> str:
    """A label on one line, without control characters."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(label))
    return text if len(text) <= 32 else text[:29] + "..."
