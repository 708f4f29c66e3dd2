"""The recipes of docs/frameworks.md, as they stand, on two ranks."""

import re
from pathlib import Path

import pytest
import ranks

PAGE = Path(__file__).parents[4] / "docs" / "frameworks.md"


def check_the_page_runs():
    examples = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    assert len(examples) > 5
    exec("\n".join(examples), {"__name__": "recipes"})


@pytest.fixture(scope="module", params=[2])
def outcomes(request, tmp_path_factory):
    return ranks.launch(__file__, request.param, tmp_path_factory.mktemp("recipes"))


@pytest.mark.parametrize("name", ranks.scenarios(globals()))
def test_on_real_ranks(outcomes, name):
    assert set(outcomes(name)) == {"ok"}, "\n".join(outcomes(name))


if __name__ == "__main__":
    ranks.serve(globals())
