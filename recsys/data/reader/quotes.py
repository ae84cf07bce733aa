"""Quotes in delimited text. A parser takes a stray one to open a cell, and silently swallows rows."""

import re

from recsys.data.reader.files import Bytes, holds
from recsys.errors import RecsysError

_NEARBY = 1 << 14  # bytes


def with_plain_quotes(data: Bytes, separator: str, origin: str) -> tuple[Bytes, bool]:
    """The text with its quotes as Arrow expects them, and whether they enclose cells at all."""
    edge = rf"\x{ord(separator):02x}\r\n"
    if separator != " " and f'{separator} "'.encode() in data[:_NEARBY]:  # a quote must start its cell
        data = re.sub(rf'("[^"]*")|([{edge}]) +(?=")'.encode(), rb"\1\2", data)
    if not holds(data, rf'(^|[{edge}])"([^"\r\n]|"")*([\r\n]|$|"[^"{edge}])'):  # each closes where it should
        return data, True
    if holds(data, rf'[^\\]\\"[^"{edge}]') and not holds(data, rf'[^\\"{edge}]""[^"{edge}]'):  # \" for ""
        data = re.sub(rb'\\(["\\])', lambda escaped: escaped[1].replace(b'"', b'""'), data)
    problem = _stray_quote(data, separator, edge)
    if problem and separator != "\t":  # many tab-separated files never quote
        raise RecsysError(f'{origin}, {problem}; enclose the cell in quotes, and write "" for a quote within')
    return data, not problem


def _stray_quote(data: Bytes, separator: str, edge: str) -> str | None:
    def line(position: int) -> int:
        return len(data[: position + 1].splitlines())

    sound = rf'(?:[^"]++|(?<=[^{edge}])"|"(?:[^"\r\n]++|"")*+" *(?![^{edge}]))*+'
    suspect = rf'(?P<cell>"(?:[^"]++|"")*+(?P<closed>" *(?![^{edge}]))?)?'
    honest, swallowing = 0, []
    for found in re.finditer((sound + suspect).encode(), data):
        (start, end), cell = found.span("cell"), found["cell"]
        if found["closed"]:  # a cell of several lines: does each line look like a row?
            before = data[max(0, start - _NEARBY) : start].rpartition(b"\n")[2]
            after = data[end : end + _NEARBY].partition(b"\n")[0]
            counts = [text.count(separator.encode()) for text in (before + cell + after).splitlines()]
            outside = (before + after).count(separator.encode())
            alike = len(set(counts)) == 1 and counts[0] and (counts[0] == outside or len(counts) > 2)
            # A stray quote opens a word, and has no neighbour with line breaks of its own.
            if alike and cell[1:2] != separator.encode() and (before + after).count(b'"') % 2 == 0:
                swallowing.append((start, end - 1))
            else:
                honest += 1
        elif cell and (separator == "\t" or len(cell.splitlines()) > 1):
            return f"line {line(start)}: a quote is not closed"
    if len(swallowing) > honest:
        return "lines {} to {}: two quotes make one cell of several rows".format(*map(line, swallowing[0]))
    return None
