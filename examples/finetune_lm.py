"""Fine-tune a tiny, randomly initialised language model four ways, and compare real tokens per second.

    torchrun --nproc-per-node 2 examples/finetune_lm.py

Each way sees the same rows once, in about as many steps.
"""

import argparse
import tempfile
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, by DDP, it would keep gloo's threads alive and abort the exit.
from transformers import (
    DataCollatorWithFlattening,
    LlamaConfig,
    LlamaForCausalLM,
    PrinterCallback,
    TrainingArguments,
    set_seed,
)

import idxgen
from idxgen_adapters.transformers import PlanTrainer

VOCABULARY = 256
LONGEST = 512
BATCH_SIZE = 8


def make_rows(count: int) -> list[dict[str, list[int]]]:
    """Rows with the log-normal lengths of chat data, each counting up from a random token."""
    generator = np.random.default_rng(0)
    lengths = generator.lognormal(np.log(50), 1, count).clip(4, LONGEST).astype(int)
    return [{"input_ids": ((generator.integers(VOCABULARY) + np.arange(n)) % VOCABULARY).tolist()} for n in lengths]


def pad(rows: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
    tokens = [torch.tensor(row["input_ids"]) for row in rows]
    labels = torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True, padding_value=-100)
    return {"input_ids": labels.clamp(min=0), "attention_mask": labels >= 0, "labels": labels}


def train(rows: list[Any], plan: idxgen.Plan | None, collator: Any, **settings: Any) -> dict[str, float]:
    set_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 2}
    # Without a cache, the model reads the borders between packed rows from their position_ids.
    model = LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY, use_cache=False, **sizes))
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True, "ddp_find_unused_parameters": False}
        arguments = TrainingArguments(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=BATCH_SIZE,
            learning_rate=3e-3,
            use_cpu=dist.get_backend() == "gloo",
            ddp_backend=dist.get_backend(),
            **quiet,
            **settings,
        )
        trainer = PlanTrainer(model, arguments, train_dataset=rows, data_collator=collator, train_plan=plan)
        trainer.remove_callback(PrinterCallback)
        return {**trainer.train().metrics, "steps": trainer.state.global_step}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--gpu", action="store_true", help="give each rank a GPU")
    options = parser.parse_args()
    rows = make_rows(options.rows)
    lengths = [len(row["input_ids"]) for row in rows]
    dist.init_process_group("nccl" if options.gpu else "gloo")
    ranks = dist.get_world_size()
    capacity = max(BATCH_SIZE * sum(lengths) // len(rows), LONGEST)
    ways: dict[str, tuple[Any, Any, dict[str, Any]]] = {
        "stock Trainer": (None, pad, {}),
        "group_by_length": (None, pad, {"train_sampling_strategy": "group_by_length"}),
        "bucketed": (idxgen.bucketed(lengths, batch_size=BATCH_SIZE, ranks=ranks), pad, {}),
        "packed": (idxgen.packed(lengths, capacity=capacity, ranks=ranks), DataCollatorWithFlattening(), {}),
    }
    train(rows[:64], None, pad)  # So that the first way does not pay for warming up.
    for name, (plan, collator, settings) in ways.items():
        result = train(rows, plan, collator, **settings)
        if dist.get_rank() == 0:
            speed = sum(lengths) / result["train_runtime"]
            print(f"{name:16} {speed:8,.0f} real tokens/s {result['steps']:5} steps  loss {result['train_loss']:.2f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
