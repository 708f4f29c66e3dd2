"""Token windows beside Megatron-Core. IDXGEN_HUGE=1 adds a billion documents, which take 4 GB of disk."""

import multiprocessing
import os
import pickle
import resource
import tracemalloc
from itertools import islice
from time import perf_counter
from types import SimpleNamespace

import numpy as np
import pytest
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig, _build_document_index, _build_shuffle_index
from megatron.core.datasets.helpers import build_sample_idx
from megatron.core.datasets.indexed_dataset import IndexedDataset, _IndexWriter
from megatron.core.datasets.utils import Split
from test_memory import own_memory
from timing import best_time, drain
from torch.utils.data import DataLoader

import idxgen as ig
from idxgen_adapters.plain import Sampler, WindowDataset
from idxgen_adapters.torch import Loader

SIZE = 4096
PIECE = 10**7


def web(count, seed=0):
    return np.maximum(np.random.default_rng(seed).lognormal(np.log(550), 1.1, count), 8).astype(np.int32)


def write_column(path, count):
    with path.open("wb") as file:
        for number in range(count // PIECE):
            web(PIECE, number).tofile(file)
    return np.memmap(path, np.int32, "r")


@pytest.fixture(scope="module")
def column(tmp_path_factory):
    path = tmp_path_factory.mktemp("column") / "lengths"
    yield write_column(path, 10**8)
    path.unlink()


def first_window(lengths, **options):
    def run(epoch):
        plan = ig.token_windows(lengths, size=SIZE, seed=epoch, **options)
        plan.spans(plan.shard(seed=0, epoch=0)[0])

    return run


def megatron_indices(lengths, epoch=0):
    """The three steps of GPTDataset's index, without its cache."""
    state = np.random.RandomState(epoch)
    documents = _build_document_index(np.arange(len(lengths), dtype=np.int32), 1, state, False)
    samples = build_sample_idx(np.array(lengths), documents, SIZE, 1, int(lengths.sum(dtype=np.int64)))
    return documents, samples, _build_shuffle_index(len(samples) - 1, len(samples) - 1, state)


def test_to_the_first_window(versus, column):
    lengths = column[: 5 * 10**7]
    peer = {"Megatron": lambda epoch: megatron_indices(lengths, epoch)}
    versus("50 M documents, to the first window", 15, first_window(lengths), peer)


def test_whole_documents_to_the_first_window(versus, column):
    lengths = column[: 5 * 10**7]
    clipped = np.minimum(lengths, SIZE)
    peer = {"our `packed`": lambda epoch: ig.packed(clipped, capacity=SIZE).shard(seed=0, epoch=0)[0]}
    versus("the same with `whole=True`", 5, first_window(lengths, whole=True), peer)


def test_a_restart(versus, column, tmp_path):
    plan = ig.token_windows(column, size=SIZE)
    sampler = Sampler(plan, seed=0)
    sampler.seek(len(plan) * 9 // 10)
    state = sampler.state_dict()
    (tmp_path / "plan").write_bytes(pickle.dumps(plan))
    for name, array in zip(("documents", "samples", "order"), megatron_indices(column), strict=True):
        np.save(tmp_path / name, array)

    def ours(epoch):
        windows = pickle.loads((tmp_path / "plan").read_bytes())
        resumed = Sampler(windows, seed=0)
        resumed.load_state_dict(state)
        windows.spans(next(iter(resumed)))

    def theirs(epoch):
        np.arange(len(column), dtype=np.int32)  # Its builder lists the documents of a split.
        documents, samples, order = (np.load(path, mmap_mode="r") for path in cache)
        sample = order[len(order) * 9 // 10]
        documents[samples[sample][0] : samples[sample + 1][0] + 1].tolist()

    cache = [tmp_path / f"{name}.npy" for name in ("documents", "samples", "order")]
    versus("100 M documents: unpickle, resume at 90%, first window", 2, ours, {"Megatron, warm cache": theirs})
    for path in cache:
        path.unlink()


def test_memory(remark, column):
    first_window(column[:1000])(0)
    tracemalloc.start()
    plan = ig.token_windows(column, size=SIZE)
    _, at_start = tracemalloc.get_traced_memory()
    for lap in range(6):
        plan.spans(lap * len(plan))
    _, later = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    remark(f"100 M documents: {at_start / 1e8:.3f} bytes each at the start, {later / 1e8:.3f} in lap 5 (target: 0.2)")


@pytest.mark.parametrize("whole, target", [(False, 10), (True, 150)])
@pytest.mark.parametrize("documents", [10**6, 5 * 10**7])
def test_spans(remark, column, documents, whole, target):
    plan = ig.token_windows(column[:documents], size=SIZE, whole=whole)
    seconds = best_time(lambda seed: drain(map(plan.spans, plan.shard(seed=seed, epoch=0)[:2000].tolist())), 2) / 2000
    remark(f"spans of {documents:,} documents, whole={whole}: {seconds * 1e6:.1f} µs (target: {target})")


@pytest.mark.parametrize("whole", [False, True])
def test_fill_and_cuts(remark, whole):
    lengths = web(300_000)
    plan = ig.token_windows(lengths, size=SIZE, whole=whole)
    spans = np.concatenate(list(map(plan.spans, range(len(plan)))))
    is_cut = np.bincount(spans[:, 0], minlength=len(lengths)) > 1
    fill = (spans[:, 2] - spans[:, 1]).sum() / len(plan) / SIZE
    remark(f"whole={whole}: fill {fill:.2%}, {is_cut[lengths <= SIZE].mean():.2%} of the short documents cut")


class TokenFile:
    """As in the recipe for Megatron's files."""

    def __init__(self, path, lengths):
        self.tokens = np.asarray(np.memmap(path, np.uint16, "r"))
        self.offsets = np.append(0, lengths.cumsum(dtype=np.int64))

    def __getitem__(self, document):
        return self.tokens[self.offsets[document] : self.offsets[document + 1]]


def test_tokens_through_a_loader(versus, tmp_path):
    lengths = web(200_000)
    np.random.default_rng(0).integers(1, 50_000, lengths.sum(), np.uint16).tofile(tmp_path / "web.bin")
    with _IndexWriter(str(tmp_path / "web.idx"), np.uint16) as writer:
        writer.write(lengths.tolist(), None, list(range(len(lengths) + 1)))
    indexed = IndexedDataset(str(tmp_path / "web"))
    tokenizer = SimpleNamespace(vocab_size=50_000, eod=0, pad=-1, unique_identifiers={"class": "none"})
    flags = dict.fromkeys(
        ["reset_position_ids", "reset_attention_mask", "eod_mask_loss", "create_attention_mask"], False
    )
    config = GPTDatasetConfig(
        random_seed=0, sequence_length=SIZE, tokenizer=tokenizer, path_to_cache=str(tmp_path), **flags
    )
    gpt = GPTDataset(indexed, str(tmp_path / "web"), np.arange(len(lengths), dtype=np.int32), None, Split.train, config)
    windows = ig.token_windows(indexed.sequence_lengths, size=SIZE + 1, overlap=1)
    dataset = WindowDataset(windows, TokenFile(tmp_path / "web.bin", lengths))
    versus(
        "16 M tokens from a `.bin` file, B=8",
        2,
        lambda epoch: drain(islice(Loader(dataset, windows, batch_size=8, seed=epoch), 500)),
        {"`GPTDataset` and `DataLoader`": lambda epoch: drain(islice(DataLoader(gpt, 8), 500))},
        budget=3,
    )
    (tmp_path / "web.bin").unlink()


def test_find(remark):
    plan = ig.mix([ig.shuffled(n) for n in (3 * 10**9, 4 * 10**8, 2 * 10**7)], [7, 2, 1], num_samples=10**9).batch(8)
    ig.find(ig.mix([ig.shuffled(99)] * 2).batch(8), 5, seed=0)
    start = perf_counter()
    ig.find(plan, 3 * 10**9 + 4 * 10**8 + 5, seed=0, world_size=64)
    took = perf_counter() - start
    reading = best_time(lambda epoch: plan.flat.shard(seed=0, epoch=epoch)[:PIECE]) / PIECE * 1e9
    remark(
        f"find in a mix of 10^9 positions: {took:.1f} ns a position (target: 15); reading the mix takes {reading:.1f}"
    )


def a_billion(path):
    first_window(web(1000))(0)
    before = own_memory()
    data_size = int(next(line for line in open("/proc/self/status") if "VmData" in line).split()[1]) * 1024  # noqa: SIM115
    resource.setrlimit(resource.RLIMIT_DATA, (data_size + 200 * 10**6, resource.RLIM_INFINITY))
    start = perf_counter()
    plan = ig.token_windows(np.memmap(path, np.int32, "r"), size=SIZE)
    indices = plan.shard(seed=0, epoch=0)[:20_000].tolist()
    plan.spans(indices[0])
    built = perf_counter()
    drain(map(plan.spans, indices))
    warm = (perf_counter() - built) / len(indices)
    pause = best_time(lambda lap: plan.spans(lap % 4095 * len(plan) + len(plan)), 0)
    held = own_memory() - before
    saved = pickle.dumps(plan)
    del plan  # The kernel keeps pages that are mapped.
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    plan = pickle.loads(saved)
    cold = []
    for index in indices[:200]:
        start_of_lookup = perf_counter()
        plan.spans(index)
        cold.append(perf_counter() - start_of_lookup)
    return (
        f"10^9 documents under a cap of 200 MB: start {built - start:.1f} s, a lap's pause {pause:.1f} s, "
        f"{held / 1e6:.0f} MB held; spans {warm * 1e6:.0f} µs warm, and from a cold page cache {cold[0] * 1e3:.0f} ms "
        f"for the first and {sum(cold):.1f} s for the first 200, the last of which took {cold[-1] * 1e3:.2f} ms"
    )


@pytest.mark.skipif("IDXGEN_HUGE" not in os.environ, reason="it takes 4 GB of disk")
def test_a_billion_documents(remark, tmp_path):
    write_column(tmp_path / "lengths", 10**9)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        remark(pool.apply(a_billion, (tmp_path / "lengths",)))
    (tmp_path / "lengths").unlink()
