"""The Hugging Face Trainer, over a prepared loader. It resumes by its step count alone."""

from typing import TYPE_CHECKING, Any

from idxgen.running import Pass
from idxgen.running.layers import path_to

from ..call_stack import Caller
from .gathering import RowGatherer
from .terms import Terms, check_version

if TYPE_CHECKING:
    from ..feed import TorchFeed

_NOTE = "idxgen_pass"  # In the Trainer's state, and so in its checkpoints.


def _loop_over(feed: "TorchFeed", callers: list[Caller]) -> Caller | None:
    """The Trainer's loop, if it is fetching from this feed, and not running a callback that does."""
    for caller in callers:
        if caller.module == "transformers.trainer_callback":
            return None
        if caller.module == "transformers.trainer" and caller.function == "evaluation_loop":
            return caller if path_to(caller.get("dataloader"), feed) else None
        if caller.module == "transformers.trainer" and caller.function == "_run_epoch":
            fetching = getattr(caller.get("epoch_iterator"), "gi_running", False)
            return caller if fetching and path_to(caller.get("train_dataloader"), feed) else None
    return None


def follow(feed: "TorchFeed", callers: list[Caller], terms: Terms) -> None:
    loop = _loop_over(feed, callers) if terms.prepared else None
    if loop is None:
        return
    check_version(loop.module)
    terms.earnest = True
    if loop.function == "evaluation_loop" and feed.counts_deliveries:
        terms.evaluator = loop.get("self")
    if loop.function == "_run_epoch":
        if feed.cursor.pending_epoch is None:  # skip_first_batches has swallowed the call.
            feed.set_epoch(loop.get("epoch"))
        note = {"plan": feed.plan.fingerprint, "seed": feed.seed, "step size": feed.step_size()}
        if not feed.absorbs_skip:
            _check_resume(loop, note)
        if not (feed.absorbs_skip and terms.prepared.skipped):
            _check_length(loop, terms.prepared.skipped)
        loop.get("self").state.stateful_callbacks[_NOTE] = note


def attach(trainer: Any, terms: Terms, current: Pass) -> None:
    """Let an evaluation count each row once. The Trainer puts its own function back when the loop ends."""
    gatherer = RowGatherer(trainer.accelerator, current, trainer.args.eval_batch_size)
    trainer.gather_function = gatherer
    terms.prepared.loader.gathered_rows = gatherer.rows


def _check_length(loop: Caller, skipped: int) -> None:
    length = (len(loop.get("train_dataloader")) + skipped) * loop.get("self").get_sp_size()
    if length != loop.get("steps_in_epoch"):
        raise RuntimeError(
            f"the Trainer counts on {loop.get('steps_in_epoch')} batches an epoch, but the new plan gives {length}. "
            "Give every plan of a run the same length, as with num_samples= or num_batches="
        )


def _check_resume(loop: Caller, note: dict[str, Any]) -> None:
    trainer = loop.get("self")
    epoch = loop.get("epoch")
    if loop.get("resume_from_checkpoint") is None or epoch != loop.get("epochs_trained"):
        return
    if trainer.args.ignore_data_skip:
        return
    skipped = loop.get("steps_trained_in_current_epoch")
    saved = trainer.state.stateful_callbacks.get(_NOTE, note)
    changed = [name for name in note if skipped and saved[name] != note[name]]
    resumes_at = epoch + skipped / loop.get("steps_in_epoch")
    if changed or abs(resumes_at - trainer.state.epoch) > 1e-9:
        raise RuntimeError(
            f"the checkpoint stood at epoch {trainer.state.epoch:.6g}, but the Trainer would go on at "
            f"{resumes_at:.6g} with another {' and '.join(changed) or 'number of steps'}, and so lose or repeat data. "
            "Resume with the same plan, seed, world size, batch size and accumulation. The checkpoints of "
            "idxgen_adapters.transformers.PlanTrainer resume on any hardware"
        )
