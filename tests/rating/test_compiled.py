import errno
import os
import runpy
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numba.core import event

from recsys.compute.compiled import compiled
from recsys.compute.threads import side_by_side
from recsys.lists.candidates import Candidates, Eligible, Excluded

LOOPS = """
from recsys.compute.compiled import compiled

@compiled
def square(value):
    return value * value

@compiled
def ends(row):
    return square(row[0]), square(row[-1])
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    (tmp_path / "loops.py").write_text(LOOPS)
    return tmp_path / "loops.py"


def compiles(source, expected=(4, 9)):
    """Whether a fresh import of the file has to compile."""
    with event.install_recorder("numba:compile") as recorder:
        assert runpy.run_path(str(source))["ends"](torch.tensor([2, 5, 3])) == expected
    return bool(recorder.buffer)


def test_loops_call_each_other_and_are_compiled_once_for_each_state_of_their_file(source):
    assert compiles(source)
    assert not compiles(source)
    source.write_text(LOOPS.replace("value * value", "value + value"))
    assert compiles(source, (4, 6))


@pytest.mark.parametrize("damage", [lambda _: b"", lambda code: code[:900] + bytes(9) + code[909:]])
def test_a_damaged_cache_is_replaced(source, damage):
    compiles(source)
    for file in source.parent.rglob("*.nbz"):
        file.write_bytes(damage(file.read_bytes()))
    assert compiles(source)
    assert not compiles(source)


def test_a_full_disk_costs_only_the_time_to_compile(source, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    assert compiles(source)
    assert [file for file in source.parent.rglob("*") if file.is_file()] == [source]


def test_the_users_own_cache_stands_in_for_a_folder_that_cannot_be_written(source):
    (source.parent / "__pycache__").write_text("in the way")
    assert compiles(source)
    assert not compiles(source)


def test_a_loop_runs_where_its_code_cannot_be_cached_and_checks_its_indexes():
    found = {}
    exec("def mark(row, at): row[at] = 1", found)  # a function without a file has no folder to be cached in
    mark, row = compiled(found["mark"]), torch.zeros(3)
    mark(row, 2)
    assert row.tolist() == [0, 0, 1]
    with pytest.raises(IndexError):
        mark(row, 3)


@given(st.lists(st.sampled_from([0.5, 1.0, 2.5]), min_size=1, max_size=12), st.integers(1, 14))
def test_the_best_candidates_are_those_of_a_stable_sort(scores, count):
    scores, items = np.array([scores], np.float32), np.arange(len(scores), dtype=np.int32)
    found = Candidates(Excluded.of(items[:0], items[:0], 1), count)
    found.add_best(items[None], scores, count, Eligible(np.ones(len(items), bool), items, items))
    expected = np.argsort(-scores[0], kind="stable")[:count]
    assert sorted(found.items[0, : len(expected)]) == sorted(expected)


def test_threads_keep_the_order_the_mode_and_the_callers_setting():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with torch.inference_mode():
            table = torch.zeros(8)
            workers = side_by_side(lambda at: (int(table[at].add_(at)), threading.get_ident()), range(8))
        assert [value for value, _ in workers] == table.tolist() == list(range(8))
        assert threading.get_ident() not in {worker for _, worker in workers}
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
