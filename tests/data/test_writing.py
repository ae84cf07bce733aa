import pandas as pd
import pytest

from recsys.data.writing import Written, write_table
from recsys.errors import RecsysError

FORMULAS = ['=HYPERLINK("x","y")', "+1+1", "-2+3", "@SUM(A1)", " =1", "\tx", "-cmd|' /C x'!A0", "\uff1d1"]
ORDINARY = ["-5", "+4.5", "@ann", "-Xk3_a", "007", "a=b", 'a,"b"\nc', "漢", "NA"]


def read_csv(path):
    return pd.read_csv(path, dtype={"id": str}, keep_default_na=False)


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_formulas_are_neutralised_in_csv_only(tmp_path, dtype):
    batches = [
        pd.DataFrame({"id": pd.Series(ids, dtype=dtype), "rating": -1.5}) for ids in (FORMULAS, ORDINARY)
    ]
    count = len(FORMULAS + ORDINARY)
    assert write_table(tmp_path / "out.csv", batches) == Written(count, len(FORMULAS))
    assert read_csv(tmp_path / "out.csv").to_dict("list") == {
        "id": [f"'{formula}" for formula in FORMULAS] + ORDINARY,
        "rating": [-1.5] * count,
    }
    assert write_table(tmp_path / "out.parquet", batches) == Written(count, 0)
    assert pd.read_parquet(tmp_path / "out.parquet")["id"].tolist() == FORMULAS + ORDINARY


def test_a_column_may_be_empty_in_the_first_batch(tmp_path):
    write_table(
        tmp_path / "new" / "out.parquet", [pd.DataFrame({"title": [title]}) for title in (None, "Up")]
    )
    assert pd.read_parquet(tmp_path / "new" / "out.parquet")["title"].fillna("").tolist() == ["", "Up"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_old_file_and_nothing_else(write, name):
    def batches():
        yield pd.DataFrame({"id": ["1"]})
        raise KeyboardInterrupt

    path = write("old", name)
    with pytest.raises(KeyboardInterrupt):
        write_table(path, batches())
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_private_file_stays_private(write):
    path = write("old", "out.csv")
    path.chmod(0o600)
    write_table(path, [pd.DataFrame({"id": ["1"], "rating": [4.5]})])
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("id,rating\n1,4.5\n", 0o600)


@pytest.mark.parametrize("name", ["out.xlsx", "file/out.csv"])
def test_a_path_that_cannot_be_written_gets_a_message(write, name):
    with pytest.raises(RecsysError, match="cannot write"):
        write_table(write("", "file").parent / name, [])
