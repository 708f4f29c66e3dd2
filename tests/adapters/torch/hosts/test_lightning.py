"""Lightning's Trainer, and Fabric."""

import json
import os
from importlib import import_module
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import pytest
import ranks
import torch
import torch.distributed as dist
from catalogue import SMALL, joined, listed
from ranks import planned
from torch.utils.data import DataLoader

import idxgen as ig
from idxgen_adapters.torch import BatchSampler, Loader, Sampler

# The same code is published under two sets of names.
lightning = import_module(os.environ.get("IDXGEN_LIGHTNING", "lightning.pytorch"))
fabric_package = import_module("lightning.fabric" if lightning.__name__ == "lightning.pytorch" else "lightning_fabric")
ModelCheckpoint, DDPStrategy = lightning.callbacks.ModelCheckpoint, lightning.strategies.DDPStrategy

FLAT = ig.shuffled(22)
PLAN = FLAT.batch(3)
EVALUATION = ig.sequential(13).batch(3)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen, self.validated = torch.nn.Linear(1, 1), [], []

    def training_step(self, batch):
        self.seen.append(batch.tolist())
        return self.layer(batch.float()[:, None]).mean()

    def validation_step(self, batch):
        self.validated.append(batch.tolist())
        self.log("count", float(len(batch)), sync_dist=True, on_step=True, batch_size=len(batch))

    def predict_step(self, batch):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.001)


def trainer(*callbacks, strategy="ddp", **settings):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    settings = {"max_epochs": 3, "enable_checkpointing": saves, "callbacks": list(callbacks), **quiet, **settings}
    return lightning.Trainer(accelerator="cpu", devices=2, strategy=strategy, **settings)


def loader(plan=PLAN, **options):
    return Loader(range(plan.index_bound), plan, seed=0, **options)


def saver(folder, **when):
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, auto_insert_metric_name=False, **when)


def fit(train, *callbacks, checkpoint=None, validation=None, kind=Recorder, **settings):
    model = kind()
    trainer(*callbacks, **settings).fit(model, train, validation, ckpt_path=checkpoint)
    return model.seen


def check_fit():
    for plan in (PLAN, ig.shuffled(16).batch(4), SMALL["bucketed_tokens"]):
        assert fit(loader(plan)) == planned(plan, 0, 1, 2)
    assert fit(loader(num_workers=1, persistent_workers=True)) == planned(PLAN, 0, 1, 2)


def check_a_run_is_made_longer():
    short, longer = (ig.cycle(50, num_samples=count).batch(2) for count in (16, 40))
    whole = planned(longer, 0, 1)
    savers = saver("short_steps", every_n_train_steps=1), saver("short_epochs", every_n_epochs=1)
    assert fit(loader(short), *savers, max_epochs=1) == whole[:4]
    assert fit(loader(longer), checkpoint="short_steps/2.ckpt", max_epochs=1) == whole[2:10]
    for checkpoint in ("short_steps/4.ckpt", "short_epochs/4.ckpt"):
        assert fit(loader(longer), checkpoint=checkpoint, max_epochs=-1, max_steps=14) == whole[4:14]
        assert fit(loader(longer), checkpoint=checkpoint, max_epochs=2) == whole[4:10]
    with pytest.raises(ValueError, match="another length"):
        fit(loader(ig.cycle(50, num_samples=8).batch(2)), checkpoint="short_epochs/4.ckpt", max_epochs=2)


def check_whole_batches():
    def whole(plan):
        return Loader(torch.arange(plan.index_bound), plan, seed=0, batched=True)

    assert fit(whole(PLAN), saver("steps", every_n_train_steps=1)) == planned(PLAN, 0, 1, 2)
    assert fit(whole(PLAN), checkpoint="steps/6.ckpt") == planned(PLAN, 0, 1, 2)[6:]
    assert listed(trainer().predict(Recorder(), whole(EVALUATION))) == planned(EVALUATION, 0)


def check_resume_at_every_step():
    whole = fit(loader(), saver("steps", every_n_train_steps=1))
    for step in range(1, 10):
        assert fit(loader(num_workers=step % 2), checkpoint=f"steps/{step}.ckpt") == whole[step:], step


class Scheduled(Recorder):
    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches == 12
        return super().configure_optimizers()


def check_resume_when_the_schedule_is_sized_from_the_data():
    whole = fit(loader(), saver("steps", every_n_train_steps=1), kind=Scheduled)
    assert whole == planned(PLAN, 0, 1, 2)
    for step in range(1, 10):
        assert fit(loader(), checkpoint=f"steps/{step}.ckpt", kind=Scheduled) == whole[step:], step


def check_resume_after_max_steps():
    for stops in ((6, 12), (4, 12), (2, 5, 8, 11, 16)):
        seen, checkpoint = [], None
        for stop in stops:
            model, run = Recorder(), trainer(max_epochs=-1, max_steps=stop)
            run.fit(model, loader(), ckpt_path=checkpoint)
            run.save_checkpoint(checkpoint := "last.ckpt")
            seen += model.seen
        assert seen == planned(PLAN, 0, 1, 2, 3)[: stops[-1]], stops


def check_one_loader_for_training_and_validation():
    def run(*callbacks, **settings):
        shared = loader()
        return fit(shared, *callbacks, validation=shared, val_check_interval=0.5, num_sanity_val_steps=2, **settings)

    whole = run(saver("halves"))
    assert whole == planned(PLAN, 0, 1, 2)
    for step in (2, 4, 6):
        assert run(checkpoint=f"halves/{step}.ckpt") == whole[step:], step


def check_a_peek_in_a_callback_and_a_new_plan_each_epoch():
    plans = [ig.weighted(torch.arange(22) + epoch) for epoch in range(3)]

    class Mining(Recorder):
        def on_train_epoch_start(self):
            self.trainer.train_dataloader.set_plan(plans[self.current_epoch])

        def on_train_batch_end(self, *_):
            if self.global_rank == 0:
                next(iter(self.trainer.train_dataloader))

    expected = [batch for epoch, plan in enumerate(plans) for batch in planned(plan.batch(3), epoch)]
    assert fit(loader(), saver("steps", every_n_train_steps=1), kind=Mining) == expected
    assert fit(loader(plans[1].batch(3)), checkpoint="steps/6.ckpt", kind=Mining) == expected[6:]


def check_a_plan_of_another_length():
    plans = [ig.uniform(22, num_samples=count).batch(3) for count in (12, 24, 6)]

    class Late(Recorder):
        def on_train_epoch_start(self):
            self.trainer.train_dataloader.set_plan(plans[self.current_epoch])

    class Reloading(Recorder):
        kept = loader()

        def train_dataloader(self):
            self.kept.set_plan(plans[self.current_epoch])
            return self.kept

    with pytest.raises(RuntimeError, match="reload_dataloaders_every_n_epochs"):
        fit(loader(plans[0]), kind=Late)
    seen = fit(None, kind=Reloading, reload_dataloaders_every_n_epochs=1)
    assert seen == [batch for epoch, plan in enumerate(plans) for batch in planned(plan, epoch)]


def check_an_old_version_is_refused():
    package = import_module(lightning.__name__.partition(".")[0])
    with patch.object(package, "__version__", "2.1.4"), pytest.raises(RuntimeError, match=r"lightning>=2\.5"):
        fit(loader())


def check_resume_from_validation_and_epoch_ends():
    for folder, interval in (("ends", 1.0), ("halves", 0.5)):
        settings = {"validation": loader(EVALUATION), "val_check_interval": interval}
        whole = fit(loader(), saver(folder), **settings)
        for step in (4, 8) if interval == 1 else (2, 4, 6):
            assert fit(loader(), checkpoint=f"{folder}/{step}.ckpt", **settings) == whole[step:], (folder, step)


def check_another_step_size_works_or_raises():
    fit(loader(), saver("steps", every_n_train_steps=1))
    for folder, interval in (("ends", 1.0), ("halves", 0.5)):
        fit(loader(), saver(folder), validation=loader(EVALUATION), val_check_interval=interval)
    for size in (2, 6):
        other = FLAT.batch(size)
        for checkpoint in ("steps/2.ckpt", "steps/4.ckpt", "ends/4.ckpt", "halves/4.ckpt"):
            try:
                seen = fit(loader(other), checkpoint=checkpoint)
            except RuntimeError as error:
                assert "same world size * batch size" in str(error) and checkpoint != "ends/4.ckpt"
            else:
                rest = planned(other, 0, start=12) if checkpoint == "steps/2.ckpt" else []
                assert seen == rest + planned(other, 1, 2), (size, checkpoint)


def check_validate_and_predict_count_each_item_once():
    class Writer(lightning.callbacks.BasePredictionWriter):
        def write_on_epoch_end(self, trainer, module, predictions, batch_indices):
            self.indices = batch_indices[0]

    class Hooked(Recorder):
        def predict_dataloader(self):
            return Loader(range(13), ig.sequential(13), batch_size=3)

    model, writer = Recorder(), Writer("epoch")
    trainer().validate(model, loader(EVALUATION), verbose=False)
    predictions = trainer(writer).predict(model, loader(EVALUATION, num_workers=1))
    assert model.validated == listed(predictions) == writer.indices == planned(EVALUATION, 0)
    assert listed(trainer().predict(Hooked())) == model.validated
    everyone = [None, None]
    dist.all_gather_object(everyone, joined(predictions))
    assert sorted(joined(everyone)) == list(range(13))


def check_bare_samplers():
    def flat():
        return DataLoader(range(22), 11, sampler=Sampler(FLAT, seed=0), num_workers=1)

    whole = [FLAT.indices(seed=0, epoch=epoch, **ranks.place()).tolist() for epoch in range(3)]
    assert fit(flat(), saver("bare")) == whole
    assert fit(flat(), checkpoint="bare/1.ckpt") == whole[1:]
    fit(DataLoader(range(22), 6, sampler=Sampler(FLAT, seed=0)), saver("mid", every_n_train_steps=1))
    for workers in (0, 1):
        halves = DataLoader(range(22), 6, sampler=Sampler(FLAT, seed=0), num_workers=workers)
        with pytest.raises(RuntimeError) as raised:
            fit(halves, checkpoint="mid/3.ckpt")
        # With workers, Lightning's teardown adds an error of its own.
        assert "would be replayed" in str(raised.value.__context__ if workers else raised.value)
    batched = DataLoader(range(22), batch_sampler=BatchSampler(PLAN, seed=0))
    with pytest.raises(TypeError, match="use_distributed_sampler=False"):
        fit(batched)
    assert fit(batched, use_distributed_sampler=False) == planned(PLAN, 0, 1, 2)


def check_a_strategy_with_fewer_data_parallel_ranks():
    class OneReplica(DDPStrategy):
        distributed_sampler_kwargs = property(lambda self: {"num_replicas": 1, "rank": 0})

    class FabricReplica(fabric_package.strategies.DDPStrategy):
        distributed_sampler_kwargs = OneReplica.distributed_sampler_kwargs

    alone = {"rank": 0, "world_size": 1}
    for settings in ({}, {"use_distributed_sampler": False}):
        assert fit(loader(), strategy=OneReplica(), **settings) == planned(PLAN, 0, 1, 2, **alone)
    assert fit(DataLoader(range(22), 3, sampler=Sampler(FLAT, seed=0)), strategy=OneReplica()) == planned(
        PLAN, 0, 1, 2, **alone
    )
    model = Recorder()
    trainer(strategy=OneReplica()).validate(model, loader(EVALUATION), verbose=False)
    predictions = trainer(strategy=OneReplica()).predict(model, loader(EVALUATION))
    assert model.validated == listed(predictions) == planned(EVALUATION, 0, **alone)
    fabric = fabric_package.Fabric(accelerator="cpu", devices=2, strategy=FabricReplica())
    fabric.launch()
    prepared = fabric.setup_dataloaders(loader())
    assert len(prepared) == len(PLAN) and listed(prepared) == planned(PLAN, 0, **alone)


def check_a_peek_on_one_rank_under_fabric():
    fabric = fabric_package.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    plan = ig.shuffled(48).batch(3)
    for each in (loader(plan), DataLoader(range(48), batch_sampler=BatchSampler(plan, seed=0), num_workers=1)):
        prepared = fabric.setup_dataloaders(each, use_distributed_sampler=False)
        for epoch in range(3):
            if dist.get_rank() == 0:
                next(iter(prepared))
            assert listed(prepared) == planned(plan, epoch)


def check_fabric_across_a_checkpoint():
    fabric = fabric_package.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    for stop in (0, 2, 4):
        first, second = (fabric.setup_dataloaders(loader(num_workers=stop // 4)) for _ in range(2))
        seen = listed([*first, *islice(first, stop)])
        fabric.save("fabric.ckpt", {"loader": first})
        fabric.load("fabric.ckpt", {"loader": second})
        assert seen + listed([*second, *second]) == planned(PLAN, *range(4 if stop == 4 else 3))
    second.set_epoch(9)
    if dist.get_rank() == 0:
        next(iter(second))
    assert listed([*second, *second]) == planned(PLAN, 9, 9)


def check_a_subclass_of_the_evaluation_loop():
    model, run, plan = Recorder(), trainer(), ig.sequential(48).batch(4)
    run.validate_loop.__class__ = type("Mine", (type(run.validate_loop),), {})
    run.validate(model, loader(plan), verbose=False)
    assert model.validated == planned(plan, 0)


def check_a_shorter_loader_in_a_dict_takes_an_epoch_each_lap():
    class Both(Recorder):
        def training_step(self, batch):
            return super().training_step(batch["short"])

    short = ig.shuffled(6).batch(1)

    def run(*callbacks, **settings):
        return fit(
            {"long": loader(ig.shuffled(12).batch(1)), "short": loader(short, auto_epoch=True)},
            *callbacks,
            kind=Both,
            **settings,
        )

    whole = run(saver("steps", every_n_train_steps=1))
    assert whole == planned(short, *range(6))
    for step in (2, 3, 6, 10):
        assert run(checkpoint=f"steps/{step}.ckpt") == whole[step:], step


def check_auto_epoch_without_a_state_refuses_to_resume():
    def bare():
        return DataLoader(range(22), 11, sampler=Sampler(FLAT, seed=0, auto_epoch=True))

    whole = fit(bare(), saver("bare"))
    with pytest.raises(RuntimeError, match="seek"):
        fit(bare(), checkpoint="bare/1.ckpt")
    sought = bare()
    sought.sampler.seek(11)
    assert fit(sought, checkpoint="bare/1.ckpt") == whole[1:]


def check_a_limit_on_the_batches():
    for limit, count in ((1, 1), (0.5, 2)):
        seen = fit(loader(), limit_train_batches=limit)
        assert seen == [batch for epoch in range(3) for batch in planned(PLAN, epoch)[:count]]


def check_a_plan_that_is_assigned_to_fabrics_wrapper_raises():
    fabric = fabric_package.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    prepared, other = fabric.setup_dataloaders(loader()), ig.uniform(22).batch(2)
    prepared.plan = other
    with pytest.raises(RuntimeError, match="set_plan"):
        list(prepared)
    prepared.set_plan(other)
    prepared.seek(1)
    assert listed(prepared) == planned(other, 0)[1:]


def check_auto_epoch_resumes_from_an_epochs_end():
    for number, limit in enumerate((1.0, 2)):
        settings = {"limit_train_batches": limit}
        whole = fit(loader(auto_epoch=True), saver(f"ends{number}"), **settings)
        step = len(whole) // 3
        for length in ({}, {"max_epochs": -1, "max_steps": len(whole)}):
            seen = fit(loader(auto_epoch=True), checkpoint=f"ends{number}/{step}.ckpt", **settings, **length)
            assert seen == fit(loader(), checkpoint=f"ends{number}/{step}.ckpt", **settings, **length), (limit, length)
        assert fit(loader(auto_epoch=True), checkpoint=f"ends{number}/{step}.ckpt", **settings) == whole[step:]


def check_an_iterator_that_lightning_throws_away_takes_no_epoch():
    class Reloading(Recorder):
        sampler = Sampler(FLAT, seed=0, auto_epoch=True)

        def train_dataloader(self):
            return DataLoader(range(22), 1, sampler=self.sampler, num_workers=1)

    assert fit(None, kind=Reloading, reload_dataloaders_every_n_epochs=1) == planned(FLAT.batch(1), 0, 1, 2)


def check_a_limit_that_changes_is_not_blamed_on_the_plan():
    class Limiting(Recorder):
        def on_train_epoch_end(self):
            self.trainer.limit_train_batches = 2

    assert fit(loader(), kind=Limiting) == planned(PLAN, 0, 1, 2)


def check_a_second_resume_after_one_from_an_epochs_last_batch():
    for auto_epoch in (False, True):
        first, second = (f"{name}{auto_epoch}" for name in ("first", "second"))
        whole = fit(loader(auto_epoch=auto_epoch), saver(first, every_n_train_steps=1))
        fit(loader(auto_epoch=auto_epoch), saver(second, every_n_train_steps=1), checkpoint=f"{first}/4.ckpt")
        for step in (5, 7, 8, 10):
            assert fit(loader(auto_epoch=auto_epoch), checkpoint=f"{second}/{step}.ckpt") == whole[step:], step


def check_a_split_plan():
    plan = FLAT.batch(7).split(cost=range(22))
    whole = planned(plan, 0, 1, 2)
    assert fit(loader(plan), saver("split", every_n_train_steps=1)) == whole
    assert fit(loader(plan), checkpoint="split/6.ckpt") == whole[6:]
    elsewhere = loader(plan, rank=4, world_size=5)
    elsewhere.seek(6)
    saved = torch.load("split/6.ckpt", weights_only=False)["loops"]["fit_loop"]["state_dict"]
    assert saved["combined_loader"] == [elsewhere.state_dict()]
    evaluated = loader(ig.sequential(13).batch(6).split())
    predictions = ranks.from_all(joined(trainer().predict(Recorder(), evaluated)))
    assert ig.in_dataset_order(evaluated, predictions).tolist() == list(range(13))
    fabric = fabric_package.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    wrapped = fabric.setup_dataloaders(loader(plan))
    assert len(wrapped) == len(plan)
    assert listed([*wrapped, *wrapped, *wrapped]) == whole


@pytest.fixture(scope="module", params=["lightning.pytorch", "pytorch_lightning"])
def outcomes(request, tmp_path_factory):
    with patch.dict(os.environ, IDXGEN_LIGHTNING=request.param):
        return ranks.launch(__file__, 2, tmp_path_factory.mktemp("lightning"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


class SpawnOnLoopback(DDPStrategy):
    def setup_distributed(self):
        self.set_world_ranks()
        ranks.join(Path.cwd(), self.global_rank, self.world_size)
        super().setup_distributed()


class Reporter(Recorder):
    def on_fit_end(self):
        Path(f"seen{self.global_rank}").write_text(json.dumps(self.seen))


def test_ddp_spawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {**ranks.LOOPBACK, "MASTER_PORT": "0"}.items():
        monkeypatch.setenv(name, value)
    trainer(strategy=SpawnOnLoopback(start_method="spawn")).fit(Reporter(), loader())
    for rank in (0, 1):
        assert json.loads(Path(f"seen{rank}").read_text()) == planned(PLAN, 0, 1, 2, rank=rank, world_size=2)


if __name__ == "__main__":
    ranks.serve(globals())
