from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.ids import Vocabulary, canonical_id, canonical_ids
from recsys.errors import RecsysError

any_id = st.one_of(
    st.integers(-5, 50),
    st.integers(),
    st.integers(0, 50).map(float),
    st.text("05.- é\n", min_size=1, max_size=4),
)


@pytest.mark.parametrize("five", [5, "5", 5.0, "5.0", " 5 ", np.int8(5), np.float32(5), Decimal("5.00")])
def test_every_spelling_of_a_number_is_one_id(five):
    assert canonical_id(five) == "5"
    assert canonical_ids([five]).to_pylist() == ["5"]


@pytest.mark.parametrize("id", ["007", "007.0", "1.10", "NA", "null", "a/b,c", "Ёж", str(2**70), "-5", "1e5"])
def test_other_ids_are_unchanged(id):
    assert canonical_id(id) == id
    assert canonical_ids([id]).to_pylist() == [id]


@pytest.mark.parametrize("value", [None, float("nan"), True, [1], 2.0**53, np.float32(2**24)])
def test_what_is_no_id_or_has_lost_digits_is_refused(value):
    with pytest.raises(RecsysError):
        canonical_id(value)
    with pytest.raises(RecsysError):
        canonical_ids([value])


def test_a_single_id_is_not_taken_for_a_list_of_letters():
    with pytest.raises(RecsysError, match="list of ids"):
        Vocabulary(pa.array(["a", "b"])).rows("ab")


@given(st.lists(any_id), st.lists(any_id))
def test_few_and_many_ids_map_to_the_same_rows(known, asked):
    vocabulary, rows = Vocabulary.encode(known)
    labels = vocabulary.ids.to_pylist()
    assert vocabulary.labels(rows).to_pylist() == [canonical_id(id) for id in known]
    assert labels == sorted({canonical_id(id) for id in known}, key=lambda id: (len(id.encode()), id))

    expected = [[*labels, canonical_id(id)].index(canonical_id(id)) for id in asked]
    assert [vocabulary.row(id) for id in asked] == expected
    assert vocabulary.rows(asked).tolist() == expected
    assert vocabulary.rows(asked * 300).tolist() == expected * 300


@pytest.mark.parametrize("largest", [30, 9_000_000_000])
@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.array,
        pa.array,
        lambda ids: np.array(ids, float),
        lambda ids: np.array(ids, str),
        lambda ids: pd.Series(ids, dtype="Int64"),
        lambda ids: pd.Series(pd.Categorical(ids, categories=[3, *sorted(set(ids), reverse=True)])),
        lambda ids: pa.chunked_array([ids[:2], ids[2:]]),
    ],
)
def test_rows_do_not_depend_on_the_container(convert, largest):
    vocabulary, rows = Vocabulary.encode(convert([20, largest, 10, 9, 20]))
    assert vocabulary.ids.to_pylist() == ["9", "10", "20", str(largest)]
    assert rows.tolist() == [2, 3, 1, 0, 2]
    assert vocabulary.rows(convert([largest, -7, 0, 9, largest + 1, 2**50])).tolist() == [3, 4, 4, 0, 4, 4]


def test_a_batch_as_large_as_the_vocabulary():
    vocabulary = Vocabulary(pa.array([f"u{n}" for n in range(1000)]))
    assert vocabulary.rows([f"u{n}" for n in range(500, 1500)]).tolist() == [*range(500, 1000), *[1000] * 500]


def test_a_number_does_not_match_an_id_with_leading_zeros():
    assert Vocabulary(pa.array(["007", "8"])).rows(np.array([7, 8])).tolist() == [2, 1]


def test_extending_keeps_the_old_rows():
    extended = Vocabulary(pa.array(["b", "a"])).extended(Vocabulary(pa.array(["c", "a"])))
    assert extended.ids.to_pylist() == ["b", "a", "c"]
