"""Seeded ratings with a planted answer, of any size."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.data.side.columns import Column
from recsys.data.side.features import Encoder, Labels
from recsys.data.side.schema import TITLE
from recsys.data.side.table import SideTable
from recsys.data.summary import Dataset
from recsys.errors import RecsysError

GENRES = ("Action", "Comedy", "Documentary", "Drama", "Horror", "Romance", "Sci-Fi", "Western")
_OWN_GENRE_SHARE = 0.4  # of a user's draws, which go to the genre of their taste group
_PERSONAL_FACTORS = 4
_SETTINGS = dict.fromkeys(("ratings", "users", "items", "seed", "groups"), int) | {
    "noise": float,
    "mood": float,
}
_MOOD_PERIOD = 365 * 86_400
_BLOCK = 1 << 20
_LARGEST = 200_000_000
_START, _SPAN = 1_577_836_800, 5 * 365 * 86_400  # five years from 2020


def synthetic(
    ratings: int = 20_000,
    users: int | None = None,
    items: int | None = None,
    seed: int = 0,
    *,
    groups: int = 6,
    noise: float = 0.5,
    mood: float = 0.0,
) -> Dataset:
    """Exactly `ratings` distinct pairs, rated 1 to 5 stars. Ids count from 1.

    Each user is in one of `groups` taste groups, and each item has one of as many genres. A group rates its
    own genre more often and more highly. `noise` is the deviation, in stars, that no model can explain.
    `mood` is how far, in stars, each user swings up and down in the course of a year.
    """
    users = max(1, round(3 * math.sqrt(max(ratings, 0)))) if users is None else users
    items = max(1, round(2 * math.sqrt(max(ratings, 0)))) if items is None else items
    if not all(1 <= size <= _LARGEST for size in (ratings, users, items)):
        raise RecsysError(f"synthetic data needs between 1 and {_LARGEST:,} ratings, users and items")
    if ratings > users * items:
        raise RecsysError(f"{users:,} users and {items:,} items cannot give {ratings:,} distinct ratings")
    if not (1 <= groups <= len(GENRES) and 0 <= noise < math.inf and 0 <= mood < math.inf and seed >= 0):
        raise RecsysError(
            f"synthetic data needs 1 to {len(GENRES)} groups, and noise, mood and seed of 0 or more"
        )

    random = np.random.default_rng(seed)
    user_rows, item_rows = _pairs(ratings, users, items, groups, random)
    values = _stars(user_rows, item_rows, users, items, groups, noise, random)
    joined = random.integers(_START, _START + _SPAN, users)[user_rows]
    times = random.integers(joined, _START + _SPAN).astype(np.float64)
    if mood:
        swing = mood * np.sin(2 * np.pi * (times / _MOOD_PERIOD + random.random(users)[user_rows]))
        values = (values + swing + random.uniform(-0.5, 0.5, ratings)).round().clip(1, 5).astype(np.float32)
    catalogue = _catalogue(items, groups)
    rated = Events(_numbered(users), catalogue.ids, user_rows, item_rows, values, times)
    return Dataset(rated.compact(), items=catalogue, name="synthetic")


def from_name(name: str) -> Dataset:
    """Reads `synthetic`, or a spelling such as `synthetic:ratings=1000000,users=6000,seed=1`."""
    settings: dict[str, Any] = {}
    for setting in filter(None, name.partition(":")[2].split(",")):
        key, _, value = (part.strip() for part in setting.partition("="))
        try:
            settings[key] = _SETTINGS[key](value)
        except (KeyError, ValueError):
            raise RecsysError(
                f"cannot read {setting!r} in {name!r}; give numbers for any of {', '.join(_SETTINGS)}, "
                "as in synthetic:ratings=100000,seed=1"
            ) from None
    return replace(synthetic(**settings), name=name)


def planted_groups(vocabulary: Vocabulary, groups: int = 6) -> NDArray[np.int64]:
    """The taste group of each synthetic user, or the genre of each synthetic item, by row."""
    numbers: NDArray[np.int64] = vocabulary.ids.cast(pa.int64()).to_numpy()
    return (numbers - 1) % groups


def _pairs(
    count: int, users: int, items: int, groups: int, random: np.random.Generator
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Distinct pairs in random order. A pair is held as the key `user * items + item`."""
    activity = random.lognormal(0, 1, users)
    popularity = random.lognormal(0, 1.4, items)
    genres = [np.arange(group, items, groups) for group in range(groups)]
    # Where the count allows, every user and every item occurs.
    cover = np.arange(max(users, items) if count >= 2 * max(users, items) else 0)
    keys = np.sort(
        random.permutation(users)[cover % users] * items + random.permutation(items)[cover % items]
    )
    while (missing := count - len(keys)) > 0:
        user_rows = _sample(activity, missing, random)
        item_rows = random.permutation(_sample(popularity, missing, random))
        loyal = random.random(missing, np.float32) < _OWN_GENRE_SHARE
        for group, genre in enumerate(genres[:items]):
            at = np.flatnonzero(loyal & (user_rows % groups == group))
            item_rows[at] = genre[random.permutation(_sample(popularity[genre], len(at), random))]
        keys = np.concatenate([keys, np.sort(user_rows.astype(np.int64) * items + item_rows)])
        keys.sort(kind="stable")  # merges the two sorted runs
        keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
        # Popular pairs fill up, so later rounds draw more evenly.
        activity, popularity = activity**0.8, popularity**0.8
        if count - len(keys) > 0.6 * missing and users * items <= 4 * count:
            free = np.setdiff1d(np.arange(users * items), keys, assume_unique=True)
            keys = np.concatenate([keys, random.choice(free, count - len(keys), replace=False)])
    random.shuffle(keys)
    return (keys // items).astype(np.int32), (keys % items).astype(np.int32)


def _sample(weights: NDArray[np.float64], count: int, random: np.random.Generator) -> NDArray[np.int32]:
    """`count` weighted draws with replacement, in ascending order."""
    return np.repeat(
        np.arange(len(weights), dtype=np.int32), random.multinomial(count, weights / weights.sum())
    )


def _stars(
    user_rows: NDArray[np.int32],
    item_rows: NDArray[np.int32],
    users: int,
    items: int,
    groups: int,
    noise: float,
    random: np.random.Generator,
) -> NDArray[np.float32]:
    """Biases, plus the group's liking for the genre, plus a personal taste, plus noise."""
    liking = random.normal(0, 0.4, (groups, groups))
    np.fill_diagonal(liking, 0.9)
    user_bias, item_bias = random.normal(0, 0.35, users), random.normal(0, 0.4, items)
    user_factors = random.normal(0, 0.42, (users, _PERSONAL_FACTORS))
    item_factors = random.normal(0, 0.42, (items, _PERSONAL_FACTORS))
    values = np.empty(len(user_rows), np.float32)
    for start in range(0, len(values), _BLOCK):
        user, item = user_rows[start : start + _BLOCK], item_rows[start : start + _BLOCK]
        score = random.normal(3.1, noise, len(user)) + user_bias[user] + item_bias[item]
        score += liking[user % groups, item % groups]
        score += np.einsum("nf,nf->n", user_factors.take(user, axis=0), item_factors.take(item, axis=0))
        values[start : start + _BLOCK] = score.round().clip(1, 5)
    return values


def _numbered(count: int) -> Vocabulary:
    return Vocabulary(pa.array(np.arange(1, count + 1)))


def _catalogue(items: int, groups: int) -> SideTable:
    ids = _numbered(items)
    genre_rows = planted_groups(ids, groups)
    genres = pa.array(GENRES).take(genre_rows)
    labels = Labels(source="genres", labels=[genre.lower() for genre in GENRES[:groups]])
    encoder = Encoder(groups=[labels], tags_column="genres")
    titles = pc.binary_join_element_wise(genres, "film", ids.ids, " ")
    tags = pa.ListArray.from_arrays(np.arange(items + 1, dtype=np.int32), genres)
    columns = {"title": Column.of(TITLE, titles), "genres": Column.of(encoder.fields["genres"], tags)}
    features = np.eye(groups, dtype=np.float32)[genre_rows]
    return SideTable(ids, encoder, columns, features, vectors=features[:, :0])
