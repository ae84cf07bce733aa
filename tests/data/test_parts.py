import os
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from uuid import UUID, uuid4

import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import sqlalchemy

from recsys.data.dataset import load_dataset
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError

ROWS = [("001", "10", 4.0), ("2", "007", 3.0), ("2", "7", 1.0)]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating"])


@pytest.fixture
def days(write):
    write("", "days/_SUCCESS")
    write("user,item,rating\n", "days/day-1.csv")
    write("user,item,rating\n2,007,5\n001,10,4\n", "days/day-9.csv")
    return write("rating,item,user\n3,007,2\n1,7,2\n", "days/day-10.csv").parent


@pytest.mark.parametrize(
    "source",
    [
        lambda days: days,
        lambda days: f"{days}/day-*.csv",
        lambda days: [days / "day-9.csv", str(days / "day-10.csv")],
        lambda days: shutil.make_archive(days, "zip", days),
    ],
    ids=["folder", "pattern", "list", "zip"],
)
def test_parts_are_one_table_in_the_order_of_their_numbers(days, rows, source):
    assert rows(load_dataset(source(days)).events) == ROWS


def test_a_bad_row_is_named_by_its_part(days, write):
    write("user,item,rating\n\n3,3,oops\n4,4,4\n", "days/day-11.csv")
    with pytest.raises(RecsysError, match=r"day-11\.csv, line 3"):
        load_dataset(days)


def test_all_parts_show_whether_the_day_comes_first(write):
    write("user,item,date\n1,1,01/02/1970\n", "days/1.csv")
    folder = write("user,item,date\n1,2,13/01/1970\n", "days/2.csv").parent
    assert (load_dataset(folder).events.times / 86400).tolist() == [31, 12]


def test_files_that_are_not_parts_stay_apart(write):
    write(FRAME.to_csv(), "set/train.csv")
    with pytest.raises(RecsysError, match=r"'test\.csv' and 'train\.csv'"):
        load_dataset(write(FRAME.to_csv(), "set/test.csv").parent)
    write(FRAME.to_csv(), "days/1.csv")
    with pytest.raises(RecsysError, match=r"2\.csv does not have the same columns"):
        load_dataset(write("user,item\n1,1\n", "days/2.csv").parent)


def test_a_part_with_the_name_of_movielens_does_not_hide_the_others(write, rows):
    write(FRAME[:1].to_csv(index=False), "export/ratings.csv")
    folder = write(FRAME[1:].to_csv(index=False), "export/ratings_2.csv").parent
    assert rows(load_dataset(folder).events) == ROWS


def test_skipped_rows_of_a_side_table_in_parts_are_counted(write, caplog):
    write("id,title\n10,A\n", "items/1.csv")
    folder = write("id,title\n7,B\n007,C,D\n", "items/2.csv").parent
    assert len(load_dataset(FRAME, ReadOptions(skip_bad_rows=True), items=folder).items) == 2
    assert f"Skipped 1 bad row of {folder / '2.csv'}" in caplog.text


@pytest.mark.parametrize("role", ["items", "users"])
def test_a_missing_id_of_a_side_table_is_named_by_its_part(write, role):
    write("id,title\n10,A\n,\n2,B\n", "side/1.csv")
    write("title,id\nE,8\n", "side/3.csv")
    part = write("title,id\n\nC,7\n,\nD,\n", "side/2.csv")
    messages = []
    for source in (part, part.parent):
        with pytest.raises(RecsysError, match=r"2\.csv, line 5, column 'id': the id is missing") as refusal:
            load_dataset(FRAME, **{role: source})
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


def test_partitions_are_columns_of_text(tmp_path, rows):
    FRAME.to_parquet(tmp_path / "events", partition_cols=["user"])
    assert rows(load_dataset(tmp_path / "events").events) == ROWS


def test_a_side_table_in_parts(write):
    write(pd.DataFrame({"id": [10], "title": "A"}).to_parquet(), "items/part-0.parquet")
    last = write(pd.DataFrame({"id": ["007"], "title": "B"}).to_parquet(), "items/part-1.parquet")
    assert load_dataset(FRAME, items=last.parent).items.titles.to_pylist() == ["A", "B"]


def test_the_parts_of_a_side_table_may_order_their_columns_differently(write):
    write("id,title,genres,note,note\n10,A,x|y,p,q\n", "items/1.csv")
    folder = write("note,genres,title,note,id\np,y,B,r,007\np,x,C,r,7\n", "items/2.csv").parent
    clean = write("id,title,genres,note,note\n10,A,x|y,p,q\n007,B,y,p,r\n7,C,x,p,r\n", "clean.csv")
    items, expected = (load_dataset(FRAME, items=source).items for source in (folder, clean))
    assert items.ids.ids.to_pylist() == ["7", "10", "007"]
    assert items.titles.to_pylist() == ["C", "A", "B"]
    assert items.tags.to_pylist() == [["x"], ["x", "y"], ["y"]]
    assert items.encoder == expected.encoder
    assert items.features.tolist() == expected.features.tolist()
    write("id,name,genres,note,note\n8,D,x,p,q\n", "items/3.csv")
    with pytest.raises(RecsysError, match=r"3\.csv does not have the same columns"):
        load_dataset(FRAME, items=folder)


@pytest.mark.parametrize("genres", ["null", "[]"])
def test_parts_may_disagree_on_the_type_of_lists_and_records(write, genres):
    write('{"id": 7, "genres": ["a", "b"], "more": {"x": 1}}', "items/1.jsonl")
    last = write(f'{{"id": 10, "genres": {genres}, "more": {{"x": "y"}}}}', "items/2.jsonl")
    assert load_dataset(FRAME, items=last.parent).items.tags.to_pylist() == [["a", "b"], []]


def test_keep_sees_one_part_at_a_time(days, rows):
    seen = []

    def keep(users):
        seen.append(users.to_pylist())
        return pc.equal(users, "2")

    events = load_dataset(days, keep=keep).events
    assert (rows(events), len(events.users)) == (ROWS[1:], 1)
    assert seen == [["2", "001"], ["2", "2"]]
    assert "no events" in load_dataset(days, keep=lambda users: pc.equal(users, "x")).summary()


def test_odd_ratings_are_judged_among_all_users():
    frame = pd.DataFrame({"user": range(101), "item": 1, "rating": [1, 2, 3, 4, 5] * 20 + [99]})
    with pytest.raises(RecsysError, match="99 occurs once"):
        load_dataset(frame, keep=lambda users: pc.equal(users, "1"))


@pytest.mark.parametrize("query", ["ratings", "SELECT * FROM ratings WHERE item NOT LIKE '%:x#@'"])
def test_a_query(tmp_path, rows, query):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        FRAME.to_sql("ratings", connection)
    assert rows(load_dataset(f"sqlite:///{tmp_path}/shop.db#{query}").events) == ROWS


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://ann:secret@/db",
        "postgresql://ann:secret@:port/db#t",
        "nosql://ann:secret@/db#t",
        "sqlite:///secret#t",
    ],
)
def test_a_bad_url_gets_a_message_without_its_password(source):
    with pytest.raises(RecsysError, match=r"query|no database") as refusal:
        load_dataset(source)
    assert "ann:secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "content",
    [
        "7:\r\n1,4,2005-01-02\r\n2,3,2005-01-03\r\n8:\r\n2,1,2005-01-04\r\n",
        "%%MatrixMarket matrix coordinate real general\n% note\n9 9 3\n1 7 4\n2 7 3.0e+00\n2 8 1\n",
    ],
)
def test_blocks_and_coordinates(load, rows, content):
    assert rows(load(content).events) == [("1", "7", 4), ("2", "7", 3), ("2", "8", 1)]
    with pytest.raises(RecsysError, match="line 4," if ":" not in content else "line 2,"):
        load(content.replace("4", "x", 1))


def test_a_matrix_that_is_cut_short_or_symmetric_is_refused(load):
    with pytest.raises(RecsysError, match="promises 2 entries, but has 1"):
        load("%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 1\n")
    with pytest.raises(RecsysError, match="general"):
        load("%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 3\n")


def test_uuids_and_decimals_are_ids(tmp_path, rows):
    user = UUID(int=5)
    frame = pd.DataFrame({"user": [user] * 2, "item": [Decimal("0E-10"), Decimal("12.0")], "rating": 3})
    pq.write_table(pa.Table.from_pandas(frame), tmp_path / "r.parquet")
    for source in (frame, tmp_path / "r.parquet"):
        events = load_dataset(source).events
        assert rows(events) == [(str(user), "0", 3), (str(user), "12", 3)]
    assert events.users.rows(frame["user"]).tolist() == [0, 0]


def test_ids_that_pandas_saved_as_a_range(write, rows):
    frame = pd.DataFrame({"item": [5, 6], "rating": 3}, pd.RangeIndex(1, 3, name="user"))
    assert rows(load_dataset(write(frame.to_parquet())).events) == [("1", "5", 3), ("2", "6", 3)]


def test_a_name_that_is_not_utf8_can_be_shown(write):
    dataset = load_dataset(write(FRAME.to_csv(), os.fsdecode(b"caf\xe9.csv")), ReadOptions())
    assert dataset.summary().encode().splitlines()[0].decode().endswith("caf\ufffd.csv")


def test_parts_beside_a_side_table_are_not_cut_to_the_first(tmp_path):
    for name in ("ratings.csv", "ratings_2.csv"):
        (tmp_path / name).write_text("userId,movieId,rating\n1,1,4\n")
    (tmp_path / "movies.csv").write_text("movieId,title\n1,Film\n")
    with pytest.raises(RecsysError, match="several files of ratings"):
        load_dataset(tmp_path)


def test_partitions_that_differ_by_case_or_sound_like_a_licence_are_read(write):
    write("item\n1\n", "log/license_type=free/user=ann/0.csv")
    folder = write("item\n2\n", "log/license_type=free/user=Ann/0.csv").parents[2]
    write("Terms", "log/LICENSE")
    assert load_dataset(folder).events.users.ids.to_pylist() == ["Ann", "ann"]


@pytest.mark.parametrize("pattern", ["", "/**/*.csv", "/*", "/**"])
def test_what_spark_has_not_finished_is_passed_over(write, rows, pattern):
    write("user,item,rating\n9,9,1\n", "log/_temporary/0/part-1.csv")
    write("{}", "log/_committed_1")
    folder = write(FRAME.to_csv(), "log/part-0.csv").parent
    assert rows(load_dataset(f"{folder}{pattern}").events) == ROWS


@pytest.mark.parametrize("pattern", ["", "/**/*.csv", "/day=1/*.csv", "/day=1", "/..", ".zip"])
@pytest.mark.parametrize(("log", "kind"), [("_delta_log", "Delta"), (".hoodie", "Hudi")])
def test_a_table_whose_files_hold_deleted_rows_is_refused(write, log, kind, pattern):
    write("{}", f"lake/table/{log}/0.json")
    folder = write(FRAME.to_csv(), "lake/table/day=1/part-0.csv").parents[1]
    if pattern == ".zip":
        shutil.make_archive(folder, "zip", folder)
    with pytest.raises(RecsysError, match=f"is a {kind} table"):
        load_dataset(f"{folder}{pattern}")


def test_the_first_part_settles_what_the_cells_decide(write):
    write("user,item,when,quantity\n1,1,2001-09-09T01:46:40,2\n", "days/1.csv")
    events = load_dataset(write("user,item,when,quantity\n1,2,,\n", "days/2.csv").parent).events
    assert (events.times[0], events.weights.tolist()) == (1e9, [2, 1])


@pytest.mark.parametrize("url", ["{}", "file:{}?mode=ro&uri=true", "{}?mode=ro"])
def test_binary_ids_in_a_database_that_is_only_read(tmp_path, monkeypatch, rows, url):
    monkeypatch.setattr("recsys.data.reader.database._BATCH", 1)
    user, path = UUID(int=5), tmp_path / "my shop.db"
    with closing(sqlite3.connect(path)) as connection:
        frame = pd.DataFrame(
            {"user": user.bytes, "item": [b"\0\1", b"\xff\1", b"ab"], "rating": [1, None, 2.5]}
        )
        frame.to_sql("Ratings", connection)
    events = load_dataset(f"sqlite:///{url.format(path)}#Ratings").events
    assert rows(events.take(events.rated)) == [(str(user), "0001", 1), (str(user), "ab", 2.5)]
    assert "ff01" in events.items.ids.to_pylist()


def test_postgresql_with_capitals_and_without_an_encoding(unavailable, rows):
    server = os.environ.get("RECSYS_TEST_POSTGRES") or unavailable("RECSYS_TEST_POSTGRES is not set")
    name = f"test_{uuid4().hex}"
    url = sqlalchemy.make_url(server).set(database=name).render_as_string(hide_password=False)
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
        try:
            with psycopg.connect(url, client_encoding="utf8") as connection:
                connection.execute(
                    """CREATE TABLE "Stars" AS SELECT 'Zoë' AS uid, 7 AS item, 4.5 AS rating"""
                )
                connection.execute('CREATE VIEW plain AS SELECT * FROM "Stars"')
            for table in ("Stars", "public.Stars", '"Stars"', "Plain", "SELECT * FROM plain;"):
                assert rows(load_dataset(f"{url}#{table}").events) == [("Zoë", "7", 4.5)]
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
