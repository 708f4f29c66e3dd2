from itertools import islice

import pytest
import ranks
import torch
import torch.distributed as dist
from catalogue import SMALL, listed
from ranks import planned

import idxgen as ig
from idxgen_adapters.torch import Loader, Sampler

PLAN = ig.shuffled(22).batch(2)
EARLY = Loader(range(22), PLAN, seed=0)  # Made before the process group.


def check_training_across_a_checkpoint():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    for plan in (PLAN, SMALL["identities_cameras"], SMALL["bucketed_tokens"]):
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


def check_a_mesh():
    groups = [dist.new_group(members) for members in ([0], list(range(1, dist.get_world_size())))]
    own, other = groups[:: 1 if dist.get_rank() == 0 else -1]
    expected = planned(PLAN, 0, rank=dist.get_rank(own), world_size=dist.get_world_size(own))
    assert listed(Loader(range(22), PLAN, seed=0, process_group=own)) == expected
    with pytest.raises(ValueError, match="process_group"):
        len(Loader(range(22), PLAN, seed=0, process_group=other))


@pytest.fixture(scope="module", params=[2, 3])
def outcomes(request, tmp_path_factory):
    return ranks.launch(__file__, request.param, tmp_path_factory.mktemp("ddp"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
