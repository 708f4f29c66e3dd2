"""The feed of the torch adapters: it follows whichever framework reads it, and compares itself with other ranks."""

from collections.abc import Callable, Iterator
from typing import Any

from idxgen import Plan
from idxgen.core.layout import Tail
from idxgen.inputs.arguments import MAX_EPOCH, integer
from idxgen.running import Advance, Feed, Form, Pass, Progress

from .agreement import Agreement, can_compare
from .call_stack import Caller, find_callers
from .hosts.accelerate import ACCELERATE
from .hosts.fabric import FABRICS
from .hosts.host import Host
from .hosts.keras import KERAS
from .hosts.lightning import LIGHTNINGS
from .hosts.pytorch import PYTORCH, TORCHDATA
from .hosts.terms import Placement, Terms
from .hosts.transformers import TRANSFORMERS
from .place import as_group, group_place, has_group, place_in

# From the sampler outwards, so that an outer framework has the last word.
HOSTS = PYTORCH, TORCHDATA, ACCELERATE, TRANSFORMERS, *FABRICS, *LIGHTNINGS, KERAS
_PREFIXES = tuple(f"{host.module}." for host in HOSTS)


class TorchFeed(Feed):
    """It asks the hosts on the call stack for their terms, and acts on them.

    Attributes:
        placement: the data-parallel place that a framework has given.
        finds_hosts: whether to look for hosts at all. A subclass of a framework tells the feed directly.
    """

    needs_even_steps = True
    placement: Placement | None = None
    finds_hosts = True
    _terms = Terms()  # Between passes, it holds only what outlasts one.

    def __init__(
        self,
        plan: Plan,
        form: Form,
        *,
        seed: int | None = None,
        draw_seed: Callable[[], int] | None = None,
        process_group: Any = None,
        **options: Any,
    ) -> None:
        """Without a seed, `draw_seed` gives one for each pass."""
        self.process_group = as_group(process_group)
        self.adopts_seed = seed is None and draw_seed is not None
        self._draw_seed = draw_seed if self.adopts_seed else None
        self._agreement = Agreement()
        self._changes = 0  # Of the plan or the seed.
        super().__init__(plan, form, seed=0 if self.adopts_seed else seed, **options)

    def __copy__(self) -> "TorchFeed":
        twin: Any = super().__copy__()
        vars(twin)["_agreement"] = Agreement()
        return twin

    @property
    def _placed_by_hand(self) -> bool:
        return self.rank is not None or self.world_size is not None

    @property
    def _is_dealt(self) -> bool:
        return self.placement is not None and self.placement.is_dealt

    def check(self, plan: Plan) -> None:
        placed = self.rank is not None and self.world_size is not None
        self.form.count(plan, self.layout(plan) if placed else plan.layout())

    def default_place(self) -> tuple[int, int]:
        if self.process_group is not None and not self._is_dealt:
            return place_in(self.process_group)
        return self.placement[:2] if self.placement else ACCELERATE.running_place() or place_in(None)

    def is_alone(self) -> bool:
        return super().is_alone() and not self._is_dealt

    def choose_tail(self, start: int) -> Tail | None:
        return self.tail or self._terms.tail

    def look_around(self) -> list[tuple[Host, list[Caller]]]:
        """Return the hosts that are calling, with their frames, and take the place that one of them gives."""
        callers = find_callers(_PREFIXES) if self.finds_hosts else []
        present = []
        for host, prefix in zip(HOSTS, _PREFIXES, strict=True) if callers else ():
            if own := [caller for caller in callers if caller.module.startswith(prefix)]:
                present.append((host, own))
                with host.inside():
                    self.placement = host.place(self, own) or self.placement
        return present

    def count(self) -> int:
        self.look_around()
        return super().count()

    def offer_epoch(self, epoch: int) -> None:
        """Take a `set_epoch` that came through a sampler, unless it is only a framework's own count."""
        for host, callers in self.look_around():
            with host.inside():
                if host.is_own_count(self, callers):
                    return
        self.set_epoch(max(integer(epoch, "epoch", 0, MAX_EPOCH) - self._terms.epoch_lag, 0))

    def set_plan(self, plan: Plan) -> None:
        super().set_plan(plan)
        self._changes += 1

    def seek(self, batches: int, *, since: dict[str, Any] | None = None) -> None:
        if self._is_dealt:
            raise RuntimeError(
                "Accelerate shards this sampler, so it cannot count one rank's batches. Prepare "
                "Loader(dataset, sampler.plan, seed=...) instead, and call seek on that"
            )
        super().seek(batches, since=since)

    def begin(self, reader: object, advance: Advance | None = None) -> Pass:
        terms = self._terms
        for host, callers in self.look_around():
            with host.inside():
                terms = host.terms(self, callers, terms)
        self._terms = terms
        try:
            return self._begin_on(terms, reader)
        finally:
            self._terms = Terms(epoch_lag=terms.epoch_lag)

    def _begin_on(self, terms: Terms, reader: object) -> Pass:
        cursor = self.cursor
        if terms.last_pass_ended:
            cursor.end_pass()
        if terms.side_epoch is not None:
            return super().open_pass(reader, Progress(terms.side_epoch))
        if terms.epoch is not None:
            self.set_epoch(terms.epoch)
        if terms.in_loaded_epoch and cursor.loaded is not None:
            cursor.set_epoch(cursor.loaded.epoch)
        if terms.resumes and self.plan.needs_epoch and not cursor.knows_epoch:
            other_way = "" if self.auto_epoch else "call set_epoch(epoch) before skip_first_batches, "
            raise RuntimeError(
                "the framework goes on from an earlier run, but this sampler would start at epoch 0. First "
                f"{other_way}load its state or call seek(batches). For a flat Sampler, seek counts indices"
            )
        current = super().begin(reader, terms.advance or (Advance.UNLESS_CHOSEN if self._draws_seeds() else None))
        current.skipped = terms.skipped
        unseen = 0 if self.counts_deliveries else terms.fetched_ahead
        current.peek_size = (terms.may_be_peek + unseen) * terms.items_per_batch or None
        for action in terms.on_start:
            action(current)
        return current

    def open_pass(self, reader: object, start: Progress) -> Pass:
        if start.position and (skipped := self._terms.skipped):
            if not self.counts_deliveries or start.position != self.layout(self.plan).position_after(skipped):
                raise RuntimeError("a loaded state already skips the batches that were seen; drop skip_first_batches")
            start = start._replace(position=0)  # Skipping comes to the same place.
        current = super().open_pass(reader, start)
        if self._shares_a_group():
            self._compare(current.plan, current.start)
        return current

    def _shares_a_group(self) -> bool:
        if not has_group() or self.is_alone() or not can_compare(self.process_group):
            return False
        return not self._placed_by_hand or self.place() == group_place(self.process_group)

    def _compare(self, plan: Plan, start: Progress) -> None:
        settings = {
            "plan": f"{plan.fingerprint} ({plan.total_positions} positions)",
            "seed": self.seed if plan.needs_seed and not self.adopts_seed else None,
            "step size": start.step_size,
            "tail": self.tail,
            "split": plan.digest if plan.description.is_split else None,
        }
        self._agreement.compare(self.process_group, f"settings {self._changes}", settings)
        where = {"epoch": start.epoch if plan.needs_epoch and not start.drawn else None, "position": start.position}
        seed = {"seed": start.seed if plan.needs_seed else None}
        self._agreement.compare_pass(self.process_group, where | settings | seed)

    def _draws_seeds(self) -> bool:
        """Ranks that cannot share a seed keep seed 0 and the epoch rules."""
        if self._draw_seed is None or self._placed_by_hand or not self.plan.needs_seed:
            return False
        return self.is_alone() or self._shares_a_group()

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
