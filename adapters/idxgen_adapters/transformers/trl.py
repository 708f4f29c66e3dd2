"""TRL's Trainers. Some repeat rows and batches in their sampler, and a plan must be repeated in the same way."""

from math import gcd
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import BatchSampler

import idxgen
from idxgen import FlatPlan, Plan
from idxgen.arithmetic import divide_up
from idxgen.combinators.batch import Batched
from idxgen.combinators.parts import all_parts
from idxgen.combinators.positions import MappedPositions
from idxgen.combinators.repeat import Repeated
from idxgen.combinators.split import Split
from idxgen.fingerprint import Identity
from idxgen.kernels.words import Ints
from idxgen.running.layers import paths

from ..torch.hosts.host import Host, comes_from


class Repeats(NamedTuple):
    """How a Trainer's own sampler repeats.

    Attributes:
        rows: how many times in a row each row comes.
        batches: how many times in a row each batch comes.
        batch_size: the rows of one rank's batch, with their repeats.
    """

    rows: int
    batches: int
    batch_size: int

    def of(self, prompts: FlatPlan) -> FlatPlan:
        return prompts.repeat(self.rows) if self.rows > 1 else prompts


class Trl(Host):
    newest_tested = "1.21"
    private_names = (
        "RepeatSampler", "mini_repeat_count", "repeat_count", "batch_size", "_step", "_buffered_inputs", "calculate_KL",
    )  # fmt: skip

    def is_a(self, trainer: object, *names: str) -> bool:
        """Return whether this is one of TRL's Trainers with these public names."""
        return comes_from(trainer, "trl") and isinstance(trainer, tuple(getattr(self.loaded, name) for name in names))

    def repeats(self, trainer: object, stock: Any, world_size: int) -> Repeats | None:
        """Return how the Trainer's own loader repeats, or None if it does not."""
        layers = (path[-1] for path in paths(stock) if isinstance(path[-1], BatchSampler))
        batches: Any = next((layer for layer in layers if "sampler" in vars(layer)), None)
        if batches is None or not comes_from(trainer, "trl") or not hasattr(stock.dataset, "__len__"):
            return None
        sampler = batches.sampler
        with self.inside():
            is_known = isinstance(sampler, self.loaded.trainer.utils.RepeatSampler)
            rows, chunk, copies = (
                (sampler.mini_repeat_count, sampler.batch_size, sampler.repeat_count) if is_known else (1, 1, 1)
            )
        step = batches.batch_size * world_size
        if len(sampler) > len(stock.dataset) // chunk * chunk * rows * copies or (copies > 1 and chunk * rows != step):
            raise self.changed("its sampler repeats rows in a way that idxgen does not know")
        if step % rows:
            raise ValueError(
                f"a step of {step} rows on all ranks cannot hold whole groups of {rows} generations; choose a batch "
                f"size that makes it a multiple of {rows}"
            )
        return Repeats(rows, copies, batches.batch_size) if is_known else None

    def forget_generation(self, trainer: Any, starts_anew: bool) -> None:
        """Make the Trainer generate in its next step. With `starts_anew`, that is the first step of a generation."""
        self.require(trainer, "_step", "_buffered_inputs")
        trainer._step = 0
        trainer._buffered_inputs = [] if starts_anew else None  # With None, TRL works its step out again.

    def needs_stored_order(self, trainer: Any) -> bool:
        with self.inside():
            return self.is_a(trainer, "KTOTrainer") and trainer.calculate_KL

    def refuse_ready_plans(self, trainer: Any, plans: dict[str, Any]) -> None:
        """Refuse plans that were built before the Trainer's constructor reordered the rows."""
        is_kto = self.is_a(trainer, "KTOTrainer") and not self.needs_stored_order(trainer)
        shuffles_all = self.is_a(trainer, "SFTTrainer") and trainer.args.shuffle_dataset
        for name, source in plans.items():
            if isinstance(source, Plan) and (shuffles_all or (is_kto and name == "train_plan")):
                raise ValueError(
                    f"this Trainer reorders the dataset{' (shuffle_dataset=True)' * shuffles_all}, so a plan that was "
                    f"built beforehand would name other rows. Pass a function, as in {name}=lambda dataset: ..."
                )

    def needs_equal_batches(self, trainer: object) -> bool:
        """These two gather a value for each row in every step."""
        return self.is_a(trainer, "DPOTrainer", "RewardTrainer")


TRL = Trl("trl")


def prompts_of(plan: Plan, repeats: Repeats) -> FlatPlan:
    """Return the flat plan that chooses the prompts, without a last `.repeat` that the Trainer would make anyway."""
    if isinstance(plan, Batched) and plan.size == repeats.batch_size and not plan.interleaved:
        plan = plan.flat
    if not isinstance(plan, FlatPlan):
        raise ValueError(f"this Trainer makes its own batches of prompts, so it takes a flat plan, got {plan!r}")
    ends_in_repeat = isinstance(plan, Repeated) and plan.is_whole and plan.k == repeats.rows
    prompts: Any = plan.description.parts[0] if ends_in_repeat else plan
    if repeated := next((part for part in all_parts(prompts) if isinstance(part, Repeated)), None):
        raise ValueError(
            f"the plan chooses prompts, and this Trainer takes each {repeats.rows} times by itself. Leave the repeat "
            f"out of {repeated!r}"
        )
    return prompts


class _GoneRound(MappedPositions):
    """A longer epoch, which ends with its own first rows again."""

    def identity(self) -> Identity:
        return "gone round", self._inner, len(self)

    def _move(self, values: Ints) -> None:
        values %= len(self._inner)

    def _reach(self, count: int) -> int:
        return min(count, len(self._inner))


def in_equal_shares(prompts: FlatPlan, rows: int, world_size: int) -> FlatPlan:
    """Add the few prompts with which their groups of `rows` divide evenly among the ranks."""
    multiple = world_size // gcd(world_size, rows)
    return _GoneRound(prompts, prompts.description._replace(length=divide_up(len(prompts), multiple) * multiple))


def in_equal_batches(plan: Batched | Split, seed: int | None, world_size: int) -> Plan:
    """Return the first epoch in steps of equal batches. Padding gets batches of its own, to be left out whole."""
    whole_steps = plan.steps if isinstance(plan, Split) else plan.flat.batch(plan.size * world_size)
    batches = []
    for rows in whole_steps.shard(seed=seed, epoch=0):
        even = len(rows) - len(rows) % world_size
        if even:
            batches += np.split(rows[:even], world_size)
        if even < len(rows):
            batches += np.split(np.resize(rows[even:], world_size), world_size)
    return idxgen.batches(batches, dataset_size=plan.dataset_size, shuffle=False)
