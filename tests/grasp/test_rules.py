import json
import re

import pytest
from hypothesis import given, strategies as st

import arena
from arena.core.errors import InputError
from arena.suites.grasp import files
from arena.suites.grasp.judge import grade, people, read_truth

EVENTS = [{"source": "gaze", "persons": [1, 3]}, {"source": "pointing", "persons": [2, 0]}]
ROW = {"answer": "B", "question_text": "Whom does Person 2 point at?", "gt_events": EVENTS}
TRUTH = read_truth(ROW, "The row")
EVERYONE = " ".join(f"P{n}" for n in range(10))
REPLIES = {
    "exact": "<gaze>P1 and Person 3</gaze><gesture>P2 to\nP0</gesture><answer> B </answer>",
    "everyone": f"<gaze>{EVERYONE}</gaze><gesture>{EVERYONE}</gesture><answer>B</answer>",
    "bare": "<answer>B</answer>",
    "wrong": "<gaze>P1 P3</gaze><gesture>P0</gesture><answer>A</answer>",
}


@pytest.fixture
def training(tmp_path):
    lines = [
        [
            {"type": "video", "path": "a/clip.mp4", "fps": 2, "start_seconds": 0},
            {"type": "text", "content": f"Take {n}. {ROW['question_text']}\nA) P1\nB) P0"},
            {"type": "text", "content": "B", "output": True},
            {"type": "meta", "question_text": ROW["question_text"], "gt_events": EVENTS},
        ]
        for n in range(6)
    ]
    path = tmp_path / "data_rl.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_a_worked_example():
    graded = grade("<gaze>P1 P3 P4</gaze><gesture>P2 P0</gesture><answer>B</answer>", TRUTH)
    assert (graded.recall, graded.precision, graded.sgr) == pytest.approx((1, 5 / 6, 0.95))
    assert graded.reward == pytest.approx(1 + 0.1 + 0.05 + 0.2 * 0.95)


def test_an_events_source_is_read_in_any_case():
    events = [{**event, "source": f" {event['source'].title()}"} for event in EVENTS]
    assert read_truth(ROW | {"gt_events": events}, "The row") == TRUTH


def test_naming_everyone_earns_sgr_but_not_precision():
    graded = grade(REPLIES["everyone"], TRUTH)
    assert (graded.sgr, graded.precision) == pytest.approx((0.75, 1 / 6))


@pytest.mark.parametrize(
    ("reply", "reward"),
    [
        ("B", 0),
        ("<answer>b</answer>", 0.1),
        ("<answer>B) Person 0</answer>", 0.1),
        ("<answer>A</answer><answer>B</answer>", 0.1),
        ("<answer>\nB\n</answer>", 1.1),
        ("<gaze></gaze>", 0.05),
        ("<gaze>P1 P3", 0),
        ("<gesture>P1 P3</gesture><gaze>P0</gaze>", 0.05),
        ("<gaze>person 1, p3, MP3</gaze>", 0.05),
        ("<gaze>P1</gaze> <gaze>P3</gaze>", 0.05 + 0.2 * (0.7 * 0.5 + 0.3)),
    ],
)
def test_each_term(reply, reward):
    assert grade(reply, TRUTH).reward == pytest.approx(reward)


def test_people_named_in_the_question_earn_nothing():
    truth = read_truth(ROW | {"question_text": "P0, P1, P2 and P3?"}, "The row")
    assert grade(REPLIES["exact"], truth).sgr is None
    assert people("Person  12, P0's, Person7") == {12, 0}


@given(st.lists(st.sampled_from(["<answer>", "</answer>", "A", "B", " ", "\n"]), max_size=12))
def test_the_answer_is_the_first_tag_on_one_line(pieces):
    text = "".join(pieces)
    found = re.search(r"<answer>\s*([^\n]*?)\s*</answer>", text)
    assert files.first_answer(text) == (found and found[1].strip())


def test_the_reward_reads_training_rows_and_logs_precision(training):
    [row, *_] = arena.GraspReward.rows(training)
    columns, logged = {name: [value] * 4 for name, value in row.items()}, {}
    rewards = arena.GraspReward()(
        prompts=columns.pop("prompt"),
        completions=[[{"role": "assistant", "content": reply}] for reply in REPLIES.values()],
        completion_ids=[[0] * length for length in (768, 9, 896, 2000)],
        log_metric=logged.__setitem__,
        **columns,
    )
    assert rewards == pytest.approx([1.35, 1.3, 1.1 - 0.5, 0.35 - 1])
    assert logged["grasp/precision"] == pytest.approx((1 + 1 / 6 + 0 + 1) / 4)


def test_equal_words_with_other_answers_are_other_groups():
    reward = arena.PairwiseReward("grasp")
    replies = ["<answer>A</answer>", "<answer>B</answer>"] * 2
    assert reward(["Who?"] * 4, replies, answer=list("AABB")) == [1, 0, 0, 1]


def test_best_of_shows_the_terms(training):
    [row, *_] = arena.GraspReward.rows(training)
    table = arena.best_of(row, list(REPLIES.values()), judge="grasp").to_pandas()
    assert list(table.candidate) == [0, 1, 2, 3]
    assert list(table.precision) == pytest.approx([1, 1 / 6, 0, 1])
    with pytest.raises(InputError, match="no `answer`"):
        arena.best_of("Who?", ["a", "b"], judge="grasp")


def test_the_commands_rank_and_pick_with_precision_beside_sgr(command, training, tmp_path):
    for model, reply in REPLIES.items():
        (tmp_path / "replies" / model).mkdir(parents=True)
        for line in range(6):
            (tmp_path / "replies" / model / f"{line}.txt").write_text(reply)
    shared = "--prompts", training, "--judge", "grasp"
    run = command("run", "replies", *shared, "--schedule", "round-robin")
    assert re.findall(r"^\s*[\d-]+\s+([a-z]+) +\d", run.stdout, re.MULTILINE) == list(REPLIES)
    assert re.search(r"everyone: .*SGR 0\.75, precision 0\.17", run.stdout)
    one = command("best", "replies/bare/2.txt", "replies/everyone/2.txt", *shared, "--id", "2")
    assert re.search(r"1\s+replies/everyone/2.txt .* 0\.75\s+0\.17", one.stdout)
    assert re.search(
        r"Picks: .*SGR 1\.00, precision 1\.00", command("best", "replies", *shared).stdout
    )


def test_the_benchmark_and_its_predictions(write_benchmark, tmp_path):
    folder = write_benchmark(6, clips=2)
    prompts = files.to_prompts(files.read_questions(folder))
    assert [prompt.columns["category"] for prompt in prompts[:2]] == ["T2", "J1"]
    assert prompts[0].media[0].kind == "video"
    assert prompts[0].text == "Who wears red?\nA) Person 0\nB) Person 1\nC) Person 2"

    (tmp_path / "predictions").mkdir()
    for model in ("knows", "guesses"):
        records = []
        for file in (folder / "json").iterdir():
            record = json.loads(file.read_text())
            letter = record["qa"]["answer"] if model == "knows" else "A"
            place = {"video_path": f"C:\\{model}\\{record['clip_file']}"}
            records.append(record["qa"] | place | {"raw_output": f"<answer>{letter}</answer>"})
        (tmp_path / f"predictions/{model}.json").write_text(json.dumps(records))
    board = arena.run(tmp_path / "predictions", judge="grasp", db=tmp_path / "grasp.duckdb")
    assert [row.model for row in board.models] == ["knows", "guesses"]
    assert any("guesses: correct 0.33" in note for note in board.notes)


def test_training_questions_are_numbered_as_the_outputs_are(training):
    def ids(*names):
        return "".join(question.id for question in files.read_questions(training, names))

    training.write_text(training.read_text().replace("\n", "\r\n\r\n"), encoding="utf-16")
    assert (ids(), ids("0", "3"), ids("006")) == ("012345", "012345", "123456")
    with pytest.raises(InputError, match="unclear"):
        ids("2", "3")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("[{", "line 7.*JSON"),
        ('{"type": "text"}', "entry 7 must be a list"),
        ('[{"type": "text", "content": "Who?"}]', 'entry 7.*"output": true'),
    ],
)
def test_a_bad_training_line_is_named(training, line, message):
    training.write_text(training.read_text() + line)
    with pytest.raises(InputError, match=message):
        files.read_questions(training)


@pytest.mark.parametrize("events", ["[", [{"persons": [1]}], [{"source": "gaze", "persons": "12"}]])
def test_bad_events_are_named(events):
    with pytest.raises(InputError, match="Row 3: `gt_events`"):
        read_truth(ROW | {"gt_events": events}, "Row 3")
