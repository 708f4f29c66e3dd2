"""One random choice, outside any epoch."""

from typing import Any

from numpy.typing import NDArray

from ..inputs.aliases import Integers
from ..inputs.arguments import MAX_SEED, flag, integer
from ..inputs.columns import is_column, read_complete
from ..inputs.items import is_index_range, size_or_indices
from ..kernels.keys import purpose
from ..plans.draws import uniform
from ..plans.orders import shuffled

_CHOICE = purpose("capped choice") % 2**64  # Keeps a choice apart from a shuffle with the same seed.


def capped_choice(items: Integers, size: int, *, replace: bool, seed: int, epoch: int = 0) -> NDArray[Any]:
    """Return a uniform choice of `size` items in random order, distinct whenever there are enough.

    Args:
        items: a size, an array of indices, or a column of other values such as names.
        replace: with too few items, False gives them all and True gives `size` independent draws.

    Raises:
        ValueError: with `replace`, if there is something to draw and no items.

    >>> sorted(capped_choice(3, 5, replace=False, seed=0).tolist())
    [0, 1, 2]
    """
    size = integer(size, "size")
    replace = flag(replace, "replace")
    if is_index_range(items):
        return items.start + items.step * capped_choice(len(items), size, replace=replace, seed=seed, epoch=epoch)
    values = read_complete(items, "items") if is_column(items) else None
    if values is None or values.dtype.kind in "biu" or len(values) == 0:
        count, values = size_or_indices(items if values is None else values)
    else:
        count = len(values)
    plan = uniform(count, num_samples=size) if replace and size > count else shuffled(count)
    chosen = plan.shard(seed=integer(seed, "seed", 0, MAX_SEED) ^ _CHOICE, epoch=epoch)[:size]
    return chosen if values is None else values[chosen]
