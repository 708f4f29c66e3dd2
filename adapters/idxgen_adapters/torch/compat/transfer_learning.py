"""A drop-in for the gallery sampler of the Transfer Learning Library."""

from typing import Any

import idxgen
from idxgen.inputs.arguments import integer

from ..samplers import Sampler
from .base import Argument, DropIn, seed_from_numpy, seed_from_python, seed_from_torch
from .blocks import Blocks


def _seed_from_all_three() -> int:
    return seed_from_python() ^ seed_from_numpy() ^ seed_from_torch()


class RandomMultipleGallerySampler(DropIn, Sampler):
    """Yield a block of `num_instances` items for each identity. A block stays on one rank.

    Args:
        dataset: a sequence of (anything, identity, camera).
        **options: the keywords of `Sampler`, such as `seed` and `rank`. Without a seed, each pass draws one from
            Python's, NumPy's and torch's global generators together.

    Raises:
        TypeError: if a row is not such a triple.

    >>> dataset = [(f"{row}.jpg", row // 4, row % 2) for row in range(12)]
    >>> sorted(dataset[row][1] for row in RandomMultipleGallerySampler(dataset, num_instances=2, seed=0))
    [0, 0, 1, 1, 2, 2]
    """

    dataset: Any = Argument()
    num_instances = Argument()
    draw_seed = staticmethod(_seed_from_all_three)

    def __init__(self, dataset: Any, num_instances: int = 4, **options: Any) -> None:
        self.dataset = dataset
        self.num_instances = num_instances
        super().__init__(self.build_plan(), **options)

    def build_plan(self) -> idxgen.Plan:
        k = integer(self.num_instances, "num_instances", 1)
        people = []
        cameras = []
        try:
            for _, person, camera in map(self.dataset.__getitem__, range(len(self.dataset))):
                people.append(person)
                cameras.append(camera)
        except (AttributeError, TypeError, ValueError) as error:
            message = f"dataset must hold (anything, identity, camera) triples, but row {len(people)} gave {error!r}"
            raise TypeError(message) from error
        if not people:
            return idxgen.sequential(0)
        if any(camera is None for camera in cameras):  # It is one more camera.
            numbers = {camera: number for number, camera in enumerate(dict.fromkeys(cameras))}
            cameras = [numbers[camera] for camera in cameras]
        groups = idxgen.Groups(people, ignore=(), name="identities")
        return Blocks(idxgen.identities(groups, p=1, k=k, cameras=idxgen.Groups(cameras, ignore=(), name="cameras")))
