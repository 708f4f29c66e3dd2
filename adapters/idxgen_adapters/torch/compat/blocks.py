"""The gallery sampler's blocks of one identity, which ranks take in turn and then join into batches."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import idxgen
from idxgen.arithmetic import divide_up
from idxgen.core.description import CHUNK
from idxgen.core.layout import Layout, Tail
from idxgen.core.past import starts_afresh
from idxgen.core.shard import Batches, BatchReader, Shard, equal_batches, spans
from idxgen.fingerprint import Identity
from idxgen.inputs.arguments import integer
from idxgen.kernels.words import Ints


class Blocks(idxgen.BatchPlan):
    """One identity's block as each unit. Like a flat plan, it takes a batch size."""

    _past = starts_afresh

    def __init__(self, blocks: idxgen.BatchPlan) -> None:
        super().__init__(blocks.description)
        self._blocks = blocks

    def identity(self) -> Identity:
        return self._blocks.identity()

    def open(self, seed: int, epoch: int) -> BatchReader:
        return self._blocks.open(seed, epoch)

    def batch(self, size: int) -> idxgen.BatchPlan:
        """The batches that a DataLoader cuts from the sampler."""
        k = self.description.batch_size
        if integer(size, "batch_size", 1) % k:
            raise ValueError(
                f"batch_size must be a multiple of num_instances={k}, got {size}; give Loader the batch_size that "
                "the sampler's DataLoader had"
            )
        return _JoinedBlocks(self._blocks, size // k)


class _JoinedBlocks(idxgen.BatchPlan):
    """Ranks take blocks in turn, and each joins `run` of its own. Positions still count blocks."""

    _past = starts_afresh

    def __init__(self, blocks: idxgen.BatchPlan, run: int) -> None:
        self._k = blocks.description.batch_size
        super().__init__(blocks.description._replace(length=divide_up(len(blocks), run), batch_size=run * self._k))
        self._blocks = blocks
        self._run = run

    def identity(self) -> Identity:
        return "joined", self._blocks, self._run

    @property
    def state_key(self) -> str:
        return self._blocks.state_key

    @property
    def total_positions(self) -> int:
        return len(self._blocks)

    def deal(self, rank: int, world_size: int, tail: Tail, start: int) -> Layout:
        return Layout(len(self._blocks), self._run, rank, world_size, tail, start, interleaved=True)

    def count_indices(self, layout: Layout) -> int:
        return layout.size * self._k

    def open(self, seed: int, epoch: int) -> BatchReader:
        raise TypeError("the gallery sampler's batches depend on the ranks; combine idxgen.identities instead")

    def open_shard(self, layout: Layout, seed: int, epoch: int) -> Shard[Any]:
        return _JoinedShard(layout, partial(self._blocks.open, seed, epoch), self._k)


class _JoinedShard(Shard[BatchReader]):
    def __init__(self, layout: Layout, open_reader: Callable[[], BatchReader], k: int) -> None:
        super().__init__(layout, open_reader, CHUNK // k)
        self._k = k

    def _read(self, first: int, end: int) -> Ints:
        start = self.layout.offset(first)
        positions = self.layout.positions(start, self.layout.offset(end) - start)
        return self._opened()(positions)[0] if len(positions) else positions

    def _unit(self, unit: int) -> Ints:
        return self._read(unit, unit + 1)

    def indices(self) -> Ints:
        return self._read(0, len(self))

    def chunks(self) -> Iterator[Batches]:
        full = self.layout.full_steps
        tail = [(unit, unit + 1) for unit in range(full, len(self))]
        for first, end in [*spans(full, self._chunk // self.layout.run + 1), *tail]:
            indices = self._read(first, end)
            yield equal_batches(indices, len(indices) // (end - first))

    def _count_indices(self) -> int:
        return self.layout.size * self._k

    def count_padding(self) -> int:
        return self.layout.padding * self._k
