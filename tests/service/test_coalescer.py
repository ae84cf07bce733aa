import asyncio

from recsys_service.coalescer import Coalescer


def ask_together(*turns):
    calls = []

    def invert_all(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def ask():
        coalescer = Coalescer(invert_all)
        return [await asyncio.gather(*map(coalescer.ask, turn), return_exceptions=True) for turn in turns]

    return asyncio.run(ask()), calls


def test_one_turn_shares_one_call():
    assert ask_together([1, 2], [4]) == ([[1, 0.5], [0.25]], [[1, 2], [4]])


def test_a_bad_question_fails_alone():
    [(before, bad, after)], _ = ask_together([1, 0, 2])
    assert (before, type(bad), after) == (1, ZeroDivisionError, 0.5)


def test_the_others_are_answered_on_the_next_turn_when_one_is_cancelled():
    async def ask():
        coalescer = Coalescer(list)
        cancelled, kept = coalescer.ask("a"), coalescer.ask("b")
        cancelled.cancel()
        await asyncio.sleep(0)
        return kept.result()

    assert asyncio.run(ask()) == "b"
