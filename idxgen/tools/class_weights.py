"""Weights that even out classes."""

from typing import Any

import numpy as np

from ..inputs.arguments import number
from ..inputs.groups import as_groups
from ..kernels.words import Floats
from ..plans.shares import MAX_POWER, size_powers


def class_weights(labels: Any, *, power: float = 0.0) -> Floats:
    """A weight per row for `weighted`: its class's size ** (power - 1), or 0 if the row is ignored.

    >>> class_weights(["a", "a", "b"]).tolist()
    [0.5, 0.5, 1.0]
    """
    groups = as_groups(labels)
    powers, by_size = size_powers(groups, number(power, "power", -MAX_POWER, MAX_POWER) - 1)
    weights = np.append(powers[by_size.class_numbers()], 0.0)  # Class number -1 takes the last.
    return weights[groups.class_numbers()]
