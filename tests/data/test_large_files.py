import pytest

from recsys.errors import RecsysError

ROWS = [(str(n // 7), str(n * 37 % 1000), n % 10 / 2) for n in range(4000)]


def text(separator=",", line_end="\n", header=True):
    lines = [("user", "item", "rating")] * header + ROWS
    return "".join(separator.join(map(str, line)) + line_end for line in lines)


@pytest.mark.parametrize(
    "content",
    [text(), text("::", header=False), text("\t", "\r\n"), text(" ").strip(), "A title\n\n" + text() + "\n"],
    ids=["csv", "colons", "crlf", "spaces", "title"],
)
def test_a_file_longer_than_its_head_is_read_whole(load, rows, content):
    assert rows(load(content).events) == ROWS


@pytest.mark.parametrize("id", ["007", "+7", "-0", "-7", "0xF4240", "abc", "7.5", str(2**31), str(2**64)])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_odd_id_far_down_keeps_its_spelling(load, rows, id, line_end):
    content = text(line_end=line_end) + f"9999,1,1\n9999,2,1\n{id},5000,3\n"
    assert rows(load(content).events)[-1] == (id, "5000", 3)


@pytest.mark.parametrize("blank", ["", "\n"])
@pytest.mark.parametrize("row", ["1,2,x", "1,2,oops", "1,2", ",2,3", "1,2,3,4"])
def test_a_bad_row_far_down_is_named_by_its_line(load, row, blank):
    with pytest.raises(RecsysError, match=f"line {4002 + len(blank)},"):
        load(text() + blank + row)
