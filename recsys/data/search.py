"""Finds items by name as people type it: in any case, with other punctuation, or with a typo.

Each name is kept as a key: plain words between spaces, with a bar around each title that the name holds.
"Postman, The (Il Postino) (1994)" becomes "| the postman | il postino | 1994 ". A query is a few regular
expressions, which Arrow runs over the keys.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

# How well a name matches one word of the query. A name's cost is the sum, and the lowest comes first.
WHOLE_WORD, WORD_START, LEFT_OUT, TYPO, INSIDE_WORD = range(5)
# A name may lack these, if the query has other words.
SMALL_WORDS = frozenset({"the", "a", "an", "and", "of"})
# A shorter word is neither corrected nor looked for inside others: "2" is not in "1972".
SHORT_WORD = 3
LONG_WORD = 8  # may have two typos
MOST_CORRECTIONS = 50
MOST_WORDS = 12  # of a query; each takes a pass over the vocabulary
LONGEST_JOINED_TITLE = 14

_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii"
_SPELT = "one two three four five six seven eight nine ten eleven twelve thirteen"
_NUMBERS = [(str(n), *words) for n, words in enumerate(zip(_ROMAN.split(), _SPELT.split(), strict=True), 1)]
_SAME_NUMBER = {spelling: number for number in _NUMBERS for spelling in number}

# Unicode does not take these apart into a letter and an accent.
_PLAIN_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"})
_ARTICLES = "the|an?|les?|la|l|el|los|las|il|der|die|das"
_STEPS_TO_A_KEY = [
    (r"[\p{Mn}'`\x{2018}\x{2019}\x{02bc}]", ""),  # accents and apostrophes
    (r"&", " and "),
    (rf"([^()]*), ({_ARTICLES}) *($|\(|\))", r"\2 \1\3"),  # "matrix, the"
    (r"[^\pL\pN\pM()]+", " "),
    (r"[ ()]*[()][ ()]*", " | "),
    (r"^[ |]*(.*?)[ |]*$", r"| \1 |"),
    (r"(. \| \d{4} )\|$", r"\1"),  # a year is not a title
]


class TitleSearch:
    def __init__(self, names: Sequence[str]) -> None:
        self._table = _table(names)
        self._vocabulary = _vocabulary(self._table["key"])

    def renamed(self, names: Sequence[str]) -> "TitleSearch":
        """A search over these names. Only those that this one lacks are parsed."""
        wanted = pa.array(names, pa.string())
        other = TitleSearch(wanted.filter(pc.invert(pc.is_in(wanted, self._table["name"]))).to_pylist())
        both = pa.concat_tables([self._table, other._table])
        other._table = both.take(pc.index_in(wanted, both["name"]))
        other._vocabulary = self._vocabulary + other._vocabulary
        return other

    def find(self, query: str, popularity: NDArray[Any]) -> NDArray[np.int64]:
        """The rows that match, best first: whole titles, then whole words, then parts of words.

        Among equal matches the most popular comes first. A blank query matches every row.
        """
        table, query = self._table[: len(popularity)], query.strip()
        words = _table([query])["key"][0].as_py().replace("|", " ").split()[:MOST_WORDS]
        if not words:
            rows = np.flatnonzero(pc.match_substring(table["name"], query))
            return rows[np.argsort(-popularity[rows], kind="stable")]

        corrections: dict[str, list[str]] = {word: [] for word in words}
        rows, costs = _match(table["key"], corrections)
        if not (costs <= WORD_START * len(corrections)).any():
            corrections = {word: self._corrections(word) for word in corrections}
            rows, costs = _match(table["key"], corrections)

        found = table.take(rows)
        title = "[ |]*".join(_any_spelling(word, corrections[word]) for word in words)
        is_title = _has(found["key"], rf"\| (the |an? )?{title} \||^\| (the |an? )?{title} $")
        # Ids such as "A-1" and "a1" have the same key.
        is_name = np.asarray(pc.equal(found["name"], query))
        return rows[np.lexsort((-popularity[rows], costs, ~is_title, ~is_name))]

    def _corrections(self, word: str) -> list[str]:
        """The names' words that are a typo or two away. A number with another digit is another number."""
        if len(word) < SHORT_WORD or word.isdigit():
            return []
        typos = 1 if len(word) < LONG_WORD else 2
        close = process.extract(
            word, self._vocabulary, scorer=OSA.distance, score_cutoff=typos, limit=MOST_CORRECTIONS
        )
        one_typo = [correction for correction, distance, _ in close if distance <= 1]
        return one_typo or [correction for correction, _, _ in close]


def _match(
    keys: pa.ChunkedArray, corrections: Mapping[str, list[str]]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows whose key has every word or one of its corrections, and the cost of each."""
    rows = np.arange(len(keys))
    needed = set(corrections) - SMALL_WORDS or set(corrections)
    for word in sorted(needed, key=len, reverse=True):  # a long word leaves few keys for the rest
        pattern = f" {_spaced(word)}| {_any_spelling(word, corrections[word])} "
        if len(word) >= SHORT_WORD or not word.isascii():  # some scripts put no spaces between words
            pattern += f"|{word}"
        kept = _has(keys, pattern)
        rows, keys = rows[kept], keys.filter(kept)

    costs = np.zeros(len(rows), np.int64)
    for word, corrected in corrections.items():
        ways = {WHOLE_WORD: f" {_any_spelling(word, [])} ", WORD_START: f" {_spaced(word)}"}
        if corrected:
            ways[TYPO] = f" {_any_spelling(word, corrected)} "
        otherwise = INSIDE_WORD if word in needed else LEFT_OUT
        costs += np.select([_has(keys, pattern) for pattern in ways.values()], list(ways), otherwise)
    return rows, costs


def _spaced(word: str) -> str:
    """A pattern by which "spiderman" matches "spider man". Words hold nothing that needs escaping."""
    return " ?".join(word)


def _any_spelling(word: str, corrections: list[str]) -> str:
    spellings = [*_SAME_NUMBER.get(word, [word]), *corrections]
    return f"(?:{'|'.join(map(_spaced, spellings))})"


def _has(keys: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(keys, pattern), bool)


def _table(names: Sequence[str]) -> pa.Table:
    plain = [unicodedata.normalize("NFKD", name).casefold().translate(_PLAIN_LETTERS) for name in names]
    keys = pa.array(plain, pa.string())
    for pattern, replacement in _STEPS_TO_A_KEY:
        keys = pc.replace_substring_regex(keys, pattern, replacement)
    return pa.table({"name": pa.array(names, pa.string()), "key": keys})


def _vocabulary(keys: pa.ChunkedArray) -> list[str]:
    """What a mistyped word may have meant: any word, or a short title without its spaces."""
    words = pc.list_flatten(pc.split_pattern(keys, " "))
    titles = pc.list_flatten(pc.split_pattern(pc.replace_substring(keys, " ", ""), "|"))
    titles = titles.filter(pc.less_equal(pc.utf8_length(titles), LONGEST_JOINED_TITLE))
    return list(pa.chunked_array(words.chunks + titles.chunks, pa.string()).unique().to_pylist())
