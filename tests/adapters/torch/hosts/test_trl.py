"""PlanMixin on TRL's Trainers, by the rows that reach the model."""

from collections import Counter

import numpy as np
import pytest
import ranks
import torch
import torch.distributed as dist
from catalogue import joined
from ranks import from_all, planned

import idxgen as ig

pytest.importorskip("trl", reason="TRL needs newer frameworks than our floors")

from tiny_trl import LENGTHS, ROWS, build, train

PROMPTS = ig.shuffled(ROWS)
# Each with the number of times that a prompt comes in a row, and the number of steps that one generation feeds.
GENERATING = [
    ("GRPO", {"num_generations": 4, "per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}, 4, 2),
    ("GRPO", {"num_generations": 2, "per_device_train_batch_size": 8, "num_iterations": 2}, 2, 2),
    ("RLOO", {"num_generations": 3, "per_device_train_batch_size": 3, "steps_per_generation": 4}, 3, 4),
    ("Distillation", {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4}, 1, 4),
]


def whole_steps(batches):
    """Each step's rows over all ranks."""
    return list(map(joined, zip(*from_all(batches), strict=True)))


def check_the_plan_chooses_the_prompts_and_resumes():
    for kind, settings, copies, steps in GENERATING:
        unbroken = train(kind, PROMPTS, num_train_epochs=2, **settings)
        size = len(unbroken.generated[0])
        assert unbroken.generated == planned(PROMPTS.repeat(copies).batch(size), 0, 1, tail="drop")
        assert len(unbroken.trained) == steps * len(unbroken.generated)
        iterations = settings.get("num_iterations", 1)
        assert Counter(joined(unbroken.trained)) == Counter(joined(unbroken.generated) * iterations)
        accumulation = settings.get("gradient_accumulation_steps", 1)
        for update in (1, 2, unbroken.state.global_step // 2):
            resumed = train(kind, PROMPTS, update, num_train_epochs=2, save_strategy="no", **settings)
            assert resumed.generated == unbroken.generated[update * accumulation // steps :]
            assert len(resumed.trained) == len(unbroken.trained) - update * accumulation
            assert resumed.state.global_step == unbroken.state.global_step


def check_a_plan_in_order_gives_what_trl_alone_does():
    for kind, settings, _, _ in GENERATING:
        ours = train(kind, ig.sequential(ROWS), max_steps=4, save_strategy="no", **settings)
        stock = train(kind, None, max_steps=4, save_strategy="no", shuffle_dataset=False, **settings)
        assert ours.generated == stock.generated
        assert ours.trained == stock.trained


def check_generation_resumes_with_other_batches():
    first = train("GRPO", PROMPTS, max_steps=2, num_generations=2, per_device_train_batch_size=2)
    rest = train("GRPO", PROMPTS, 2, num_generations=2, per_device_train_batch_size=1, gradient_accumulation_steps=2)
    assert joined(whole_steps(first.generated + rest.generated)) == PROMPTS.repeat(2).indices(seed=0, epoch=0).tolist()


def check_a_resume_trains_on_all_completions_where_trl_would_miscount():
    settings = {"num_generations": 2, "per_device_train_batch_size": 2, "steps_per_generation": 4}
    plan = ig.cycle(ROWS, num_samples=24)
    for accumulation in (1, 3):
        first = train("GRPO", plan, max_steps=2, gradient_accumulation_steps=2, **settings)
        rest = train("GRPO", plan, 2, gradient_accumulation_steps=accumulation, save_strategy="no", **settings)
        trained = joined(whole_steps(first.trained + rest.trained))
        assert sorted(trained) == sorted(plan.repeat(2).indices(seed=0, epoch=0))


def check_trainers_that_generate_once_for_each_prompt_get_equal_batches():
    once = {"num_generations": 2, "num_generations_eval": 1}
    for kind, settings in (("Distillation", {}), ("GRPO", once)):
        plans = {"eval_plan": ig.sequential(np.arange(11))}
        trainer = build(kind, plans=plans, per_device_eval_batch_size=4, **settings)
        trainer.evaluate()
        assert joined(whole_steps(trainer.generated))[:11] == list(range(11))
    with pytest.raises(ValueError, match="takes a flat plan"):
        train("Distillation", ig.bucketed(LENGTHS, max_tokens=20))


def check_a_plan_that_ends_in_the_same_repeat_is_the_same_run():
    settings = {"num_generations": 4, "per_device_train_batch_size": 8}
    first = train("GRPO", PROMPTS.repeat(4), max_steps=2, **settings)
    rest = train("GRPO", PROMPTS, 2, **settings)
    assert first.generated + rest.generated == planned(PROMPTS.repeat(4).batch(8), 0, tail="drop")


def check_other_repeats_and_batch_plans_are_refused():
    settings = {"num_generations": 4, "per_device_train_batch_size": 4, "max_steps": 2}
    halves = [ig.shuffled(ROWS // 2)] * 2
    for plan in (ig.mix([half.repeat(4) for half in halves]), PROMPTS.repeat(2), PROMPTS.repeat_augment(4)):
        with pytest.raises(ValueError, match="Leave the repeat out"):
            train("GRPO", plan, **settings)
    assert all(len(set(batch)) == 1 for batch in train("GRPO", ig.mix(halves), **settings).generated)
    with pytest.raises(ValueError, match="takes a flat plan"):
        train("GRPO", ig.bucketed(LENGTHS, batch_size=4), **settings)
    with pytest.raises(ValueError, match="does not fill one step"):
        train("GRPO", ig.cycle(ROWS, num_samples=1), num_generations=4, per_device_train_batch_size=8)


def check_evaluation_keeps_each_group_whole():
    odd = ig.shuffled(np.arange(7)).over(np.arange(ROWS), dataset_size=ROWS)
    for copies, size in ((4, 8), (3, 6)):
        settings = {"num_generations": copies, "per_device_train_batch_size": size, "per_device_eval_batch_size": size}
        trainer = build("GRPO", plans={"eval_plan": odd}, **settings)
        assert np.isfinite(trainer.evaluate()["eval_loss"])
        groups = np.reshape(joined(whole_steps(trainer.generated)), (-1, copies))
        assert (groups == groups[:, :1]).all()
        assert groups[:7, 0].tolist() == odd.indices(seed=0, epoch=0).tolist()
        assert len(groups) == 7 + (copies * 7 % dist.get_world_size())


def packs(dataset):
    return ig.packed(map(len, dataset["input_ids"]), capacity=16, ranks=2)


JOINED = {"padding_free": True, "max_length": None}


def check_sft_on_packs_trains_and_resumes():
    unbroken = train("SFT", packs, num_train_epochs=2, gradient_accumulation_steps=2, **JOINED)
    assert unbroken.trained == planned(packs(unbroken.train_dataset), 0, 1)
    assert set(joined(whole_steps(unbroken.trained))) == set(range(ROWS))
    resumed = train("SFT", packs, 2, num_train_epochs=2, gradient_accumulation_steps=3, **JOINED)
    assert resumed.trained == unbroken.trained[4:]


def check_the_loss_of_an_evaluation_is_the_mean_over_tokens():
    def buckets(dataset):
        return ig.bucketed(map(len, dataset["input_ids"]), max_tokens=24)

    for plan, settings in ((packs, JOINED), (buckets, {})):
        trainer = build("SFT", plans={"eval_plan": plan}, **settings)
        with torch.no_grad():
            trainer.model.lm_head.weight *= 100  # So that rows differ in their loss.
            rows = [torch.tensor([ids]) for ids in trainer.eval_dataset["input_ids"]]
            losses = [trainer.model(row, labels=row).loss.item() for row in rows]
        by_token = np.average(losses, weights=[row.numel() - 1 for row in rows])
        assert by_token != pytest.approx(np.mean(losses), rel=1e-2)
        assert trainer.evaluate()["eval_loss"] == pytest.approx(by_token, rel=1e-4)


def check_packs_that_would_be_padded_are_refused():
    with pytest.raises(ValueError, match=r"padding_free=True"):
        train("SFT", packs)


def check_a_plan_for_rows_that_trl_reorders_is_refused():
    with pytest.raises(ValueError, match="train_plan=lambda dataset"):
        train("SFT", ig.packed(np.add(LENGTHS, 1), capacity=16), shuffle_dataset=True, **JOINED)
    trained = train("SFT", packs, shuffle_dataset=True, save_strategy="no", **JOINED).trained
    assert max(sum(LENGTHS[row] + 1 for row in pack) for pack in trained) == 16


def check_dpo_trains_resumes_and_evaluates():
    full = ig.bucketed(LENGTHS, batch_size=7, drop_last=True)
    for plan, batches in ((full, full), (PROMPTS, PROMPTS.batch(5))):
        settings = {"per_device_train_batch_size": 5, "num_train_epochs": 2}
        unbroken = train("DPO", plan, gradient_accumulation_steps=2, **settings)
        assert unbroken.trained == [batch * 2 for batch in planned(batches, 0, 1)]  # Chosen, then rejected.
        assert train("DPO", plan, 1, **settings).trained == unbroken.trained[2:]
    trainer = build("DPO", plans={"eval_plan": ig.sequential(np.arange(13))}, per_device_eval_batch_size=4)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(np.log(2), rel=1e-4)


def check_dpos_evaluation_does_not_count_its_padding():
    losses = []
    rows = ig.sequential(np.arange(13))
    # With one row a batch, the padding is a batch of its own anyway.
    for plan, size in ((rows, 1), (rows, 4), (rows.batch(5).split(pad=True), 1)):
        trainer = build("DPO", plans={"eval_plan": plan}, per_device_eval_batch_size=size)
        with torch.no_grad():
            trainer.model.lm_head.weight *= 300
        losses.append(trainer.evaluate()["eval_loss"])
    assert losses[1:] == pytest.approx([losses[0]] * 2, rel=1e-5)


def check_a_resume_on_the_same_trainer_generates_again():
    settings = {"num_generations": 2, "per_device_train_batch_size": 2, "steps_per_generation": 4}
    trainer = train("GRPO", ig.cycle(ROWS, num_samples=16), **settings)
    generated, steps = trainer.generated, len(trainer.trained)
    trainer.generated, trainer.trained = [], []
    trainer.args.save_strategy = "no"
    trainer.train("run/checkpoint-3")
    assert trainer.generated == generated
    assert len(trainer.trained) == steps - 3
    assert sorted(joined(trainer.trained[1:])) == sorted(joined(generated[1:]))


def check_dpo_refuses_unequal_batches_on_several_ranks():
    for plan in (ig.bucketed(LENGTHS, batch_size=7), ig.bucketed(LENGTHS, max_tokens=20)):
        if dist.get_world_size() == 1:
            assert train("DPO", plan, save_strategy="no").trained == [batch * 2 for batch in planned(plan, 0)]
            continue
        with pytest.raises(ValueError, match=r"split\(pad=True\)"):
            train("DPO", plan)
        with pytest.raises(ValueError, match=r"split\(pad=True\), or evaluate with a flat plan"):
            build("DPO", plans={"eval_plan": plan}).evaluate()
        with pytest.raises(ValueError, match="Pass pad=True"):
            train("DPO", plan.split())
        advised = plan.split(pad=True)
        assert train("DPO", advised, save_strategy="no").trained == [batch * 2 for batch in planned(advised, 0)]


def check_padding_in_a_split_plan_does_not_stop_trls_own_metrics():
    plan = ig.batches([[0], [1, 2]], shuffle=False).split()
    trainer = train("SFT", plan, save_strategy="no")
    assert trainer.trained == planned(plan, 0)
    trainer.eval_plan = plan
    assert trainer.evaluate()["eval_loss"] > 0


def check_the_advice_for_kto_works():
    with pytest.raises(ValueError, match="apo_zero_unpaired"):
        train("KTO", PROMPTS)
    trainer = build("KTO", plans={"eval_plan": ig.sequential(ROWS)})
    assert trainer.evaluate()["eval_loss"] == pytest.approx(0.5, abs=0.01)
    trainer.train_plan = PROMPTS
    with pytest.raises(ValueError, match="apo_zero_unpaired"):
        trainer.train()
    with pytest.raises(ValueError, match="lambda dataset"):
        train("KTO", PROMPTS, loss_type="apo_zero_unpaired")
    trainer = train("KTO", lambda dataset: PROMPTS, loss_type="apo_zero_unpaired", save_strategy="no")
    stored = [ids[0] - 2 for ids in trainer.train_dataset["prompt_ids"]]
    assert trainer.trained == [[stored[index] for index in batch] for batch in planned(PROMPTS.batch(8), 0)]


@pytest.fixture(scope="module", params=[1, 2])
def outcomes(request, tmp_path_factory):
    return ranks.launch(__file__, request.param, tmp_path_factory.mktemp("trl"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
