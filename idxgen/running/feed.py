"""A plan bound to a seed, a rank and a form. It turns the cursor's decisions into passes and states."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..core.layout import Layout, Tail, check_tail
from ..core.plan import Plan, check_plan, check_seed
from ..inputs.arguments import MAX_WORLD_SIZE, flag, integer
from . import state as stored
from .cursor import Advance, Cursor
from .dealt_plans import note_dealing
from .forms import Form
from .passes import Pass
from .progress import Progress
from .replay import check_switch, place_in, trace_of
from .seeking import progress_after
from .strides import Stride


class Feed:
    """What every adapter owns. One for a framework overrides `default_place`, `choose_tail` or `begin`.

    Attributes:
        auto_epoch: whether each pass takes the next epoch, whatever `set_epoch` and `advance` say.
        advance: when a pass takes the next epoch by itself.
        needs_even_steps: whether unequal steps could hang a job, so that they must be asked for.
        counts_deliveries: whether the position is what left a loader, and not what entered it.
        adopts_seed: whether the user gave no seed, so that a loaded state's takes its place.
    """

    advance = Advance.ON_ONE_RANK
    needs_even_steps = False
    counts_deliveries = False
    adopts_seed = False

    def __init__(
        self,
        plan: Plan,
        form: Form,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail | None = None,
        auto_epoch: bool = False,
    ) -> None:
        self.plan = check_plan(plan)
        self.form = form
        self.seed = check_seed(plan, seed)
        self.rank = None if rank is None else integer(rank, "rank")
        self.world_size = None if world_size is None else integer(world_size, "world_size", 1, MAX_WORLD_SIZE)
        self.tail = None if tail is None else check_tail(tail)
        self.auto_epoch = flag(auto_epoch, "auto_epoch")
        self.cursor = Cursor(self.auto_epoch)
        self._stride = Stride()
        self._loaded_step_sizes: frozenset[int] = frozenset()
        self._is_sought = False  # Whether the loaded state came from `seek`.
        self._sharing_at_seek: tuple[int, ...] = ()
        self.check(plan)

    def check(self, plan: Plan) -> None:
        """Refuse at once a plan that could not run here."""
        self.form.count(plan, self.layout(plan))

    def default_place(self) -> tuple[int, int]:
        """The rank and world size, where the user gave none."""
        return 0, 1

    def place(self) -> tuple[int, int]:
        if self.rank is not None and self.world_size is not None:
            return self.rank, self.world_size
        rank, world_size = self.default_place()
        return rank if self.rank is None else self.rank, self.world_size or world_size

    def is_alone(self) -> bool:
        """Whether no other rank must stay in step with this one."""
        return self.place()[1] == 1

    def choose_tail(self, start: int) -> Tail | None:
        return self.tail

    def layout(self, plan: Plan, start: int = 0) -> Layout:
        rank, world_size = self.place()
        tail = self.choose_tail(start)
        layout = plan.layout(rank=rank, world_size=world_size, tail=tail, start=start)
        if layout.idle_ranks and tail is None and self.needs_even_steps:
            raise ValueError(
                f"{plan!r} gives {world_size} ranks unequal numbers of steps, which can hang a job. Pass "
                "tail='pad' or tail='drop' for equal steps, or tail='exact' if no step waits for other ranks"
            )
        return layout

    def count(self) -> int:
        """The items of a whole pass."""
        return self.form.count(self.plan, self.layout(self.plan))

    def step_size(self) -> int:
        return self.plan.layout(world_size=self.place()[1]).step

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the passes that follow. An open pass finishes its own."""
        if self.auto_epoch:
            self.cursor.forget_peek()
        else:
            self.cursor.set_epoch(epoch)

    def set_seed(self, seed: int | None) -> None:
        """Use another seed from the next pass on."""
        self.adopt_seed(check_seed(self.plan, seed))
        self.adopts_seed = False

    def set_plan(self, plan: Plan) -> None:
        """Use another plan from the next pass on. The epoch count goes on."""
        check_seed(check_plan(plan), self.seed)
        self.check(plan)
        current = self.cursor.in_hand
        last = self.cursor.loaded or (None if current is None else current.progress())
        if last is not None and last.plan is not None:
            check_switch(last.plan, plan, last, is_loaded=last is self.cursor.loaded)
        self.cursor.leave_pass()
        self._sharing_at_seek = ()
        self.plan = plan

    def upcoming(self, advance: Advance | None = None) -> Progress:
        """Return where the next pass would start."""
        return self.cursor.upcoming(advance or self.advance, self.is_alone())

    def _sharing(self) -> tuple[int, bool, int, int]:
        """Return all that turns a count of this rank's batches into a position."""
        layout = self.layout(self.plan)
        return layout.world_size, self.is_alone(), layout.full_steps, layout.units

    def begin(self, reader: object, advance: Advance | None = None) -> Pass:
        """Start a pass, which stays open while `reader` lives."""
        if self._sharing_at_seek and self.cursor.loaded is not None and self._sharing_at_seek != self._sharing():
            raise RuntimeError(
                "seek was called before this sampler knew how the ranks share it, so it counted the wrong batches. "
                "Call it once the ranks have started. Under Accelerate, use a Loader, and give it its tail= yourself"
            )
        current = self.cursor.begin(partial(self.open_pass, reader), advance or self.advance, self.is_alone())
        self._stride = self._stride.after(current)
        return current

    def open_pass(self, reader: object, start: Progress) -> Pass:
        plan = self.plan
        if start.plan is not None and start.plan is not plan:  # The plan was set after the state was loaded.
            start = place_in(plan, start, trace_of(start.plan, start))
        layout = self.layout(plan, start.position)
        if 0 < start.position < layout.total:
            plan.check_resume(start.position, layout.world_size)
        if start.plan is None or start.seed is None:
            start = self.seeded(start)
        note_dealing(plan, layout)
        return Pass(plan, start._replace(plan=plan, step_size=layout.step), layout, reader)

    def seeded(self, start: Progress) -> Progress:
        """The start of a pass, with its seed."""
        return start._replace(seed=self.seed, drawn=False)

    def read(self, current: Pass, form: Form | None = None) -> Iterator[Iterator[Any]]:
        """The items of a pass, in runs that need no Python code."""
        return current.hand_out((form or self.form).pieces(current))

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Where the run stands, as a small JSON-safe dict that is the same on all ranks.

        With `steps`, it is where the run stood after so many batches of this pass, for code that fetches ahead.
        """
        current = self.cursor.in_hand
        if steps is not None:
            steps = integer(steps, "steps", 0, current.steps if current else 0)
        return self.save(self.cursor.standing() if current is None or steps is None else current.progress(steps))

    def save(self, progress: Progress) -> dict[str, Any]:
        if progress.plan is None:
            return stored.save(self.plan, progress._replace(step_size=self.step_size(), seed=self.seed))
        self._refuse_part_of_a_step(progress.plan, progress)
        return stored.save(progress.plan, progress)

    def _refuse_part_of_a_step(self, plan: Plan, progress: Progress) -> None:
        """A count of indices inside a rank's part would mean other rows on another number of ranks."""
        if progress.partial and plan.description.is_split and self.place()[1] > 1:
            raise ValueError(
                f"a state of {plan!r} must lie between two steps, but this one is {progress.partial} indices into a "
                "batch. Save after a whole step, as a Loader or BatchSampler always does"
            )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a state. One that does not fit raises ValueError and changes nothing."""
        progress = self._read_state(state)
        self._go_on_from(progress)
        self._is_sought = False
        self._loaded_step_sizes |= {progress.step_size}
        self._sharing_at_seek = ()

    def seek(self, batches: int, *, since: dict[str, Any] | None = None) -> None:
        """Go on as if this rank had received so many more batches since a state, or since the start of epoch 0."""
        batches = integer(batches, "batches")
        step_size = self.step_size()
        if since is None and (others := self._loaded_step_sizes - {step_size}):
            raise ValueError(
                f"this run has had steps of {min(others)} and now has steps of {step_size}, so a count from its start "
                "would end at the wrong place. Pass the state that was loaded, as in seek(batches, since=state)"
            )
        start = Progress(0, step_size=step_size) if since is None else self._read_state(since)
        if self.adopts_seed and self.plan.needs_seed and (start.seed is None or start.drawn):
            raise ValueError("this sampler has no seed, so a count of batches fixes no order; build it with seed=")
        seed = start.seed if self.adopts_seed else self.seed

        def open_unseen(point: Progress) -> Pass:
            point = point._replace(plan=self.plan, seed=seed, step_size=step_size)
            return Pass(self.plan, point, self.layout(self.plan, point.position), self)

        progress = progress_after(batches, start, open_unseen, self.form)
        self.check_progress(progress)
        self._go_on_from(progress)
        self._is_sought = True
        self._loaded_step_sizes |= {start.step_size}
        self._sharing_at_seek = self._sharing() if batches else ()

    def has_sought_past(self, current: Pass) -> bool:
        """Return whether `seek` has used up this pass. Its loop must then end, or the next would repeat an epoch."""
        loaded = self.cursor.loaded
        return self._is_sought and loaded is not None and current.start.epoch < loaded.epoch + loaded.complete

    def _read_state(self, state: dict[str, Any]) -> Progress:
        progress = stored.load(self.plan, state)
        self.check_progress(progress)
        return progress

    def _go_on_from(self, progress: Progress) -> None:
        if self.adopts_seed and progress.seed is not None and not progress.drawn:
            self.adopt_seed(progress.seed)
        self.cursor.load(progress if progress.drawn else progress._replace(seed=self.seed))

    def adopt_seed(self, seed: int | None) -> None:
        self.seed = seed

    def check_progress(self, progress: Progress) -> None:
        """Refuse a state of this plan that this feed could not go on from."""
        if progress.drawn and not self.adopts_seed:
            raise ValueError("the state is from a sampler that draws its own seeds; build this one without seed=")
        if self.plan.needs_seed and progress.seed not in (None, self.seed) and not self.adopts_seed:
            raise ValueError(
                f"the state was saved with seed={progress.seed}, but this sampler has seed={self.seed}; "
                "pass the saved one"
            )
        self._refuse_part_of_a_step(self.plan, progress)
        if progress.partial and not (self.form.flattens(self.plan) and progress.step_size == self.step_size()):
            raise ValueError(
                "the state was saved in the middle of a flattened batch, so it loads only into a Sampler "
                f"with the same step size, {progress.step_size}"
            )

    def __copy__(self) -> "Feed":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), cursor=copy.copy(self.cursor))
        return twin
