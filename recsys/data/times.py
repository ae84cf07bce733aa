"""When ratings were given."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.data.options import DateOrder


@dataclass(frozen=True)
class Times:
    values: pa.Array | pa.ChunkedArray
    origin: str = "times"
    date_order: DateOrder | None = None

    def take(self, index: NDArray[np.integer[Any]]) -> "Times":
        return replace(self, values=self.values.take(index))

    def instants(self) -> NDArray[np.int64]:
        return np.asarray(self.values.cast(pa.int64()))
