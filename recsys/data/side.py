"""What is known of items or users besides their ratings."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.data.ids import Vocabulary


@dataclass(frozen=True, eq=False)
class SideTable:
    """Row `n` of each field belongs to row `n` of `ids`."""

    ids: Vocabulary
    titles: pa.Array | None
    tags: pa.Array | None
    features: NDArray[np.float32]
    feature_names: list[str]

    def __len__(self) -> int:
        return len(self.ids)
