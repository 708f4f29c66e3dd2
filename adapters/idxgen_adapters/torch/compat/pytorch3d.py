"""A drop-in for PyTorch3D's scene sampler."""

from itertools import chain
from typing import Any

import numpy as np

import idxgen
from idxgen.inputs.aliases import Integers

from ..samplers import BatchSampler
from .base import Argument, DropIn, method, seed_from_numpy


def _categories_of(dataset: Any, names: list[Any]) -> dict[Any, int]:
    categories: dict[Any, int] = {}
    known = set(names)
    for number, (category, members) in enumerate(method(dataset, "category_to_sequence_names")().items()):
        for name in members:
            if name not in known:
                raise ValueError(f"category {category!r} lists {name!r}, which is not among sequence_names()")
            if categories.setdefault(name, number) != number:
                raise ValueError(f"a sequence must have one category, but {name!r} is also in {category!r}")
    return categories


class SceneBatchSampler(DropIn, BatchSampler):
    """Yield batches of frames from a few sequences each, as `idxgen.scenes` does without refill.

    The dataset is read here, and again only when an argument is assigned.

    Args:
        dataset: it has `sequence_names()` and `sequence_indices_in_order(name)`, or for consecutive frames
            `sequence_frames_in_order(name)`, which gives (timestamp, frame number, index) triples.
        images_per_seq_options: the numbers of frames per sequence that a batch chooses from.
        sample_consecutive_frames: whether a sequence's frames follow each other.
        consecutive_frames_max_gap: the largest gap between such frames, in frame numbers.
        consecutive_frames_max_gap_seconds: the same, in time.
        category_aware: whether to draw by the dataset's `category_to_sequence_names()`.
        **options: the keywords of `Sampler`, such as `seed` and `rank`. Without a seed, each pass draws one from
            NumPy's global generator.

    Raises:
        TypeError: if the dataset lacks a method that is needed.
        ValueError: if no sequence has frames, or a category lists one that is unknown or in another category.

    >>> class Videos:
    ...     def sequence_names(self):
    ...         return ["a", "b"]
    ...     def sequence_indices_in_order(self, name):
    ...         return {"a": [0, 1, 2], "b": [3, 4, 5]}[name]
    >>> sampler = SceneBatchSampler(Videos(), 4, 3, images_per_seq_options=[2], category_aware=False, seed=0)
    >>> [len(batch) for batch in sampler]
    [4, 4, 4]
    """

    dataset = Argument()
    batch_size: Any = Argument()
    num_batches = Argument()
    images_per_seq_options = Argument()
    sample_consecutive_frames = Argument()
    consecutive_frames_max_gap = Argument()
    consecutive_frames_max_gap_seconds = Argument()
    category_aware = Argument()
    draw_seed = staticmethod(seed_from_numpy)

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_batches: int,
        images_per_seq_options: Integers,
        sample_consecutive_frames: bool = False,
        consecutive_frames_max_gap: int = 0,
        consecutive_frames_max_gap_seconds: float = 0.1,
        category_aware: bool = True,
        **options: Any,
    ) -> None:
        self.dataset = dataset
        self.batch_size = batch_size
        self.num_batches = num_batches
        self.images_per_seq_options = images_per_seq_options
        self.sample_consecutive_frames = sample_consecutive_frames
        self.consecutive_frames_max_gap = consecutive_frames_max_gap
        self.consecutive_frames_max_gap_seconds = consecutive_frames_max_gap_seconds
        self.category_aware = category_aware
        super().__init__(self.build_plan(), **options)

    def build_plan(self) -> idxgen.Plan:
        names = list(dict.fromkeys(method(self.dataset, "sequence_names")()))
        categories = _categories_of(self.dataset, names) if self.category_aware else None
        if categories is not None:
            names = [name for name in names if name in categories]
        rows, sizes = self._read_frames(names)
        windows: dict[str, Any] = {}
        if self.sample_consecutive_frames:
            fields = list(chain.from_iterable(rows))
            rows = fields[2::3]
            windows = {
                "consecutive": True,
                "timestamps": fields[0::3],
                "frame_numbers": fields[1::3],
                "max_frame_gap": self.consecutive_frames_max_gap,
                "max_time_gap": self.consecutive_frames_max_gap_seconds,
            }
        plan = idxgen.scenes(
            np.arange(len(names), dtype=np.int64).repeat(sizes),
            batch_size=self.batch_size,
            num_batches=self.num_batches,
            frames_per_sequence=self.images_per_seq_options,
            categories=None if categories is None else np.repeat([categories[name] for name in names], sizes),
            refill=False,
            ordered=True,
            short="keep",
            **windows,
        )
        return plan.over(rows)

    def _read_frames(self, names: list[Any]) -> tuple[list[Any], Any]:
        """All sequences' frames end to end, and how many each has."""
        reader = "sequence_frames_in_order" if self.sample_consecutive_frames else "sequence_indices_in_order"
        read = method(self.dataset, reader)
        rows: list[Any] = []
        ends = []
        for name in names:
            rows.extend(read(name))
            ends.append(len(rows))
        if not rows:
            raise ValueError("dataset must have at least one sequence with frames")
        return rows, np.diff(ends, prepend=0)
