"""Every Python example in the docs runs, a page at a time, and every link leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import idxgen

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    command = [sys.executable, "-c", "\n".join(examples(page))]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "TMPDIR": str(tmp_path), "KERAS_HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()


def test_the_reference_names_everything_public():
    reference = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in idxgen.__all__ if name[0].islower() and f"`{name}(" not in reference] == []
