"""Links between items, drawn from who had what and in which order. None grows with the items squared."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model.compiled import Array
from recsys.model.histories import Histories
from recsys.model.lists.neighbours import Neighbours
from recsys.model.lists.trends import Liking
from recsys.model.rows import Rows, row_starts

MOST_EVENTS = 4_000_000  # beyond this, links are drawn from the users who were active last
DISLIKED_STRENGTH = 0.4  # to have had an item at all says something about its audience

SPARE_RANK, POWER_STEPS = 16, 4
USER_POWER, ITEM_POWER = 0.35, 0.3
SOURCE_POWER = 0.1  # a popular item has surer neighbours
LENGTH_POWER = 0.7

RIDGE_PENALTY, RIDGE_PENALTY_PER_EVENT = 60.0, 1.5
RIDGE_SCALE = 1000  # into the range of half precision, which halves the time to sum its rows
RIDGE_USERS, USERS_PER_PASS = 65_536, 2_048


class Width(NamedTuple):
    rank: int
    halved_at: int  # the singular direction that keeps half of its weight


SEQUELS, AUDIENCES, FINE_AUDIENCES = Width(32, 15), Width(64, 15), Width(128, 30)
HEAD, LONG_HEAD = 2000, 3000  # the regression's items; its time grows with their cube
FINE_UP_TO = 50_000  # items. Without times, who had what is all there is, so the larger sizes pay.


@dataclass(frozen=True)
class Links:
    """Each table has a last, blank row, which stands for every item that is new since training."""

    directions: Tensor  # [items + 1, rank]: close together for items that share an audience
    neighbours: Neighbours
    head: Tensor  # [head]: the most popular items
    head_rows: Tensor  # int32 [items + 1]: each item's place among them, or one past the last
    ridge: Tensor  # float16 [head + 1, head]: what each of them adds to a regression of each other one
    casual_counts: Tensor  # [items + 1]: the log of a popularity in which each user has one vote in all
    sequels: Tensor  # [items + 1, rank]: close together for items that are had at about the same time
    stages: Tensor  # [items + 1]: the mean log of an item's place in the histories, less that of all items

    @classmethod
    def of(cls, histories: Histories, items: int, liking: Liking, usable: Tensor | None = None) -> "Links":
        """From the events under the mask `usable`, or from all."""
        ordered = bool(histories.times.isfinite().any())
        fine = not ordered and items <= FINE_UP_TO
        histories = _affordable(histories, usable)
        counts = histories.items.bincount(minlength=items + 1)
        degrees = liking.degrees(histories.ratings).clamp_(min=0)
        by_user = Rows(
            histories.starts, histories.items, DISLIKED_STRENGTH + (1 - DISLIKED_STRENGTH) * degrees
        )
        head = counts[:items].topk(min(LONG_HEAD if fine else HEAD, items)).indices
        head_rows = torch.full((items + 1,), len(head), dtype=torch.int32)
        head_rows[head] = torch.arange(len(head), dtype=torch.int32)
        ridge = _ridge(Rows(by_user.starts, head_rows[by_user.columns], by_user.values), len(head))
        votes = histories.items.bincount(
            (1 / histories.lengths).repeat_interleave(histories.lengths), items + 1
        )
        neighbours = Neighbours.of(histories, counts)
        return cls(
            _audiences(by_user, items + 1, FINE_AUDIENCES if fine else AUDIENCES),
            neighbours,
            head,
            head_rows,
            ridge,
            (10 * votes.float()).log1p(),
            _sequels(neighbours, counts) if ordered else torch.zeros(items + 1, 0),
            _stages(histories, counts),
        )

    def places_in_head(self, items: Array) -> Array:
        return self.head_rows.numpy().take(items, mode="clip")


def rows_in(table: Tensor, items: Tensor) -> Tensor:
    """Items that are newer than a table share its last, blank row."""
    return items.clamp(max=table.shape[0] - 1)


def _affordable(histories: Histories, usable: Tensor | None) -> Histories:
    if len(histories.items) > MOST_EVENTS:
        last_times = histories.times[histories.starts[1:] - 1].nan_to_num(-torch.inf)
        users = torch.randperm(len(histories), generator=torch.Generator().manual_seed(0))
        users = users[last_times[users].argsort(descending=True, stable=True)]
        lengths = histories.lengths[users]
        chosen = torch.zeros(len(histories), dtype=torch.bool)
        chosen[users] = lengths.cumsum(0) - lengths < MOST_EVENTS
        chosen = chosen.repeat_interleave(histories.lengths)
        usable = chosen if usable is None else chosen & usable
    return histories if usable is None else histories.where(usable)


def _transposed(rows: Rows, columns: int) -> Rows:
    order = rows.columns.argsort(stable=True)
    starts = row_starts(rows.columns.bincount(minlength=columns))
    return Rows(starts, rows.row_of_entries()[order], rows.values[order])


def _audiences(by_user: Rows, items: int, width: Width) -> Tensor:
    """The directions of who had what, with busy users and popular items discounted."""
    by_user = by_user.take((by_user.counts[:, 0] > 1).nonzero()[:, 0])  # a single event links nothing
    by_item = _transposed(by_user, items)
    user_weights, item_weights = (by_user.counts + 3) ** -USER_POWER, (by_item.counts + 3) ** -ITEM_POWER
    return _directions(by_user, by_item, user_weights, item_weights, width)


def _sequels(neighbours: Neighbours, counts: Tensor) -> Tensor:
    """The directions of the neighbours' table, which smooth it over the links that it is too short for."""
    starts = torch.arange(len(counts) + 1, dtype=torch.int32) * neighbours.items.shape[1]
    links = Rows(starts, neighbours.items.ravel(), neighbours.near.ravel()).where(neighbours.near.ravel() > 0)
    damped, by_item = counts[:, None] + 8.0, _transposed(links, len(counts))
    return _directions(links, by_item, damped**SOURCE_POWER, damped**-ITEM_POWER, SEQUELS)


def _stages(histories: Histories, counts: Tensor) -> Tensor:
    """Some items are what people start with, and others what they come to later."""
    timed = histories.where(histories.times.isfinite())
    logs = (torch.arange(len(timed.items)) - timed.starts[timed.owners()]).log1p()
    return timed.items.bincount(logs - logs.mean(), len(counts)).float() / (counts + 3)


def _directions(rows: Rows, by_item: Rows, row_weights: Tensor, item_weights: Tensor, width: Width) -> Tensor:
    """The leading singular vectors [items, rank] of a weighted matrix, given by row and by item."""
    rank, halved_at = width
    vectors = torch.randn(len(by_item), rank + SPARE_RANK, generator=torch.Generator().manual_seed(0))
    for _ in range(POWER_STEPS):
        sums = rows.sum(vectors * item_weights, rows.values).mul_(row_weights.square())
        vectors = by_item.sum(sums, by_item.values).mul_(item_weights)
        # The small Gram matrix makes them orthonormal again. Its floor keeps rounding error small.
        gram_values, turn = torch.linalg.eigh((vectors.T @ vectors).double())
        squares = gram_values.clamp(min=1e-6 * float(gram_values[-1]) + 1e-20).sqrt()
        vectors = vectors @ (turn / squares).float()
    squares, vectors = squares.flip(0)[:rank].float(), vectors.flip(1)[:, :rank]
    vectors = vectors * (squares / (squares + squares[halved_at])).sqrt()
    directions: Tensor = vectors / (vectors.norm(dim=1, keepdim=True) + 1e-3) ** LENGTH_POWER
    return directions


def _ridge(by_user: Rows, size: int) -> Tensor:
    """Regresses each of the first `size` columns on all the others (EASE; Steck 2019)."""
    weights = (by_user.counts + 3).rsqrt()
    weights *= by_user.counts.sum() / (weights * by_user.counts).sum().clamp(min=1e-6)
    by_user = by_user.where(by_user.columns < size)
    users = (by_user.counts[:, 0] > 0).nonzero()[:, 0]
    gram = torch.zeros(size, size)
    for some in users[:: len(users) // RIDGE_USERS + 1].split(USERS_PER_PASS):
        part = by_user.take(some)
        dense = torch.zeros(len(part), size).index_put_((part.row_of_entries(), part.columns), part.values)
        by_item = _transposed(part, size)
        gram += by_item.sum(dense.mul_(weights[some]), by_item.values)
    gram.diagonal().mul_(1 + RIDGE_PENALTY_PER_EVENT).add_(RIDGE_PENALTY)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    ridge = (inverse / inverse.diagonal()).fill_diagonal_(0).mul_(-RIDGE_SCALE)
    return F.pad(ridge.half(), (0, 0, 0, 1)).contiguous()
