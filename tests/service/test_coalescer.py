import asyncio
import threading
from functools import partial

import pytest
from recsys_service.coalescer import MOST_TURNS, Coalescer


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


def ask_together(*groups):
    calls = []

    def invert_all(_, numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def ask():
        ask = partial(Coalescer(invert_all).ask, None)
        return [await asyncio.gather(*map(ask, one), return_exceptions=True) for one in groups]

    return asyncio.run(ask()), calls


def test_one_turn_shares_one_call():
    assert ask_together([1, 2], [4]) == ([[1, 0.5], [0.25]], [[1, 2], [4]])


def test_a_bad_question_fails_alone():
    [(before, bad, after)], _ = ask_together([1, 0, 2])
    assert (before, type(bad), after) == (1, ZeroDivisionError, 0.5)


def test_the_others_are_answered_within_three_turns_when_one_is_cancelled():
    async def ask():
        coalescer = Coalescer(lambda _, questions: questions)
        cancelled, kept = coalescer.ask(None, "a"), coalescer.ask(None, "b")
        cancelled.cancel()
        await turns(3)
        return kept.result()

    assert asyncio.run(ask()) == "b"


@pytest.mark.parametrize(("count", "passes"), [(5, 1), (3 * MOST_TURNS, 3)])
def test_a_steady_stream_shares_passes_but_holds_none_up_for_long(count, passes):
    calls = []

    async def ask():
        coalescer, replies = Coalescer(lambda _, questions: calls.append(questions) or questions), []
        for question in range(count):
            replies.append(coalescer.ask(None, question))
            await turns(1)
        return await asyncio.gather(*replies)

    assert (asyncio.run(ask()), len(calls)) == (list(range(count)), passes)


def test_only_questions_about_one_subject_share_a_call():
    calls = []

    async def ask():
        coalescer = Coalescer(lambda subject, some: calls.append(some) or [subject + each for each in some])
        return await asyncio.gather(*map(coalescer.ask, "xyx", "abc"))

    assert (asyncio.run(ask()), calls) == (["xa", "yb", "xc"], [["a", "c"], ["b"]])


def test_the_loop_answers_others_while_a_question_is_aside():
    release = threading.Event()

    def answer(subject, questions):
        assert subject == "quick" or release.wait(10)
        return questions

    async def ask():
        coalescer = Coalescer(answer)
        slow = asyncio.create_task(coalescer.ask_aside("slow", "a"))
        await turns(1)
        quick = await coalescer.ask("quick", "b")
        release.set()
        return quick, await slow

    assert asyncio.run(ask()) == ("b", "a")
