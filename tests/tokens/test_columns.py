"""Columns that stay on disk, and plans that pickle by naming the file."""

import os
import pickle

import numpy as np
import pytest
from catalogue import noise
from slow_windows import windows_of

import idxgen as ig

LENGTHS = noise(3000, 4) % 100


def build(lengths):
    return ig.token_windows(lengths, size=2000)


def mapped(folder, dtype="<i4", mode="r", header=0):
    (folder / "lengths").write_bytes(bytes(header) + LENGTHS.astype(dtype).tobytes())
    return np.memmap(folder / "lengths", dtype, mode, offset=header)


def as_megatron_does(folder):
    mapped(folder, header=34)
    return np.frombuffer(memoryview(np.memmap(folder / "lengths", mode="r")), np.int32, len(LENGTHS), 34)


def saved_by_numpy(folder):
    records = np.zeros(len(LENGTHS), [("flag", "u1"), ("length", "<u2")])
    records["length"] = LENGTHS
    np.save(folder / "records", records)
    return np.load(folder / "records.npy", mmap_mode="r")["length"]


FORMS = {
    **{
        kind: lambda folder, kind=kind: mapped(folder, kind) for kind in ("i1", "u1", "<u2", ">i2", ">u4", "<i8", ">u8")
    },
    "beyond a page": lambda folder: mapped(folder, header=70_001),
    "unaligned": as_megatron_does,
    "a field": saved_by_numpy,
}


@pytest.mark.parametrize("part", [slice(None), slice(700, -9), slice(None, 5, -3)])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_mapped_column_gives_the_same_plan_and_pickles_by_name(tmp_path, form, part):
    plan, expected = build(form(tmp_path)[part]), build(LENGTHS[part].tolist())
    data = pickle.dumps(plan)
    assert len(data) < 1500
    for each in (plan, pickle.loads(data)):
        assert each.fingerprint == expected.fingerprint
        assert [each.spans(index).tolist() for index in (3, 500)] == [expected.spans(i).tolist() for i in (3, 500)]


def test_a_pickle_brings_its_tables_along(tmp_path, monkeypatch):
    plan = build(mapped(tmp_path))
    expected = windows_of(plan, lap=2)
    monkeypatch.setattr("idxgen.tokens.laps.add_to_blocks", None)
    assert windows_of(pickle.loads(pickle.dumps(plan)), lap=2) == expected


@pytest.mark.parametrize("change", [lambda path: os.utime(path, (5, 5)), lambda path: os.truncate(path, 99_999)])
def test_a_changed_file_is_refused(tmp_path, change):
    data = pickle.dumps(build(mapped(tmp_path)))
    change(tmp_path / "lengths")
    with pytest.raises(ValueError, match=r"another size or time.*Build the plan again"):
        pickle.loads(data)


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_a_column_that_can_be_written_is_copied(tmp_path, mode):
    column = mapped(tmp_path, mode=mode)
    plan = build(column)
    column[:] = 0
    assert windows_of(pickle.loads(pickle.dumps(plan)), lap=1) == windows_of(build(LENGTHS), lap=1)


def test_a_map_whose_file_is_gone_pickles_with_its_column(tmp_path):
    column = mapped(tmp_path)
    earlier = build(column)
    (tmp_path / "lengths").unlink()
    for plan in (earlier, build(column)):
        assert windows_of(pickle.loads(pickle.dumps(plan))) == windows_of(build(LENGTHS))


@pytest.mark.parametrize("others", [LENGTHS[::-1], LENGTHS[:9], LENGTHS[:0]])
def test_a_file_that_was_replaced_after_it_was_mapped_is_not_named(tmp_path, others):
    column = mapped(tmp_path)
    others.astype("<i4").tofile(tmp_path / "others")
    (tmp_path / "others").replace(tmp_path / "lengths")
    assert windows_of(pickle.loads(pickle.dumps(build(column)))) == windows_of(build(LENGTHS))


def test_the_plan_outlives_a_map_that_its_owner_closes(tmp_path):
    """Megatron's IndexedDataset does that when it is freed."""
    column = mapped(tmp_path)
    plan = build(column)
    owner = column.base
    del column
    owner.close()
    assert windows_of(plan, lap=1) == windows_of(build(LENGTHS), lap=1)


def test_a_read_only_column_is_read_in_place_and_a_later_lap_notices_a_change():
    lengths = LENGTHS.copy()
    view = lengths.view()
    view.flags.writeable = False
    plan = build(view)
    lengths[[0, 2]] = lengths[[2, 0]]
    with pytest.raises(RuntimeError, match="have changed"):
        plan.spans(len(plan))


def test_the_fingerprint_sees_any_small_change():
    columns = [np.array([a, b, c, 12 - a - b - c + 30]) for a in range(12) for b in range(12) for c in range(12)]
    assert len({ig.token_windows(column, size=2).fingerprint for column in columns}) == len(columns)
