import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.reports.axes import linear_axis, log_axis

numbers = st.floats(-(2**40), 2**40, allow_subnormal=False, width=32)


@given(st.lists(numbers, max_size=8))
def test_a_linear_axis_holds_its_values_and_a_few_ticks(values):
    axis = linear_axis(values, 50, 350)
    assert all(50 <= axis(value) <= 350 for value in [*values, *(tick for tick, _ in axis.ticks)])
    assert 2 <= len(axis.ticks) <= 9


@given(st.lists(st.floats(1e-9, 1e6), min_size=1, max_size=8))
def test_a_log_axis_holds_its_values_and_a_few_ticks(values):
    axis = log_axis(values, 50, 350)
    assert all(50 <= axis(value) <= 350 for value in [*values, *(tick for tick, _ in axis.ticks)])
    assert 1 <= len(axis.ticks) <= 6


def test_ticks_are_round_and_epochs_whole():
    assert [label for _, label in linear_axis([0.78, 1.21], 0, 1).ticks] == ["0.8", "0.9", "1", "1.1", "1.2"]
    assert [label for _, label in linear_axis([1, 2], 0, 1, whole=True).ticks] == ["1", "2"]


def test_a_log_axis_spaces_powers_evenly():
    axis = log_axis([1e-4, 1], 0, 100)
    assert axis(1e-2) == pytest.approx(50)
