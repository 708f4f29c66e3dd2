"""The Hugging Face Trainer: PlanTrainer, PlanMixin, and a Loader under a stock Trainer."""

import json
import math
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import ranks
import torch
import torch.distributed as dist
from catalogue import joined
from ranks import from_all, planned
from torch.utils.data import DataLoader, default_collate
from transformers import DataCollatorForSeq2Seq, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import EvalLoopOutput

import idxgen as ig
from idxgen_adapters.torch import Loader, Sampler
from idxgen_adapters.transformers import PlanMixin, PlanTrainer

ROWS = 100
FLAT = ig.shuffled(ROWS)
DATA = [{"rows": row, "labels": row, "unused": "text"} for row in range(ROWS)]
LENGTHS = np.arange(ROWS) * 7 % 23 + 1


class Recorder(torch.nn.Linear):
    """Its loss is the mean of its rows, and its prediction their double."""

    def __init__(self):
        super().__init__(1, 1)
        self.seen, self.noise = [], []

    def forward(self, rows, labels):
        self.seen.append(rows.tolist())
        self.noise.append(torch.rand(()).item())
        return {"loss": rows.float().mean() + 0 * super().forward(torch.ones(1)).sum(), "logits": 2.0 * rows}


def arguments(folder="run", size=4, **settings):
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "ddp_backend": "gloo", "seed": 0}
    settings = {"num_train_epochs": 2, "save_steps": 1, "per_device_train_batch_size": size, **quiet, **settings}
    return TrainingArguments(folder, **settings)


def train(trainer, checkpoint=None):
    trainer.train(resume_from_checkpoint=checkpoint and f"run/checkpoint-{checkpoint}")
    dist.barrier()
    return trainer.model.seen


def planned_trainer(plan=FLAT, *folder, **settings):
    return PlanTrainer(Recorder(), arguments(*folder, **settings), train_dataset=DATA, train_plan=plan)


def recipe(build, *folder, **settings):
    class Recipe(Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(build())

        def get_eval_dataloader(self, eval_dataset=None):
            return self.accelerator.prepare(build())

    return Recipe(Recorder(), arguments(*folder, **settings), eval_dataset=DATA)


PLAIN = [{"rows": row, "labels": row} for row in range(ROWS)]


def check_a_run_is_made_longer():
    short, longer = (ig.mix([ig.shuffled(60), ig.shuffled(40)], [1, 1], num_samples=count) for count in (64, 192))
    size = 8 // dist.get_world_size()
    whole = planned(longer.batch(size), 0)
    trainer = planned_trainer(short, "run", size, num_train_epochs=1)
    assert train(trainer) == whole[:8]
    assert trainer.num_examples(trainer.get_train_dataloader()) == 64
    for checkpoint in (3, 8):
        assert train(planned_trainer(longer, "longer", size, num_train_epochs=1), checkpoint) == whole[checkpoint:]


def check_a_resume_equals_the_unbroken_run():
    for plan, batches in ((FLAT, FLAT.batch(8)), (ig.bucketed(LENGTHS, max_tokens=100),) * 2):
        for accumulation in (1, 3):
            settings = {"size": 8, "gradient_accumulation_steps": accumulation}
            unbroken = planned_trainer(plan, **settings)
            whole = train(unbroken)
            assert whole == planned(batches, 0, 1)
            updates = unbroken.state.global_step // 2
            for step in (1, updates, updates + 1):
                done = step // updates * len(whole) // 2 + step % updates * accumulation
                resumed = planned_trainer(plan, "again", **settings)
                assert train(resumed, step) == whole[done:] and resumed.model.noise == unbroken.model.noise[done:]
                assert (resumed.state.global_step, resumed.state.epoch) == (2 * updates, 2)


def check_a_resume_on_another_batch_size_and_accumulation():
    train(planned_trainer(size=5, max_steps=4))
    start = 20 * dist.get_world_size()
    for size, accumulation in ((10, 1), (3, 4), (64, 2)):
        plan = FLAT.batch(size)
        trainer = planned_trainer(FLAT, "again", size=size, gradient_accumulation_steps=accumulation, save_steps=2)
        assert train(trainer, 4) == planned(plan, 0, start=start) + planned(plan, 1)
        assert trainer.state.global_step == trainer.state.max_steps
    trainer = planned_trainer(FLAT, "run", size=3, max_steps=7)
    assert train(trainer, 4) == planned(FLAT.batch(3), 0, start=start)[:3]
    rest = planned(FLAT.batch(2), 0, start=start + 6 * dist.get_world_size())
    assert train(planned_trainer(FLAT, "again", size=2, num_train_epochs=1), 6) == rest


def check_a_resume_on_another_world_size():
    train(planned_trainer(size=5, max_steps=4))
    if dist.get_rank() == 0:  # As five ranks would have saved it.
        elsewhere, path = (
            Loader(range(ROWS), FLAT, 3, seed=0, rank=0, world_size=5),
            Path("run/checkpoint-4/trainer_state.json"),
        )
        list(elsewhere)
        state = json.loads(path.read_text())
        state["stateful_callbacks"]["idxgen"] = elsewhere.state_dict(steps=4)
        path.write_text(json.dumps(state))
    dist.barrier()
    seen = train(planned_trainer(FLAT, "again", size=4, num_train_epochs=1), 4)
    assert sorted(joined(from_all(joined(seen)))) == sorted(FLAT.indices(seed=0, epoch=0)[60:])


def check_callbacks_that_look_at_the_data():
    class Curious(TrainerCallback):
        def on_train_begin(self, args, state, control, train_dataloader, **_):
            next(iter(train_dataloader))
            assert len(self.trainer.get_train_dataloader()) == len(train_dataloader)

    def run(folder, checkpoint=None):
        callback = Curious()
        callback.trainer = planned_trainer(FLAT, folder, size=10)
        callback.trainer.add_callback(callback)
        return train(callback.trainer, checkpoint)

    whole = run("run")
    assert whole == planned(FLAT.batch(10), 0, 1) and run("again", 3) == whole[3:]


def check_a_new_plan_during_training():
    class Mining(TrainerCallback):
        def on_epoch_end(self, *_, **__):
            self.trainer.train_plan = self.plan

    def run(plan):
        callback = Mining()
        callback.plan, callback.trainer = plan, planned_trainer(size=10, save_strategy="no")
        callback.trainer.add_callback(callback)
        return train(callback.trainer)

    assert run(ig.uniform(ROWS)) == planned(FLAT.batch(10), 0) + planned(ig.uniform(ROWS).batch(10), 1)
    with pytest.raises(RuntimeError, match="the same length"):
        run(ig.uniform(ROWS, num_samples=150))


def check_the_trainers_own_arguments():
    seen = train(
        planned_trainer(
            lambda dataset: ig.shuffled(len(dataset)),
            size=8,
            data_seed=5,
            dataloader_drop_last=True,
            dataloader_num_workers=1,
            save_strategy="no",
        )
    )
    shards = [FLAT.batch(8).shard(seed=5, epoch=epoch, tail="drop", **ranks.place()) for epoch in (0, 1)]
    assert seen == [batch.tolist() for shard in shards for batch in shard]
    train(planned_trainer(size=10, max_steps=2))
    assert (
        train(planned_trainer(FLAT, "again", size=10, max_steps=3, ignore_data_skip=True), 2)
        == planned(FLAT.batch(10), 0)[:1]
    )
    with pytest.raises(ValueError, match="leave out train_sampling_strategy"):
        planned_trainer(train_sampling_strategy="sequential").train()
    with pytest.raises(TypeError, match="train_plan must be"):
        planned_trainer([1, 2])


def check_evaluation_counts_each_row_once_in_dataset_order():
    def compute(results):
        assert results.label_ids.tolist() == (results.predictions / 2).tolist() == list(range(ROWS))
        return {"rows": len(results.label_ids)}

    plans = [ig.sequential(ROWS), FLAT, ig.bucketed(LENGTHS, max_tokens=90), ig.bucketed(LENGTHS, batch_size=34)]
    for plan in plans:
        for size in (1, 7):
            settings = arguments(per_device_eval_batch_size=size, eval_accumulation_steps=2)
            trainer = PlanTrainer(Recorder(), settings, eval_dataset=DATA, eval_plan=plan, compute_metrics=compute)
            metrics = trainer.evaluate()
            assert metrics["eval_rows"] == ROWS and metrics["eval_loss"] == pytest.approx(49.5)
    for source in (FLAT, lambda dataset: ig.bucketed(LENGTHS[: len(dataset)], max_tokens=40)):
        trainer = PlanTrainer(Recorder(), arguments(), eval_dataset=DATA, eval_plan=source)
        for size in (1, 13):
            output = trainer.predict(DATA[:size])
            assert output.predictions.tolist() == list(range(0, 2 * size, 2))
            assert output.metrics["test_loss"] == pytest.approx((size - 1) / 2)


def check_evaluation_in_the_middle_of_training():
    settings = arguments(
        size=10, eval_strategy="steps", eval_steps=2, dataloader_num_workers=1, dataloader_persistent_workers=True
    )
    trainer = PlanTrainer(
        Recorder(),
        settings,
        train_dataset=DATA,
        eval_dataset={"a": DATA},
        train_plan=FLAT,
        eval_plan=lambda data: ig.shuffled(len(data)),
    )
    train(trainer)
    losses = [entry["eval_a_loss"] for entry in trainer.state.log_history if "eval_a_loss" in entry]
    assert len(losses) > 2 and losses == pytest.approx([49.5] * len(losses))
    assert train(planned_trainer(FLAT, "again", size=10), 2) == planned(FLAT.batch(10), 0, 1)[2:]


def check_a_loader_under_a_stock_trainer_across_checkpoints():
    whole = planned(FLAT.batch(10), 0, 1)
    for build in (
        lambda: Loader(PLAIN, FLAT, batch_size=10, seed=0),
        lambda: DataLoader(PLAIN, 10, sampler=Sampler(FLAT, seed=0, rank=0, world_size=1)),
    ):
        assert train(recipe(build)) == whole
        for step in (1, len(whole) // 2, len(whole) // 2 + 1):
            assert train(recipe(build, "again"), step) == whole[step:]


def check_a_stock_trainer_refuses_a_resume_that_would_lose_data():
    train(recipe(lambda: Loader(PLAIN, FLAT, batch_size=20, seed=0), max_steps=2))
    assert math.ceil(ROWS / 20 / dist.get_world_size()) == math.ceil(ROWS / 21 / dist.get_world_size())
    for size, seed in ((40, 0), (21, 0), (20, 1)):
        with pytest.raises(RuntimeError, match="PlanTrainer"):
            train(recipe(lambda size=size, seed=seed: Loader(PLAIN, FLAT, batch_size=size, seed=seed), "again"), 2)
    assert train(planned_trainer(FLAT, "again", size=20), 2) == planned(FLAT.batch(20), 0, 1)[2:]


def check_a_stock_trainer_weights_its_loss_by_the_real_batches():
    for plan in (ig.sequential(ROWS).batch(32), ig.bucketed(LENGTHS, max_tokens=90)):
        trainer = recipe(lambda plan=plan: Loader(PLAIN, plan, seed=0))
        trainer.compute_metrics = lambda results: {"sorted": sorted(results.label_ids) == list(range(ROWS))}
        metrics = trainer.evaluate()
        assert metrics["eval_loss"] == pytest.approx(49.5) and metrics["eval_sorted"]


def check_a_stock_trainer_over_a_loader_that_is_not_prepared():
    class Unprepared(Trainer):
        def get_train_dataloader(self):
            return Loader(PLAIN, FLAT, batch_size=10, seed=0)

    whole = train(Unprepared(Recorder(), arguments()))
    assert whole == planned(FLAT.batch(10), 0, 1)
    assert train(Unprepared(Recorder(), arguments("again")), len(whole) - 2) == whole[-2:]


def check_auto_epoch_under_a_stock_trainer_needs_a_seek_to_resume():
    def build(steps=None):
        loader = Loader(PLAIN, FLAT, batch_size=10, seed=0, auto_epoch=True)
        if steps:
            loader.seek(steps)
        return loader

    whole = train(recipe(build))
    assert whole == planned(FLAT.batch(10), 0, 1)
    for step in (len(whole) // 2, len(whole) // 2 + 1):
        with pytest.raises(RuntimeError, match=r"seek\(batches\)"):
            train(recipe(build, "again"), step)
        assert train(recipe(lambda step=step: build(step), "again"), step) == whole[step:]


def check_a_checkpoint_of_the_trainers_own_sampler():
    stock = Trainer(Recorder(), arguments(size=10), train_dataset=DATA)
    per_epoch = len(train(stock)) // 2
    with pytest.raises(ValueError, match="ignore_data_skip=True"):
        train(planned_trainer(FLAT, "again", size=10), 2)
    again = planned_trainer(FLAT, "again", size=25, ignore_data_skip=True)
    assert train(again, per_epoch - 1) == planned(FLAT.batch(25), 0, 1)
    assert train(planned_trainer(FLAT, "again", size=7), per_epoch) == planned(FLAT.batch(7), 1)


def check_a_position_that_a_stock_trainer_passed_on_is_not_used():
    train(planned_trainer(size=10, max_steps=1))
    train(Trainer(Recorder(), arguments(size=10, max_steps=3), train_dataset=DATA), 1)
    with pytest.raises(ValueError, match="ignore_data_skip=True"):
        train(planned_trainer(FLAT, "again", size=10), 3)


def check_a_checkpoint_between_an_updates_batches_and_its_step():
    class Signalled(TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, **_):
            if state.global_step == 2:
                self.trainer._save_checkpoint(self.trainer.model, trial=None)  # noqa: SLF001

    callback = Signalled()
    callback.trainer = planned_trainer(gradient_accumulation_steps=2, save_strategy="no")
    callback.trainer.add_callback(callback)
    whole = train(callback.trainer)
    assert train(planned_trainer(FLAT, "again"), 2) == whole[4:]


class SequenceParallel:
    """As DeepSpeed's wrapper, it is its own iterator, and makes two steps of each batch."""

    def __init__(self, loader):
        self.loader, self.batches, self.waiting = loader, iter(loader), []

    def __len__(self):
        return 2 * len(self.loader)

    def __iter__(self):
        return self

    def __next__(self):
        try:
            self.waiting = self.waiting or [next(self.batches)] * 2
        except StopIteration:
            self.batches = iter(self.loader)
            raise
        return self.waiting.pop()


def check_sequence_parallelism_resumes():
    class Parallel(PlanTrainer):
        def get_sp_size(self):
            return 2

        def _prepare_for_training(self, max_steps, loader, *others):
            return super()._prepare_for_training(max_steps, SequenceParallel(loader), *others)

    def run(folder, checkpoint=None):
        settings = arguments(folder, size=10, num_train_epochs=3)
        return train(Parallel(Recorder(), settings, train_dataset=DATA, train_plan=FLAT), checkpoint)

    whole = run("run")
    assert whole[::2] == whole[1::2] == planned(FLAT.batch(10), 0, 1, 2)
    for step in (4, len(whole) // 3):
        assert run("again", step) == whole[step:]


def check_plan_trainer_looks_for_no_hosts():
    trainer = PlanTrainer(
        Recorder(), arguments(), train_dataset=DATA, eval_dataset=DATA, train_plan=FLAT, eval_plan=FLAT
    )
    with patch("idxgen_adapters.torch.feed.find_callers", side_effect=AssertionError):
        assert train(trainer) == planned(FLAT.batch(4), 0, 1)
        assert trainer.evaluate()["eval_loss"] == pytest.approx(49.5)


def check_labels_that_look_like_a_loss_stay_labels():
    labels = [1, 1, np.nan, 1, 1, 1, np.nan, 1] * 2
    data = [{"rows": row, "labels": float(label)} for row, label in enumerate(labels)]
    trainer = PlanTrainer(Recorder(), arguments(per_device_eval_batch_size=8), eval_plan=ig.sequential(16))
    np.testing.assert_array_equal(trainer.predict(data).label_ids, labels)


def check_evaluation_keeps_the_order_when_workers_need_not():
    def slow_at_first(rows):
        time.sleep(0.5 * (rows[0]["rows"] == 0))
        return default_collate(rows)

    if not hasattr(TrainingArguments, "dataloader_in_order"):  # Our oldest transformers always keeps it.
        return
    settings = arguments(dataloader_num_workers=2, dataloader_in_order=False)
    trainer = PlanTrainer(Recorder(), settings, slow_at_first, eval_plan=ig.sequential(ROWS))
    assert trainer.predict(PLAIN).label_ids.tolist() == list(range(ROWS))
    with pytest.raises(ValueError, match="in_order=False"):
        recipe(lambda: Loader(PLAIN, FLAT, 4, seed=0, num_workers=2, in_order=False)).evaluate()


def check_metrics_by_batch_learn_of_the_last_one_and_get_a_loss_for_each_row():
    calls = []

    def compute(results, compute_result):
        calls.append((len(results.losses), len(results.label_ids), compute_result))
        return {}

    settings = arguments(per_device_eval_batch_size=9, batch_eval_metrics=True, include_for_metrics=["loss"])
    trainer = PlanTrainer(Recorder(), settings, eval_dataset=DATA, eval_plan=FLAT, compute_metrics=compute)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(49.5)
    losses, labels, is_last = zip(*calls, strict=True)
    assert losses == labels
    assert sum(labels) == ROWS
    assert is_last == (False,) * (len(calls) - 1) + (True,)


def check_packs_with_a_collator_that_pads_are_refused():
    packs = ig.mix([ig.packed(LENGTHS, capacity=50)], concatenated=False)
    trainer = PlanTrainer(Recorder(), arguments(), DataCollatorForSeq2Seq(None), DATA, train_plan=packs)
    with pytest.raises(ValueError, match="DataCollatorWithFlattening"):
        trainer.train()


def check_a_smaller_batch_is_tried_only_where_the_trainer_cuts_them():
    class Small(Recorder):
        def forward(self, rows, labels):
            if len(rows) > 9:
                raise RuntimeError("CUDA out of memory.")
            return super().forward(rows, labels)

    def run(plan):
        settings = arguments(size=10, auto_find_batch_size=True, save_strategy="no")
        return train(PlanTrainer(Small(), settings, train_dataset=DATA, train_plan=plan))

    assert run(FLAT) == planned(FLAT.batch(9), 0, 1)
    with pytest.raises(ValueError, match="smaller batch size or budget"):
        run(FLAT.batch(10))


def check_a_resume_after_an_epoch_that_a_callback_stopped():
    class Short(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_epoch_stop = state.global_step == 2

    trainer = planned_trainer(size=10, save_strategy="epoch")
    trainer.add_callback(Short)
    assert train(trainer) == planned(FLAT.batch(10), 0)[:2] + planned(FLAT.batch(10), 1)
    assert train(planned_trainer(FLAT, "again", size=10), 2) == planned(FLAT.batch(10), 1)


def check_a_base_trainer_with_ways_of_its_own():
    class Base(Trainer):
        def train(self, resume_from_checkpoint=None):
            return super().train("run/checkpoint-2")

        def evaluation_loop(self, loader, *arguments, **options):
            rows = joined(self.accelerator.gather_for_metrics(batch["rows"]) for batch in loader)
            return EvalLoopOutput(None, None, {"rows": rows}, len(rows))

    class Mine(PlanMixin, Base):
        pass

    whole = train(planned_trainer(size=10))
    trainer = Mine(
        Recorder(), arguments("again", size=10), None, DATA, DATA[:13], train_plan=FLAT, eval_plan=ig.sequential(13)
    )
    assert train(trainer) == whole[2:]
    assert trainer.evaluate()["rows"] == list(range(13))


def check_a_loss_over_rows_is_not_weighted_by_their_labels():
    class Sequences(Recorder):
        def forward(self, rows, labels, **options):
            return super().forward(rows, labels)

    data = [{"rows": row, "labels": [1] + [-100 if row < 50 else 1] * 4} for row in range(ROWS)]
    settings = arguments(label_names=["labels"])
    trainer = PlanTrainer(Sequences(), settings, eval_dataset=data, eval_plan=ig.sequential(ROWS))
    assert trainer.evaluate()["eval_loss"] == pytest.approx(49.5)


def check_an_evaluation_that_ends_early():
    class Stop(TrainerCallback):
        def on_prediction_step(self, *_, **__):
            raise KeyboardInterrupt

    class Skipping(PlanTrainer):
        def prediction_step(self, model, inputs, *others, **options):
            loss, *_ = super().prediction_step(model, inputs, *others, **options)
            return loss if inputs["rows"].max() < 80 else None, None, None

    skipping = Skipping(
        Recorder(), arguments(per_device_eval_batch_size=10), None, None, DATA, eval_plan=ig.sequential(ROWS)
    )
    assert skipping.evaluate()["eval_loss"] == pytest.approx(39.5)
    stock = recipe(lambda: Loader(PLAIN, FLAT, 4, seed=0))
    stock.add_callback(Stop)
    with pytest.raises(KeyboardInterrupt):
        stock.evaluate()
    stock.pop_callback(Stop)
    assert stock.predict(PLAIN[:16]).label_ids.tolist() == list(range(16))
    assert stock.evaluate()["eval_loss"] == pytest.approx(49.5)
    assert "prediction_step" not in vars(stock)


def check_a_finished_run_takes_no_further_step():
    steps = len(planned(FLAT.batch(10), 0))
    train(planned_trainer(size=10, max_steps=steps))
    assert train(planned_trainer(FLAT, "again", size=10, max_steps=steps), steps) == []


def check_a_saved_batch_size_is_not_taken_for_a_lack_of_memory():
    plan = FLAT.batch(10)
    whole = train(planned_trainer(plan, size=4))
    assert train(planned_trainer(plan, "again", size=8, auto_find_batch_size=True), 2) == whole[2:]


SPLIT = ig.bucketed(LENGTHS, max_tokens=200).split(cost=LENGTHS)


def check_a_split_plan_trains_and_resumes_from_any_number_of_ranks():
    whole = planned(SPLIT, 0, 1)
    for build in (partial(planned_trainer, SPLIT), partial(recipe, lambda: Loader(PLAIN, SPLIT, seed=0))):
        trainer = build()
        assert train(trainer) == whole
        assert trainer.state.global_step == 2 * len(SPLIT)
        assert train(build("again"), 3) == whole[3:]
    train(planned_trainer(SPLIT, max_steps=3))
    elsewhere = Loader(PLAIN, SPLIT, seed=0, rank=4, world_size=5)
    list(elsewhere)
    saved = json.loads(Path("run/checkpoint-3/trainer_state.json").read_text())["stateful_callbacks"]
    assert saved["idxgen"] == elsewhere.state_dict(steps=3)


def check_a_split_plan_evaluates_each_row_once():
    def compute(results):
        return {"rows": sorted(results.label_ids.tolist())}

    for plan in (SPLIT, ig.sequential(ROWS).batch(33).split(), FLAT.batch(33).split(cost=LENGTHS, pad=True)):
        trainer = PlanTrainer(Recorder(), arguments(), eval_dataset=DATA, eval_plan=plan)
        assert trainer.evaluate()["eval_loss"] == pytest.approx(49.5)
        assert trainer.predict(DATA).predictions.tolist() == list(range(0, 2 * ROWS, 2))
        stock = recipe(lambda plan=plan: Loader(PLAIN, plan, seed=0))
        stock.compute_metrics = compute
        assert stock.evaluate()["eval_rows"] == list(range(ROWS))


@pytest.fixture(scope="module", params=[1, 2])
def outcomes(request, tmp_path_factory):
    return ranks.launch(__file__, request.param, tmp_path_factory.mktemp("trainer"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
