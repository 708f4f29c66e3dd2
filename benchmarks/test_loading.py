"""Whole batches through `Loader`, and the drop-ins and helpers beside plain versions of their originals."""

import numpy as np
import peers
import pytest
import torch
from cases import Dataset
from timing import drain, in_epoch
from torch.utils.data import DataLoader, TensorDataset

import idxgen as ig
from idxgen_adapters import megengine
from idxgen_adapters import torch as ours

ROWS = 200_000


@pytest.fixture(scope="module")
def features():
    return torch.randn(ROWS, 32)


@pytest.mark.parametrize("size, target", [(32, 8), (256, 40)])
def test_tensors(versus, features, size, target):
    loader = ours.Loader(TensorDataset(features), ig.shuffled(ROWS), size, seed=0)
    theirs = DataLoader(TensorDataset(features), size, shuffle=True)
    versus(f"`Loader` on tensors, B={size}", target, in_epoch(loader), {"`DataLoader`": lambda epoch: drain(theirs)})


def test_tensors_by_hand(versus, features):
    loader = ours.Loader(TensorDataset(features), ig.shuffled(ROWS), 256, seed=0)
    peer = {"`X[perm]` by hand": lambda epoch: drain(features[rows] for rows in torch.randperm(ROWS).split(256))}
    versus("`Loader` on tensors, B=256", 1.5, in_epoch(loader), peer)


def test_a_subclass_of_random_sampler(versus):
    class Own(megengine.RandomSampler):
        def sample(self):
            return super().sample()

    def plain(epoch):
        indices = np.random.RandomState(epoch).permutation(ROWS).tolist()
        drain(indices[start : start + 64] for start in range(0, ROWS, 64))

    versus("a subclass of `RandomSampler`", 1, lambda epoch: drain(Own(range(ROWS), 64)), {"plain Python": plain})


def test_subset_sampler(versus):
    indices = list(range(0, 3 * ROWS, 3))
    peer = {"plain Python": lambda epoch: drain(indices[at] for at in range(len(indices)))}
    versus("`SubsetSampler`", 1, lambda epoch: drain(ours.SubsetSampler(indices)), peer)


def test_scene_batch_sampler(versus):
    dataset = Dataset(
        sequence_names=lambda: range(15_000), sequence_indices_in_order=lambda n: iter(range(100 * n, 100 * n + 100))
    )

    def plain(epoch):
        generator, names = np.random.default_rng(epoch), list(dataset.sequence_names())
        for _ in range(1000):
            frames = (
                list(dataset.sequence_indices_in_order(names[n])) for n in generator.choice(len(names), 16, False)
            )
            np.concatenate([generator.choice(each, 4, False) for each in frames]).tolist()

    def sampled(epoch):
        drain(ours.SceneBatchSampler(dataset, 64, 1000, [4], category_aware=False))

    versus("`SceneBatchSampler`, 1,000 batches of 1.5 M frames", 1, sampled, {"plain Python": plain})


BATCH = {"images": [torch.ones(8, 3), torch.ones(8, 3)], "labels": torch.ones(8)}


def test_send_to_device(versus):
    peer = {"plain Python": lambda epoch: peers.send_to_device(BATCH, "cpu")}
    versus("`send_to_device`", 1, lambda epoch: ours.send_to_device(BATCH, "cpu"), peer)


def test_concatenate(versus):
    batches = [BATCH] * 100
    peer = {"plain Python": lambda epoch: peers.concatenate(batches)}
    versus("`concatenate`, 100 batches", None, lambda epoch: ours.concatenate(batches), peer)


def test_combine_dataset(versus):
    members = [[(row, 0) for row in range(10_000)]] * 2

    def read(kind):
        return lambda epoch: drain(map(kind(members).__getitem__, range(10_000)))

    versus("`CombineDataset`", 1, read(ours.CombineDataset), {"plain Python": read(peers.SideBySide)})
