"""Loader(batched=): the same batches, from one call each."""

import pickle
from itertools import islice

import numpy as np
import pytest
import torch
from catalogue import listed
from torch.utils.data import Subset, TensorDataset

import idxgen as ig
from idxgen_adapters.torch import Loader

PLAN = ig.shuffled(22).batch(5)
WORKERS = [{}, {"num_workers": 2}, {"num_workers": 1, "persistent_workers": True}]
NEW_PROCESSES = [{"num_workers": 1, "multiprocessing_context": method} for method in ("forkserver", "spawn")]


def tensors():
    images = torch.arange(22 * 12.0).reshape(22, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    return TensorDataset(images, torch.arange(22), torch.arange(44).reshape(2, 22).T > 9, torch.ones(22, 0).half())


def described(batches):
    return [
        (type(batch), [(part.dtype, part.shape, part.is_contiguous(), part.tolist()) for part in batch])
        for batch in batches
    ]


class Columns:
    """It also has `__getitems__`, as Hugging Face datasets do."""

    def __len__(self):
        return 22

    def __getitem__(self, indices):
        assert indices.dtype == np.int64
        return {"rows": indices}

    def __getitems__(self, indices):
        raise AssertionError


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("batched", [None, True])
def test_the_same_batches_and_random_numbers_as_row_by_row(workers, batched):
    def run(batched):
        torch.manual_seed(0)
        loader = Loader(tensors(), PLAN, seed=0, batched=batched, **workers)
        return described([*loader, *loader]), torch.rand(()).item()

    assert run(batched) == run(False)


@pytest.mark.parametrize("workers", WORKERS)
def test_only_plain_tensors_are_gathered_unasked(workers, monkeypatch):
    class Shifted(TensorDataset):
        def __getitem__(self, index):
            return self.tensors[0][index] + len(np.shape(index))

    rows, expected = torch.arange(22), listed(PLAN.shard(seed=0, epoch=0))
    assert listed(Loader(Shifted(rows), PLAN, seed=0, **workers)) == expected
    assert list(Loader(TensorDataset(rows), PLAN, seed=0, collate_fn=len, **workers)) == [5, 5, 5, 5, 2]
    assert [batch[0].tolist() for batch in Loader(Subset(TensorDataset(rows), range(22)), PLAN, seed=0)] == expected
    dataset, whole = TensorDataset(rows), TensorDataset.__getitem__
    monkeypatch.setattr(TensorDataset, "__getitem__", lambda self, index: whole(self, index[:]))  # No single rows.
    loader = Loader(dataset, PLAN, seed=0, **workers)
    assert [batch[0].tolist() for batch in loader] == expected and loader.dataset is dataset


@pytest.mark.parametrize("workers", [*WORKERS, *NEW_PROCESSES])
def test_any_dataset_is_asked_once_a_batch_and_resumes(workers):
    first = Loader(
        torch.arange(22) if "multiprocessing_context" in workers else Columns(), PLAN, seed=0, batched=True, **workers
    )
    seen = list(islice(first, 2))
    second = Loader(first.dataset.wrapped, PLAN, seed=0, batched=True, collate_fn=pickle.dumps)
    second.load_state_dict(first.state_dict())
    seen += map(pickle.loads, second)
    assert listed(batch["rows"] if isinstance(batch, dict) else batch for batch in seen) == listed(
        PLAN.shard(seed=0, epoch=0)
    )


@pytest.mark.parametrize("kind", ["uint16", "uint32", "uint64", "float8_e5m2", "complex64", "bool"])
@pytest.mark.parametrize("shape", [(22,), (22, 2)])
def test_every_type_of_tensor(kind, shape):
    dataset = TensorDataset(torch.arange(np.prod(shape)).reshape(shape).to(getattr(torch, kind)))
    assert described(Loader(dataset, PLAN, seed=0)) == described(Loader(dataset, PLAN, seed=0, batched=False))


def test_single_items_cannot_be_batched():
    with pytest.raises(ValueError, match="batch_size"):
        Loader(tensors(), ig.sequential(22), None, batched=True)
