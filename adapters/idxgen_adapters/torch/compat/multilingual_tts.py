"""Drop-ins for the samplers of Multilingual Text-to-Speech."""

from typing import Any

import idxgen
from idxgen.inputs.aliases import ColumnLike, RowNumbers
from idxgen.inputs.columns import read_complete

from ..samplers import BatchSampler, Sampler
from .base import Argument, DropIn, seed_from_torch


def _languages(data_source: Any) -> list[Any]:
    """Each item's language, with tensor scalars as plain values."""
    try:
        items = data_source.items
        labels = [items[row]["language"] for row in range(len(data_source))]
    except (AttributeError, LookupError, TypeError) as error:
        raise TypeError(f"data_source must have items[i]['language'] for each item, got {error!r}") from error
    if any(hasattr(kind, "item") for kind in set(map(type, labels))):
        return [label.item() if hasattr(label, "item") else label for label in labels]
    return labels


class RandomImbalancedSampler(DropIn, Sampler):
    """Make as many independent draws as there are items, with every language equally likely.

    Args:
        data_source: it has a length, and `items[i]["language"]` for each item.
        **options: the keywords of `Sampler`, such as `seed` and `rank`. Without a seed, each pass draws one from
            torch's global generator.

    Raises:
        TypeError: if an item has no language.

    >>> class Corpus:
    ...     items = [{"language": name} for name in ("de", "de", "fr", "fr")]
    ...     def __len__(self):
    ...         return len(self.items)
    >>> len(RandomImbalancedSampler(Corpus(), seed=0))
    4
    """

    data_source = Argument()
    draw_seed = staticmethod(seed_from_torch)

    def __init__(self, data_source: Any, **options: Any) -> None:
        self.data_source = data_source
        super().__init__(self.build_plan(), **options)

    def build_plan(self) -> idxgen.Plan:
        labels = _languages(self.data_source)
        # Any hashable label will do, so they are numbered here. A missing one is passed on to be refused.
        numbers = {
            label: None if label is None or label != label else n for n, label in enumerate(dict.fromkeys(labels))
        }
        groups = idxgen.Groups(list(map(numbers.__getitem__, labels)), name="languages")
        return idxgen.weighted(idxgen.class_weights(groups))


class SubsetSampler(DropIn, Sampler):
    """Yield the given indices, in order.

    Args:
        **options: the keywords of `Sampler`, such as `seed` and `rank`. `tail` is "pad" unless given.

    >>> list(SubsetSampler([4, 0, 2]))
    [4, 0, 2]
    """

    indices = Argument()

    def __init__(self, indices: RowNumbers, **options: Any) -> None:
        self.indices = indices
        super().__init__(self.build_plan(), **{"seed": 0, "tail": "pad", **options})

    def build_plan(self) -> idxgen.Plan:
        return idxgen.sequential(read_complete(self.indices, "indices"))


class PerfectBatchSampler(DropIn, BatchSampler):
    """Yield batches in which slot j holds language j mod L, where L is the number of languages.

    Args:
        data_source: it has a length, and `items[i]["language"]` for each item.
        languages: those of the slots. Items name their language by value if any label occurs here, and otherwise by
            position in it.
        data_parallel_devices: how many devices share a batch.
        **options: the keywords of `Sampler`, such as `seed` and `rank`. Without a seed, each pass draws one from
            torch's global generator.

    Raises:
        TypeError: if an item has no language.
        ValueError: if `languages` is empty, or one of them has no items.

    >>> class Corpus:
    ...     items = [{"language": name} for name in ("de", "de", "fr", "fr")]
    ...     def __len__(self):
    ...         return len(self.items)
    >>> list(PerfectBatchSampler(Corpus(), ["de", "fr"], batch_size=2, shuffle=False))
    [[0, 2], [1, 3]]
    """

    data_source = Argument()
    languages = Argument()
    batch_size: Any = Argument()
    data_parallel_devices = Argument()
    shuffle = Argument()
    draw_seed = staticmethod(seed_from_torch)

    def __init__(
        self,
        data_source: Any,
        languages: ColumnLike,
        batch_size: int,
        data_parallel_devices: int = 1,
        shuffle: bool = True,
        drop_last: bool = False,
        **options: Any,
    ) -> None:
        self.data_source = data_source
        self.languages = languages
        self.batch_size = batch_size
        self.data_parallel_devices = data_parallel_devices
        self.shuffle = shuffle
        self._drop_last = drop_last
        super().__init__(self.build_plan(), **options)

    def build_plan(self) -> idxgen.Plan:
        groups = idxgen.Groups(_languages(self.data_source), ignore=(), name="the items' languages")
        present = set(groups.classes.tolist())
        names = read_complete(self.languages, "languages").tolist()
        if not names:
            raise ValueError("languages must not be empty")
        classes = names if present.intersection(names) else range(len(names))
        for name, label in zip(names, classes, strict=True):
            if label not in present:
                raise ValueError(f"every language must have items, but {name!r} has none")
        return idxgen.round_robin(
            groups,
            batch_size=self.batch_size,
            classes=classes,
            devices=self.data_parallel_devices,
            shuffle=self.shuffle,
            drop_last=self._drop_last,
        )
