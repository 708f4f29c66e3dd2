"""Jobs that check the rows which a model receives. Each imports its framework itself, after that has been edited.

They use only what users would, so that any private name can be renamed.
"""

import copy
from contextlib import contextmanager
from itertools import islice
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
from catalogue import joined, listed
from ranks import planned
from torch.utils.data import DataLoader, TensorDataset

import idxgen as ig
from idxgen_adapters.torch import BatchSampler, Loader, Sampler
from idxgen_adapters.torch.hosts.host import FrameworkChangedError

FLAT = ig.shuffled(46)
PLAN = FLAT.batch(4)
UNEQUAL = ig.bucketed(range(1, 47), max_tokens=90)
DATA = [{"rows": row, "labels": row} for row in range(46)]


def loader(plan=PLAN, **options):
    return Loader(range(46), plan, seed=0, **options)


@contextmanager
def refusal(words):
    """As `pytest.raises`, but the error for a changed framework passes through."""
    with pytest.raises((RuntimeError, ValueError)) as raised:
        yield
    if words not in str(raised.value):
        raise raised.value


def torch_bare():
    bare = DataLoader(range(46), 4, sampler=Sampler(FLAT, seed=0, auto_epoch=True), num_workers=1)
    next(iter(bare))
    assert joined(bare) == list(FLAT.shard(seed=0, epoch=0, rank=dist.get_rank(), world_size=dist.get_world_size()))


def torch_persistent_workers():
    first = Loader(TensorDataset(torch.arange(46)), PLAN, seed=0, num_workers=1, persistent_workers=True)
    first.set_epoch(0)
    batches = iter(first)
    seen = list(islice(batches, 2))
    second = copy.copy(first)
    second.set_epoch(1)
    assert [rows.tolist() for (rows,) in [*seen, *second, *batches]] == (
        planned(PLAN, 0)[:2] + planned(PLAN, 1) + planned(PLAN, 0)[2:]
    )


def torch_failed_batch():
    failing = loader(num_workers=1, collate_fn=lambda rows: 1 / (rows != planned(PLAN, 0)[0]))
    batches = iter(failing)
    with pytest.raises(ZeroDivisionError):
        next(batches)
    next(batches)
    assert failing.state_dict() == failing.state_dict(steps=2)


def torch_after_the_group():
    dist.destroy_process_group()
    assert len(loader()) == len(PLAN)


def torchdata_resumes():
    from torchdata.stateful_dataloader import StatefulDataLoader

    for stop, expected in ((3, planned(PLAN, 0)[3:]), (None, planned(PLAN, 1))):
        first, second = (
            StatefulDataLoader(range(46), batch_sampler=BatchSampler(PLAN, seed=0), num_workers=1) for _ in "12"
        )
        list(islice(first, stop))
        second.load_state_dict(first.state_dict())
        assert listed(second) == expected


def accelerate_resumes():
    from accelerate import Accelerator

    for plan in (PLAN, UNEQUAL):
        first, second = loader(plan), loader(plan)
        prepared = Accelerator(cpu=True).prepare(first)
        seen = listed([*prepared, *islice(prepared, 2)])
        second.load_state_dict(first.state_dict())
        prepared = Accelerator(cpu=True).prepare(second)
        assert seen + listed([*prepared, *prepared]) == planned(plan, 0, 1, 2)
        assert len(prepared) == len(planned(plan, 0))


def accelerate_skips():
    from accelerate import Accelerator, skip_first_batches

    own = loader()
    skipping = skip_first_batches(Accelerator(cpu=True).prepare(own), 2)
    skipping.set_epoch(3)
    assert listed(islice(skipping, 2)) == planned(PLAN, 3)[2:4]
    assert own.state_dict()["position"] == 4 * own.state_dict()["step_size"]


def accelerate_gathers():
    from accelerate import Accelerator

    run = Accelerator(cpu=True)
    gathered = map(run.gather_for_metrics, run.prepare(Loader(range(46), ig.sequential(range(13)), 4)))
    assert joined(gathered) == list(range(13))


def accelerate_bare():
    from accelerate import Accelerator

    prepared = Accelerator(cpu=True).prepare(DataLoader(range(46), batch_sampler=BatchSampler(UNEQUAL, seed=0)))
    assert listed([*prepared, *prepared]) == planned(UNEQUAL, 0, 1)


def accelerate_mesh():
    from accelerate import Accelerator
    from torch.distributed.device_mesh import init_device_mesh

    mesh = init_device_mesh("cpu", (1, dist.get_world_size()), mesh_dim_names=("dp_shard", "tp"))
    with patch.dict(vars(Accelerator(cpu=True).state), under_any_name=mesh):
        assert len(loader()) == len(PLAN)


class Recorder(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.seen = []

    def forward(self, rows, labels):
        self.seen.append(rows.tolist())
        return {"loss": rows.float().mean() + 0 * super().forward(torch.ones(1)).sum(), "logits": 2.0 * rows}


def hugging_face(kind, folder, checkpoint=None, size=4, **plans):
    from transformers import TrainingArguments

    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "ddp_backend": "gloo", "seed": 0}
    settings = TrainingArguments(folder, num_train_epochs=2, save_steps=5, per_device_train_batch_size=size, **quiet)
    trainer = kind(Recorder(), settings, train_dataset=DATA, **plans)
    trainer.train(checkpoint)
    return trainer.model.seen


def plan_trainer_resumes():
    from idxgen_adapters.transformers import PlanTrainer

    assert hugging_face(PlanTrainer, "plan", train_plan=FLAT) == planned(PLAN, 0, 1)
    try:
        seen = hugging_face(PlanTrainer, "again", "plan/checkpoint-15", size=7, train_plan=FLAT)
    except FrameworkChangedError as error:
        raise AssertionError("the change was noticed only at the resume") from error
    assert seen == planned(FLAT.batch(7), 1, start=12)


def stock_trainer(plan):
    from transformers import Trainer

    class Stock(Trainer):
        def get_train_dataloader(self, *_):
            return self.accelerator.prepare(Loader(DATA, plan, seed=0))

        get_eval_dataloader = get_train_dataloader

    return Stock


def stock_trainer_resumes():
    assert hugging_face(stock_trainer(PLAN), "stock") == planned(PLAN, 0, 1)
    assert hugging_face(stock_trainer(PLAN), "again", "stock/checkpoint-15") == planned(PLAN, 1)[3:]
    with refusal("lose or repeat"):
        hugging_face(stock_trainer(ig.uniform(46).batch(4)), "again", "stock/checkpoint-15")


def evaluate(kind, **plans):
    from transformers import TrainingArguments

    settings = TrainingArguments("evaluation", use_cpu=True, report_to=[], disable_tqdm=True, ddp_backend="gloo")
    trainer = kind(Recorder(), settings, eval_dataset=DATA, **plans)
    trainer.compute_metrics = lambda results: {"labels": results.label_ids.tolist()}
    metrics = trainer.evaluate()
    assert metrics["eval_loss"] == pytest.approx(22.5)
    return metrics["eval_labels"]


def plan_trainer_evaluates():
    from idxgen_adapters.transformers import PlanTrainer

    assert evaluate(PlanTrainer, eval_plan=UNEQUAL) == list(range(46))


def stock_trainer_evaluates():
    assert sorted(evaluate(stock_trainer(UNEQUAL))) == list(range(46))


def plan_trainer_is_prepared_again():
    from idxgen_adapters.transformers import PlanTrainer

    class Twice(PlanTrainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(super().get_train_dataloader())

    assert hugging_face(Twice, "twice", train_plan=FLAT) == planned(PLAN, 0, 1)


def trl_generates():
    from tiny_trl import ROWS, train

    settings = {"num_generations": 4, "per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
    first = train("GRPO", ig.shuffled(ROWS), max_steps=1, **settings)
    settings.update(gradient_accumulation_steps=1, steps_per_generation=2)
    rest = train("GRPO", ig.shuffled(ROWS), 1, max_steps=5, save_strategy="no", **settings)
    assert first.generated + rest.generated == planned(ig.shuffled(ROWS).repeat(4).batch(8), 0)[:3]
    assert sorted(joined(rest.trained)) == sorted(joined(rest.generated))


def trl_refuses_kto():
    from tiny_trl import ROWS, train

    with refusal("apo_zero_unpaired"):
        train("KTO", lambda dataset: ig.shuffled(ROWS))


def fit(train, checkpoint=None, validation=None, estimates=False):
    import lightning.pytorch as lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(1, 1), []

        def training_step(self, batch):
            self.seen.append(batch.tolist())
            return self.layer(batch.float()[:, None]).mean()

        def validation_step(self, batch):
            pass

        def configure_optimizers(self):
            if estimates:  # The one public name among those that are declared, under whichever name it has now.
                getattr(self.trainer, next(name for name in dir(self.trainer) if "stepping_batches" in name))
            return torch.optim.SGD(self.parameters(), 0.001)

    saver = lightning.callbacks.ModelCheckpoint(
        "again" if checkpoint else "fit", "{step}", save_top_k=-1, every_n_train_steps=1, enable_version_counter=False
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    settings = {"max_epochs": 2, "val_check_interval": 0.5, "callbacks": [saver], **quiet}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", **settings)
    trainer.fit(model := Module(), train, validation, ckpt_path=checkpoint and f"fit/step={checkpoint}.ckpt")
    return model.seen


def lightning_resumes():
    shared = loader()
    assert fit(shared, validation=shared) == planned(PLAN, 0, 1)
    assert fit(loader(), 8, estimates=True) == planned(PLAN, 1)[2:]


def lightning_counts_no_epochs():
    fit(loader(auto_epoch=True))
    assert fit(loader(auto_epoch=True), 8) == planned(PLAN, 1)[2:]


def lightning_refuses_to_replay():
    def bare():
        return DataLoader(range(46), 4, sampler=Sampler(FLAT, seed=0))

    fit(bare())
    with refusal("would be replayed"):
        fit(bare(), 8)


def fabric_resumes():
    from lightning.fabric import Fabric

    fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    first, second = (fabric.setup_dataloaders(loader()) for _ in range(2))
    seen = listed([*first, *islice(first, 2)])
    second.load_state_dict(first.state_dict())
    assert seen + listed([*second, *second]) == planned(PLAN, 0, 1, 2)
