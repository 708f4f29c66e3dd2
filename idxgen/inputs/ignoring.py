"""Labels that mean "no label": the `ignore` argument, and the refusal of what looks like one."""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from ..kernels.words import Bools
from .containers import Column, family_of, is_missing
from .labels import label_values, plain_label

_MARKERS = (-1, -100)  # What pandas' codes, clusterings and torch's losses use for "none".


def refuse_marker(labels: Column, name: str, call: str) -> None:
    """`call` shows how to pass `ignore`, with {} for its value."""
    if marker := _find_marker(labels):
        raise ValueError(
            f"{name} holds {marker}, which usually marks the lack of a label. To leave it out, pass "
            f"{call.format(marker)}; to draw it as a class, pass {call.format(())}"
        )


def _find_marker(labels: Column) -> int | None:
    """Among ascending labels. Alone, -1 and 1 are the two classes of a binary task."""
    lowest = labels[:3].tolist()
    if isinstance(lowest[0], tuple):
        parts = (part for part in zip(*labels, strict=True) if type(part[0]) is int)
        return next(filter(None, (_find_marker(np.unique(part)) for part in parts)), None)
    if labels.dtype.kind not in "iO" or len(lowest) < 2 or lowest[0] not in _MARKERS:
        return None
    return lowest[0] if lowest[1] == 0 or (lowest[1] > 0 and len(lowest) > 2) else None


def read_ignore(ignore: Any) -> tuple[Sequence[Any], bool]:
    """The labels to ignore, and whether missing ones are among them. A tuple stays one: it may be a single label."""
    if ignore is None:
        return (), False
    single = (
        isinstance(ignore, str | bytes | Enum) or not isinstance(ignore, Iterable) or getattr(ignore, "ndim", 1) == 0
    )
    labels = list(map(plain_label, [ignore] if single else ignore))
    present = [label for label in labels if not is_missing(label)]
    return tuple(present) if isinstance(ignore, tuple) else present, len(present) < len(labels)


def ignored_classes(classes: Column, ignored: Sequence[Any], name: str) -> Bools:
    """Which classes are ignored. A plain label stands for every composite one that holds it."""
    labels = label_values(classes)
    parts = labels[0] if isinstance(labels[0], tuple) else ()
    if isinstance(ignored, tuple) and len(ignored) == len(parts) and not isinstance(ignored[0], tuple):
        ignored = [ignored]
    families = set(map(family_of, [labels[0], *parts]))
    for label in ignored:
        if family_of(label) not in families or (isinstance(label, tuple) and len(label) != len(parts)):
            raise TypeError(f"ignore must hold labels like those in {name}, such as {labels[0]!r:.80}, got {label!r}")
    unwanted = set(ignored)
    if parts:
        return np.array([label in unwanted or not unwanted.isdisjoint(label) for label in labels])
    return np.fromiter(map(unwanted.__contains__, labels), bool, len(labels))
