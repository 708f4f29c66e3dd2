"""Weights that even out classes."""

import numpy as np

from ..inputs.aliases import LabelColumn
from ..inputs.arguments import number
from ..inputs.groups import as_groups
from ..kernels.words import Floats
from ..plans.shares import MAX_POWER, size_powers


def class_weights(labels: LabelColumn, *, power: float = 0.0) -> Floats:
    """Return a weight for each row that evens out the classes, for use with `weighted`.

    It is the size of the row's class ** (power - 1), or 0 if the row is ignored.

    Args:
        power: 0 gives all classes the same total weight, and 1 leaves their shares as they are.

    >>> class_weights(["a", "a", "b"]).tolist()
    [0.5, 0.5, 1.0]
    """
    groups = as_groups(labels)
    powers, by_size = size_powers(groups, number(power, "power", -MAX_POWER, MAX_POWER) - 1)
    weights = np.append(powers[by_size.class_numbers()], 0.0)  # Class number -1 takes the last.
    return weights[groups.class_numbers()]
