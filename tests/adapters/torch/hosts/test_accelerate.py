"""Accelerate."""

import pickle
from itertools import islice
from unittest.mock import patch

import accelerate
import numpy as np
import pytest
import ranks
import torch
import torch.distributed as dist
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from catalogue import SMALL, joined, listed
from ranks import from_all, planned
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader, TensorDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import idxgen as ig
from idxgen_adapters.torch import (
    BatchSampler,
    ForeverDataIterator,
    Loader,
    RandomMultipleGallerySampler,
    Sampler,
    SceneBatchSampler,
)
from idxgen_adapters.torch.hosts.last_step import PaddingBetweenRowsError

FLAT = ig.shuffled(22)
PLAN = FLAT.batch(2)


def accelerator(**settings):
    return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**settings))


def loader(plan=PLAN, **options):
    return Loader(range(plan.index_bound), plan, seed=0, **options)


def check_epoch_after_epoch():
    for plan in (PLAN, ig.shuffled(16).batch(4), SMALL["bucketed_tokens"], SMALL["round_robin"]):
        for options in ({}, {"num_workers": 1, "persistent_workers": True}):
            prepared = accelerator().prepare(loader(plan, **options))
            assert listed([*prepared, *prepared, *prepared]) == planned(plan, 0, 1, 2)
            assert len(prepared) == len(planned(plan, 0))


def check_whole_batches():
    prepared = accelerator().prepare(Loader(np.arange(22), PLAN, seed=0, batched=True, collate_fn=np.ndarray.tolist))
    assert [*prepared, *prepared] == planned(PLAN, 0, 1)
    prepared = accelerator().prepare(Loader(TensorDataset(torch.arange(22)), PLAN, seed=0))
    assert [rows.tolist() for (rows,) in prepared] == planned(PLAN, 0)


def check_set_epoch_on_either_loader():
    own = loader()
    prepared = accelerator().prepare(own)
    for epoch, target in ((4, own), (4, prepared), (2, own), (0, prepared), (0, own)):
        target.set_epoch(epoch)
        assert listed(prepared) == planned(PLAN, epoch)
    assert listed(islice(ForeverDataIterator(prepared), 2 * len(prepared))) == planned(PLAN, 1, 2)


def check_an_early_break_in_each_epoch():
    prepared = accelerator().prepare(loader())
    list(prepared)
    assert listed(islice(prepared, 2)) == planned(PLAN, 1)[:2]
    if dist.get_world_size() == 1:
        assert listed(islice(prepared, 2)) == planned(PLAN, 2)[:2]
        return
    assert listed(islice(prepared, 2)) == planned(PLAN, 1)[:2]
    with pytest.raises(RuntimeError, match="set_epoch"):
        next(iter(prepared))


def check_a_peek_on_one_rank_and_after_a_load():
    own = loader()
    prepared = accelerator().prepare(own)
    list(islice(prepared, 2))
    own.load_state_dict(own.state_dict())
    for expected in (planned(PLAN, 0)[2:], *[planned(PLAN, 1)] * (dist.get_world_size() > 1)):
        if dist.get_rank() == 0:
            next(iter(prepared))
        assert listed(prepared) == expected


def check_a_loaded_state_wins_over_earlier_passes():
    own = loader()
    prepared = accelerator().prepare(own)
    list(prepared), list(prepared)
    state = own.state_dict(steps=2)
    list(prepared)
    own.load_state_dict(state)
    assert listed([*prepared, *prepared]) == planned(PLAN, 1, 2)[2:]


def check_a_load_under_an_open_prepared_loader_raises():
    own = loader()
    prepared = accelerator().prepare(own)
    iterator = iter(prepared)
    next(iterator)
    own.load_state_dict(own.state_dict())
    with pytest.raises(RuntimeError, match="new loop"):
        next(iterator)
    assert listed(prepared) == planned(PLAN, 0)[1:]


def check_a_checkpoint_at_every_batch():
    whole = planned(PLAN, 0, 1, 2, 3)
    per_epoch = len(whole) // 4
    for stop in range(per_epoch + 1):
        for workers in (0, 1) if stop == 2 else (0,):
            runs = [(accelerator(), loader(num_workers=workers)) for _ in range(2)]
            first, second = (run.prepare(own) for run, own in runs)
            for run, own in runs:
                run.register_for_checkpointing(own)
            seen = listed([*first, *islice(first, stop)])
            runs[0][0].save_state(f"state{stop}{workers}")
            dist.barrier()
            runs[1][0].load_state(f"state{stop}{workers}")
            seen += listed([*second, *second])
            assert seen == whole[: per_epoch * (4 if stop == per_epoch else 3)]


def check_gather_for_metrics_returns_each_item_once():
    for size in (1, 16, 17, 22, 23):
        for plan in (ig.sequential(size).batch(4), ig.shuffled(size).batch(4)):
            run = accelerator()
            gathered = [run.gather_for_metrics(batch) for batch in run.prepare(loader(plan))]
            assert joined(gathered) == plan.indices(seed=0, epoch=0).tolist()
    run, plan = accelerator(), ig.bucketed(range(1, 12), max_tokens=14, shuffle=False)
    gathered = [run.gather_for_metrics(batch.tolist()) for batch in run.prepare(loader(plan))]
    assert joined(gathered) == list(range(11))


def check_an_explicit_exact_tail_is_not_padded_again():
    plan = ig.sequential(5).batch(1)
    prepared = accelerator().prepare(loader(plan, tail="exact"))
    assert listed(prepared) == planned(plan, 0) and len(prepared) == len(planned(plan, 0))


def check_skip_first_batches():
    own = loader()
    prepared = accelerator().prepare(own)
    skipping = skip_first_batches(prepared, 2)
    skipping.set_epoch(3)
    assert listed(islice(skipping, 1)) == planned(PLAN, 3)[2:3]
    state = own.state_dict()
    assert (state["epoch"], state["position"]) == (3, 3 * state["step_size"])
    own.load_state_dict(state)
    with pytest.raises(RuntimeError, match="skip_first_batches"):
        list(skipping)
    prepared = accelerator().prepare(loader())
    skipping = skip_first_batches(prepared, 2)
    with pytest.raises(RuntimeError, match="set_epoch"):
        list(skipping)
    skipping.set_epoch(0)
    assert listed([*skipping, *prepared]) == planned(PLAN, 0, 1)[2:]
    own = loader()
    prepared = accelerator().prepare(own)
    own.set_epoch(2)
    assert listed([*skip_first_batches(prepared, 1), *prepared, *prepared]) == planned(PLAN, 2, 3, 4)[1:]
    endless = ForeverDataIterator(prepared)
    next(endless)
    assert endless.state_dict() == own.state_dict() and own.epoch == 5
    own = loader()
    assert listed(skip_first_batches(own, 2)) == planned(PLAN, 0)[2:]
    with pytest.raises(RuntimeError, match="cannot count"):
        own.state_dict()


def check_settings_that_would_go_wrong_are_refused():
    several = dist.get_world_size() > 1  # On one rank, splitting changes nothing.
    for setting in ("dispatch_batches", "use_stateful_dataloader", *["split_batches"] * several):
        with pytest.raises(ValueError, match=f"{setting}=True"):
            list(accelerator(**{setting: True}).prepare(loader(FLAT.batch(6))))


def check_an_old_version_is_refused():
    with patch.object(accelerate, "__version__", "1.8.1"), pytest.raises(RuntimeError, match=r"accelerate>=1\.9"):
        list(accelerator().prepare(loader()))


def check_uneven_batches_and_the_total_batch_size():
    prepared = accelerator(even_batches=False).prepare(loader(ig.shuffled(13).batch(1)))
    assert len(prepared) == len(seen := joined(prepared)) and sorted(joined(from_all(seen))) == list(range(13))
    prepared = accelerator().prepare(loader())
    assert prepared.total_batch_size == 2 * dist.get_world_size()
    list(prepared)
    assert prepared.total_batch_size == 2 * dist.get_world_size()


class Dated:
    epoch = None

    def __len__(self):
        return 22

    def __getitem__(self, index):
        return self.epoch

    def set_epoch(self, epoch):
        self.epoch = epoch


def check_the_dataset_hears_the_epoch():
    prepared = accelerator().prepare(Loader(Dated(), PLAN, seed=0, num_workers=1))
    assert [set(joined(prepared)) for _ in range(3)] == [{0}, {1}, {2}]


def check_a_sampler_inside_collate_fn_is_left_alone():
    other, orders = Sampler(FLAT, seed=0, rank=0, world_size=1), []

    def collate(batch):
        orders.append(list(other))
        return torch.tensor(batch)

    prepared = accelerator().prepare(loader(collate_fn=collate))
    assert listed([*prepared, *prepared, *prepared]) == planned(PLAN, 0, 1, 2)
    assert orders == [FLAT.indices(seed=0, epoch=epoch).tolist() for epoch in range(len(orders))]


def check_a_mesh():
    run, world_size = accelerator(), dist.get_world_size()
    mesh = init_device_mesh("cpu", (1, world_size), mesh_dim_names=("dp_shard", "tp"))
    with patch.dict(vars(run.state), device_mesh=mesh):
        own = loader()
        prepared = accelerate.data_loader.prepare_data_loader(own, torch_device_mesh=mesh)
        assert len(own) == len(prepared) == len(PLAN)
        assert listed(prepared) == planned(PLAN, 0, rank=0, world_size=1)


def check_bare_samplers_are_sharded_once():
    flat = ig.shuffled(24)
    for options in (
        {"sampler": Sampler(flat, seed=0), "batch_size": 2},
        {"batch_sampler": BatchSampler(flat.batch(2), seed=0)},
    ):
        prepared = accelerator().prepare(DataLoader(range(24), **options))
        assert listed([*prepared, *prepared]) == planned(flat.batch(2), 0, 1) and len(prepared) == len(list(prepared))


class Wrapper:
    def __init__(self, inner, hidden):
        self.get = lambda: inner
        self.inner = None if hidden else inner

    def __iter__(self):
        yield from self.get()

    def __len__(self):
        return len(self.get())


def check_a_wrapped_sampler_is_not_sharded_twice():
    def read(hidden, **place):
        sampler = Sampler(ig.shuffled(12), seed=0, **place)
        for _ in range(4):
            sampler = Wrapper(sampler, hidden)
        return joined(accelerator().prepare(DataLoader(range(12), 2, sampler=sampler)))

    for hidden in (False, True):
        assert sorted(joined(from_all(read(hidden, rank=0, world_size=1)))) == list(range(12))
        if dist.get_world_size() > 1:
            with pytest.raises(RuntimeError, match="rank=0 and world_size=1"):
                read(hidden)


class Scenes(list):
    def sequence_names(self):
        return range(5)

    def sequence_indices_in_order(self, name):
        return range(10 * name, 10 * name + 2 * name + 1)


def check_the_scene_sampler_is_sharded_once():
    np.random.seed(dist.get_rank())
    sampler = SceneBatchSampler(Scenes(), 4, 12, [4], category_aware=False)
    prepared = accelerator().prepare(DataLoader(range(50), batch_sampler=sampler))
    shares = from_all(listed(prepared))
    whole = SceneBatchSampler(
        Scenes(), 4, 12, [4], category_aware=False, seed=sampler.feed.state_dict()["seed"], rank=0, world_size=1
    )
    assert [batch for step in zip(*shares, strict=True) for batch in step] == list(whole)
    assert len(prepared) == len(shares[0]) and listed(prepared) != shares[dist.get_rank()]


def check_gather_for_metrics_over_interleaved_plans():
    world_size = dist.get_world_size()
    for size in range(4 * world_size + 1, 8 * world_size):
        people = [("image", row // 2, row % 2) for row in range(2 * size)]
        blocks = RandomMultipleGallerySampler(people, 2, seed=0).plan.batch(8)
        for plan in (ig.sequential(size).batch(4, interleaved=True), blocks):
            run = accelerator()
            gathered = map(run.gather_for_metrics, run.prepare(loader(plan)))
            if size > 5 * world_size and -size % world_size > 1:
                with pytest.raises(PaddingBetweenRowsError, match="plain batches"):
                    list(gathered)
                assert listed(run.prepare(loader(plan))) == planned(plan, 0, tail="pad")
            else:
                assert sorted(joined(gathered)) == list(range(plan.index_bound))


def check_a_plan_that_is_assigned_to_the_prepared_loader_raises():
    own, other = loader(), ig.uniform(22).batch(2)
    prepared = accelerator().prepare(own)
    prepared.plan = other
    with pytest.raises(RuntimeError, match="set_plan"):
        list(prepared)
    own.set_plan(other)
    assert listed(prepared) == planned(other, 0)


def check_peeks_in_a_loop_over_persistent_workers():
    own, seen = loader(num_workers=1, persistent_workers=True), []
    prepared = accelerator().prepare(own)
    own.set_epoch(0)
    for batch in prepared:
        seen.append(batch.tolist())
        if dist.get_rank() == 0:
            next(iter(prepared))
    assert seen == planned(PLAN, 0)
    assert own.state_dict()["partial"] is None


def check_a_peek_leaves_the_last_batch_of_a_loaded_state():
    own = loader()
    prepared = accelerator().prepare(own)
    own.seek(len(prepared) - 1)
    next(iter(prepared))
    assert listed([*prepared, *prepared]) == planned(PLAN, 0)[-1:] + planned(PLAN, 1)


def check_auto_epoch_and_skipping():
    own = loader(auto_epoch=True)
    prepared = accelerator().prepare(own)
    skipping = skip_first_batches(prepared, 2)
    skipping.set_epoch(1)
    with pytest.raises(RuntimeError, match="seek"):
        list(skipping)
    own.seek(len(prepared) + 2)
    assert listed([*skipping, *islice(prepared, 2), *prepared]) == (
        planned(PLAN, 1)[2:] + planned(PLAN, 2)[:2] + planned(PLAN, 3)
    )


def check_a_bare_sampler_that_accelerate_shards_cannot_seek():
    for place in ({}, {"rank": 0, "world_size": 1}) if dist.get_world_size() > 1 else ():
        sampler = Sampler(FLAT, seed=0, **place)
        sampler.seek(2)
        with pytest.raises(RuntimeError, match="use a Loader"):
            list(accelerator().prepare(DataLoader(range(22), 2, sampler=sampler)))
        with pytest.raises(RuntimeError, match="call seek on that"):
            sampler.seek(2)


def check_bare_batches_stay_whole_also_where_they_pad():
    for count in (1, 7, 8):
        plan = ig.batches([range(first, first + 1 + first % 3) for first in range(count)], dataset_size=12)
        for even in (True, False):
            own = DataLoader(range(12), batch_sampler=BatchSampler(plan, seed=0))
            prepared = accelerator(even_batches=even).prepare(own)
            expected = planned(plan, 0, tail="pad" if even else "exact")
            assert len(prepared) == len(expected)
            assert listed(prepared) == expected


def check_a_prepared_loader_pickles():
    prepared = accelerator().prepare(loader())
    list(prepared)
    assert listed(pickle.loads(pickle.dumps(prepared))) == planned(PLAN, 1)


def check_results_go_back_into_dataset_order():
    own = loader(ig.sequential(13).batch(2))
    assert ig.in_dataset_order(own, from_all(joined(accelerator().prepare(own)))).tolist() == list(range(13))


def check_a_state_with_too_little_left_for_a_step():
    for auto_epoch in (False, True):
        first, own = (
            Loader(range(22), FLAT, 1, seed=0, rank=0, world_size=1),
            loader(FLAT, batch_size=4, drop_last=True, auto_epoch=auto_epoch),
        )
        first.seek(20)
        own.load_state_dict(first.state_dict())
        prepared = accelerator().prepare(own)
        assert listed([*prepared, *prepared]) == planned(FLAT.batch(4), 1, tail="drop")


def check_two_peeks_in_the_middle_of_an_epoch():
    own = loader(auto_epoch=True)
    prepared = accelerator().prepare(own)
    for step, _ in enumerate(prepared, 1):
        if dist.get_rank() == 0:
            next(iter(prepared)), next(iter(prepared))
        assert own.state_dict() == own.state_dict(steps=step)
        assert own.epoch == 0
    assert listed(prepared) == planned(PLAN, 1)


def check_seek_needs_the_tail_that_accelerate_will_use():
    plan = ig.shuffled(13).batch(1)
    count = len(planned(plan, 0, tail="exact")) + 1
    own = loader(plan)
    own.seek(count)
    errors = ranks.errors_of(lambda: list(accelerator(even_batches=False).prepare(own)))
    assert len(errors) == dist.get_world_size() - 1
    assert all("tail=" in error for error in errors)
    own = loader(plan, tail="exact")
    own.seek(count)
    assert listed(accelerator(even_batches=False).prepare(own)) == planned(plan, 1, tail="exact")[1:]


def check_a_bare_sampler_under_another_kind_of_batch_sampler():
    flat = ig.shuffled(24)
    prepared = accelerator().prepare(StatefulDataLoader(range(24), 2, sampler=Sampler(flat, seed=0)))
    assert listed([*prepared, *prepared]) == planned(flat.batch(2), 0, 1)


def check_a_split_plan_goes_on_from_another_number_of_ranks():
    plan = FLAT.batch(7).split(cost=range(22))
    elsewhere, own = loader(plan, rank=4, world_size=5), loader(plan)
    list(islice(elsewhere, 2))
    for even_batches in (True, False):
        own.load_state_dict(elsewhere.state_dict())
        prepared = accelerator(even_batches=even_batches).prepare(own)
        assert len(prepared) == len(plan)
        assert listed([*prepared, *prepared]) == planned(plan, 0, 1)[2:]
    bare = accelerator().prepare(DataLoader(range(22), batch_sampler=BatchSampler(plan, seed=0, rank=0, world_size=1)))
    if dist.get_world_size() > 1:
        with pytest.raises(RuntimeError, match="would not be one step"):
            list(bare)


def check_gather_for_metrics_over_split_plans():
    for size in (12, 13, 16, 17):
        run = accelerator()
        prepared = run.prepare(loader(ig.sequential(size).batch(6).split(pad=True)))
        assert joined(map(run.gather_for_metrics, prepared)) == list(range(size))
    own = loader(ig.sequential(17).batch(5).split(pad=True))
    prepared = run.prepare(own)
    if dist.get_world_size() > 1:
        with pytest.raises(PaddingBetweenRowsError, match="in_dataset_order"):
            list(map(run.gather_for_metrics, prepared))
    assert ig.in_dataset_order(own, from_all(joined(prepared))).tolist() == list(range(17))


@pytest.fixture(scope="module", params=[1, 2, 3])
def outcomes(request, tmp_path_factory):
    return ranks.launch(__file__, request.param, tmp_path_factory.mktemp("accelerate"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
