import asyncio
import threading

import pytest
from recsys_service.coalescer import MOST_TURNS, Coalescer
from recsys_service.threads import Lane


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


def ask_together(*groups):
    calls = []

    def invert_all(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def ask():
        coalescer = Coalescer(invert_all)
        return [await asyncio.gather(*map(coalescer.ask, one), return_exceptions=True) for one in groups]

    return asyncio.run(ask()), calls


def test_one_turn_shares_one_call():
    assert ask_together([1, 2], [4]) == ([[1, 0.5], [0.25]], [[1, 2], [4]])


def test_a_bad_question_fails_alone():
    [(before, bad, after)], _ = ask_together([1, 0, 2])
    assert (before, type(bad), after) == (1, ZeroDivisionError, 0.5)


def test_the_others_are_answered_within_three_turns_when_one_is_cancelled():
    async def ask():
        coalescer = Coalescer(list)
        cancelled, kept = coalescer.ask("a"), coalescer.ask("b")
        cancelled.cancel()
        await turns(3)
        return kept.result()

    assert asyncio.run(ask()) == "b"


@pytest.mark.parametrize(("count", "passes"), [(5, 1), (3 * MOST_TURNS, 3)])
def test_a_steady_stream_shares_passes_but_holds_none_up_for_long(count, passes):
    calls = []

    async def ask():
        coalescer, replies = Coalescer(lambda questions: calls.append(questions) or questions), []
        for question in range(count):
            replies.append(coalescer.ask(question))
            await turns(1)
        return await asyncio.gather(*replies)

    assert (asyncio.run(ask()), len(calls)) == (list(range(count)), passes)


def test_on_a_lane_the_loop_goes_on_and_what_arrives_meanwhile_shares_the_next_call():
    calls, release = [], threading.Event()

    def slowly(questions):
        assert release.wait(10)
        calls.append(questions)
        return questions

    async def ask():
        coalescer, replies = Coalescer(slowly, Lane("test")), []
        for question in "abc":
            replies.append(coalescer.ask(question))
            await turns(3)
        release.set()
        return await asyncio.gather(*replies)

    assert (asyncio.run(ask()), calls) == (["a", "b", "c"], [["a"], ["b", "c"]])
