"""From a new process to a plan's first batch, beside `import torch`."""

import os
import subprocess
import sys
import tempfile
from timeit import timeit

import pytest

SETUP = """
import numpy as np, idxgen as ig
from idxgen_adapters.plain import Sampler
N = 10**5
rows = np.arange(N)
labels, lengths, videos = rows % 1000, rows % 500 + 1, rows // 100
clips = dict(batch_size=32, num_batches=99, frames_per_sequence=4)
"""
PLANS = {
    "shuffled": "ig.shuffled(N)",
    "cycle": "ig.cycle(99, num_samples=N)",
    "uniform": "ig.uniform(N)",
    "weighted": "ig.weighted(lengths)",
    "weighted, no replacement": "ig.weighted(lengths, replacement=False)",
    "balanced": "ig.balanced(labels)",
    "capped": "ig.capped(labels, per_class=9)",
    "tempered": "ig.tempered(labels)",
    "repeat_factor": "ig.repeat_factor(labels[:, None], threshold=0.01)",
    "block_shuffled": "ig.block_shuffled(N, block_size=99, window=4)",
    "round_robin": "ig.round_robin(rows % 4, batch_size=32)",
    "identities": "ig.identities(labels, p=8, k=4)",
    "identities, cover": "ig.identities(labels, p=8, k=4, cover='items')",
    "scenes": "ig.scenes(videos, **clips)",
    "scenes, consecutive": "ig.scenes(videos, consecutive=True, **clips)",
    "bucketed": "ig.bucketed(lengths, batch_size=32)",
    "packed": "ig.packed(lengths, capacity=2048)",
    "grouped": "ig.grouped(rows % 7, batch_size=32)",
    "token_windows": "(w := ig.token_windows(lengths, size=2048), w.spans(0))[0]",
    "token_windows, whole": "(w := ig.token_windows(lengths, size=2048, whole=True), w.spans(0))[0]",
    "mix": "ig.mix([ig.shuffled(N)] * 2)",
    "stack": "ig.stack([ig.shuffled(N)] * 2, [8, 24])",
    "packed over tempered": "ig.packed(lengths, capacity=2048, source=ig.tempered(labels))",
}


def run(code, **environment):
    subprocess.run([sys.executable, "-c", code], env={**os.environ, **environment}, check=True)


def first_batch(name, **environment):
    run(f"{SETUP}next(iter(Sampler({PLANS[name]}, seed=0)))", **environment)


@pytest.mark.parametrize("name", ["shuffled", "balanced"])
def test_cached(versus, name):
    peer = {"`import torch`": lambda epoch: run("import torch")}
    versus(f"new process to a `{name}` batch, cached", 1, lambda epoch: first_batch(name), peer, budget=3)


@pytest.mark.parametrize("name", PLANS)
def test_nothing_cached(remark, name):
    def cold():
        with tempfile.TemporaryDirectory() as empty:
            first_batch(name, NUMBA_CACHE_DIR=empty)

    works = cold, lambda: run("import torch")
    in_turn = [[timeit(work, number=1) for work in works] for _ in range(3)]
    seconds, peer_seconds = map(min, zip(*in_turn, strict=True))
    ratio = seconds / peer_seconds
    remark(f"cold start, {name}: {seconds:.2f} s, {ratio:.1f} times `import torch`{' MISSED' * (ratio > 3.5)}")
