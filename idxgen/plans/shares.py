"""Plans that give each class a share: by a power of its size, or as the user says."""

from typing import Any

import numpy as np

from ..core.calls import recorded
from ..core.plan import FlatPlan
from ..inputs.aliases import LabelColumn, NumberColumn
from ..inputs.arguments import number
from ..inputs.columns import check_same_length
from ..inputs.groups import Groups, as_groups
from ..inputs.items import sample_count
from ..inputs.labels import label_values, plain_label
from ..inputs.lengths import read_lengths
from ..inputs.shares import whole_shares
from ..kernels.floats import raise_to
from ..kernels.words import Bools, Floats, Ints
from .quotas import Quotas

MAX_POWER = 8
_TIE_BITS = 30  # Remainders that agree this far are tied; they differ only by the rounding of a power.


def size_powers(groups: Groups, power: float) -> tuple[Floats, Groups]:
    """size ** power for each distinct class size, and the classes grouped by their size."""
    by_size = Groups(groups.sizes)
    return raise_to(float(power), by_size.classes.astype(np.float64)), by_size


def _whole_weights(weights: Floats) -> list[int]:
    """Return integers in exactly the proportions of these floats."""
    ratios = list(map(float.as_integer_ratio, weights.tolist()))
    common = max(denominator for _, denominator in ratios)
    return [numerator * (common // denominator) for numerator, denominator in ratios]


def _largest_remainder(weights: list[int], weight_of_class: Ints, length: int) -> Ints:
    """Return each class's count. Classes can share a weight. Python's integers keep the shares exact at any length."""
    uses = np.bincount(weight_of_class, minlength=len(weights)).tolist()
    total = sum(weight * classes for weight, classes in zip(weights, uses, strict=True))
    shares = [divmod(length * weight, total) for weight in weights]
    quotas = np.array([floor for floor, _ in shares], np.int64)[weight_of_class]
    remainders = np.array([((rest << _TIE_BITS) + total // 2) // total for _, rest in shares], np.int64)
    largest_first = (-remainders)[weight_of_class].argsort(kind="stable")
    quotas[largest_first[: length - int(quotas.sum())]] += 1
    return quotas


def _class_totals(groups: Groups, by: Any, has_share: Bools) -> Floats:
    """Return each class's total of the column. `bincount` adds in a fixed order."""
    amounts = read_lengths(by, name="by").values
    check_same_length(groups.dataset_size, "labels", len(amounts), "by")
    totals: Floats = np.bincount(groups.class_numbers() + 1, amounts)[1:].astype(np.float64)
    if (is_empty := has_share & (totals == 0)).any():
        raise ValueError(
            f"by must add up to more than zero in each class that is drawn, but not in class "
            f"{groups.classes.tolist()[is_empty.argmax()]!r}. Leave it out with Groups(labels, ignore=...)"
        )
    return totals


def _quotas_by(groups: Groups, shares: Floats, totals: Floats, length: int) -> Ints:
    """Return the counts of rows that give the classes these shares of the column."""
    with np.errstate(over="ignore", invalid="ignore"):
        weights = shares * groups.sizes / np.where(shares > 0, totals / totals.max(), 1)
    if not np.isfinite(weights).all():
        raise ValueError(f"by must have totals of comparable size, got {totals.min():.3g} and {totals.max():.3g}")
    return _largest_remainder(_whole_weights(weights), np.arange(len(weights), dtype=np.int64), length)


def _check_all_appear(groups: Groups, is_missing: Bools, length: int, advice: str) -> None:
    if is_missing.any():
        raise ValueError(
            f"num_samples must be large enough for every class to appear, but at {length} "
            f"class {groups.classes.tolist()[is_missing.argmax()]!r} gets none. Raise num_samples, or {advice}"
        )


@recorded(columns=["labels", "by"])
def tempered(
    labels: LabelColumn, *, power: float = 0.5, by: NumberColumn | None = None, num_samples: int | None = None
) -> FlatPlan:
    """Give each class a share in proportion to its size ** power, shuffled.

    Counts are rounded by largest remainder, ties to the lower class. Coverage is that of `balanced`.

    Args:
        power: 0 is balanced, and 1 is natural.
        by: a column such as tokens or seconds. A class's share of that then follows its total to the power.
        num_samples: the rows of an epoch. By default, as many as have a label.

    Raises:
        ValueError: if a class would get no row, or its total of `by` is zero.

    >>> indices = tempered([0] * 900 + [1] * 100).indices(seed=0, epoch=0)
    >>> int((indices >= 900).sum())
    250
    """
    groups = as_groups(labels)
    length = sample_count(num_samples, groups.labelled_size)
    power = number(power, "power", -MAX_POWER, MAX_POWER)
    if by is None:
        powers, by_size = size_powers(groups, power)
        quotas = _largest_remainder(_whole_weights(powers), by_size.class_numbers(), length)
    else:
        totals = _class_totals(groups, by, np.ones(groups.class_count, bool))
        with np.errstate(over="ignore"):
            shares = raise_to(float(power), totals / totals.min())
        quotas = _quotas_by(groups, shares, totals, length)
    _check_all_appear(groups, quotas == 0, length, "bring power nearer 0")
    return Quotas("tempered", groups, quotas, shuffle=True, rotate=True)


def _read_shares(shares: Any, groups: Groups) -> list[int]:
    """Return whole shares in the order of the classes."""
    if not hasattr(shares, "items"):
        raise TypeError(f"shares must map each class to its share, as in {{'en': 0.7, 'de': 0.3}}, got {shares!r:.80}")
    given = {plain_label(label): share for label, share in shares.items()}
    classes = label_values(groups.classes)
    if missing := [label for label in classes if label not in given]:
        raise ValueError(f"shares must have an entry for every class, got none for {missing[0]!r:.80}; it may be 0")
    for label in given.keys() - set(classes):
        if given[label] != 0:
            raise ValueError(f"shares must name only classes that have rows, got {label!r:.80}; give it 0")
    return whole_shares([number(given[label], f"shares[{label!r:.80}]", 0) for label in classes], "shares")


@recorded(columns=["labels", "by"])
def proportioned(
    labels: LabelColumn, shares: Any, *, by: NumberColumn | None = None, num_samples: int | None = None
) -> FlatPlan:
    """Return a shuffled plan that gives each class the share that you name. It rounds and covers as `tempered` does.

    Args:
        shares: a mapping from every class to its share, which may be 0. They need not add up to 1.
        by: a column such as tokens or seconds. The shares are then of its total, and not of the rows.
        num_samples: the rows of an epoch. By default, as many as have a label.

    Raises:
        ValueError: if a class is missing from `shares`, or has a share and would get no row.

    >>> plan = proportioned(["short"] * 50 + ["long"] * 50, {"short": 1, "long": 1}, by=[1] * 50 + [3] * 50)
    >>> int((plan.indices(seed=0, epoch=0) < 50).sum())
    75
    """
    groups = as_groups(labels)
    length = sample_count(num_samples, groups.labelled_size)
    weights = _read_shares(shares, groups)
    has_share = np.array(weights, np.int64) > 0
    if by is None:
        quotas = _largest_remainder(weights, np.arange(len(weights), dtype=np.int64), length)
    else:
        quotas = _quotas_by(groups, np.array(weights, np.float64), _class_totals(groups, by, has_share), length)
    _check_all_appear(groups, has_share & (quotas == 0), length, "give it a share of 0")
    return Quotas("proportioned", groups, quotas, shuffle=True, rotate=True)
