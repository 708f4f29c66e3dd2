"""`python -m idxgen` compiles the kernels ahead of time, as for a container image."""

import argparse
import time
from collections.abc import Iterator

import numpy as np

import idxgen as ig
from idxgen.inputs.arguments import MAX_EPOCH
from idxgen.kernels.cache import cache_folders


def _plans() -> Iterator[ig.Plan]:
    """Small plans that together call every kernel."""
    rows = np.arange(400, dtype=np.int64)
    labels = rows * rows % 23
    lengths = labels + 1
    videos = rows // 20
    shuffled = ig.shuffled(400)
    yield from (shuffled.repeat_augment(2), ig.uniform(400), ig.shuffled(rows))
    yield from (shuffled.batch(4, parts=2), ig.cycle(7, num_samples=99), ig.cycle(7, num_samples=99, shuffle=False))
    yield from (ig.weighted(lengths), ig.weighted(lengths, replacement=False))
    yield ig.weighted(lengths, num_samples=9, replacement=False)
    yield from (ig.balanced(labels.astype(str)), ig.balanced(labels << 40), ig.tempered(labels))
    yield from (ig.repeat_factor(np.stack([labels, videos], 1), threshold=0.2), ig.round_robin(rows % 2, batch_size=4))
    yield from (ig.block_shuffled(400, block_size=size, window=2) for size in (30, np.bincount(videos)))
    yield from (ig.identities(videos, p=2, k=2, cameras=cameras) for cameras in (None, labels))
    yield ig.identities(videos, p=2, k=2, cover="items")
    for consecutive in (False, True):
        yield ig.scenes(videos, batch_size=4, num_batches=9, frames_per_sequence=2, consecutive=consecutive)
    yield ig.shuffled(ig.window_starts(videos, size=2))
    for source in (None, ig.uniform(400)):
        yield ig.bucketed(lengths, max_tokens=99, source=source, ranks=2)
        yield ig.packed(lengths, capacity=99, source=source, ranks=2)
        yield ig.grouped(labels, batch_size=4, source=source)
    yield ig.grouped(labels, batch_size=4, source=ig.cycle(400, num_samples=99, shuffle=False))
    yield ig.packed(lengths, capacity=99, even=True)
    yield ig.packed(lengths, capacity=99, even=True, source=shuffled)
    yield ig.packed({"a": lengths, "b": videos}, capacity={"a": 99, "b": 99})
    yield from (ig.stratified(labels, batch_size=7), ig.distinct(videos, batch_size=7))
    yield shuffled.without([1])
    yield from (ig.mix([shuffled, shuffled], changes={99: [1, 2]}), ig.stack([shuffled, shuffled], [1, 2]))
    yield ig.mix([shuffled.batch(3), ig.batches([[0], [1, 2]], dataset_size=3)])


def main() -> None:
    argparse.ArgumentParser("python -m idxgen", description=__doc__).parse_args()
    start = time.perf_counter()
    for plan in _plans():
        plan.indices(seed=0, epoch=1)
    ig.shuffled(9).batch(4).split(cost=range(9)).indices(seed=0, epoch=0, world_size=2)
    ig.balanced([0, 1, 1]).indices(seed=0, epoch=MAX_EPOCH)
    ig.capped_choice(99, 5, replace=False, seed=0, epoch=0)
    ig.audit(ig.shuffled(9), [0] * 9, seed=0)
    for whole in (False, True):
        windows = ig.token_windows(np.arange(400, dtype=np.int64) % 23, size=16, whole=whole).without_documents([1])
        windows.spans(windows.indices(seed=0, epoch=1)[0])
    folders = [str(folder) for folder in cache_folders() if any(folder.glob("*.nbc"))]
    if not folders:
        raise SystemExit("the kernels could not be stored; set NUMBA_CACHE_DIR to a folder that can be written")
    print(f"Kernels for this CPU are ready in {' and '.join(folders)}, after {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
