"""Rounds that visit each class once."""

from ..core.calls import recorded
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.aliases import LabelColumn
from ..inputs.arguments import epoch_length, flag
from ..inputs.groups import Groups, as_groups
from ..kernels.classes import split_laps, split_rounds
from ..kernels.divide import NARROW
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import fetch_members, shuffle_within, sizes_of
from ..kernels.permute import permute_lanes
from ..kernels.words import Ints
from .classes import ClassPlan, PerClass, count_per_class, open_windows

_ROUND = purpose("classes round")
_LAP = purpose("classes lap")


class _Balanced(ClassPlan):
    """A class runs whole laps, then a window of what is left over."""

    def __init__(self, groups: Groups, rounds: int, shuffle: bool) -> None:
        length = epoch_length(rounds * groups.class_count)
        super().__init__("balanced", length, groups, shuffle, rounds if shuffle else None)
        self._rounds = rounds
        self._largest = int(groups.sizes.max())
        self._shuffle = shuffle

    def identity(self) -> Identity:
        return "balanced", self._groups, self._rounds, self._shuffle

    def open(self, seed: int, epoch: int) -> FlatReader:
        offsets, members = self._groups.tables()
        count = self._groups.class_count
        narrow = max(len(self), self._largest) < NARROW
        round_key = derive_key(_ROUND, seed, epoch)
        lap_key = derive_key(_LAP, seed, epoch)
        cover = open_windows(seed, epoch, self._largest)

        def read(values: Ints) -> None:
            classes, counts = split_rounds(count, narrow, values)
            if self._shuffle:
                shuffle_within(round_key, values, counts, classes)
            sizes = sizes_of(offsets, classes)
            keys, widths = split_laps(count, self._rounds, narrow, lap_key, classes, sizes, values)
            if self._shuffle:
                permute_lanes(values, keys, widths)
                cover(classes, sizes, widths, values)
            fetch_members(offsets, members, classes, values)

        return read


@recorded(columns=["labels"])
def balanced(labels: LabelColumn, *, per_class: PerClass = "mean", shuffle: bool = True) -> FlatPlan:
    """Give every class equally often, in rounds that visit each class once.

    The use counts of a class's items differ by at most 1 over any run of epochs. Without shuffling, every epoch is the
    same.

    Args:
        per_class: the number of rounds: a count, or the "min", "median", "mean" or "max" of the class sizes. "mean"
            rounds down and "median" is the upper middle size.

    Raises:
        ValueError: if a label of -1 or -100 looks like "unlabelled". Pass a `Groups` to say what it means.

    >>> balanced([0, 1, 1, 2, 2, 2], per_class=3, shuffle=False).indices().tolist()
    [0, 1, 3, 0, 2, 4, 0, 1, 5]
    """
    groups = as_groups(labels)
    return _Balanced(groups, count_per_class(per_class, groups), flag(shuffle, "shuffle"))
