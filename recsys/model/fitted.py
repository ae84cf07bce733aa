"""A fitted model as tensors."""

from dataclasses import dataclass

from torch import Tensor

from recsys.model.histories import Histories
from recsys.model.lists.ranker import Lists
from recsys.model.rater import Rater


@dataclass(frozen=True)
class Fitted:
    """`histories` holds every event but the test rows. The counts are of the events that were fitted.

    A model that was trained without ratings has no `rater`. One that was trained without `lists` draws them
    from its histories when it is first asked.
    """

    histories: Histories
    user_counts: Tensor
    item_counts: Tensor
    rater: Rater | None
    lists: Lists | None = None
