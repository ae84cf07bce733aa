"""Simulated users, who differ in how often they come and in how readily they click."""

import numpy as np
import pytest

from recsys.significance import RowScores, fits_share, paired, unpaired

DAYS = 30


def looks(seed, users, gain=0.0, share=0.5, rate=0.2):
    """The comparison after each day."""
    random = np.random.default_rng(seed)
    challenged, readiness = random.random(users) < share, random.beta(1, 1 / rate - 1, users)
    owners = np.arange(users).repeat(random.geometric(0.2, users))
    days = random.integers(DAYS, size=len(owners))
    followed = 1.0 * (random.random(len(owners)) < (readiness * (1 + gain * challenged))[owners])
    for day in range(DAYS):
        arms = ((days <= day) & (challenged[owners] == arm) for arm in (True, False))
        scores = [RowScores("rate", owners[arm], followed[arm]) for arm in arms]
        if all(len(arm.values) for arm in scores):
            yield unpaired(*scores)


@pytest.mark.parametrize(("share", "rate"), [(0.5, 0.2), (0.05, 0.02)])
def test_equal_versions_rarely_get_a_winner_though_someone_looks_every_day(share, rate):
    named = [
        any(look.verdict != "tie" for look in looks(seed, 1500, share=share, rate=rate))
        for seed in range(200)
    ]
    assert sum(named) <= 10


@pytest.mark.parametrize(("gain", "verdict"), [(0.1, "better"), (-0.1, "worse")])
def test_a_planted_change_of_a_tenth_is_found(gain, verdict):
    for seed in range(3):
        *_, last = looks(seed, 30_000, gain)
        assert last.verdict == verdict
        assert last.interval[0] < 0.2 * gain < last.interval[1]


def test_the_interval_counts_users_and_not_lists():
    random = np.random.default_rng(0)
    arms = [RowScores("rate", np.arange(500) + first, 1.0 * (random.random(500) < 0.3)) for first in (0, 500)]
    repeated = [RowScores("rate", arm.users.repeat(20), arm.values.repeat(20)) for arm in arms]
    assert unpaired(*repeated).interval == pytest.approx(unpaired(*arms).interval)
    assert np.ptp(unpaired(*arms).interval) > 1.5 * np.ptp(paired(*arms).interval)


def test_a_handful_of_users_can_only_tie():
    lucky, others = (
        RowScores("rate", np.arange(3), np.ones(3)),
        RowScores("rate", np.arange(3, 999), np.zeros(996)),
    )
    assert (unpaired(lucky, others).verdict, unpaired(lucky, others).interval) == ("tie", (-1, 1))


def test_arms_fit_their_share_unless_a_tenth_of_one_is_lost():
    counts = np.random.default_rng(0).binomial(20_000, 0.3, 200)
    assert all(fits_share(count, 20_000, 0.3) for count in counts)
    assert not any(fits_share(0.9 * count, 20_000 - 0.1 * count, 0.3) for count in counts[:20])
