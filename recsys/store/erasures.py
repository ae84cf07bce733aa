"""Who was erased and when, recorded without their ids."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recsys.data.ids import Ids, canonical_ids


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
    key: str = field(default="", repr=False)
    by_digest: dict[int, float] = field(default_factory=dict)
    """When each user was last erased, in Unix seconds."""

    def __len__(self) -> int:
        return len(self.by_digest)

    def times(self, user_ids: Ids) -> NDArray[np.float64]:
        """When each of these users was last erased, or NaN if never."""
        if not self.by_digest:
            return np.full(len(user_ids), np.nan)
        wanted = digests(self.key, canonical_ids(user_ids).to_pylist())
        return pd.Series(self.by_digest).reindex(wanted).to_numpy(np.float64)
