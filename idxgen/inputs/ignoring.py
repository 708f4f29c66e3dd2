"""Labels that mean "no label": the `ignore` argument, and the refusal of what looks like one."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

import numpy as np

from ..kernels.words import Bools
from .containers import Column, family_of, is_missing

_MARKERS = (-1, -100)  # What pandas' codes, clusterings and torch's losses use for "none".


def find_marker(classes: Column) -> int | None:
    """A label that most likely marks unlabelled rows. Alone, -1 and 1 are the two classes of a binary task."""
    if isinstance(classes[0], tuple):
        parts = (np.fromiter(set(part), object) for part in zip(*classes, strict=True))
        markers = (find_marker(np.sort(part)) for part in parts if type(part[0]) is int)
        return next(filter(None, markers), None)
    lowest = classes[:3].tolist()
    if classes.dtype.kind not in "iO" or len(lowest) < 2 or lowest[0] not in _MARKERS:
        return None
    return lowest[0] if lowest[1] == 0 or (lowest[1] > 0 and len(lowest) > 2) else None


def read_ignore(ignore: Any, composite: bool) -> tuple[list[Any], bool]:
    """The labels to ignore, and whether missing ones are among them."""
    single = isinstance(ignore, str | bytes | Enum) or not isinstance(ignore, Iterable)
    if composite and isinstance(ignore, tuple) and ignore:
        single = not isinstance(ignore[0], tuple)
    labels = [ignore] if single or getattr(ignore, "ndim", 1) == 0 else list(ignore)
    labels = [label.item() if hasattr(label, "item") else label for label in labels]
    present = [label for label in labels if not is_missing(label)]
    return present, len(present) < len(labels)


def ignored_classes(classes: Column, ignored: list[Any], name: str) -> Bools:
    """Which classes are ignored. A plain label stands for every composite one that holds it."""
    labels = classes.tolist()
    composite = isinstance(labels[0], tuple)
    families = set(map(family_of, [labels[0], *labels[0]] if composite else labels[:1]))
    for label in ignored:
        if family_of(label) not in families or (isinstance(label, tuple) and len(label) != len(labels[0])):
            raise TypeError(f"ignore must hold labels like those in {name}, such as {labels[0]!r:.80}, got {label!r}")
    unwanted = set(ignored)
    if composite:
        return np.array([label in unwanted or not unwanted.isdisjoint(label) for label in labels])
    return np.fromiter(map(unwanted.__contains__, labels), bool, len(labels))
