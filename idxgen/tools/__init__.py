"""Building blocks that give arrays, and not plans."""

from .choice import capped_choice
from .class_weights import class_weights
from .scatter import scatter
from .segments import split_segments
from .windows import window_starts

__all__ = ["capped_choice", "class_weights", "scatter", "split_segments", "window_starts"]
