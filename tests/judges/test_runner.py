"""The runner, the registry, users' own judges and panels."""

import contextlib
import inspect
from itertools import combinations

import pytest

import arena
from arena.core.errors import VerdictError
from arena.core.tasks import wait_for
from arena.core.usage import Usage
from arena.judges import registry
from arena.judges.meter import HOPELESS_PROMPTS, BudgetSpentError
from arena.judges.panel import Panel
from arena.judges.runner import Runner
from arena.judges.spec import FLAGS, NEEDS
from tests.fake_server import FakeServer, completion
from tests.fakes import FakeJudge, FakeScorer, ratings, write_outputs
from tests.judges.serving import BRIGHT, PROMPT, grey, verdict

EIGHT = [arena.Output((str(n / 4),), model=f"m{n}") for n in range(8)]
PAIRS = list(combinations(EIGHT, 2))


def play(judge, matches, **options):
    """The battles, with None for a failed one, and the runner."""

    async def work():
        battles = []
        async with Runner(judge, **options) as runner:
            referee = await runner.referee("text")
            for match in matches:
                try:
                    battles.append(await referee.battle(*match))
                except VerdictError:
                    battles.append(None)
        return battles, runner

    return wait_for(work())


def on(prompts, pairs=PAIRS[:1]):
    return [(arena.Prompt((f"p{n}",), id=f"p{n}"), *pair) for n in prompts for pair in pairs]


@pytest.mark.parametrize("kind", registry.KINDS, ids=lambda kind: kind.name)
def test_every_kind_of_judge_loads_and_takes_an_argument_and_a_spec(kind):
    inspect.signature(kind.load()).bind("argument", "spec")


def test_every_option_is_read_by_some_judge_and_shows_in_load_judge():
    assert all(
        any(kind.reads(g) for kind in registry.KINDS) for g in " ".join(NEEDS.values()).split()
    )
    assert list(inspect.signature(arena.load_judge).parameters) == ["judge", *FLAGS]
    with pytest.raises(TypeError, match="no option 'colour'"):
        arena.load_judge("grasp", colour="red")


def test_calls_and_tokens_are_counted_and_a_budget_holds():
    _, runner = play(FakeJudge(), on(range(3)) * 2)
    assert (runner.calls, runner.usage) == (6, Usage(600, 6))
    judge = FakeJudge()
    with pytest.raises(BudgetSpentError):
        play(judge, on(range(3)), budget=3)
    assert len(judge.calls) == 3


def test_it_gives_up_on_a_judge_that_always_fails():
    judge = FakeJudge(fails=lambda *_: True)
    with pytest.raises(arena.JudgeError, match="names no winner") as raised:
        play(judge, on(range(200)))
    assert (raised.type, len(judge.calls)) == (arena.JudgeError, 2 * HOPELESS_PROMPTS)


def test_refused_prompts_end_neither_a_run_nor_its_repeat(tmp_path):
    judge = FakeJudge(fails=lambda prompt, *_: int(prompt.id[1:]) % 2)
    first, _ = play(judge, on(range(60), PAIRS[:2]), db=tmp_path / "db")
    again, runner = play(judge, on(range(1, 60, 2), PAIRS[:2]), db=tmp_path / "db")
    assert (first.count(None), again.count(None), runner.calls) == (60, 60, 120)


def test_a_panel_of_pointwise_judges_pays_for_each_output_once(tmp_path):
    panel = Panel([FakeScorer(), FakeScorer(soft=False)])
    battles, runner = play(panel, on([0], PAIRS))
    assert runner.calls == 16
    assert battles[0].margin == pytest.approx(verdict(panel, PROMPT, *PAIRS[0]).log_odds)

    folder = write_outputs(tmp_path, [f"m{n}" for n in range(8)], prompts=1, text=True)
    assert arena.run(folder, judge=panel, schedule="round-robin", db=tmp_path / "db").calls == 16


def test_a_panel_and_its_members_reuse_each_others_verdicts(tmp_path):
    one, other, matches = FakeJudge(), FakeScorer(), on([0], PAIRS)
    calls = [
        play(judge, matches, db=tmp_path / "db")[1].calls
        for judge in (one, Panel([one, other]), other, Panel([other, one]))
    ]
    assert calls == [56, 8, 0, 0]


def test_a_panel_keeps_what_one_member_said_when_another_fails(tmp_path):
    broken = FakeJudge("broken", fails=lambda *_: True)
    panel = Panel([FakeJudge(), broken])
    assert play(panel, on([0]), db=tmp_path / "db")[0] == [None]
    broken.fails = None
    assert play(panel, on([0]), db=tmp_path / "db")[1].calls == 2


class Compares:
    fingerprint = "compares"
    pointwise = True

    def score(self, output):
        return float(output.text)

    async def compare(self, prompt, first, second):
        return arena.Verdict(self.score(first) - self.score(second), reply=None, seconds=None)


class Scores:
    fingerprint = "scores"
    pointwise = True

    async def score(self, prompt, output):
        return arena.Verdict(float(output.text), reply=None, prompt_tokens=None)


@pytest.mark.parametrize(("judge", "calls"), [(Compares(), 56), (Scores(), 8)])
def test_a_users_pointwise_judge_works_with_either_method(judge, calls, tmp_path):
    battles, runner = play(judge, on([0], PAIRS))
    assert (runner.calls, battles[0].margin) == (calls, -0.25)
    board = arena.run(write_outputs(tmp_path, text=True), judge=judge, db=tmp_path / "db")
    assert list(ratings(board)) == ["good", "fair", "poor"]


@pytest.mark.parametrize(
    ("said", "message"), [(0.5, "must return an arena.Verdict"), (arena.Verdict("A"), "numbers")]
)
def test_a_users_judge_that_returns_something_else_is_named(said, message):
    class Mine:
        fingerprint = "mine"

        async def compare(self, prompt, first, second):
            return said

    with pytest.raises(arena.JudgeError, match=f"Mine returned.*{message}"):
        play(Mine(), on([0]))


def test_a_named_judge_is_kept_open_until_its_file_changes(tmp_path):
    async def opened():
        async with Runner(f"scores:{tmp_path}/s.csv#clip", keep=True) as runner:
            return await runner.judge()

    (tmp_path / "s.csv").write_text("id,model,clip\n1,a,1\n1,b,2\n")
    first = wait_for(opened())
    assert wait_for(opened()) is first
    (tmp_path / "s.csv").write_text("id,model,clip\n1,a,30\n1,b,2\n")
    assert wait_for(opened()) is not first


def test_an_object_that_is_no_judge_is_refused():
    with pytest.raises(arena.InputError, match="`fingerprint` and an async `compare"):
        Runner(object())


def test_free_questions_are_counted_and_given_up_on():
    def read(reply):
        if not reply.text.isdecimal():
            raise VerdictError("No number.", reply.text)
        return int(reply.text)

    async def work(url):
        async with Runner(url) as runner:
            asker = await runner.asker()
            options = {"max_tokens": 4, "max_side": 64}
            assert await asker.ask((*BRIGHT.parts, "How many?"), read, **options) == 2
            with pytest.raises(arena.JudgeError, match="stopped"):
                for level in range(100):
                    with contextlib.suppress(VerdictError):
                        await asker.ask((grey(level), "How many?"), read, **options)
        return runner

    with FakeServer(script=lambda call: completion("Some" if call.number else "2")) as server:
        runner = wait_for(work(server.url))
    assert (runner.calls, runner.usage) == (21, Usage(2100, 21))
