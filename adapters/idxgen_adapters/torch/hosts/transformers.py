"""The Hugging Face Trainer as a host. A stock one resumes by its step count alone."""

from functools import partial
from typing import Any

from idxgen import Plan
from idxgen.core.layout import Tail
from idxgen.running import Feed, Pass
from idxgen.running.layers import path_to

from ..call_stack import Caller, nearest
from .gathering import RowGatherer
from .host import Host
from .terms import Terms

NOTE = "idxgen_pass"  # In the Trainer's state, and so in its checkpoints.


class Transformers(Host):
    oldest = "5.3"
    newest_tested = "5.27"
    private_names = (
        "callback_handler", "train_dataloader", "eval_dataloader", "stateful_callbacks", "epoch", "steps_in_epoch",
        "evaluation_loop", "prediction_step", "gather_function", "_get_num_items_in_batch",
        # Only `PlanMixin` uses these.
        "set_initial_training_values", "callbacks", "_inner_training_loop", "resume_from_checkpoint",
        "_init_training_state", "_run_epoch", "num_update_steps_per_epoch", "_train_batch_size", "get_sp_size",
    )  # fmt: skip

    def terms(self, feed: Feed, callers: list[Caller], terms: Terms) -> Terms:
        if (trainer := nearest(self.loaded.Trainer, callers)) is None:
            return terms
        handler = trainer.callback_handler
        evaluating = self.loaded.Trainer.evaluation_loop.__code__
        for caller in callers:
            if caller.owner is handler:  # A callback is reading.
                return terms
            if caller.frame.f_code is evaluating:
                return self._evaluation_terms(trainer, feed, terms) if path_to(handler.eval_dataloader, feed) else terms
        hand = feed.cursor.in_hand
        is_mid_pass = hand is not None and hand.is_open and not hand.is_peek and feed.cursor.pending_epoch is None
        if is_mid_pass or not (trainer.is_in_train and path_to(handler.train_dataloader, feed)):
            return terms
        variables = {name: value for caller in reversed(callers) for name, value in caller.frame.f_locals.items()}
        return _training_terms(trainer, feed, variables["epoch"], variables["steps_in_epoch"], terms)

    def _evaluation_terms(self, trainer: Any, feed: Feed, terms: Terms) -> Terms:
        self.check_version()
        if not feed.counts_deliveries:
            return terms._replace(may_be_peek=False)
        if not getattr(feed, "in_order", True):
            raise ValueError("with in_order=False the results could not be matched to their rows; leave it out")

        def gather_rows(current: Pass) -> None:
            current.gathered_for_logs = True
            RowGatherer(self, trainer).install(current.shard(), current.plan.index_bound)

        tail = evaluation_tail(feed.plan, feed.place()[1])
        return terms._replace(may_be_peek=False, tail=tail, on_start=(*terms.on_start, gather_rows))


TRANSFORMERS = Transformers("transformers")


def evaluation_tail(plan: Plan, world_size: int) -> Tail:
    """`RowGatherer` takes batches of unequal size, but needs equal steps."""
    return "pad" if plan.layout(world_size=world_size, tail="exact").idle_ranks else "exact"


def note_of(feed: Feed) -> dict[str, Any]:
    """Return what must stay the same for a count of steps to mean the same rows."""
    return {"plan": feed.plan.fingerprint, "seed": feed.seed, "step size": feed.step_size()}


def check_length(counted: int, length: int) -> None:
    if length != counted:
        raise RuntimeError(
            f"the Trainer counts on {counted} batches an epoch, but the new plan gives {length}. "
            "Give every plan of a run the same length, as with num_samples= or num_batches="
        )


def _training_terms(trainer: Any, feed: Feed, epoch: int, steps_in_epoch: int, terms: Terms) -> Terms:
    state = trainer.state
    note = note_of(feed)
    saved = state.stateful_callbacks.get(NOTE, note)
    is_first_pass = not hasattr(state, NOTE)  # Each run has a new state, and only its fields are saved.
    if is_first_pass and state.global_step and not trainer.args.ignore_data_skip:
        changed = [name for name in note if terms.skipped and saved[name] != note[name]]
        resumes_at = epoch + terms.skipped / steps_in_epoch
        if changed or abs(resumes_at - state.epoch) > 1e-9:
            raise RuntimeError(
                f"the checkpoint stood at epoch {state.epoch:.6g}, but the Trainer would go on at {resumes_at:.6g} "
                f"with another {' and '.join(changed) or 'number of steps'}, and so lose or repeat data. Resume with "
                "the same plan, seed, world size, batch size and accumulation. The checkpoints of "
                "idxgen_adapters.transformers.PlanTrainer resume on any hardware"
            )
    check_length(steps_in_epoch, len(trainer.callback_handler.train_dataloader))
    return terms._replace(
        epoch=epoch if feed.cursor.pending_epoch is None else None,  # skip_first_batches can swallow its call.
        resumes=state.global_step > 0,
        may_be_peek=False,
        on_start=(*terms.on_start, partial(_begin_training, state, note)),
    )


def _begin_training(state: Any, note: dict[str, Any], current: Pass) -> None:
    state.stateful_callbacks[NOTE] = note
    setattr(state, NOTE, note)
    current.gathered_for_logs = True
