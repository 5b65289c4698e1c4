import asyncio
import gc
import json
import logging
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

import arena
from arena import best_of, best_of_async, best_of_batch
from arena.core.errors import InputError, JudgeError, VerdictError
from arena.core.findings import Finding
from arena.judges.panel import Panel
from tests.fake_server import FakeServer, error
from tests.fakes import FakeJudge, FakeScorer, quality


def shuffled(count, seed=0):
    """Text candidates, each its own quality."""
    return [str(value) for value in random.Random(seed).sample(range(count), count)]


def greys(*levels):
    return [Image.new("RGB", (16, 12), (level,) * 3) for level in levels]


def involving(text):
    return lambda prompt, first, second: text in (first.text, second.text)


@pytest.mark.parametrize("count", [*range(1, 18), 31, 33, 100])
def test_a_knockout_finds_the_best_in_two_calls_a_rival(count):
    judge, candidates = FakeJudge(bias=50), shuffled(count)
    result = best_of("p", candidates, judge=judge)
    assert result.best == candidates[result.index] == str(count - 1)
    assert result.calls == len(judge.calls) == 2 * (count - 1)
    assert sorted(result.order) == list(range(count))
    assert len(result.bracket) == count - 1
    assert max((match.round for match in result.bracket), default=0) == (count - 1).bit_length()


def test_margins_order_the_losers_too():
    result = best_of("p", shuffled(13), judge=FakeJudge())
    assert [result.scores[index] for index in result.order] == pytest.approx(-np.arange(13))


@given(count=st.integers(2, 24), top=st.integers(1, 26), seed=st.integers(0, 9))
def test_the_top_places_are_exact_even_without_margins(count, top, seed):
    judge = FakeJudge(soft=False)
    result = best_of("p", shuffled(count, seed), judge=judge, top=top, seed=seed)
    assert result.top == tuple(str(value) for value in reversed(range(count)))[:top]
    replays = (min(top, count) - 1) * ((count - 1).bit_length() - 1)
    assert result.calls == len(judge.calls) <= 2 * (count - 1 + replays)


def test_a_round_robin_plays_every_pair_once():
    judge, candidates = FakeJudge(), shuffled(6)
    result = best_of("p", candidates, judge=judge, method="round-robin")
    assert [candidates[index] for index in result.order] == list("543210")
    assert result.calls == len(judge.calls) == 30
    assert sum(result.scores) == pytest.approx(3)


def test_a_pointwise_judge_scores_each_once():
    judge = FakeScorer()
    result = best_of("p", ["2", "7", "4"], judge=judge)
    assert (result.order, result.scores, result.calls) == ((1, 2, 0), (2, 7, 4), 3)
    assert len(judge.calls) == 3


def test_a_round_is_judged_at_once():
    class Gate(FakeJudge):
        """Answers only when all of the first round has been asked."""

        opened = asyncio.Event()

        async def compare(self, *shown):
            verdict = await super().compare(*shown)
            if len(self.calls) == 8:
                self.opened.set()
            await asyncio.wait_for(self.opened.wait(), 30)
            return verdict

    assert best_of("p", shuffled(8), judge=Gate()).best == "7"


def test_copies_enter_once_and_cost_nothing():
    judge = FakeJudge()
    assert best_of("p", ["3"] * 5, judge=judge).calls == 0
    result = best_of("p", ["1", "3", "1", "3"], judge=judge)
    assert (result.order, result.calls, len(judge.calls)) == ((1, 3, 0, 2), 2, 2)
    assert not result.tied


@pytest.mark.parametrize("method", ["knockout", "round-robin"])
def test_a_judge_that_always_says_first_favours_no_position(method):
    judge, candidates = FakeJudge(bias=100, soft=False), shuffled(4)
    picks = [best_of("p", candidates, judge=judge, method=method, seed=s) for s in range(120)]
    assert min(Counter(pick.index for pick in picks)[index] for index in range(4)) >= 15
    assert all(pick.tied for pick in picks)
    for seed in range(8):
        turned = best_of("p", candidates[::-1], judge=judge, method=method, seed=seed)
        assert turned.best == picks[seed].best


@pytest.mark.parametrize("method", ["knockout", "round-robin"])
def test_a_failure_raises_and_names_the_candidates(method):
    with pytest.raises(
        VerdictError, match=r"no verdict on candidate \d and candidate \d"
    ) as caught:
        best_of("p", shuffled(4), judge=FakeJudge(fails=involving("2")), method=method)
    assert caught.value.reply == "I cannot help with that."


def test_a_skipped_failure_is_counted_marked_and_logged(caplog):
    for seed in range(12):
        judge = FakeJudge(fails=involving("0"))
        with caplog.at_level(logging.WARNING, "arena"):
            result = best_of("p", shuffled(8), judge=judge, on_failure="skip", seed=seed)
        failed = [match for match in result.bracket if match.error]
        assert result.failed == len(failed) > 0
        assert all(match.share is None for match in failed)
        assert result.best != "0"
    assert "rests on the other verdicts and on chance" in caplog.text


def test_skipping_every_match_does_not_pick_the_first():
    judge = FakeJudge(fails=lambda *shown: True)
    picks = {best_of("p", ["1", "2", "3"], judge=judge, on_failure="skip", seed=s).index
             for s in range(30)}  # fmt: skip
    assert picks == {0, 1, 2}


def test_a_judge_that_cannot_go_on_raises_whatever_the_policy():
    with FakeServer(script=lambda call: error(401, "Bad key")) as server:
        with pytest.raises(JudgeError, match="Bad key"):
            best_of("p", greys(10, 90), judge=server.url, on_failure="skip")
        server.script = None
        assert best_of("p", greys(10, 90), judge=server.url).index == 1


def test_a_batch_gives_up_on_a_judge_that_always_fails():
    judge, prompts = FakeJudge(fails=lambda *shown: True), [f"p{n}" for n in range(200)]
    with pytest.raises(JudgeError, match="names no winner"):
        best_of_batch(prompts, [["1", "2"]] * 200, judge=judge, on_failure="skip")
    assert len(judge.calls) < 100
    with pytest.raises(JudgeError, match="names no winner"):
        arena.PairwiseReward(judge)(prompts * 2, ["1"] * 200 + ["2"] * 200)
    assert len(judge.calls) < 200


@pytest.mark.parametrize("method", ["knockout", "round-robin"])
def test_a_panel_of_pointwise_judges_scores_each_candidate_once(method):
    members = FakeScorer(), FakeScorer(soft=False)
    result = best_of("p", shuffled(8), judge=Panel(members), method=method)
    assert (result.best, result.calls) == ("7", 16)
    assert [len(member.calls) for member in members] == [8, 8]


def test_a_users_own_judge_may_be_pointwise():
    class Longer:
        fingerprint, pointwise = "longer", True

        async def score(self, prompt, output):
            return arena.Verdict(len(output.text), reply=None)

    result = best_of("p", ["a", "ccc", "bb"], judge=Longer())
    assert (result.scores, result.calls) == ((1, 3, 2), 3)


def test_numpy_numbers_are_numbers():
    result = best_of("p", shuffled(4), judge=FakeJudge(), seed=np.int64(1), top=np.int64(2))
    assert json.loads(json.dumps(result.to_dict()))["settings"]["seed"] == 1


def test_a_batch_equals_its_single_selections():
    groups = [shuffled(count, count) for count in range(1, 30)]
    prompts = [f"p{n}" for n in range(len(groups))]
    judge, seen = FakeJudge(delay=0.001), []
    batch = best_of_batch(prompts, groups, judge=judge, progress=lambda *count: seen.append(count))
    assert sum(result.calls for result in batch) == len(judge.calls)
    assert batch == [best_of(p, g, judge=FakeJudge()) for p, g in zip(prompts, groups, strict=True)]
    assert seen[-1] == (29, 29)
    assert best_of_batch([], [], judge=judge) == []


def test_both_forms_work_inside_a_running_loop():
    async def notebook(url):
        awaited = await best_of_async("p", greys(10, 200, 90), judge=url)
        return awaited.index, best_of("p", greys(200, 10, 90), judge=url).index

    with FakeServer() as server:
        assert [asyncio.run(notebook(server.url)) for _ in range(2)] == [(1, 0)] * 2


def test_candidates_of_every_kind_meet_and_the_winner_comes_back_as_given(tmp_path):
    dark, dim, mid, light, bright = greys(10, 60, 110, 160, 210)
    dim.save(tmp_path / "dim.png")
    mid.save(tmp_path / "mid.jpg")
    candidates = [
        dark,
        np.asarray(bright).transpose(2, 0, 1) / 255,
        str(tmp_path / "dim.png"),
        (tmp_path / "mid.jpg").read_bytes(),
        np.asarray(light),
    ]
    result = best_of("p", iter(candidates), judge=FakeJudge())
    assert result.best is candidates[1]
    assert result.order == (1, 4, 3, 2, 0)


def test_text_files_are_read(tmp_path):
    (tmp_path / "a.txt").write_text("1\n")
    (tmp_path / "b.txt").write_text("4\r\n", encoding="utf-16")
    assert best_of("p", [tmp_path / "a.txt", str(tmp_path / "b.txt")], judge=FakeJudge()).index == 1


class Recorder:
    """Keeps the outputs that it is shown, and their prompt."""

    fingerprint = "recorder"

    def __init__(self):
        self.shown = set()

    async def compare(self, prompt, first, second):
        self.prompt = prompt
        self.shown.add(first.text or first.media[0].kind)
        return arena.Verdict(0.0)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("notes.md", "todo.md"):
        (tmp_path / name).write_text(f"private {name}")
    greys(9)[0].save("a cat on a mat.png")
    greys(9)[0].save("plot.png")


@pytest.mark.parametrize(
    "answers",
    [
        ["The plot is saved in results/plot.png", "No plot was made"],
        ["The plot is saved in results/plot.png", "Saved to /tmp/figure.png"],
        ["notes.md", "It is in the notes"],
        ["notes.md", "none"],
        ["notes.md", "The plot is saved in results/plot.png"],
        ["plot.png", "There is no such file"],
        ["figure.png", "There is no such file"],
        ["http://127.0.0.1/cat.png", "See the page"],
        ["readme.md", "licence.txt"],
    ],
)
def test_an_answer_is_never_taken_for_a_path(files, answers):
    best_of("Where is it?", answers, judge=(judge := Recorder()))
    assert judge.shown == set(answers)


@pytest.mark.parametrize(
    "paths",
    [
        ["notes.md", "gone.md"],
        ["notes.md", "other/notes.md"],
        ["a cat on a mat.png", "a dog on a mat.png"],
        ["my samples/1.png", "my samples/2.png"],
    ],
)
def test_a_missing_file_is_never_judged_by_its_name(files, paths):
    with pytest.raises(InputError, match=r"cannot be read.*paths=False"):
        best_of("p", paths, judge=Recorder())


@pytest.mark.parametrize("select", [best_of, arena.best_of_stream])
def test_the_caller_can_say_whether_strings_are_paths(files, select):
    names = ["notes.md", "todo.md"]
    select("p", names, judge=(judge := Recorder()))
    assert judge.shown == {"private notes.md", "private todo.md"}
    select("p", [*names, "plot.png"], judge=(judge := Recorder()), paths=False)
    assert judge.shown == {*names, "plot.png"}
    with pytest.raises(InputError, match="two words cannot be read"):
        select("p", ["notes.md", "two words"], judge=judge, paths=True)


def test_a_stream_of_answers_stays_text(files):
    arena.best_of_stream("p", ["No idea", "notes.md"], judge=(judge := Recorder()))
    assert judge.shown == {"No idea", "notes.md"}


@pytest.mark.parametrize(
    "column",
    [
        "source_image",
        "input_image",
        "ref_images",
        "Source Image",
        "input_image_1",
        "source",
        "image",
    ],
)
def test_a_rows_source_image_reaches_the_judge(files, column):
    source = Image.new("RGB", (20, 10))
    for cell, width in ((source, 20), ([source], 20), ("plot.png", 16)):
        best_of({"prompt": "Redden it", column: cell}, ["a", "b"], judge=(judge := Recorder()))
        assert [media.width for media in judge.prompt.media] == [width]
        judge.prompt = None
        arena.PairwiseReward(judge)(["Redden it"] * 2, ["a", "b"], **{column: [cell] * 2})
        assert [media.width for media in judge.prompt.media] == [width]


def test_a_named_source_is_preferred_to_a_plain_image_column_and_text_is_no_source():
    target, source = Image.new("RGB", (8, 8)), Image.new("RGB", (20, 10))
    row = {"prompt": "Redden it", "image": target, "source_image": source, "source": "web"}
    best_of(row, ["a", "b"], judge=(judge := Recorder()))
    assert [media.width for media in judge.prompt.media] == [20]
    assert judge.prompt.columns == {"source": "web"}


def test_videos_are_shown_as_frames_under_the_video_rubric():
    clips = [greys(*range(start, start + 20)) for start in (20, 200, 100)]
    with FakeServer() as server, arena.load_judge(server.url, frames=3) as judge:
        best_of("a fade", clips, judge=judge)
    assert [len(call.images) for call in server.calls] == [6] * 4
    assert "Video A" in server.calls[0].text


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        ([], {}, "empty list"),
        ("12", {}, "one str.*The prompt comes first"),
        (np.zeros((8, 8, 3)), {}, "may be a single image"),
        (["1", None], {}, "Candidate 1 is of type NoneType"),
        (["1", "gone.png"], {}, "gone.png cannot be read"),
        (["1", "2"], {"method": "swiss"}, "knockout, round-robin"),
        (["1", "2"], {"top": 0}, "top is 0"),
        (["1", "2"], {"top": None}, "top is None"),
        (["1", "2"], {"on_failure": "first"}, "raise, skip"),
    ],
)
def test_bad_input_is_named_before_any_call(candidates, options, message):
    judge = FakeJudge()
    with pytest.raises(InputError, match=message):
        best_of("p", candidates, judge=judge, **options)
    assert not judge.calls


def test_nothing_is_written_unless_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    best_of("p", greys(1, 99), judge=FakeJudge())
    assert not list(tmp_path.iterdir())
    first, again = (best_of("p", shuffled(5), judge=FakeJudge(), db="v.duckdb") for _ in range(2))
    assert (first.calls, again.calls, again.bracket) == (8, 0, first.bracket)


def test_the_result_as_json_and_as_a_table():
    result = best_of("p", ["1", "3", "2"], judge=FakeJudge())
    assert json.loads(json.dumps(result.to_dict()))["order"] == [1, 2, 0]
    assert result.to_pandas().to_numpy().tolist() == [[1, 1, 0], [2, 2, -1], [3, 0, -2]]


def test_a_loop_leaves_nothing_behind():
    class Forgetful(FakeJudge):
        async def compare(self, prompt, first, second):
            return arena.Verdict(quality(first) - quality(second))

    judge, rng = Forgetful(), np.random.default_rng(0)

    def objects_after(selections):
        for _ in range(selections):
            best_of(str(rng.random()), rng.integers(0, 256, (2, 16, 16, 3), np.uint8), judge=judge)
        gc.collect()
        return Counter(type(each) for each in gc.get_objects())

    objects_after(1)  # Counting fills the caches of `isinstance` the first time.
    start, end = objects_after(20), objects_after(100)
    # Anything kept from each selection, a cached picture included, would count 100.
    assert [kind for kind, grown in (end - start).items() if grown >= 100] == []


def test_a_plain_function_judges_picks_and_rewards_with_one_call_an_image():
    seen = []

    def score(prompt, image):
        seen.append(prompt)
        return image.getpixel((0, 0))[0]

    images = greys(10, 200, 90)
    result = best_of("a cat", images, judge=score)
    assert (result.scores, result.calls, seen) == ((10, 200, 90), 3, ["a cat"] * 3)
    assert arena.best_of_stream("a cat", images, judge=score).index == 1
    assert arena.PairwiseReward(score)(images, ["a cat"] * 3, None)[0] == [0, 1, 0.5]
    assert arena.PairwiseReward(score, score=True)(images[:1], ["a cat"], None)[0] == [10]
    with pytest.raises(InputError, match="text"):
        best_of("a cat", ["one", "two"], judge=score)


def test_the_judges_caveats_and_a_tie_travel_with_the_result():
    class Noted(FakeJudge):
        def findings(self, dataset):
            return (Finding("own", None, 1, f"It cut {dataset.prompts[0].text}."),)

    for select in (best_of, arena.best_of_stream):
        notes = select("a cat", ["1", "1.0"], judge=Noted()).to_dict()["notes"]
        assert notes == [
            "The judge found another candidate as good as the winner.",
            "It cut a cat.",
        ]
