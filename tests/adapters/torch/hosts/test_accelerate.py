"""Accelerate, and the Hugging Face Trainer on top of it."""

from itertools import islice

import pytest
import ranks
import torch
import torch.distributed as dist
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from catalogue import SMALL, joined, listed
from ranks import planned
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

import idxgen as ig
from idxgen_adapters.torch import BatchSampler, ForeverDataIterator, Loader, Sampler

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
    next(iter(prepared))
    with pytest.raises(RuntimeError, match="set_epoch"):
        next(iter(prepared))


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
    assert listed([*skip_first_batches(prepared, 2), *prepared]) == planned(PLAN, 0, 1)[2:]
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
    for setting in ("dispatch_batches", "split_batches", "use_stateful_dataloader"):
        with pytest.raises(ValueError, match=f"{setting}=True"):
            accelerator(**{setting: True}).prepare(loader())


def check_bare_samplers_are_not_sharded_twice():
    for options in ({"sampler": Sampler(FLAT, seed=0), "batch_size": 2}, {"batch_sampler": BatchSampler(PLAN, seed=0)}):
        prepared = accelerator().prepare(DataLoader(range(22), **options))
        if dist.get_world_size() == 1:
            assert listed([*prepared, *prepared]) == planned(PLAN, 0, 1)
        else:
            with pytest.raises(RuntimeError, match="Loader"):
                list(prepared)


class Recorder(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.seen = []

    def forward(self, rows):
        self.seen.append(rows.tolist())
        return {"loss": super().forward(rows.float()[:, None]).mean()}


def train(build, folder, checkpoint=None):
    class PlanTrainer(Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(build([{"rows": row} for row in range(24)]))

    settings = {"num_train_epochs": 3, "save_steps": 1, "use_cpu": True, "report_to": [], "disable_tqdm": True}
    trainer = PlanTrainer(Recorder(), TrainingArguments(folder, ddp_backend="gloo", **settings))
    trainer.train(resume_from_checkpoint=checkpoint and f"{folder}/checkpoint-{checkpoint}")
    dist.barrier()
    return trainer.model.seen


def check_the_trainer_across_checkpoints():
    flat = ig.shuffled(24)
    whole = planned(flat.batch(4), 0, 1, 2)
    builds = {
        "loader": lambda dataset: Loader(dataset, flat, batch_size=4, seed=0),
        "flat": lambda dataset: DataLoader(dataset, 4, sampler=Sampler(flat, seed=0, rank=0, world_size=1)),
    }
    for name, build in builds.items():
        for step in (None, 1, len(whole) // 3, len(whole) // 3 + 1):
            assert train(build, name, step) == whole[step:]


@pytest.fixture(scope="module", params=[1, 2])
def outcomes(request, tmp_path_factory):
    return ranks.launch(__file__, request.param, tmp_path_factory.mktemp("accelerate"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
