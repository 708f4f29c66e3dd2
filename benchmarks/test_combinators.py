"""Combinators beside the Python that users write for them, and the reads that `parts` saves on a Parquet file."""

import random
import tracemalloc
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from timing import drain, in_epoch

import idxgen as ig
from idxgen_adapters.torch import BatchSampler, Loader, Sampler

N = 1_281_167
RANKS, WORKERS, ROW_GROUPS = 8, 2, 480


def iterated(plan, world_size=1):
    kind = Sampler if isinstance(plan, ig.FlatPlan) else BatchSampler
    return in_epoch(kind(plan, seed=0, rank=0, world_size=world_size))


def laps(rows, rng):
    rows = list(rows)
    while True:
        rng.shuffle(rows)
        yield from rows


def python_stack(sources, counts, batch_count, epoch):
    rng = random.Random(epoch)
    streams = [laps(rows, rng) for rows in sources]
    for _ in range(batch_count):
        yield [row for rows, count in zip(streams, counts, strict=True) for row in islice(rows, count)]


def python_task_batches(sources, size, epoch):
    rng = random.Random(epoch)
    batches = []
    for rows in map(list, sources):
        rng.shuffle(rows)
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    rng.shuffle(batches)
    return batches


def python_changing_mix(sources, phases, phase_length, epoch):
    rng = random.Random(epoch)
    streams = [laps(rows, rng) for rows in sources]
    for weights in phases:
        yield from map(next, rng.choices(streams, weights, k=phase_length))


def laid_end_to_end(sizes):
    ends = np.cumsum(sizes).tolist()
    return [range(end - size, end) for size, end in zip(sizes, ends, strict=True)]


def test_stack(versus):
    sizes, counts = [N // 50, N], [16, 64]
    plan, sources = ig.stack(map(ig.shuffled, sizes), counts), laid_end_to_end(sizes)
    peer = {"plain Python": lambda epoch: drain(python_stack(sources, counts, len(plan), epoch))}
    versus("`stack` of 16 and 64 rows, 1.6 M", 10, iterated(plan), peer)


def test_mix_of_batches(versus):
    sizes = [N // 36 * task for task in range(1, 9)]
    plan, sources = ig.mix(ig.shuffled(size).batch(64) for size in sizes), laid_end_to_end(sizes)
    peer = {"plain Python": lambda epoch: drain(python_task_batches(sources, 64, epoch))}
    versus("`mix` of 8 batch plans, 1.28 M, B=64", 1, iterated(plan), peer)


def test_changes(versus):
    sizes, phases = [N // 3] * 3, [[100, step, 100 - step] for step in range(100)]
    changes = {N // 100 * step: weights for step, weights in enumerate(phases)}
    plan, sources = ig.mix(map(ig.shuffled, sizes), changes=changes), laid_end_to_end(sizes)
    peer = {"plain Python": lambda epoch: drain(python_changing_mix(sources, phases, N // 100, epoch))}

    def first_epoch(seed):  # The only one with changes in it.
        drain(Sampler(plan, seed=seed, rank=0, world_size=1))

    versus("`mix` with 100 changes, 1.28 M", 1, first_epoch, peer)


def test_memory_of_a_thousand_changes(remark):
    def read_late(length):
        changes = {length // 1001 * step + 7: [1000, step, 1 + step % 7] for step in range(1, 1001)}
        plan = ig.mix([ig.shuffled(length)] * 3, num_samples=length, changes=changes)
        drain(islice(plan.shard(seed=0, epoch=0, world_size=RANKS, start=length - 10**6), 10**5))

    read_late(10**6)  # Compiles.
    peaks = []
    for length in (10**6, 10**12):
        tracemalloc.start()
        read_late(length)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    remark(
        f"A mix of 3 sources with 1,000 changes peaks at {peaks[0]:.1f} MB for 10^6 and {peaks[1]:.1f} MB for 10^12."
    )


class RowGroups:
    """A Parquet file whose readers each keep their latest row groups. An item is a row, and the reads that it took."""

    def __init__(self, path, kept):
        self.path = path
        metadata = pq.read_metadata(path)
        self.sizes = [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]
        self.starts = np.cumsum([0, *self.sizes])
        self.file = None  # Each worker opens its own.
        self.rows_of = lru_cache(kept)(self.read)

    def read(self, group):
        self.file = self.file or pq.ParquetFile(self.path)
        return self.file.read_row_group(group, use_threads=False)["row"].to_numpy()

    def __len__(self):
        return int(self.starts[-1])

    def __getitem__(self, index):
        group = int(self.starts.searchsorted(index, "right")) - 1
        before = self.rows_of.cache_info().misses
        row = self.rows_of(group)[index - self.starts[group]]
        return int(row), self.rows_of.cache_info().misses - before


@pytest.fixture(scope="module")
def parquet_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet") / "rows.parquet"
    sizes = np.random.default_rng(0).integers(300, 900, ROW_GROUPS).tolist()
    with pq.ParquetWriter(path, pa.schema({"row": pa.int64()})) as writer:
        for rows in laid_end_to_end(sizes):
            writer.write_table(pa.table({"row": np.array(rows)}))
    return path


def reads_by_rank(dataset, plan):
    reads, rows = [], []
    for rank in range(RANKS):
        place = {"rank": rank, "world_size": RANKS, "tail": "exact"}
        workers = {"num_workers": WORKERS, "multiprocessing_context": "fork"}
        loader = Loader(dataset, plan, seed=0, collate_fn=np.array, **workers, **place)
        items = np.concatenate(list(loader))
        rows.append(items[:, 0])
        reads.append(int(items[:, 1].sum()))
    assert np.array_equal(np.sort(np.concatenate(rows)), np.arange(len(dataset)))
    return reads


@pytest.mark.parametrize("window", [1, 2, 4])
def test_row_group_reads(remark, parquet_file, window):
    dataset = RowGroups(parquet_file, kept=2 * window)
    flat = ig.block_shuffled(len(dataset), block_size=dataset.sizes, window=window)
    whole = max(reads_by_rank(dataset, flat.batch(32)))
    in_parts = max(reads_by_rank(dataset, flat.batch(32, parts=RANKS * WORKERS)))
    needed = ROW_GROUPS // RANKS
    remark(
        f"{ROW_GROUPS} Parquet row groups, {RANKS} ranks of {WORKERS} workers, window {window}: the busiest rank makes "
        f"{whole} reads, and {in_parts} with `parts`. That is {in_parts / needed:.2f} times its share of {needed}, "
        f"against a target of 1.5{'' if in_parts <= 1.5 * needed else ' MISSED'}."
    )
