"""Harmless edits to the frameworks. Each must give the right data, or the error that names the framework."""

import ast
import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import edits
import pytest
import ranks
from edits import Edit

import idxgen_adapters
from idxgen_adapters.torch.feed import HOSTS
from idxgen_adapters.torch.hosts.accelerate import ACCELERATE
from idxgen_adapters.torch.hosts.lightning import LIGHTNINGS
from idxgen_adapters.torch.hosts.pytorch import PYTORCH, TORCHDATA
from idxgen_adapters.torch.hosts.transformers import TRANSFORMERS
from idxgen_adapters.transformers.trl import TRL

pytestmark = pytest.mark.skipif(
    version("accelerate").startswith("1.9."), reason="the edits are for the newest versions"
)

TORCH = "torch_bare", "torch_persistent_workers", "torch_failed_batch", "torch_after_the_group"
PREPARED = "accelerate_resumes", "accelerate_skips", "accelerate_gathers", "accelerate_bare", "accelerate_mesh"
TRAINER = "plan_trainer_resumes", "stock_trainer_resumes", "plan_trainer_evaluates", "stock_trainer_evaluates"
MIXIN = "plan_trainer_resumes", "plan_trainer_evaluates", "plan_trainer_is_prepared_again"
LIGHTNING = "lightning_resumes", "lightning_counts_no_epochs", "lightning_refuses_to_replay", "fabric_resumes"
ONLY_FOR_THE_MIXIN = "end_of_dataloader", "_add_dataloader", "_remove_dataloader", "_is_accelerate_prepared"
# Where a name also means something else, only these uses of it are renamed.
USES = {
    "epoch": r"(?<![.\w\"])epoch\b",
    "callbacks": r"(?<=\.)callbacks\b",
    "fit_loop": r"(?<!loops\.)\bfit_loop\b",
    "batch_size": r"(?<=self\.)batch_size\b",
}
LIBRARIES = ["ranks", "catalogue", "pytest", "idxgen_adapters.torch"]
HEAVY = [*LIBRARIES, "torch._dynamo", "torch.distributed.fsdp", "torch.distributed.checkpoint", "sklearn.metrics"]


def renames(names, modules, scenarios, must_work=False):
    return {
        name: Edit(modules, USES.get(name, rf"\b{name}\b"), f"{name}_renamed", scenarios, must_work) for name in names
    }


def rewrite(module, old, new, scenarios, must_work=False):
    return Edit((module,), re.escape(old), new, scenarios, must_work)


class Group(NamedTuple):
    host: object
    world_size: int
    preloaded: list
    edits: dict


TORCH_MODULES = "torch.utils.data.dataloader", "torch.distributed"
SHARDS = "accelerate.data_loader"
TRAINER_MODULES = "transformers.trainer", "transformers.trainer_callback", "transformers.integrations"
LOOPS = "_FitLoop", "_TrainingEpochLoop", "_EvaluationLoop", "_DataFetcher", "_FabricDataLoader"
GROUPS = {
    "torch": Group(
        PYTORCH,
        2,
        ["pytest", "catalogue"],
        renames(PYTORCH.private_names, TORCH_MODULES, TORCH) | renames(["_sampler_iter"], TORCH_MODULES, TORCH, True),
    ),
    "torchdata": Group(
        TORCHDATA, 1, LIBRARIES, renames(TORCHDATA.private_names, ("torchdata",), ("torchdata_resumes",))
    ),
    "accelerate": Group(
        ACCELERATE,
        2,
        HEAVY,
        {
            **renames(
                [name for name in ACCELERATE.private_names if name not in ONLY_FOR_THE_MIXIN], ("accelerate",), PREPARED
            ),
            **renames(["DataLoaderShard", "_iter_with_no_split", "device_mesh"], ("accelerate",), PREPARED, True),
            "another comparison": rewrite(
                SHARDS, "batch_index >= self.skip_batches", "not batch_index < self.skip_batches", PREPARED, True
            ),
            "iter()": rewrite(SHARDS, "self.base_dataloader.__iter__()", "iter(self.base_dataloader)", PREPARED, True),
            "reads further ahead": rewrite(
                SHARDS, "self.base_dataloader.__iter__()", "iter(list(self.base_dataloader))", PREPARED
            ),
            "no set_epoch": rewrite(SHARDS, "self.set_epoch(self.iteration)", "pass", PREPARED),
            "no batch size": rewrite(SHARDS, 'getattr(batch_sampler, "batch_size", None)', "None", PREPARED),
        },
    ),
    "accelerate under a Trainer": Group(
        ACCELERATE, 1, HEAVY, renames(ONLY_FOR_THE_MIXIN, ("accelerate", *TRAINER_MODULES), MIXIN)
    ),
    "transformers": Group(
        TRANSFORMERS,
        1,
        [*HEAVY, "accelerate", "datasets"],
        {
            **renames(TRANSFORMERS.private_names, TRAINER_MODULES, TRAINER),
            **renames(["epoch"], ("transformers.trainer",), TRAINER),
            **renames(["_save_checkpoint", "get_batch_samples"], TRAINER_MODULES, TRAINER, True),
            "a new tensor for the loss": rewrite(
                "transformers.trainer", "losses.repeat(batch_size)", "torch.full((batch_size,), losses.item())", TRAINER
            ),
        },
    ),
    "trl": Group(
        TRL,
        1,
        [*HEAVY, "datasets", "idxgen_adapters.transformers", "transformers.models.llama.modeling_llama"],
        {
            **renames(TRL.private_names, ("trl",), ("trl_generates", "trl_refuses_kto")),
            **renames(["batch_size"], ("trl.trainer.utils",), ("trl_generates",)),
            "another sampler": rewrite(
                "trl.trainer.grpo_trainer",
                "return RepeatSampler(",
                "return type('Other', (Sampler,), dict(vars(RepeatSampler)))(",
                ("trl_generates",),
            ),
        },
    ),
    "lightning": Group(
        LIGHTNINGS[0],
        2,
        [*HEAVY, "torchmetrics"],
        {
            **renames(LIGHTNINGS[0].private_names, ("lightning",), LIGHTNING),
            "loop classes": Edit(("lightning",), rf"\b({'|'.join(LOOPS)})\b", r"\1_renamed", LIGHTNING, True),
        },
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folders = {}

    def read(title, name):
        group = GROUPS[title]
        if title not in folders:
            folders[title] = tmp_path_factory.mktemp("edits")
            job = {**group._asdict(), "host": None, "edits": list(group.edits.values()), "module": "edited_jobs"}
            with open(folders[title] / "log", "w") as log:
                command = [sys.executable, edits.__file__, json.dumps(job)]
                subprocess.run(command, cwd=folders[title], env=ranks.environment(), stdout=log, stderr=log)
        paths = list((folders[title] / str(list(group.edits).index(name))).glob("outcome.*"))
        assert len(paths) == group.world_size, (folders[title] / "log").read_text()[-3000:]
        return [json.loads(path.read_text()) for path in paths]

    return read


@pytest.mark.parametrize("title, name", [(title, name) for title, group in GROUPS.items() for name in group.edits])
def test_an_edit_gives_the_right_data_or_names_the_framework(outcomes, title, name):
    host, package = GROUPS[title].host, title.split()[0]
    error = rf"idxgen cannot follow {package} {re.escape(version(package))}.* tested is {host.newest_tested}\."
    for rank in outcomes(title, name):
        assert rank["edits"] > 0
        for outcome in rank["outcomes"].values():
            is_refused = re.match(error, outcome) and not GROUPS[title].edits[name].must_work
            assert outcome == "right" or is_refused, outcome


@pytest.mark.parametrize("host", [*HOSTS, TRL], ids=lambda host: host.module)
def test_every_declared_name_is_edited(host):
    groups = [
        group
        for group in GROUPS.values()
        if host.module.startswith(group.host.module.split(".")[0]) or type(group.host) is type(host)
    ]
    assert set(host.private_names) <= {name for group in groups for name in group.edits}


def test_every_private_name_in_use_is_declared():
    declared = {name for host in (*HOSTS, TRL) for name in host.private_names}
    adapters = Path(idxgen_adapters.__file__).parent
    used = set()
    for path in [*adapters.glob("torch/**/*.py"), *adapters.glob("transformers/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr) and ast.unparse(node.value) != "self":
                used.add(node.attr)
    assert used - declared == {"_replace", "_make", "_getframe", "_bind"}  # Python's own, and one of ours.
