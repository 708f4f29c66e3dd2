"""What ordinary training loops do to a Loader."""

import copy
import os
import signal
import subprocess
import sys
import time
from itertools import islice

import numpy as np
import pytest
import torch
import torchdata
from catalogue import joined, listed
from ranks import LOOPBACK
from rules import check_random_run
from torch.utils.data import DistributedSampler, random_split
from torchdata.stateful_dataloader import StatefulDataLoader

import idxgen as ig
from idxgen_adapters.torch import BatchSampler, ForeverDataIterator, Loader, Sampler

FLAT = ig.shuffled(40)
PLAN = FLAT.batch(4)
WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]


def epoch(number, plan=PLAN, **place):
    return listed(plan.shard(seed=0, epoch=number, **place))


def test_random_runs_follow_the_model():
    for seed in range(600):
        check_random_run(lambda plan, **place: Loader(range(24), plan, seed=0, collate_fn=list, **place), seed, 3)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_peek_after_a_load_and_in_the_middle_of_an_epoch(workers):
    first, loader = (Loader(range(40), PLAN, seed=0, **workers) for _ in range(2))
    list(islice(first, 4))
    loader.load_state_dict(first.state_dict())
    assert next(iter(loader)).tolist() == epoch(0)[4]
    seen = []
    for batch in loader:
        seen.append(batch.tolist())
        if len(seen) == 2:
            next(iter(loader))
        assert (loader.epoch, loader.state_dict()["position"]) == (0, 16 + 4 * len(seen))
    assert seen == epoch(0)[4:] and listed(loader) == epoch(1)


@pytest.mark.parametrize("workers", WORKERS)
def test_an_open_iterator_goes_on_from_a_loaded_state(workers):
    loader = Loader(range(40), PLAN, seed=0, **workers)
    iterator = iter(loader)
    list(islice(iterator, 7))
    loader.load_state_dict(loader.state_dict(steps=3))
    assert listed(iterator) == epoch(0)[3:]


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("auto_epoch", [False, True])
@pytest.mark.parametrize("skipped", [3, 7, 9])
def test_skipping_steps_in_a_loop_also_past_an_epochs_end(workers, auto_epoch, skipped):
    loader, seen = Loader(range(40), PLAN, seed=0, auto_epoch=auto_epoch, **workers), []
    for number in range(2):
        loader.set_epoch(number)
        for batch in loader:
            seen.append(batch.tolist())
            if len(seen) == 3:
                state = loader.state_dict()
                loader.load_state_dict(state)
                loader.seek(12, since=state)  # Only the last call counts.
                loader.seek(skipped, since=state)
    assert seen == epoch(0)[:3] + (epoch(0) + epoch(1))[3 + skipped :]


def test_a_signal_handler_gets_the_state_while_a_batch_loads():
    def collate(batch):
        signal.raise_signal(signal.SIGUSR1)
        return batch

    loader, positions = Loader(range(40), PLAN, seed=0, collate_fn=collate), []
    before = signal.signal(signal.SIGUSR1, lambda *_: positions.append(loader.state_dict()["position"]))
    try:
        list(loader)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert positions == list(range(0, 40, 4))


def test_a_retry_after_a_timeout(tmp_path):
    def collate(batch):
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        return batch

    loader = Loader(range(40), PLAN, seed=0, num_workers=1, timeout=1, collate_fn=collate)
    iterator = iter(loader)
    with pytest.raises(RuntimeError, match="timed out"):
        next(iterator)
    (tmp_path / "go").touch()
    while True:
        try:
            batch = next(iterator)
            break
        except RuntimeError as error:  # A busy machine may time out again.
            assert "timed out" in str(error)
    assert batch == epoch(0)[0] and loader.state_dict()["position"] == 4


def test_weights_that_follow_the_loss():
    plans = [ig.weighted(np.arange(40) + number, num_samples=20 + number) for number in range(3)]
    loader = Loader(range(40), plans[0].batch(4), seed=0)
    list(loader)
    state = loader.state_dict()
    loader.plan = plans[1]
    assert loader.plan is plans[1] and len(loader) == 6 and listed(loader) == epoch(1, plans[1].batch(4))
    loader.set_plan(plans[2].batch(5))
    assert loader.batch_size == 5 and listed(loader) == epoch(2, plans[2].batch(5))
    resumed = Loader(range(40), plans[1], 4, seed=0)
    resumed.load_state_dict(state)
    assert listed(resumed) == epoch(1, plans[1].batch(4))
    with pytest.raises(ValueError, match="built for 9 rows"):
        loader.set_plan(ig.shuffled(9))
    ruled = Loader(range(40), ig.bucketed(range(40), batch_size=4), seed=0)
    with pytest.raises(TypeError, match=r"plan\.batch"):
        ruled.set_plan(FLAT)
    ruled.set_plan(PLAN)
    assert listed(ruled) == epoch(0)


def test_an_assignment_takes_effect_or_raises():
    loader = Loader(range(40), PLAN, seed=1)
    loader.seed, loader.epoch = 0, 2
    assert listed(loader) == epoch(2)
    for name in ("batch_size", "sampler", "dataset", "drop_last", "rank", "world_size", "tail", "process_group"):
        with pytest.raises((AttributeError, ValueError)):
            setattr(loader, name, 1)
    for name in ("num_samples", "total_size", "shuffle", "drop_last", "dataset", "generator", "num_replicas"):
        with pytest.raises(AttributeError):
            setattr(Sampler(FLAT, seed=0), name, 7)
    for name in ("batch_size", "drop_last", "sampler"):
        with pytest.raises(AttributeError):
            setattr(BatchSampler(PLAN, seed=0), name, 1)


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_attributes_of_a_distributed_sampler(drop_last):
    dataset, place = range(40), {"rank": 1, "world_size": 3, "tail": "drop" if drop_last else "pad"}
    original = DistributedSampler(dataset, 3, 1, drop_last=drop_last)
    names = ("num_samples", "total_size", "shuffle", "drop_last", "dataset", "epoch", "seed", "rank", "num_replicas")
    for ours in (Sampler(FLAT, seed=0, **place), Loader(dataset, FLAT, seed=0, **place).sampler):
        assert [getattr(ours, name) for name in names] == [getattr(original, name) for name in names]
        ours.epoch = 3
        assert list(ours) == epoch(3, FLAT, **place)


def test_a_subclass_may_keep_attributes_of_its_own():
    class Mine(Sampler):
        def __init__(self, dataset):
            self.shuffle = "yes"
            super().__init__(FLAT, seed=0)
            self.dataset, self.num_samples = dataset, len(dataset)

    mine = Mine(list(range(40)))
    assert (mine.shuffle, mine.dataset, list(mine)) == ("yes", list(range(40)), epoch(0, FLAT))


def test_a_state_keeps_the_rest_of_a_pass_that_will_go_on():
    loader = Loader(range(40), PLAN, seed=0)
    for number, _ in enumerate(loader, 1):
        loader.set_plan(ig.uniform(40))
        assert loader.state_dict()["position"] == 4 * number
    endless = ForeverDataIterator(loader)
    list(islice(endless, 3))
    loader.set_epoch(5)
    assert (endless.state_dict()["epoch"], endless.state_dict()["position"]) == (1, 12)


def test_a_kept_peek_leaves_a_finished_epoch_finished():
    loader = Loader(range(40), PLAN, seed=0)
    loader.set_epoch(3)
    list(loader)
    state, kept = loader.state_dict(), iter(loader)
    next(kept)
    assert loader.state_dict() == state


def test_a_loader_puts_results_in_dataset_order():
    loaders = [Loader(range(40), FLAT, 6, seed=3, rank=rank, world_size=3) for rank in range(3)]
    with pytest.raises(ValueError, match="not been read"):
        ig.in_dataset_order(loaders[0], [[], [], []])
    for loader in loaders:
        loader.set_epoch(5)
    assert ig.in_dataset_order(loaders[1], list(map(joined, loaders))).tolist() == list(range(40))


@pytest.mark.parametrize(
    "reader",
    [
        lambda flat, **place: Loader(range(40), flat, 5, **place),
        lambda flat, **place: Loader(range(40), flat.batch(5), **place),
        lambda flat, **place: BatchSampler(flat.batch(5), **place),
    ],
    ids=["batch_size", "batch", "BatchSampler"],
)
def test_a_flat_plan_that_was_dealt_in_batches_is_not_taken_for_single_indices(reader):
    flat = ig.sequential(40)
    singly = [list(Sampler(flat, rank=rank, world_size=2)) for rank in range(2)]
    assert ig.in_dataset_order(flat, singly).tolist() == list(range(40))
    results = [joined(reader(flat, rank=rank, world_size=2)) for rank in range(2)]
    with pytest.raises(ValueError, match=r"plan.batch\(B\).*plan.batch\(1\)"):
        ig.in_dataset_order(flat, results)
    assert ig.in_dataset_order(flat.batch(5), results).tolist() == list(range(40))
    assert ig.in_dataset_order(flat.batch(1), singly).tolist() == list(range(40))
    assert ig.in_dataset_order(flat, [range(40)]).tolist() == list(range(40))


def test_a_copy_has_a_state_of_its_own():
    loader = Loader(range(40), PLAN, seed=0)
    twin = copy.copy(loader)
    twin.set_epoch(4)
    assert [listed(twin), listed(loader)] == [epoch(4), epoch(0)]


@pytest.mark.parametrize("column", [np.arange(40) % 10, np.arange(40) % 2])
def test_labels_or_a_mask_are_no_indices(column):
    for plan in (ig.shuffled(column), ig.shuffled(column).batch(4)):
        with pytest.raises(ValueError, match=r"dataset_size=40"):
            Loader(range(40), plan, seed=0)
    assert sorted(joined(Loader(range(40), FLAT.over(column, dataset_size=40), seed=0))) == sorted(column)
    assert len(Loader(range(40), ig.shuffled(np.flatnonzero(column)), seed=0)) == np.count_nonzero(column)


def test_the_advice_for_a_subset_works():
    labels, (subset, _) = np.arange(40) % 3, random_split(range(40), [30, 10])
    with pytest.raises(ValueError, match=r"labels\[subset.indices\]"):
        Loader(subset, ig.balanced(labels), seed=0)
    plan = ig.balanced(labels[subset.indices])
    assert len(set(np.bincount(labels[joined(Loader(subset, plan, seed=0))]))) == 1
    with pytest.raises(ValueError, match=r"plan\.over"):
        Loader(range(40), plan, seed=0)
    assert set(joined(Loader(range(40), plan.over(subset.indices), seed=0))) <= set(subset.indices)


@pytest.mark.parametrize(
    "build",
    [
        lambda **rule: ig.bucketed(range(66), batch_size=32, **rule),
        lambda **rule: ig.round_robin([0, 1] * 33, batch_size=32, **rule),
    ],
)
def test_drop_last_gives_only_full_batches(build):
    with pytest.raises(ValueError, match="drop_last=True to"):
        Loader(range(66), build(), seed=0, drop_last=True)
    assert list(map(len, Loader(range(66), build(drop_last=True), seed=0, drop_last=True))) == [32, 32]


def test_an_old_torchdata_is_refused(monkeypatch):
    monkeypatch.setattr(torchdata, "__version__", "0.9.0")
    with pytest.raises(RuntimeError, match=r"torchdata>=0\.11"):
        list(StatefulDataLoader(range(40), batch_sampler=BatchSampler(PLAN, seed=0)))


def test_the_launchers_rank_holds_until_a_group_has_existed(tmp_path):
    script = """
import idxgen, torch.distributed as dist
from idxgen_adapters.torch import Loader
loader = Loader(range(6), idxgen.sequential(6), 3)
assert [batch.tolist() for batch in loader] == [[3, 4, 5]]
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
dist.destroy_process_group()
assert len(loader) == 2
"""
    environment = {**os.environ, **LOOPBACK, "RANK": "1", "WORLD_SIZE": "2"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_results_that_are_lists_of_tensors():
    logits = torch.arange(8.0, dtype=torch.bfloat16).reshape(4, 2).requires_grad_()
    assert ig.in_dataset_order(ig.sequential(4), [list(logits[0::2]), list(logits[1::2])]).tolist() == logits.tolist()
