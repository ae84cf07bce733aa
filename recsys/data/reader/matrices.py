"""Two sparse forms of a rating matrix, rewritten as plain rows. Each row keeps its line number."""

import re

from recsys.data.reader.files import Bytes
from recsys.errors import RecsysError


def as_rows(data: Bytes, origin: str) -> Bytes:
    """Any other text comes back as it is."""
    if data[:14].lower() == b"%%matrixmarket":
        return _from_matrix_market(bytes(data), origin)
    if first := re.match(rb"\d+:\r?\n(\d+[^\n]*)", data):
        return _from_netflix(bytes(data).replace(b"\r", b""), first[1])
    return data


def _from_matrix_market(data: bytes, origin: str) -> bytes:
    """A banner, comments, the sizes, then `row column value`. Rows are users, and a pattern has no values."""
    top = re.match(
        rb"(?i)%%\w+ +matrix +coordinate +(real|integer|pattern) +general\s+(?:%.*\s+)*\d+\s+\d+\s+(\d+)",
        data,
    )
    if top is None:
        raise RecsysError(f"{origin} must be a general coordinate matrix of real, integer or pattern entries")
    body = data[top.end() :].replace(b"\t", b" ")
    if (found := sum(1 for _ in re.finditer(rb"\S.*", body))) != int(top[2]):
        raise RecsysError(f"{origin} promises {int(top[2]):,} entries, but has {found:,}")
    header = b"user item" if top[1].lower() == b"pattern" else b"user item rating"
    return header + b"\n" * top[0].count(b"\n") + body


def _from_netflix(data: bytes, first_row: bytes) -> bytes:
    """A line `item:`, then its lines of `user,rating,date`. Files of questions lack the rating, or both."""
    header = {0: b"item,user", 1: b"item,user,date"}.get(first_row.count(b","), b"item,user,rating,date")
    if re.fullmatch(rb"\d+,[\d.]{1,4}\s*", first_row):
        header = b"item,user,rating"
    _, *pieces = re.split(rb"\n(\d+):(?=\n|$)", b"\n" + data)
    blocks = []
    for item, lines in zip(pieces[::2], pieces[1::2], strict=True):
        rows = lines.rstrip()
        blocks.append(rows.replace(b"\n", b"\n%b," % item) + lines[len(rows) :])
    return header + b"\n".join(blocks)
