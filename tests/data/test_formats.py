import csv
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.data.dataset import load_dataset, read_pairs
from recsys.errors import RecsysError

ROWS = [("1", "10", 4.5), ("1", "007", 3.0), ("2", "7", 0.0)]
CLEAN = "user,item,rating\n1,10,4.5\n1,007,3\n2,7,0\n"
BODY = CLEAN.partition("\n")[2]

SPELLINGS = {
    "clean": CLEAN,
    "no header": BODY,
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark, no header": "\ufeff" + BODY,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,\n",
    "title": "User item ratings, spring export\n\n" + CLEAN,
    "title, no header": "Spring export\n" + BODY,
    "notes above": "sep=,\nExported,2024-01-01\nRows,3\n" + CLEAN,
    "two header rows": "Who,What,How much\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "double colons": BODY.replace(",", "::"),
    "spaces": BODY.replace(",", " "),
    "aligned": "  1   10  4.5 \n  1  007    3 \n  2    7    0 \n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": "1;10;4,5\n1;007;3,0\n2;7;0,0\n",
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "padded and quoted": '"user", "item", "rating"\n"1", "10", "4.5"\n"1", "007", "3"\n"2", "7", "0"\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators, no header": BODY.replace("\n", ",\n"),
    "trailing separator in the header only": CLEAN.replace("\n", ",\n", 1),
    "other names and order": "Stars,Movie_ID,title,User ID\n4.5,10,A,1\n3,007,B,1\n0,7,C,2\n",
    "RecBole": "user_id:token\titem_id:token\trating:float\n" + BODY.replace(",", "\t"),
    "pandas index": ",userId,movieId,score\n0,1,10,4.5\n1,1,007,3\n2,2,7,0\n",
    "float ids": "user,item,rating\n1.0,10,4.5\n1.0,007,3\n2.0,7,0\n",
    "numpy ids": "1.000e+00 10 4.500e+00\n1.000e+00 007 3.000e+00\n2.000e+00 7 0.000e+00\n",
    "review text": 'user,item,rating,review\n1,10,4.5,"a, ""b""\nc"\n1,007,3,5" disk\n2,7,0,\n',
    "stray quote among tabs": 'user\titem\trating\treview\n1\t10\t4.5\t"so\n1\t007\t3\tok\n2\t7\t0\tno\n',
    "JSON with mixed types": '{"user":1,"item":10,"rating":4.5}\n\n{"user":"1","item":"007","rating":"3"}\n'
    '{"item":7,"user":2.0,"rating":0,"more":{"a":[1]}}',
}


@pytest.mark.parametrize("form", SPELLINGS)
def test_every_spelling_reads_the_same(load, rows, form):
    assert rows(load(SPELLINGS[form]).events) == ROWS


def delimited(separator, header=True):
    return lambda frame: frame.to_csv(sep=separator, index=False, header=header).encode()


def through_buffer(save):
    def convert(frame):
        save(frame, buffer := io.BytesIO())
        return buffer.getvalue()

    return convert


def save_zip(frame, buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("export/scores.csv", frame.to_csv())
        archive.writestr("__MACOSX/export/._scores.csv", "")


def save_workbook(frame, buffer):
    with pd.ExcelWriter(buffer, engine="xlsxwriter") as book:
        pd.DataFrame({"Read me": ["Notes"] * 30}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)


FORMS = {
    "r.csv": delimited(","),
    "r.tsv": delimited("\t"),
    "spaces.txt": delimited(" "),
    "german.csv": lambda frame: frame.to_csv(sep=";", decimal=",", quoting=csv.QUOTE_NONNUMERIC).encode(),
    "R.CSV.GZ": lambda frame: gzip.compress(frame.to_csv().encode()),
    "r.zip": through_buffer(save_zip),
    "r.parquet": lambda frame: frame.set_index("user_id").to_parquet(),
    "r.xlsx": through_buffer(save_workbook),
    "r.jsonl": lambda frame: "\n".join(map(json.dumps, frame.to_dict("records"))).encode(),
    "r.json": lambda frame: json.dumps(frame.to_dict("records"), indent=1).encode(),
}
ids = st.one_of(
    st.sampled_from(
        ["007", "7", "NA", "null", "nan", str(2**53 + 1), str(2**64), "2024-01-01", "user", "-5"]
    ),
    st.text("ab1 ,;|:\t\n\"'/é漢", min_size=1, max_size=6).filter(lambda text: text == text.strip()),
)
# From 20 ratings on, random ones could be refused as odd.
tables = st.dictionaries(
    st.tuples(ids, ids), st.integers(-40, 400).map(lambda n: n / 4), min_size=1, max_size=19
)


@settings(max_examples=15)
@given(tables, st.permutations(["user_id", "item_id", "rating"]))
@pytest.mark.parametrize("name", FORMS)
def test_any_table_in_any_form_reads_back(tmp_path_factory, rows, name, table, order):
    expected = [(*pair, rating) for pair, rating in table.items()]
    frame = pd.DataFrame(expected, columns=["user_id", "item_id", "rating"])[order]
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(FORMS[name](frame))
    assert rows(load_dataset(path).events) == rows(load_dataset(frame).events) == expected
    assert list(zip(*(ids.to_pylist() for ids in read_pairs(path)[:2]), strict=True)) == list(table)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame([[1, 2, 1], [3, 4, 0]]),
        pd.DataFrame({"user": [1.0, 3.0], "item": ["2", 4], "liked": [True, False], "x": [object(), {}]}),
        pd.DataFrame({"user": [1, 3], "item": [2, 4], "rating": [1, 0]}).set_index(["user", "item"]),
        pd.DataFrame({"user": [1, 3, 5], "item": [2, 4, 6], "rating": [1, 0, 2]}).astype("category")[:2],
    ],
)
def test_data_frames(rows, frame):
    ratings = load_dataset(frame).events
    assert rows(ratings) == [("1", "2", 1.0), ("3", "4", 0.0)]
    assert len(ratings.users) == 2


def test_a_folder_of_parquet_parts_is_one_table(write, rows):
    frame = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
    write(frame[:1].to_parquet(index=False), "r.parquet/part-0.parquet")
    part = write(frame[1:].to_parquet(index=False), "r.parquet/part-1.parquet")
    assert rows(load_dataset(part.parent).events) == ROWS


def test_quotes_are_ordinary_in_dat_files(load, rows):
    assert rows(load('1::"a::4\n2::b: c"::5\n', "r.dat").events) == [("1", '"a', 4), ("2", 'b: c"', 5)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(load, rows, encoding):
    content = "user,item,rating\nZoë,1,4\n".encode(encoding)
    with pytest.raises(RecsysError, match=r"ratings\.csv, line \d: this is not UTF-8.*encoding="):
        load(content)
    assert rows(load(content, encoding=encoding).events) == [("Zoë", "1", 4)]


@pytest.mark.parametrize("name", ["R.CSV.GZ", "r.zip", "r.parquet", "r.xlsx", "r.json"])
def test_a_truncated_file_is_named(load, name):
    content = FORMS[name](pd.DataFrame(ROWS, columns=["user_id", "item_id", "rating"]))
    with pytest.raises(RecsysError, match=name):
        load(content[: len(content) // 2], name)


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*'12,,;\t \n\n\r":|.{[\0', "::", "user", "item", "rating", "é"]), max_size=25)
)
def test_any_text_gives_ratings_or_a_message(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join(pieces).encode())
    try:
        values = load_dataset(path).events.ratings
    except RecsysError as error:
        message = str(error)
    else:
        message = str(path) if len(values) and not np.isinf(values).any() else "nonsense was read"
    assert str(path) in message
