"""The package as users install it: outside the checkout, with no framework."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT)  # Builds the wheel from the sdist.
    return next((folder / "dist").glob("idxgen-0.2.0-*.whl"))


def git_url(folder):
    shutil.copytree(ROOT, folder / "repository", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        run("git", *command, cwd=folder / "repository")
    return f"git+{(folder / 'repository').as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_the_main_job(source, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "-q", "--no-compile", source(tmp_path))
    shutil.copy(ROOT / "examples" / "demo.py", tmp_path)
    assert "rank 3:" in run(python, "demo.py", cwd=tmp_path)
    check = """
import importlib.resources, importlib.util, idxgen
from idxgen_adapters.megengine import SequentialSampler
assert list(SequentialSampler(range(3), 2)) == [[0, 1], [2]] and importlib.util.find_spec("adapters") is None
assert all(importlib.resources.files(name).joinpath("py.typed").is_file() for name in ("idxgen", "idxgen_adapters"))
for call in (lambda: __import__("idxgen_adapters.torch"), idxgen.audit(idxgen.sequential(1)).plot):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    messages = run(python, "-c", check, cwd=tmp_path)
    assert "pip install torch" in messages and "pip install matplotlib" in messages
