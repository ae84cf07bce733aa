"""A fitted model as tensors."""

from dataclasses import dataclass

from torch import Tensor

from recsys.model.histories import Histories
from recsys.model.rater import Rater


@dataclass(frozen=True)
class Fitted:
    """`histories` holds every event but the test rows. The counts are of the events that were fitted.

    A model that was trained without ratings has no `rater`.
    """

    histories: Histories
    user_counts: Tensor
    item_counts: Tensor
    rater: Rater | None
