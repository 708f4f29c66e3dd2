"""Each torch recipe runs by itself on two ranks, and keeps the promises that only several ranks can show."""

import pickle
import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import ranks
import torch
import torch.distributed as dist
from catalogue import joined
from ranks import from_all, planned

import idxgen
from idxgen_adapters.torch import BatchSampler

RECIPES = Path(__file__).parents[2] / "docs" / "recipes"


def run(page, heading, changes=None, **names):
    """The recipe as a module, so that its functions pickle. `changes` maps its text to text that can use `names`."""
    pattern = rf"^## {heading}\n.*?^```python\n(.*?)^```"
    code = re.search(pattern, (RECIPES / f"{page}.md").read_text(), re.DOTALL | re.MULTILINE)[1]
    for old, new in (changes or {}).items():
        assert old in code
        code = code.replace(old, new)
    sys.modules["recipe"] = module = types.ModuleType("recipe")
    vars(module).update(names)
    exec(code, vars(module))
    dist.barrier()
    return module


def check_long_tails():
    recipe = run("vision", "Long tails")
    assert sorted(from_all(len(recipe.mine))) == [500, 501]


def check_detection():
    run("vision", "Detection")


def check_few_labels():
    run("vision", "Few labels")


def check_labels_that_change():
    counting = {
        "rng = ": "outliers = []\nrng = ",
        "loader.set_plan": "outliers += [sum(clusters < 0)]; loader.set_plan",
    }
    recipe = run("vision", "Labels that change", counting)
    assert recipe.outliers[0] > recipe.outliers[1] > recipe.outliers[2]


def check_video_clips():
    run("vision", "Video clips")


def check_packed_rows_stay_apart_while_training():
    recipe = run("language", "Packed rows")
    gaps = []

    def compare(model, arguments, inputs, output):
        last = int(torch.where(inputs["position_ids"][0] == 0)[0][-1])
        if last:
            alone = model.forward(input_ids=inputs["input_ids"][:, last:]).logits
            gaps.append((output.logits[:, last:] - alone).abs().max().item())

    recipe.model.register_forward_hook(compare, with_kwargs=True)
    options = {"data_collator": recipe.collator, "train_dataset": recipe.dataset, "train_plan": recipe.plan}
    recipe.PlanTrainer(recipe.model, recipe.arguments, **options).train()
    assert len(gaps) > 3 and max(gaps) < 1e-5

    gaps.clear()
    recipe.model.eval()(**recipe.collator(recipe.dataset[:2]), use_cache=True)
    assert gaps[0] > 1e-3  # The trap that the page warns of.


def check_multilingual_speech():
    run("language", "Multilingual speech")


def check_grpo():
    assert run("language", "GRPO").trainer.state.global_step == 3
    iterating = run("language", "GRPO", {"bf16=False": "bf16=False, num_iterations=2"})
    assert iterating.trainer.state.global_step == 6


def two_sizes(web, curated):
    plans = [idxgen.cycle(130, num_samples=web).batch(8), idxgen.cycle(21, num_samples=curated).batch(5)]
    return idxgen.mix(plans, [2, 1], num_samples=24, ranks=2)


FULL_BATCHES = two_sizes(128, 20)
SHORT_BATCHES = two_sizes(130, 21)  # Accelerate alone would drop a step that ends in one.


def bare_batches(dataset, seed, **others):
    return BatchSampler(SHORT_BATCHES, seed=seed, rank=0, world_size=1)


def check_sentence_embeddings_train_and_resume_in_both_ways():
    recipe = run("language", "Sentence embeddings")
    rows = [(name, anchor) for name, dataset in recipe.datasets.items() for anchor in dataset["anchor"]]

    def train(base, settings, options, checkpoint=None):
        class Recording(base):
            def training_step(self, model, inputs, *others):
                anchors = np.split(inputs["anchor_input_ids"].numpy(), inputs["anchor_offsets"][1:].numpy())
                seen.append([(inputs["dataset_name"], "".join(map(str, digits))) for digits in anchors])
                return super().training_step(model, inputs, *others)

        seen = []
        settings = {"num_train_epochs": 2, "use_cpu": True, "save_steps": 5, "seed": 0, **settings}
        arguments = recipe.SentenceTransformerTrainingArguments("run", **settings)
        Recording(recipe.model, arguments, recipe.datasets, loss=recipe.losses, **options).train(checkpoint)
        dist.barrier()
        return seen

    mixin = recipe.PlannedTrainer, {}, {"train_plan": FULL_BATCHES}
    bare = recipe.SentenceTransformerTrainer, {"multi_dataset_batch_sampler": bare_batches}, {}
    for plan, way in ((FULL_BATCHES, mixin), (SHORT_BATCHES, bare)):
        expected = [[rows[index] for index in batch] for batch in planned(plan, 0, 1)]
        assert train(*way) == expected
        for step in (5, 15):
            assert train(*way, f"run/checkpoint-{step}") == expected[step:]


def check_sentence_embeddings_refuse_what_would_be_ignored():
    recipe = run("language", "Sentence embeddings")
    flat = idxgen.mix([idxgen.shuffled(130), idxgen.shuffled(21)])
    for plan, settings, message in (
        (FULL_BATCHES, {"batch_sampler": "no_duplicates"}, "idxgen.distinct"),
        (FULL_BATCHES, {"multi_dataset_batch_sampler": "round_robin"}, "idxgen.mix"),
        (flat, {}, "Mix whole batches"),
        (idxgen.sequential(151), {}, "Mix whole batches"),
        (idxgen.stack([idxgen.shuffled(130), idxgen.shuffled(21)], [4, 4]), {}, "Mix whole batches"),
    ):
        arguments = recipe.SentenceTransformerTrainingArguments("run", use_cpu=True, **settings)
        with pytest.raises(ValueError, match=message):
            recipe.PlannedTrainer(recipe.model, arguments, recipe.datasets, loss=recipe.losses, train_plan=plan).train()


IN_FOLDER = {"tempfile.mkdtemp()": "tempfile.mkdtemp(dir='.')"}


def check_megatron_files():
    recipe = run("pretraining", "Megatron files", IN_FOLDER)
    assert sum(from_all(recipe.scored)) == recipe.lengths[-50:].sum()
    assert recipe.held_out[0][0] == recipe.lengths[:-50].sum() % 2**16
    assert len(pickle.dumps(recipe.WindowDataset(recipe.windows, recipe.train))) < 2500


def check_a_flat_file_of_tokens():
    run("pretraining", "A flat file of tokens", IN_FOLDER)


def check_a_batch_size_that_ramps_up():
    reading = {
        "dataset = WindowDataset(": "dataset = range(windows.dataset_size) or (",
        'len(batch["input_ids"])': "batch",
    }
    recipe = run("pretraining", "A batch size that ramps up", reading | {"assert state": "# "})
    steps = zip(*from_all(recipe.sizes), strict=True)
    assert joined(batch for step in steps for batch in step) == recipe.windows.shard(seed=0, epoch=0)[:440].tolist()
    run("pretraining", "A batch size that ramps up")


def check_changing_a_run():
    for heading in ("Skipping steps after a loss spike", "A longer run", "A longer context later"):
        run("pretraining", heading)


def check_a_new_source():
    recipe = run("pretraining", "A new source")
    assert recipe.seen == joined(planned(recipe.plan.batch(16), 0))


def check_contaminated_documents():
    recipe = run("pretraining", "Contaminated documents")
    old = joined(planned(recipe.before.plan.batch(8), 0)[50:])
    moved = [index for index, new in zip(old, recipe.rest, strict=True) if index != new]
    assert moved == [index for index in old if index in recipe.web.holding(recipe.contaminated)] != []


def check_documents_kept_whole_and_apart():
    run("pretraining", "Documents kept whole and apart")
    with pytest.raises(AssertionError):  # The trap that the page warns of.
        run("pretraining", "Documents kept whole and apart", {"use_cache=False": "use_cache=True"})


def check_one_plan_for_a_node():
    recipe = run("pretraining", "One plan for a node")
    assert recipe.pack.tolist() == planned(idxgen.packed(recipe.lengths, capacity=4096), 0)[0]


def check_sharded_files():
    recipe = run("pretraining", "Sharded files", IN_FOLDER)
    assert sorted(joined(from_all(recipe.ids))) == list(range(12_800))


def run_watched(heading, module, before, read, changes=None):
    """A recipe of the steps page, and for each step, what `read` makes of each rank's call of `module`.

    `module` is an expression in the recipe, and the watch begins at the statement that starts with `before`.
    """
    calls = []

    def watch(watched):
        watched.register_forward_pre_hook(lambda _, args, kwargs: calls.append(read(*args, **kwargs)), with_kwargs=True)

    recipe = run("steps", heading, {before: f"watch({module})\n{before}", **(changes or {})}, watch=watch)
    return recipe, [list(step) for step in zip(*from_all(calls), strict=True)]


def check_steps_hold_no_text_twice():
    def read(columns, labels):
        texts = (np.split(column["input_ids"].numpy(), column["offsets"][1:].numpy()) for column in columns)
        return ["".join(map(str, digits)) for column in texts for digits in column]

    def train(changes=None):
        return run_watched("Embeddings without duplicates", "loss", "trainer.train()", read, changes)[1]

    steps = train()
    assert [[len(texts) for texts in step] for step in steps] == [[16, 16]] * 6
    assert [len(set(joined(step))) for step in steps] == [32] * 6

    with pytest.raises(ValueError, match="a multiple of 2 rows"):
        train({"batch_size=16": "batch_size=15"})

    unsplit = train({"16, drop_last=True).split()": "8, drop_last=True)", "== 2 * 16": "== 2 * 8"})
    assert min(len(set(joined(step))) for step in unsplit) < 32


def check_steps_hold_a_mixture_by_tokens():
    def read(input_ids, position_ids, **others):
        rows = np.split(input_ids[0].numpy(), np.flatnonzero(position_ids[0] == 0)[1:])
        return [(int(row[0]), len(row)) for row in rows]

    recipe, steps = run_watched("A mixture by tokens", "model", "trainer.train()", read)
    chat = recipe.tokenizer.convert_tokens_to_ids("a")
    packs = np.array([[sum(size for _, size in pack) for pack in step] for step in steps])
    chat_tokens = np.array([sum(size for letter, size in joined(step) if letter == chat) for step in steps])
    assert packs.max() <= 256
    assert packs.mean() > 0.9 * 256
    assert chat_tokens.sum() / packs.sum() == pytest.approx(0.7, abs=0.03)
    assert (chat_tokens / packs.sum(1)).min() > 0.4
    assert (chat_tokens / packs.sum(1)).max() < 1


def check_steps_give_dpo_equal_counts():
    def read(input_ids, attention_mask, **others):
        return attention_mask.sum(1).chunk(2)[0].tolist()  # Each pair's chosen answer has a length of its own.

    recipe, steps = run_watched("DPO with length buckets", "model", "trainer.train()", read)
    assert [len(first) for first, _ in steps] == [len(second) for _, second in steps]
    assert len({len(first) for first, _ in steps}) > 2
    pairs = [sorted(set(joined(step))) for step in steps]
    assert sorted(joined(pairs)) == recipe.lengths
    assert max(len(step) * max(step) for step in pairs) <= 320
    assert {len(joined(step)) - len(set(joined(step))) for step in steps} == {0, 1}


def check_steps_have_one_modality():
    def read(tokens, images):
        return tokens[:, 0].tolist(), len(images)

    recipe, steps = run_watched("One modality a step", "model", "for tokens, images in Loader", read)
    assert {tuple(images > 0 for _, images in step) for step in steps} == {(True, True), (False, False)}
    assert max(len(tokens) for tokens, _ in joined(steps)) <= 512
    assert max(images for _, images in joined(steps)) == 6
    received = set(joined(tokens for tokens, _ in joined(steps)))
    assert received == set(joined(tokens[:, 0].tolist() for tokens, _ in recipe.dataset))


def check_steps_have_one_shape_and_lose_no_image():
    def read(noisy):
        recipe = sys.modules["recipe"]
        clean = noisy - recipe.noise
        latents = [(row, latent) for row, latent in enumerate(recipe.latents) if latent.shape == clean.shape[1:]]
        return [row for image in clean for row, latent in latents if torch.allclose(image, latent, atol=1e-5)]

    recipe, steps = run_watched("Aspect buckets", "model", "for epoch in", read)
    assert [[len(rows) for rows in step] for step in steps] == [[4, 4]] * 26
    assert {len({recipe.shapes[row] for row in joined(step)}) for step in steps} == {1}
    for epoch in (steps[:13], steps[13:]):
        uses = np.bincount(joined(joined(epoch)), minlength=83)
        assert uses.min() == 1
        assert sorted(uses[80:]) == [2, 3, 3]
    assert steps[:13] != steps[13:]


def check_steps_are_stratified():
    numbered = {"torch.eye(3)[labels]": "torch.arange(320.0)[:, None].expand(-1, 3)"}
    recipe, steps = run_watched(
        "Stratified batches", "classifier.model", "trainer.fit", lambda inputs: inputs[:, 0].int().tolist(), numbered
    )
    assert [[len(rows) for rows in step] for step in steps] == [[16, 16]] * 20
    assert [recipe.labels[joined(step)].bincount().tolist() for step in steps] == [[26, 5, 1]] * 20
    for epoch in (steps[:10], steps[10:]):
        assert sorted(joined(joined(epoch))) == list(range(320))
    assert steps[:10] != steps[10:]


def check_steps_give_each_rank_whole_episodes():
    def read(inputs):
        return inputs.argmax(1).reshape(5, 5).tolist(), sys.modules["recipe"].rows.tolist()

    _, steps = run_watched("Few shots", "encoder", "for inputs, rows in", read)
    assert len(steps) == 10
    episodes = joined(steps)
    classes = np.array([blocks for blocks, _ in episodes])
    assert (classes == classes[:, :, :1]).all()
    assert {len(set(ways)) for ways in classes[:, :, 0]} == {5}
    assert np.bincount(classes[:, :, 0].ravel()).tolist() == [5] * 20
    assert {len(set(rows)) for _, rows in episodes} == {25}
    assert len({tuple(rows) for _, rows in episodes}) == 20


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return ranks.launch(__file__, 2, tmp_path_factory.mktemp("recipes"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_two_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
