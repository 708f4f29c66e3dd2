import copy
import random
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import ranks
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from catalogue import SMALL, joined, listed
from ranks import errors_of, from_all, planned
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader
from tqdm import tqdm

import idxgen as ig
from idxgen_adapters.torch import ForeverDataIterator, Loader, RandomMultipleGallerySampler, Sampler

PLAN = ig.shuffled(22).batch(2)
EARLY = Loader(range(22), PLAN, seed=0)  # Made before the process group.


def check_training_across_a_checkpoint():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    for plan in (PLAN, SMALL["identities_cameras"], SMALL["bucketed_tokens"], SMALL["split_padded"]):
        seen, state = [], None
        for workers, steps in (({"num_workers": 2}, 2), ({"num_workers": 1, "persistent_workers": True}, None)):
            loader = Loader(range(plan.index_bound), plan, seed=0, **workers)
            if state:
                loader.load_state_dict(state)
            for epoch in range(loader.epoch, 3 if state else 2):
                loader.set_epoch(epoch)
                for batch in islice(loader, steps if epoch == 1 else None):
                    model(batch.float()[:, None]).sum().backward()
                    seen.append(batch.tolist())
            states = [None] * dist.get_world_size()
            dist.all_gather_object(states, loader.state_dict())
            state = states[0]
            assert all(other == state for other in states)
        assert seen == planned(plan, 0, 1, 2)


def check_the_rank_is_read_late_and_a_forgotten_set_epoch_raises():
    assert listed(EARLY) == planned(PLAN, 0) and len(EARLY) == len(planned(PLAN, 0))
    with pytest.raises(RuntimeError, match="set_epoch"):
        list(EARLY)


def check_a_metric_equals_that_of_one_rank():
    for size in (3, 10, 13, 25):
        total = torch.zeros(2)
        for batch in Loader(range(size), ig.sequential(size), batch_size=2):
            step = torch.tensor([float((batch**2).sum()), len(batch)])
            dist.all_reduce(step)
            total += step
        assert total.tolist() == [sum(index**2 for index in range(size)), size]


def check_unequal_steps_are_refused_on_every_rank():
    with pytest.raises(ValueError, match="tail="):
        len(Sampler(ig.sequential(7)))


def check_ranks_that_would_split_differently_are_refused():
    plan = PLAN.split(cost=[dist.get_rank() ** row for row in range(22)])
    messages = ranks.errors_of(lambda: list(Loader(range(22), plan, seed=0)))
    assert messages
    assert all("split" in message for message in messages)


def check_a_subgroup():
    groups = [dist.new_group(members) for members in ([0], list(range(1, dist.get_world_size())))]
    own, other = groups[:: 1 if dist.get_rank() == 0 else -1]
    expected = planned(PLAN, 0, rank=dist.get_rank(own), world_size=dist.get_world_size(own))
    assert listed(Loader(range(22), PLAN, seed=0, process_group=own)) == expected
    with pytest.raises(ValueError, match="process_group"):
        len(Loader(range(22), PLAN, seed=0, process_group=other))


def check_a_model_parallel_mesh_must_be_named():
    for axis in ("tp", "TP", "mp", "model"):
        refuse_unnamed_mesh(axis)


def refuse_unnamed_mesh(axis):
    mesh = init_device_mesh("cpu", (1, dist.get_world_size()), mesh_dim_names=("dp", axis))
    with pytest.raises(RuntimeError, match=rf"'{axis}'.*process_group=mesh\['dp'\]"):
        list(Loader(range(22), PLAN, seed=0))
    assert listed(Loader(range(22), PLAN, seed=0, process_group=mesh["dp"])) == planned(PLAN, 0, rank=0, world_size=1)
    with pytest.raises(ValueError, match="axis alone"):
        Loader(range(22), PLAN, seed=0, process_group=mesh)
    # torch may keep the mesh for good, and it must not reach later scenarios.
    for each in (mesh, mesh["dp"]):
        vars(each).update(dict.fromkeys(vars(each).keys() & {"mesh_dim_names", "_mesh_dim_names"}))


def check_a_rank_that_differs_stops_the_job():
    odd = int(dist.get_rank() == 1)

    def run(plan=PLAN, seed=0, epoch=0, state=None, bare=False, **options):
        loader = Loader(range(plan.index_bound), plan, seed=seed, **options)
        loader.set_epoch(epoch)
        if state:
            loader.load_state_dict(state)
        list(islice(DataLoader(range(24), sampler=Sampler(plan, seed=seed)) if bare else loader, 3))

    started = Loader(range(22), PLAN, seed=0)
    next(iter(started))
    state = started.state_dict()
    for difference, work in [
        ("seed", lambda: run(seed=odd)),
        ("seed", lambda: run(seed=dist.get_rank(), **ranks.place())),
        ("seed", lambda: run(ig.shuffled(24), seed=odd, bare=True)),
        ("epoch", lambda: run(epoch=odd)),
        ("epoch", lambda: run(epoch=odd, num_workers=1)),
        ("plan", lambda: run(ig.balanced(np.roll(np.arange(22) % 3, odd)))),
        ("plan", lambda: run(ig.shuffled(22 + odd))),
        ("step size", lambda: run(ig.shuffled(22), batch_size=2 + odd)),
        ("position", lambda: run(state=state if odd else None)),
        (
            "order",
            lambda: run(ig.custom(lambda *_: np.roll(np.arange(22), odd), length=22, dataset_size=22, name="own")),
        ),
    ]:
        errors = errors_of(work)
        assert errors and all(f"disagree on the {difference}" in error for error in errors), (difference, errors)
    assert errors_of(lambda: run(seed=odd, rank=0, world_size=1)) == []


def check_a_plan_that_one_rank_changes_stops_the_job():
    loader = Loader(range(22), PLAN, seed=0)
    list(loader)
    if dist.get_rank() == 1:
        loader.set_plan(ig.uniform(22))
    loader.set_epoch(1)
    assert "disagree on the plan" in errors_of(lambda: list(loader))[0]


def check_what_one_rank_does_alone_raises_no_alarm():
    plan = ig.shuffled(60).batch(2)

    def build(seed):
        return Loader(range(60), plan, seed=seed, num_workers=1)

    first = dist.get_rank() == 0
    if first:
        list(build(5))
    loader = build(0)
    if first:
        list(islice(loader, 3))
    for epoch in (3, 4):
        loader.set_epoch(epoch)
        if first:
            next(iter(loader))
        assert listed(loader) == planned(plan, epoch)
        if first:
            assert listed(loader) == planned(plan, epoch)
    twin = copy.copy(loader)
    for each, epoch in ((twin, 7), (loader, 5)):
        each.set_epoch(epoch)
        assert listed(each) == planned(plan, epoch)


def check_a_rank_that_reads_the_shares_of_all_raises_no_alarm():
    world_size = dist.get_world_size()
    for rank in range(world_size):
        loader = Loader(range(22), PLAN, seed=0, rank=rank, world_size=world_size)
        loader.set_epoch(rank)
        assert listed(loader) == planned(PLAN, rank, rank=rank)


def check_peeks_on_one_rank_from_the_first_step_on():
    loader = Loader(range(22), PLAN, seed=0)
    loader.set_epoch(0)
    for step, _ in enumerate(loader):
        if step % 2 == 0 and dist.get_rank() == 0:
            next(iter(loader))
    assert [state["partial"] for state in from_all(loader.state_dict())] == [None] * dist.get_world_size()


def check_a_whole_pass_on_one_rank_raises_no_alarm():
    loader = Loader(range(22), PLAN, seed=0)
    if dist.get_rank() == 0:
        list(loader)
    for epoch in (1, 2):
        loader.set_epoch(epoch)
        assert listed(tqdm(loader, disable=dist.get_rank() > 0)) == planned(PLAN, epoch)


def check_endless_loops_that_have_drifted_apart_stop_the_job():
    def run(odd_one):
        loader = Loader(range(22), PLAN, seed=0)
        if dist.get_rank() == 0:
            odd_one(loader)
        next(iter(tqdm(ForeverDataIterator(loader), disable=dist.get_rank() > 0)))

    def resume(loader):
        next(iter(loader))
        loader.load_state_dict(loader.state_dict())

    assert "disagree on the epoch" in errors_of(lambda: run(list))[0]
    assert "disagree on the position" in errors_of(lambda: run(resume))[0]


def check_a_distributed_checkpoint_when_one_rank_has_finished():
    world_size = dist.get_world_size()
    plan = ig.shuffled(2 * world_size + 1).batch(1)
    first, second = (Loader(range(len(plan)), plan, seed=0, tail="exact") for _ in range(2))
    seen = listed(islice(first, 2))
    checkpoint.save({"loader": first}, checkpoint_id="saved")
    checkpoint.load({"loader": second}, checkpoint_id="saved")
    assert seen + listed(second) == planned(plan, 0, tail="exact")


def check_one_iterator_over_a_repeated_sampler():
    def repeated(sampler):
        while True:
            yield from sampler

    class Repeat(SimpleNamespace):
        def __iter__(self):
            return repeated(self.sampler)

    flat = ig.shuffled(6)
    for workers in (0, 2):
        sampler = Sampler(flat, seed=0, auto_epoch=True)
        iterator = iter(DataLoader(range(6), 1, sampler=Repeat(sampler=sampler), num_workers=workers))
        for epoch in range(4):
            sampler.set_epoch(epoch)
            assert joined(islice(iterator, len(sampler))) == list(flat.shard(seed=0, epoch=epoch, **ranks.place()))


def check_an_unseeded_drop_in_shares_rank_0s_seed():
    people = [("image", row // 2, row % 2) for row in range(24)]

    def run(seed, peek=False, **place):
        for generator in (random.seed, np.random.seed, torch.manual_seed):
            generator(seed)
        loader = DataLoader(range(24), 4, sampler=RandomMultipleGallerySampler(people, 2, **place))
        if peek and dist.get_rank() == 1:
            next(iter(loader))
        return [joined(loader), joined(loader)]

    epochs = run(dist.get_rank())
    assert epochs == run(0) != run(1) and epochs[0] != epochs[1]
    for epoch in [*epochs, *run(dist.get_rank(), peek=True)]:
        assert sorted(joined(from_all(epoch))) == list(range(24))
    if dist.get_rank() == 0:  # Built and first read by other lines than on the other ranks.
        apart = RandomMultipleGallerySampler(people, 2)
        list(apart)
    else:
        apart = RandomMultipleGallerySampler(people, 2)
    together = RandomMultipleGallerySampler(people, 2)
    torch.manual_seed(dist.get_rank())
    if dist.get_rank() == 0:  # noqa: SIM108
        read_apart = list(together)
    else:
        read_apart = [*together]
    for epoch in (list(apart), list(apart), read_apart):
        assert sorted(joined(from_all(epoch))) == list(range(24))
    by_hand = RandomMultipleGallerySampler(people, 2, **ranks.place())
    assert list(by_hand) == list(RandomMultipleGallerySampler(people, 2, seed=0))


@pytest.fixture(scope="module", params=[2, 3])
def outcomes(request, tmp_path_factory):
    return ranks.launch(__file__, request.param, tmp_path_factory.mktemp("ddp"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
