"""Reading columns, `identities(cover="items")` and `window_starts`. IDXGEN_ROWS sets the size of the columns."""

import os
import random
import tracemalloc
from collections import defaultdict

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from timing import drain, long_tailed

import idxgen as ig

ROWS = int(os.environ.get("IDXGEN_ROWS", 10_000_000))
NAMES = np.array([f"class {number}" for number in range(1000)], object)
FROM_ARROW = {
    "pandas": lambda array: array.to_pandas(),
    "polars": pl.Series,
    "Arrow": lambda array: array,
    "Hugging Face": lambda array: datasets.Dataset(pa.table({"y": array}))["y"],
}


@pytest.fixture(scope="module")
def codes():
    return long_tailed(ROWS, len(NAMES)).astype(np.int32)


def bytes_per_row(work):
    """The peak of Python and NumPy plus that of Arrow, as if they fell together."""
    work()
    default = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(default)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    tracemalloc.stop()
    pa.set_memory_pool(default)
    return peak / ROWS


def memory_remark(what, used, target):
    return f"{what}: {used:.1f} bytes each at the peak; target {target:.0f}{'' if used <= target else ' MISSED'}"


@pytest.mark.parametrize("library", ["pandas", "polars", "Arrow"])
def test_categorical(versus, remark, codes, library):
    column = FROM_ARROW[library](pa.DictionaryArray.from_arrays(codes, NAMES))
    work = f"`Groups` of a categorical, {library}"
    versus(work, 0.5, lambda epoch: ig.Groups(column), {"its codes": lambda epoch: ig.Groups(codes)})
    remark(memory_remark(work, bytes_per_row(lambda: ig.Groups(column)), 2 * bytes_per_row(lambda: ig.Groups(codes))))


@pytest.mark.parametrize("library", FROM_ARROW)
def test_memory_of_strings(remark, codes, library):
    column = FROM_ARROW[library](pa.array(NAMES).take(codes))
    remark(memory_remark(f"Rows of strings, {library}", bytes_per_row(lambda: ig.Groups(column)), 40))


@pytest.mark.parametrize("library", FROM_ARROW)
def test_memory_of_lists(remark, codes, library):
    column = FROM_ARROW[library](pa.ListArray.from_arrays(np.arange(0, ROWS + 1, 4), codes))
    used = bytes_per_row(lambda: ig.repeat_factor(column, threshold=0.01))
    remark(memory_remark(f"Labels in lists of 4, {library}", used, 40))


@pytest.mark.parametrize("library", FROM_ARROW)
def test_memory_of_zoned_times(remark, codes, library):
    column = FROM_ARROW[library](pa.array(codes.cumsum(dtype=np.int64), pa.timestamp("ms", "Europe/Berlin")))
    used = bytes_per_row(lambda: ig.split_segments(timestamps=column, max_time_gap=pd.Timedelta(900, "ms")))
    remark(memory_remark(f"Rows of zoned times, {library}", used, 40))


@pytest.mark.parametrize("form", [None, "torch"])
def test_hugging_face(versus, codes, form):
    column = datasets.Dataset(pa.table({"y": codes[:1_000_000]})).with_format(form)["y"]
    peer = {"`column[:]`, then ours": lambda epoch: ig.Groups(column[:])}
    versus(f"`Groups` of a Hugging Face column, format {form}", 0.5, lambda epoch: ig.Groups(column), peer)


def plain_covering(rows_by_label, p, k, epoch):
    """Each identity is cut into blocks, and each batch draws from the identities that have some left."""
    rng = random.Random(epoch)
    blocks = {}
    for label, rows in rows_by_label.items():
        order = rng.sample(rows, len(rows))
        order += rng.choices(rows, k=-len(rows) % k)
        blocks[label] = [order[start : start + k] for start in range(0, len(order), k)]
    unfinished = list(blocks)
    while len(unfinished) >= p:
        batch = []
        for place in sorted(rng.sample(range(len(unfinished)), p), reverse=True):
            batch += blocks[unfinished[place]].pop()
            if not blocks[unfinished[place]]:
                unfinished[place] = unfinished[-1]
                unfinished.pop()
        yield batch


def test_covering_identities(versus):
    size = min(ROWS, 200_000)
    labels = np.random.default_rng(0).integers(0, size // 17, size)
    rows_by_label = defaultdict(list)
    for row, label in enumerate(labels.tolist()):
        rows_by_label[label].append(row)
    plan = ig.identities(labels, p=16, k=4, cover="items")
    peer = {"plain Python": lambda epoch: drain(plain_covering(rows_by_label, 16, 4, epoch))}
    versus('`identities(cover="items")`, 16 x 4', 10, lambda epoch: drain(plan.shard(seed=0, epoch=epoch)), peer)


def plain_window_starts(videos, frames, size, stride, gap):
    starts = []
    first = 0
    for row in range(1, len(videos) + 1):
        if row == len(videos) or videos[row] != videos[row - 1] or frames[row] - frames[row - 1] > gap:
            starts.extend(range(first, row - size + 1, stride))
            first = row
    return starts


def test_window_starts(versus):
    rows = np.arange(min(ROWS, 1_000_000))
    videos, frames = rows // 300, rows + rows // 110
    lists = videos.tolist(), frames.tolist()

    def ours(epoch):
        return ig.window_starts(videos, size=16, frame_numbers=frames, max_frame_gap=1)

    assert ours(0).tolist() == plain_window_starts(*lists, 16, 1, 1)
    peer = {"plain Python": lambda epoch: plain_window_starts(*lists, 16, 1, 1)}
    versus("`window_starts`, 16 frames, with gaps", 10, ours, peer)
