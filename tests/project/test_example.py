"""The example jobs, under torchrun."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import ranks
import torch

EXAMPLES = Path(__file__).parents[2] / "examples"


def start(folder):
    return launch("train_digits.py", "--checkpoints", folder)


def launch(script, *arguments, world_size=2):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={world_size}",
        "--master-addr=127.0.0.1",
    ]
    command = [*torchrun, f"--master-port={port}", EXAMPLES / script, *arguments]
    return subprocess.Popen(command, env={**os.environ, **ranks.LOOPBACK}, stdout=subprocess.PIPE, text=True)


def finish(job):
    output = job.communicate(timeout=300)[0]
    assert job.returncode == 0
    return [float(accuracy) for accuracy in re.findall(r"balanced accuracy (\S+)", output)]


def kill_once_saved(job, checkpoint):
    while not checkpoint.exists():
        assert job.poll() is None
        time.sleep(0.002)
    for process in [*psutil.Process(job.pid).children(recursive=True), job]:
        process.kill()
    job.communicate()


def test_pretraining_is_killed_and_resumes_on_another_number_of_ranks(tmp_path):
    def run(folder, steps, world_size):
        job = launch("pretrain.py", tmp_path / folder, f"--steps={steps}", world_size=world_size)
        reports = re.findall(r"step (\d+): loss (\S+), checksum (\d+)", job.communicate(timeout=300)[0])
        assert job.returncode == 0
        return {int(step): (float(loss), checksum) for step, loss, checksum in reports}

    unbroken = run("unbroken", 300, world_size=2)
    assert unbroken[300][0] < 3  # Guessing gives 5.55.
    kill_once_saved(launch("pretrain.py", tmp_path / "broken", "--steps=200"), tmp_path / "broken" / "checkpoint.pt")
    resumed = run("broken", 300, world_size=1)  # It is made longer too.
    assert 50 < min(resumed) <= 200
    assert resumed[300][1] == unbroken[300][1]
    assert resumed[300][0] == pytest.approx(unbroken[300][0], abs=0.02)


def test_sigkill_and_resume_gives_identical_weights(tmp_path):
    plain, balanced = finish(start(tmp_path / "unbroken"))
    assert balanced > plain

    job, checkpoint = start(tmp_path / "broken"), tmp_path / "broken" / "balanced.pt"
    kill_once_saved(job, checkpoint)
    saved = torch.load(checkpoint)["loader"]
    assert 0 < saved["position"] < 350 and saved["epoch"] < 59

    assert finish(start(tmp_path / "broken")) == [plain, balanced]
    resumed, unbroken = (torch.load(tmp_path / run / "balanced.pt") for run in ("broken", "unbroken"))
    assert resumed["step"] == unbroken["step"]
    assert all(torch.equal(weights, unbroken["model"][name]) for name, weights in resumed["model"].items())


def test_the_language_model_learns_in_each_way():
    job = launch("finetune_lm.py", "--rows", "200")
    losses = dict(re.findall(r"^(\w+).* loss (\S+)$", job.communicate(timeout=600)[0], re.MULTILINE))
    assert job.returncode == 0 and list(losses) == ["stock", "group_by_length", "bucketed", "packed"]
    assert max(map(float, losses.values())) < 5.2  # Guessing gives 5.55.
