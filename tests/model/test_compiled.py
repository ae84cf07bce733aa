import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.compute.compiled import compiled
from recsys.model.lists.candidates import best
from recsys.compute.threads import side_by_side


def test_a_loop_runs_where_its_code_cannot_be_cached_and_checks_its_indexes():
    found = {}
    exec("def mark(row, at): row[at] = 1", found)  # a function without a file has no folder to be cached in
    mark, row = compiled(found["mark"]), torch.zeros(3)
    mark(row, 2)
    assert row.tolist() == [0, 0, 1]
    with pytest.raises(IndexError):
        mark(row, 3)


@given(st.lists(st.sampled_from([-np.inf, 0.0, 1.0, 2.5]), min_size=1, max_size=12), st.integers(1, 14))
def test_the_best_columns_are_those_of_a_stable_sort(scores, count):
    scores = np.array([scores], np.float32)
    assert sorted(best(scores, count)[0]) == sorted(np.argsort(-scores[0], kind="stable")[:count])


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
