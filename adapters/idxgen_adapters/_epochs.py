"""The epoch and position rules that every adapter follows."""

from typing import Any

from idxgen import Plan
from idxgen.core.layout import Layout, Tail, check_tail
from idxgen.inputs.arguments import MAX_EPOCH, MAX_SEED, MAX_WORLD_SIZE, integer

from . import _state
from ._forms import Form
from ._progress import Pass
from ._state import Point


class Epochs:
    """Decides where each pass starts, and remembers how far the latest one came."""

    _needs_even_steps = False  # Where unequal steps can hang a job.
    _counts_deliveries = False  # Whether its position is what left a loader, and not what entered it.
    _advances = False  # Whether each pass takes the next epoch on any number of ranks.
    _chosen: int | None = None  # The last set_epoch,
    _fresh = False  # and whether no pass has started since.
    _chosen_at: Point | None = None  # Where an open pass stood then. If it has moved since, it is still in use.
    _loaded: Point | None = None
    _latest: Pass | None = None
    _attempts = 0  # Passes in a row over the latest epoch.
    _known: tuple[object, Layout] | None = None  # The latest whole-epoch layout, after its settings.

    def __init__(
        self, plan: Plan, form: Form, seed: int | None, rank: int | None, world_size: int | None, tail: Tail | None
    ) -> None:
        if not isinstance(plan, Plan):
            raise TypeError(f"plan must be an idxgen plan, such as idxgen.shuffled(len(dataset)), got {plan!r:.80}")
        if seed is None and plan.needs_seed:
            raise TypeError(f"{plan!r} depends on the seed, so seed= is required")
        self._plan, self._form = plan, form
        self._seed = None if seed is None else integer(seed, "seed", 0, MAX_SEED)
        self._rank = None if rank is None else integer(rank, "rank")
        self._world_size = None if world_size is None else integer(world_size, "world_size", 1, MAX_WORLD_SIZE)
        self._tail = None if tail is None else check_tail(tail)

    def _default_place(self) -> tuple[int, int]:
        """The rank and world size, where the caller gave none."""
        return 0, 1

    def _place(self) -> tuple[int, int]:
        if self._rank is not None and self._world_size is not None:
            return self._rank, self._world_size
        rank, world_size = self._default_place()
        return rank if self._rank is None else self._rank, self._world_size or world_size

    def _choose_tail(self) -> Tail | None:
        return self._tail

    def _layout(self, start: int = 0) -> Layout:
        settings = self._place(), self._choose_tail()
        if not start and self._known is not None and self._known[0] == settings:
            return self._known[1]
        (rank, world_size), tail = settings
        layout = self._plan.layout(rank=rank, world_size=world_size, tail=tail, start=start)
        if layout.idle_ranks and tail is None and self._needs_even_steps:
            raise ValueError(
                f"{self._plan!r} gives {world_size} ranks unequal numbers of steps, which can hang a job. Pass "
                "tail='pad' or tail='drop' for equal steps, or tail='exact' if no step waits for other ranks"
            )
        if not start:
            self._form.count(self._plan, layout)  # Refuses a plan that this form cannot count.
            self._known = settings, layout
        return layout

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def seed(self) -> int | None:
        return self._seed

    @property
    def rank(self) -> int:
        return self._place()[0]

    @property
    def world_size(self) -> int:
        return self._place()[1]

    @property
    def epoch(self) -> int:
        """The epoch that a loaded state or `set_epoch` chose, or else that of the latest pass."""
        return self._point().epoch

    def __len__(self) -> int:
        return self._form.count(self._plan, self._layout())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._plan!r}, seed={self._seed})" if self._bound else super().__repr__()

    @property
    def _bound(self) -> bool:
        """False in a user's subclass that skips `__init__`."""
        return hasattr(self, "_plan")

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the passes that follow."""
        self._chosen, self._fresh = integer(epoch, "epoch", 0, MAX_EPOCH), True
        latest = self._latest
        if latest and not latest.over:
            self._chosen_at = latest.point()
            if latest.start.epoch != self._chosen and self._plan.needs_epoch:
                latest.stop()

    def _upcoming(self, advance: bool, alone: bool) -> Point:
        """Where the next pass starts. With `advance`, a set epoch counts only once."""
        chosen, loaded = self._chosen if self._fresh or not advance else None, self._loaded
        if loaded is not None:
            if chosen is None:
                return Point(loaded.epoch + 1) if loaded.position == self._plan.layout().total else loaded
            if chosen < loaded.epoch:
                raise ValueError(
                    f"the loaded state is in epoch {loaded.epoch}, but set_epoch({chosen}) chose an earlier one. "
                    f"Go on from set_epoch({loaded.epoch}); the state has that number as state['epoch']"
                )
            return loaded if chosen == loaded.epoch else Point(chosen)
        if chosen is not None or self._latest is None:
            return Point(chosen or 0)
        if advance or alone:
            return Point(self._latest.start.epoch + 1)
        if self._plan.needs_epoch and (self._latest.finished or self._attempts > 1):
            raise RuntimeError(
                f"epoch {self._latest.start.epoch} would be repeated: on several ranks, call set_epoch(epoch) "
                "on the loader or sampler before each epoch"
            )
        return Point(self._latest.start.epoch)

    def _begin(self, advance: bool = False, alone: bool = True) -> Pass:
        """Start a pass. `alone` is False if other ranks follow this one although its world size is 1."""
        layout = self._layout()
        start = self._upcoming(advance, alone and layout.step == layout.run)
        current = Pass(start, self._layout(start.position) if start.position else layout, self._form)
        self._attempts = self._attempts + 1 if self._latest and self._latest.start.epoch == start.epoch else 1
        self._latest, self._loaded, self._fresh = current, None, False
        if advance:
            self._chosen = None
        return current

    def _advance(self) -> None:
        """Choose the next epoch as an endless loop does, on any number of ranks."""
        if self._latest is not None:  # A first pass knows its epoch, perhaps from a state that has yet to arrive.
            self._chosen, self._fresh = self._upcoming(advance=True, alone=True).epoch, True

    def _point(self) -> Point:
        """Where the run stands."""
        chosen, latest = self._chosen if self._fresh else None, self._latest
        if self._loaded is not None:
            return self._loaded if chosen is None or chosen <= self._loaded.epoch else Point(chosen)
        if latest is None or chosen is None:
            return latest.point() if latest else Point(chosen or 0)
        in_use = chosen == latest.start.epoch and not latest.over and latest.point() != self._chosen_at
        return latest.point() if in_use else Point(chosen)

    def _state(self) -> dict[str, Any]:
        return self._save(self._point())

    def _save(self, point: Point) -> dict[str, Any]:
        if not point.step_size:
            point = Point(point.epoch, step_size=self._step_size())
        return _state.save(self._plan, self._seed, point)

    def _step_size(self) -> int:
        return self._plan.layout(world_size=self.world_size).step * self._form.units_per_item

    def _load(self, state: Any) -> None:
        self._check_point(point := _state.load(self._plan, self._seed, state))
        self._loaded = point

    def _check_point(self, point: Point) -> None:
        if point.partial and not (self._form.flattens and point.step_size == self._step_size()):
            raise ValueError(
                "the state was saved in the middle of a flattened batch, so it loads only into a Sampler "
                f"with the same step size, {point.step_size}"
            )
