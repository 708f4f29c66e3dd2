"""A plan says how it was built."""

import json
import pickle
import weakref
from datetime import timedelta

import numpy as np
import pytest
from catalogue import SMALL

import idxgen as ig


@pytest.mark.parametrize("name", SMALL)
def test_every_plan_describes_itself_in_json_by_its_public_call(name):
    plan = SMALL[name]
    entry = plan.describe()
    assert json.loads(json.dumps(entry, allow_nan=False)) == entry == pickle.loads(pickle.dumps(plan)).describe()
    assert any(hasattr(owner, entry["name"]) for owner in (ig, ig.TokenWindows, ig.BatchPlan))
    assert (entry["length"], entry["fingerprint"]) == (len(plan), plan.fingerprint)
    assert str(plan).startswith(entry["name"] + "(")


def test_the_arguments_and_parts_of_a_mixture():
    labels = np.arange(1000) % 3
    sources = [
        ig.tempered(labels, power=np.float32(0.5)),
        ig.shuffled(range(0, 400, 2)).over(range(400), dataset_size=400),
    ]
    entry = ig.mix(iter(sources), np.array([1, 3]), num_samples=800, changes={400: [1, 1]}).describe()
    assert entry["arguments"] == {"weights": [1, 3], "num_samples": 800, "changes": {"400": [1, 1]}}
    assert [part["epochs"] for part in entry["parts"]] == [0.3, 2.5]
    assert entry["parts"][0]["arguments"]["power"] == 0.5
    assert entry["parts"][1]["parts"][0]["arguments"] == {"items": "range(0, 400, 2)"}
    assert [part["epochs"] for part in ig.stack(sources, [1, 4]).describe()["parts"]] == [1, 20]


@pytest.mark.parametrize(
    "build",
    [
        ig.shuffled,
        ig.weighted,
        ig.balanced,
        lambda column: ig.bucketed(column, batch_size=2),
        lambda column: ig.packed(column, capacity=9, source=ig.shuffled(4)),
        lambda column: ig.token_windows(column, size=2),
        lambda column: ig.shuffled(9).without(column),
    ],
)
def test_a_column_is_its_length_and_hash_and_is_not_kept(build):
    def note(column):
        return next(iter(build(column).describe()["arguments"].values()))

    assert note([1, 2, 2, 3]) == note(np.array([1, 2, 2, 3], np.int16)) != note([4, 2, 1, 2])
    column = np.array([1, 2, 2, 3])
    plan, reference = build(column), weakref.ref(column)
    del column
    assert reference() is None
    assert next(iter(plan.describe()["arguments"].values()))["length"] == 4


def test_another_by_column_shows_in_the_hash():
    first, second = (ig.tempered([0] * 50 + [1] * 50, by=[1] * 50 + [long] * 50).describe() for long in (2, 9))
    assert first["arguments"]["by"] != second["arguments"]["by"]


def test_odd_values_become_text_and_stay_on_their_line():
    plan = ig.bucketed(np.array([1, 2], "m8[s]"), max_tokens=timedelta(seconds=9))
    assert plan.describe()["arguments"]["max_tokens"] == "0:00:09"
    assert str(ig.proportioned(["a\n\x1b"], {"a\n\x1b": 1})).isprintable()


def test_a_large_mixture_prints_briefly():
    lines = str(ig.mix([ig.shuffled(9)] * 500, range(1, 501))).splitlines()
    assert len(lines) < 20
    assert max(map(len, lines)) < 120
