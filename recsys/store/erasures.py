"""Who was erased and when, recorded without their ids."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recsys.data.ids import Ids, Vocabulary, canonical_ids


def digests(key: str, ids: Iterable[str]) -> NDArray[np.int64]:
    """A 64-bit digest of each canonical id. Each store has its own key, so no other's digests match."""
    keyed, joined = blake2b(key=key.encode(), digest_size=8), bytearray()
    for id in ids:
        digest = keyed.copy()
        digest.update(id.encode())
        joined += digest.digest()
    return np.frombuffer(joined, "<i8")


@dataclass(frozen=True)
class Erasures:
    """As a field of a pydantic model, it is saved to JSON and read back."""

    key: str = field(default="", repr=False)
    by_digest: dict[int, float] = field(default_factory=dict)
    """When each user was last erased, in Unix seconds."""

    def __len__(self) -> int:
        return len(self.by_digest)

    def missing_from(self, other: "Erasures") -> dict[int, float]:
        """Those that `other` lacks, or has with an earlier time. Another store's are never missing."""
        ours = self.by_digest if self.key == other.key else {}
        return {digest: time for digest, time in ours.items() if time > other.by_digest.get(digest, -np.inf)}

    def times(self, user_ids: Ids) -> NDArray[np.float64]:
        """When each of these users was last erased, or NaN if never."""
        if not self.by_digest:
            return np.full(len(user_ids), np.nan)
        wanted = digests(self.key, canonical_ids(user_ids).to_pylist())
        return np.asarray(pd.Series(self.by_digest).reindex(wanted), np.float64)


class Roster:
    """Finds the ids behind digests. They are digested beforehand, since a million take about a second."""

    def __init__(self, key: str, vocabularies: Iterable[Vocabulary]) -> None:
        self._key = key
        self._known = [(known, digests(key, known.ids.to_pylist())) for known in vocabularies]
        self._added: dict[int, str] = {}

    def add(self, *vocabularies: Vocabulary) -> None:
        ids = [id for vocabulary in vocabularies for id in vocabulary.ids.to_pylist()]
        self._added.update(zip(digests(self._key, ids).tolist(), ids, strict=True))

    def ids(self, wanted: Iterable[int]) -> dict[int, str]:
        """The id behind each digest, if it is known."""
        wanted = list(wanted)
        found = {digest: self._added[digest] for digest in wanted if digest in self._added}
        for vocabulary, known in self._known if wanted else ():
            rows = np.flatnonzero(np.isin(known, wanted))
            found.update(zip(known[rows].tolist(), vocabulary.labels(rows).to_pylist(), strict=True))
        return found
