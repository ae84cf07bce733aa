"""Items by the words of their titles and descriptions, weighted by TF-IDF."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from recsys.compute.compiled import Array, compiled
from recsys.compute.threads import scratch
from recsys.lists.queries import Queries
from recsys.lists.retrievers.base import END, Features, Retrieved, rows_of

MOST_WORDS = 32  # of an item: those that say most
POSTINGS = 40  # the items that a word leads to: the most popular that have it
SOURCES = 8  # the latest events whose words are looked up
SLOTS_PER_WORD, SLOTS_RANGE = 8, (2**14, 2**21)  # words are hashed, so one that comes later needs no entry
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{2,}")


@dataclass(frozen=True)
class Words:
    words: Array  # [items + 1, width]: each item's hashed words, the weightiest first
    weights: Array  # [items + 1, width]: of length 1, and padded with 0
    rarity: Array  # [slots]: the inverse document frequency
    posting_starts: Array  # [slots + 1]
    postings: Array  # the items of each word
    posting_weights: Array

    @classmethod
    def fit(cls, texts: pa.Array, by_popularity: Array) -> "Words | None":
        """None if no two items share a word."""
        items, hashes = _hashed_words(texts)
        slots = int(np.clip(SLOTS_PER_WORD * len(np.unique(hashes)), *SLOTS_RANGE))
        items, words, repeats = _counted(items, hashes, slots)
        counts = np.bincount(words, minlength=slots)
        rarity = np.log(len(texts) / counts.clip(min=1)).astype(np.float32)
        shared = (counts[words] > 1) & (rarity[words] > 0)
        if not shared.any():
            return None
        width = min(int(np.quantile(np.bincount(items[shared]), 0.98)) + 1, MOST_WORDS)
        table, weights = _table(
            items[shared], words[shared], (repeats * rarity[words])[shared], len(texts) + 1, width
        )
        ranks, places = np.nonzero(weights[by_popularity])
        items, words = by_popularity[ranks], table[by_popularity[ranks], places]
        order = words.argsort(kind="stable")
        order = order[_places(words[order]) < POSTINGS]
        starts = words[order].searchsorted(np.arange(slots + 1)).astype(np.int32)
        return cls(
            table, weights, rarity, starts, items[order].astype(np.int32), weights[items, places][order]
        )

    def with_items(self, items: Array, texts: pa.Array) -> "Words":
        """With these texts for these items, which may be new. No word leads to them until training."""
        rows, words, repeats = _counted(*_hashed_words(texts), len(self.rarity))
        shared = self.posting_starts[words + 1] > self.posting_starts[words]  # as in `fit`
        values = (repeats * self.rarity[words])[shared]
        changed = _table(rows[shared], words[shared], values, len(items), self.words.shape[1])
        more = (0, max(items.max() + 2 - len(self.words), 0)), (0, 0)
        table, weights = np.pad(self.words, more), np.pad(self.weights, more)
        table[items], weights[items] = changed
        return replace(self, words=table, weights=weights)

    def retrieve(self, queries: Queries) -> Retrieved:
        shape = (
            len(queries),
            min(SOURCES, int(queries.lengths.max())) * self.words.shape[1] * POSTINGS + 1,
        )
        items, scores = np.empty(shape, np.int32), np.zeros(shape, np.float32)
        weights, postings = queries.mix("recent", "visit") @ queries.weights, self.postings
        _search(
            queries.starts, queries.items, weights, self.words, self.weights,
            self.posting_starts, postings, self.posting_weights, scratch(len(self.words)), items, scores,
        )  # fmt: skip
        return Retrieved.as_it_is(
            items, scores, queries.mix("whole", "recent", "visit") @ queries.weights, len(queries)
        )

    def features(self, queries: Queries, found: Retrieved, items: Array) -> Features:
        cosines = self._cosines(queries.starts, queries.items, queries.weights, items)
        score = queries.mix("whole", "recent", "visit") @ cosines.reshape(len(cosines), -1)
        return {
            "score": score.reshape(items.shape),
            **dict(zip(queries.names, np.sqrt(cosines), strict=True)),
        }

    def similarities(self, sources: Array, targets: Array) -> Array:
        each, ones = np.arange(len(targets) + 1, dtype=np.int32), np.ones((1, len(targets)), np.float32)
        everyone = np.tile(sources.astype(np.int32), (len(targets), 1))
        found: Array = self._cosines(each, targets.astype(np.int32), ones, everyone)[0].T
        return found

    def projected(self, items: Array, width: int) -> Array:
        """Dense vectors [items, width] with about the same cosines: each word adds to one column."""
        words, dense = rows_of(self.words, items), np.zeros((len(items), width), np.float32)
        signed = rows_of(self.weights, items) * (1 - 2 * (words // width % 2))
        np.add.at(dense, (np.arange(len(items))[:, None], words % width), signed)
        return dense

    def _cosines(self, starts: Array, sources: Array, weights: Array, items: Array) -> Array:
        cosines = np.zeros((len(weights), *items.shape), np.float32)
        _compare(
            starts, sources, weights, self.words, self.weights, items, scratch(len(self.rarity)), cosines
        )
        return cosines


def _hashed_words(texts: pa.Array) -> tuple[Array, Array]:
    """Each word's text and hash. Scripts that have no spaces are cut into overlapping pairs of characters."""

    def pairs(run: re.Match[str]) -> str:
        return "".join(f" {run[0][at : at + 2]} " for at in range(len(run[0]) - 1))

    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
    texts = pa.array([_UNSPACED.sub(pairs, text) for text in texts.to_pylist()], pa.string())
    words = pc.split_pattern_regex(texts, r"[^\pL\pN\pM]+")
    real, encoded = np.asarray(pc.not_equal(words.flatten(), "")), words.flatten().dictionary_encode()
    hashes = hash_array(encoded.dictionary.to_numpy(zero_copy_only=False))[np.asarray(encoded.indices)]
    return np.asarray(pc.list_parent_indices(words))[real], hashes[real]


def _counted(items: Array, hashes: Array, slots: int) -> tuple[Array, Array, Array]:
    """Each item's distinct words, with a term frequency that grows slowly."""
    keys, counts = np.unique(
        items.astype(np.int64) * slots + (hashes % slots).astype(np.int64), return_counts=True
    )
    return keys // slots, keys % slots, 1 + np.log(counts)


def _table(items: Array, words: Array, weights: Array, count: int, width: int) -> tuple[Array, Array]:
    order = np.lexsort((-weights, items))
    places = _places(items[order])
    kept, places = order[places < width], places[places < width]
    table, scaled = np.zeros((count, width), np.int32), np.zeros((count, width), np.float32)
    table[items[kept], places], scaled[items[kept], places] = words[kept], weights[kept]
    return table, scaled / np.linalg.norm(scaled, axis=1, keepdims=True).clip(min=1e-6)


def _places(groups: Array) -> Array:
    """Each entry's place in its group, given the groups in order."""
    places: Array = np.arange(len(groups)) - groups.searchsorted(groups)
    return places


@compiled
def _search(
    starts: Array, sources: Array, weights: Array, words: Array, word_weights: Array,
    posting_starts: Array, postings: Array, posting_weights: Array, places: Array,
    items: Array, scores: Array,
) -> None:  # fmt: skip
    for query in range(len(items)):
        count, first = 0, starts[query]
        for event in first + np.flatnonzero(weights[first : starts[query + 1]])[-SOURCES:]:
            row = min(sources[event], len(words) - 1)
            for column, word in enumerate(words[row]):
                weight = weights[event] * word_weights[row, column]
                for posting in range(posting_starts[word], posting_starts[word + 1] * (weight > 0)):
                    item = postings[posting]
                    if places[item] == 0:
                        items[query, count] = item
                        count += 1
                        places[item] = count
                    scores[query, places[item] - 1] += weight * posting_weights[posting]
        for item in items[query, :count]:
            places[item] = 0
        items[query, count] = END


@compiled
def _compare(
    starts: Array, sources: Array, weights: Array, words: Array, word_weights: Array,
    items: Array, places: Array, cosines: Array,
) -> None:  # fmt: skip
    """Adds up each history's words into a profile, and multiplies that with each candidate's."""
    for query in range(len(items)):
        count, most = 0, (starts[query + 1] - starts[query]) * words.shape[1]
        met, profile = np.empty(most, np.int32), np.zeros((most, len(weights)), np.float32)
        for event in range(starts[query], starts[query + 1]):
            row = min(sources[event], len(words) - 1)
            for column, word in enumerate(words[row]):
                if word_weights[row, column] == 0:
                    break
                if places[word] == 0:
                    met[count] = word
                    count += 1
                    places[word] = count
                for way in range(len(weights)):
                    profile[places[word] - 1, way] += weights[way, event] * word_weights[row, column]
        for place, item in enumerate(items[query]):
            row = min(item, len(words) - 1)
            for column, word in enumerate(words[row]):
                for way in range(len(weights) * (places[word] > 0)):
                    cosines[way, query, place] += profile[places[word] - 1, way] * word_weights[row, column]
        for word in met[:count]:
            places[word] = 0
