import gzip
import io
import subprocess
import sys
import zipfile

import pytest

from recsys.data.reader.files import for_arrow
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


@pytest.mark.parametrize("name", ["r.csv", "not-utf8-\udce9.csv"])
def test_a_file_that_is_mapped_and_parsed_in_many_blocks(load, name):
    lines = (f"{n},{n % 50},{n % 5 + 1},{'x' * 400}\n" for n in range(90_000))
    events = load("user,item,rating,note\n" + "".join(lines), name).events
    assert (len(events), events.users.ids[-1].as_py(), events.ratings[-1]) == (90_000, "89999", 5)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("r.csv", content)
    return buffer.getvalue()


def short_rows():
    return "".join(f"{n % 999},{n},3\n" for n in range(250_000))


SWELLING = {
    "newlines.csv.gz": (lambda: gzip.compress(b"\n" * 2**24) * 16, "expands to over 100 times"),
    "newlines.zip": (lambda: zipped(b"\n" * 2**25), "expands to over 100 times"),
    "blank.csv.gz": (lambda: gzip.compress(b"user,item,rating\n1,1,1" + b"\n" * 16_000_000), "1 rating"),
    "commas.csv": (lambda: "user,item,rating" + "," * 4000 + "\n" + short_rows(), "250,000 ratings"),
    "names.csv": (lambda: "user,item,rating" + ",x" * 4000 + "\n" + short_rows(), "far more than most"),
    "line.csv": (lambda: short_rows() + "," * 4000, "far more than most"),
    "keys.jsonl": (
        lambda: "".join(f'{{"user":{n},"item":{n},"rating":3,"key{n}":1}}\n' for n in range(20_000)),
        "20,000 ratings",
    ),
}
# A limit on address space would count each thread's reserve, so the process watches its own memory.
CAPPED = """
import os, sys, threading, time, psutil
from recsys.data.dataset import load_dataset
def watch():
    while psutil.Process().memory_info().rss < 2**30:
        time.sleep(0.005)
    os._exit(9)
threading.Thread(target=watch, daemon=True).start()
for path in sys.argv[1:]:
    try:
        print(load_dataset(path, items=path).summary().splitlines()[0])
    except ValueError as error:
        print(error)
"""


def test_files_that_would_swell_are_read_or_refused_within_a_gigabyte(write):
    paths = [write(make(), name) for name, (make, _) in SWELLING.items()]
    run = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=True)
    for said, (_, expected) in zip(run.stdout.splitlines(), SWELLING.values(), strict=True):
        assert expected in said


def test_arrows_threads_get_no_python_memory_which_would_abort_the_exit(write):
    data = text().encode()
    references = sys.getrefcount(data)
    buffer = for_arrow(data, write(data))
    assert sys.getrefcount(data) == references
    assert buffer.to_pybytes() == data
