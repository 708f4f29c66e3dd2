"""Token windows over a mapped file, read by a Loader's workers."""

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset

import idxgen as ig
from idxgen_adapters.plain import WindowDataset
from idxgen_adapters.torch import Loader


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_workers_read_later_laps_as_the_main_process_does(tmp_path, method):
    documents = [torch.arange(5 + number % 40) + 100 * number for number in range(60)]
    np.save(tmp_path / "lengths", np.array(list(map(len, documents)), np.int32))
    lengths = np.load(tmp_path / "lengths.npy", mmap_mode="r")
    sources = [
        ig.token_windows(lengths, size=32),
        ig.token_windows(lengths, size=32, whole=True).without_documents([7]),
    ]
    dataset = ConcatDataset([WindowDataset(source, documents) for source in sources])
    plan = ig.mix(sources, num_samples=320)
    workers = Loader(dataset, plan, batch_size=8, seed=0, num_workers=1, multiprocessing_context=method)
    read = torch.cat([batch["input_ids"] for batch in workers])
    assert read.tolist() == [dataset[index]["input_ids"].tolist() for index in plan.shard(seed=0, epoch=0)]
