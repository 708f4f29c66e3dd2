"""TRL's Trainers on a tiny model whose tokens are the rows' numbers, so that its inputs show which rows it got."""

import datasets
import torch
import torch.distributed as dist
import trl
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from idxgen_adapters.transformers import PlanMixin

ROWS = 34
LENGTHS = [1 + row % 7 for row in range(ROWS)]
TEXTS = [f"{row} " * length for row, length in enumerate(LENGTHS)]
COLUMNS = {
    "SFT": {"text": TEXTS},
    "DPO": {"prompt": TEXTS, "chosen": ["1"] * ROWS, "rejected": ["2"] * ROWS},
    "KTO": {"prompt": TEXTS, "completion": ["1"] * ROWS, "label": [True, False] * (ROWS // 2)},
}
PROMPTS = {"prompt": list(map(str, range(ROWS)))}


def tokenizer():
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["pad", "end", *PROMPTS["prompt"]])}, "pad"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad", eos_token="end")


def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=ROWS + 2, **sizes))


def rows_in(inputs):
    if "position_ids" in inputs:
        return (inputs["input_ids"][inputs["position_ids"] == 0] - 2).tolist()
    return (inputs.get("prompt_ids", inputs.get("input_ids"))[:, 0] - 2).tolist()


def reward(completions, **columns):
    return [float(len(completion)) for completion in completions]


def build(kind, folder="run", plans=None, **settings):
    """`trained` has the rows of each step's loss, and `generated` those of each call that makes completions."""

    class Recording(PlanMixin, getattr(trl, f"{kind}Trainer")):
        def compute_loss(self, model, inputs, *arguments, **options):
            (self.trained if model.training else self.evaluated).append(rows_in(inputs))
            return super().compute_loss(model, inputs, *arguments, **options)

        def _generate_and_score_completions(self, inputs):
            self.generated.append([int(row["prompt"]) for row in inputs])
            return super()._generate_and_score_completions(inputs)

    quiet = {"use_cpu": True, "bf16": False, "report_to": [], "disable_tqdm": True, "ddp_backend": "gloo", "seed": 0}
    settings = {"num_train_epochs": 1, "save_steps": 1, "gradient_checkpointing": False, **quiet, **settings}
    if kind not in COLUMNS:
        settings["max_completion_length"] = 2
    others = {"GRPO": {"reward_funcs": reward}, "RLOO": {"reward_funcs": reward}, "SFT": {}}.get(kind)
    if others is None:
        others = {"teacher_model" if kind == "Distillation" else "ref_model": model()}
    if kind == "RLOO":
        settings["beta"] = 0.0
    data = datasets.Dataset.from_dict(COLUMNS.get(kind, PROMPTS))
    trainer = Recording(
        model=model(),
        args=getattr(trl, f"{kind}Config")(folder, **settings),
        train_dataset=data,
        eval_dataset=data,
        processing_class=tokenizer(),
        **others,
        **(plans or {}),
    )
    trainer.trained, trainer.evaluated, trainer.generated = [], [], []
    return trainer


def train(kind, plan, checkpoint=None, **settings):
    trainer = build(kind, "again" if checkpoint else "run", {"train_plan": plan}, **settings)
    trainer.train(resume_from_checkpoint=checkpoint and f"run/checkpoint-{checkpoint}")
    dist.barrier()
    return trainer
