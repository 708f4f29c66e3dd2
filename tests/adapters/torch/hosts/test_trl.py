"""PlanMixin on TRL's SFTTrainer, which tokenises the dataset by itself."""

import pytest
import ranks
import torch.distributed as dist
from catalogue import joined, listed
from ranks import from_all
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import idxgen as ig
from idxgen_adapters.transformers import PlanMixin

trl = pytest.importorskip("trl", reason="TRL needs newer frameworks than our floors")
datasets = pytest.importorskip("datasets")
ROWS = 40


class PlanSFT(PlanMixin, trl.SFTTrainer):
    def training_step(self, model, inputs, *arguments):
        self.seen.append([first - 2 for first in inputs["input_ids"][:, 0].tolist()])
        return super().training_step(model, inputs, *arguments)


def by_length(dataset):
    return ig.bucketed(map(len, dataset["input_ids"]), max_tokens=24, ranks=2)


def build(folder, **settings):
    words = Tokenizer(
        models.WordLevel({word: n for n, word in enumerate(["pad", "end", *map(str, range(ROWS))])}, "pad")
    )
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad", eos_token="end")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    data = datasets.Dataset.from_dict({"text": [f"{row} " * (1 + row % 7) for row in range(ROWS)]})
    quiet = {"use_cpu": True, "bf16": False, "report_to": [], "disable_tqdm": True, "ddp_backend": "gloo"}
    trainer = PlanSFT(
        LlamaForCausalLM(LlamaConfig(vocab_size=ROWS + 2, **sizes)),
        trl.SFTConfig(folder, num_train_epochs=1, save_steps=2, gradient_checkpointing=False, **quiet, **settings),
        train_dataset=data,
        eval_dataset=data,
        processing_class=tokenizer,
        train_plan=by_length,
        eval_plan=by_length,
    )
    trainer.seen = []
    return trainer


def check_it_trains_on_each_row_resumes_and_evaluates():
    unbroken = build("run")
    unbroken.train()
    dist.barrier()
    assert unbroken.seen == listed(by_length(unbroken.train_dataset).shard(seed=42, epoch=0, **ranks.place()))
    assert set(joined(from_all(joined(unbroken.seen)))) == set(range(ROWS))
    resumed = build("again", gradient_accumulation_steps=2)
    resumed.train(resume_from_checkpoint="run/checkpoint-2")
    assert resumed.seen == unbroken.seen[2:]
    assert 0 < resumed.evaluate()["eval_loss"] < 5


@pytest.fixture(scope="module", params=[2])
def outcomes(request, tmp_path_factory):
    return ranks.launch(__file__, request.param, tmp_path_factory.mktemp("trl"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
