import asyncio
import itertools
import threading
import weakref

import pytest
from PIL import Image

from arena import best_of_stream, best_of_stream_async
from arena.core.errors import InputError, VerdictError
from tests.fakes import FakeJudge, FakeScorer


def maker(values):
    """A function that gives one candidate a call, and the list of those it gave."""
    waiting, made = iter(values), []

    def generate():
        made.append(str(next(waiting)))
        return made[-1]

    return generate, made


def test_the_champion_meets_each_newcomer():
    result = best_of_stream("p", iter("31547"), judge=FakeJudge(bias=9))
    assert (result.best, result.order, result.calls) == ("7", (4, 2, 3, 0, 1), 8)
    assert [(m.a, m.b, m.winner) for m in result.bracket] == [
        (0, 1, 0), (0, 2, 2), (2, 3, 2), (2, 4, 4),
    ]  # fmt: skip
    assert result.settings["stopped"] == "exhausted"


def test_patience_counts_newcomers_in_a_row_and_wastes_none():
    generate, made = maker([3, 1, 5, 4, 2, 9])
    result = best_of_stream("p", generate, judge=FakeJudge(), patience=2)
    assert (result.best, len(made), result.settings["stopped"]) == ("5", 5, "patience")


@pytest.mark.parametrize("budget", range(2, 10))
@pytest.mark.parametrize(("judge", "cost"), [(FakeJudge, 2), (FakeScorer, 1)])
def test_the_budget_is_used_and_never_exceeded(judge, cost, budget):
    judge, (generate, made) = judge(), maker(itertools.count())
    result = best_of_stream("p", generate, judge=judge, budget=budget)
    assert budget - cost < result.calls == len(judge.calls) <= budget
    assert (result.best, result.settings["stopped"]) == (made[-1], "budget")


@pytest.mark.parametrize("stop", [{"limit": 4}, {"patience": 3}, {"budget": 4}])
def test_a_generator_that_repeats_itself_is_stopped(stop):
    generate, made = maker(itertools.repeat(1))
    result = best_of_stream("p", generate, judge=FakeJudge(), **stop)
    assert (len(made), result.calls, result.index) == (4, 0, 0)


def test_judging_overlaps_generating_which_stays_in_the_callers_thread():
    making_third, asked = threading.Event(), threading.Event()

    class Waiting(FakeJudge):
        async def compare(self, *shown):
            asked.set()
            assert await asyncio.to_thread(making_third.wait, 30)
            return await super().compare(*shown)

    def generate():
        yield from "12"
        assert threading.current_thread() is threading.main_thread()
        making_third.set()
        assert asked.wait(30)
        yield "3"

    assert best_of_stream("p", generate, judge=Waiting()).best == "3"


def test_losers_are_let_go():
    alive = []

    def generate():
        image = Image.new("L", (8, 8), 7 * len(alive))
        alive.append(weakref.ref(image))
        assert sum(ref() is not None for ref in alive) <= 4
        return image

    assert best_of_stream("p", generate, judge=FakeJudge(), limit=20).index == 19


def test_a_failure_raises_or_leaves_a_proven_champion_in_place():
    def fails(prompt, first, second):
        return "0" in (first.text, second.text)

    with pytest.raises(VerdictError, match="candidate 1 and candidate 2"):
        best_of_stream("p", iter("1503"), judge=FakeJudge(fails=fails))
    for seed in range(8):
        result = best_of_stream(
            "p", iter("1503"), judge=FakeJudge(fails=fails), on_failure="skip", seed=seed
        )
        assert (result.best, result.failed) == ("5", 1)


def test_the_generators_own_error_comes_through():
    def generate():
        yield from "12"
        raise MemoryError

    with pytest.raises(MemoryError):
        best_of_stream("p", generate, judge=FakeJudge(delay=60))


def test_the_async_form_takes_every_kind_of_generator():
    values = iter("152")

    async def one():
        return next(values)

    async def many():
        for value in "152":
            yield value

    async def main():
        forms = one, many, many(), maker("152")[0], lambda: (value for value in "152")
        return [await best_of_stream_async("p", f, judge=FakeJudge(), limit=3) for f in forms]

    assert [result.best for result in asyncio.run(main())] == ["5"] * 5
    for form in (one, many):
        with pytest.raises(InputError, match="best_of_stream_async"):
            best_of_stream("p", form, judge=FakeJudge(), limit=3)


@pytest.mark.parametrize(
    ("generate", "options", "message"),
    [
        (lambda: "1", {}, "for ever"),
        ([], {}, "no candidate"),
        ("12", {}, "of type str"),
        (["1"], {"budget": 1}, "from 2 to"),
    ],
)
def test_bad_input_is_named(generate, options, message):
    with pytest.raises(InputError, match=message):
        best_of_stream("p", generate, judge=FakeJudge(), **options)
