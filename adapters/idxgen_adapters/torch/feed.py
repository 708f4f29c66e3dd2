"""The feed of the torch adapters: it follows whichever framework reads it, and compares itself with other ranks."""

import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from idxgen import Plan
from idxgen.inputs.arguments import MAX_EPOCH, integer
from idxgen.running import Advance, Feed, Form, Pass, Progress

from .agreement import Agreement
from .call_stack import find_callers
from .hosts import accelerate, data_loader, fabric, keras, lightning, trainer
from .hosts.terms import Terms
from .place import as_group, has_group, place_in

_HOSTS = (data_loader, accelerate, trainer, fabric, lightning)


class TorchFeed(Feed):
    """The files in `hosts` read and set its attributes.

    Attributes:
        host_place: the data-parallel rank and size that a framework has given.
        dealt_by_host: whether Accelerate takes each rank's share out of a whole epoch.
        epoch_lag: how far Lightning's epoch has run ahead of ours, by counting an unfinished one as done.
        host_length: the length that Lightning has read, and now counts on.
        absorbs_skip: whether a loaded state stands in for the batches that Accelerate is told to skip.
    """

    needs_even_steps = True
    host_place: tuple[int, int] | None = None
    dealt_by_host = False
    epoch_lag = 0
    host_length: int | None = None
    absorbs_skip = False

    def __init__(
        self,
        plan: Plan,
        form: Form,
        *,
        seed: int | None = None,
        draw_seed: Callable[[], int] | None = None,
        process_group: Any = None,
        **place: Any,
    ) -> None:
        """Without a seed, `draw_seed` gives one for each pass."""
        self.process_group = as_group(process_group)
        self.adopts_seed = seed is None and draw_seed is not None
        self._draw_seed = draw_seed if self.adopts_seed else None
        self._agreement = Agreement()
        self._changes = 0  # Of the plan or the seed.
        self._last_reader: Callable[[], object] | None = None
        super().__init__(plan, form, seed=0 if self.adopts_seed else seed, **place)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last_reader": None}

    def __copy__(self) -> "TorchFeed":
        twin: Any = super().__copy__()
        vars(twin)["_agreement"] = Agreement()
        return twin

    @property
    def placed_by_hand(self) -> bool:
        return self.rank is not None or self.world_size is not None

    def check(self, plan: Plan) -> None:
        placed = self.rank is not None and self.world_size is not None
        self.form.count(plan, self.layout(plan) if placed else plan.layout())

    def default_place(self) -> tuple[int, int]:
        if self.dealt_by_host:
            return 0, 1
        if self.process_group is not None:
            return place_in(self.process_group)
        return self.host_place or accelerate.place() or place_in(None)

    def look_for_place(self) -> None:
        """Lightning and Fabric show their strategy only while they set a loader up."""
        if not sys.modules.keys().isdisjoint(lightning.PACKAGES):
            lightning.take_place(self, find_callers())

    def is_alone(self) -> bool:
        return super().is_alone() and not self.dealt_by_host

    def _shares_a_group(self) -> bool:
        return has_group() and not self.placed_by_hand and not self.is_alone()

    def count(self) -> int:
        self.look_for_place()
        return super().count()

    def offer_epoch(self, epoch: int) -> None:
        """A `set_epoch` that came through a sampler, and so perhaps from a framework."""
        if not (accelerate.hears_counter(self) or keras.would_override(self)):
            self.set_epoch(max(integer(epoch, "epoch", 0, MAX_EPOCH) - self.epoch_lag, 0))

    def set_plan(self, plan: Plan) -> None:
        super().set_plan(plan)
        self._changes += 1

    def is_read_again_by(self, iterator: object) -> bool:
        """Whether the last pass went into this same generator."""
        again = self._last_reader is not None and self._last_reader() is iterator
        self._last_reader = weakref.ref(iterator) if type(iterator).__weakrefoffset__ else None
        return again

    def begin(self, reader: object, advance: Advance | None = None) -> Pass:
        terms = Terms(self.advance)
        callers = find_callers()
        for host in _HOSTS:
            host.follow(self, callers, terms)
        if terms.aside_epoch is not None:
            return super().open_pass(reader, Progress(terms.aside_epoch))
        if terms.prepared is not None:
            accelerate.check_skip(self, terms.prepared)
        if self._draws_seeds() and terms.advance is Advance.ON_ONE_RANK:
            terms.advance = Advance.UNLESS_CHOSEN
        current = self.begin_on(terms, reader)
        current.peek_size = terms.peek_size
        current.earnest |= terms.earnest
        if terms.prepared is not None:
            accelerate.attach(self, terms.prepared, current)
        if terms.evaluator is not None:
            trainer.attach(terms.evaluator, terms, current)
        return current

    def begin_on(self, terms: Terms, reader: object) -> Pass:
        return super().begin(reader, terms.advance)

    def open_pass(self, reader: object, start: Progress) -> Pass:
        current = super().open_pass(reader, start)
        if self._shares_a_group():
            self._compare(current.plan, current.start)
        return current

    def _compare(self, plan: Plan, start: Progress) -> None:
        settings = {
            "plan": f"{plan.fingerprint} ({plan.total_positions} positions)",
            "seed": self.seed if plan.needs_seed and not self.adopts_seed else None,
            "step size": start.step_size,
            "tail": self.tail,
        }
        self._agreement.compare(self.process_group, f"settings {self._changes}", settings)
        where = {"epoch": start.epoch if plan.needs_epoch and not start.drawn else None, "position": start.position}
        seed = {"seed": start.seed if plan.needs_seed else None}
        self._agreement.compare_pass(self.process_group, where | settings | seed)

    def _draws_seeds(self) -> bool:
        """Ranks that cannot share a seed keep seed 0 and the epoch rules."""
        if self._draw_seed is None or self.placed_by_hand or not self.plan.needs_seed:
            return False
        return has_group() or self.is_alone()

    def seeded(self, start: Progress) -> Progress:
        if self._draw_seed is None or not self._draws_seeds():
            return super().seeded(start)
        seed = self._draw_seed()
        if self._shares_a_group():
            seed = self._agreement.share_seed(self.process_group, self.plan.fingerprint, start.epoch, seed)
        return start._replace(seed=seed, drawn=True)

    def save(self, progress: Progress) -> dict[str, Any]:
        if progress.plan is None and self._draws_seeds():  # The pass has yet to draw its seed.
            progress = progress._replace(plan=self.plan, step_size=self.step_size(), drawn=True)
        return super().save(progress)

    def adopt_seed(self, seed: int | None) -> None:
        self._changes += seed != self.seed
        super().adopt_seed(seed)
        self._draw_seed = None

    def read(self, current: Pass, form: Form | None = None) -> Iterator[Iterator[Any]]:
        runs = super().read(current, form)
        return self._comparing_orders(current, runs) if self._shares_a_group() else runs

    def _comparing_orders(self, current: Pass, runs: Iterator[Iterator[Any]]) -> Iterator[Iterator[Any]]:
        """The user's own code makes an order only when it is first read."""
        compared: set[tuple[str, str]] = set()
        for run in runs:
            for name, digest in set(current.plan.made_orders()) - compared:
                facts = {"order": f"{digest} for {name}"}
                self._agreement.compare(self.process_group, f"order {self._changes} {name}", facts)
                compared.add((name, digest))
            yield run
