"""Each index of a flat plan several times in a row."""

from ..arithmetic import divide_up
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..kernels.words import Ints


class RepeatAugment(FlatPlan):
    def __init__(self, inner: FlatPlan, k: int) -> None:
        name = f"{inner.description.name}.repeat_augment({k})"
        super().__init__(inner.description._replace(name=name, default_tail="pad", parts=(inner,)))
        self._inner = inner
        self._k = k

    def identity(self) -> Identity:
        return "repeat_augment", self._inner, self._k

    def mixing(self, drawn: int) -> Identity:
        epochs, position = divmod(drawn, max(len(self), 1))
        return self._inner.mixing(epochs * len(self) + divide_up(position, self._k))

    def open(self, seed: int, epoch: int) -> FlatReader:
        read = self._inner.open(seed, epoch)

        def read_repeats(values: Ints) -> None:
            values //= self._k
            read(values)

        return read_repeats
