import json
import re
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import arena
from arena.core.video import play
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table
from arena.suites.grasp.events import detect
from arena.suites.grasp.files import read_questions
from arena.suites.grasp.judge import PERSON
from arena.suites.grasp.mine import mine
from arena.suites.grasp.tracks import read_tracks
from tests.fake_server import FakeServer, completion
from tests.grasp.planted import FACES, PLANTED, tracks

GESTURES = """video,start,end,person,gesture,target
room,14,15,1,pointing,2
room,43,44.5,P3,Give,0
room,70,,2,reaching,
"""
PHRASES = {
    "look at each other": "mutual_gaze",
    "look at the same spot": "joint_attention",
    "was just looking": "gaze_following",
    "at the same moment": "attention_capture",
    "somewhere else": "sudden_shift",
    "points at": "pointing",
    "shows something": "showing",
    "gives something": "giving",
    "reaches towards": "reaching",
}


@pytest.fixture
def found(tmp_path):
    def events(table):
        table.to_csv(tmp_path / "tracks.csv", index=False)
        [tracked] = read_tracks(read_table(tmp_path / "tracks.csv", Reading(), "tracks"))
        return detect(tracked)

    return events


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mined")
    tracks(10, noise=0.01, missing=0.1).to_csv(folder / "tracks.csv", index=False)
    (folder / "gestures.csv").write_text(GESTURES)
    mine(folder / "tracks.csv", folder / "out", gestures=folder / "gestures.csv")
    return folder / "out"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("fps", "noise", "missing"), [(2, 0, 0), (2, 0.005, 0.03), (5, 0.01, 0.1), (29.97, 0.02, 0.2)]
)
def test_planted_events_are_found_and_no_others(found, fps, noise, missing):
    events = found(tracks(fps, noise, missing))
    for kind, persons, second in PLANTED:
        assert any(e[1:3] == (kind, persons) and e.start <= second <= e.end for e in events), kind
    # The follower's jump to the leader's spot is a sudden shift as well.
    allowed = {each[:2] for each in PLANTED} | {("sudden_shift", (2,))}
    assert {event[1:3] for event in events} == allowed
    counts = Counter(event.type for event in events)
    assert [counts[kind] for kind in ("mutual_gaze", "joint_attention", "gaze_following")] == [
        1
    ] * 3


@pytest.mark.parametrize("fps", [2, 10])
@pytest.mark.parametrize(
    ("kind", "looks"),
    [
        ("mutual_gaze", [(0, FACES[3], 10, 13, 0)]),
        ("mutual_gaze", [(0, FACES[3], 10, 10.5, 0), (3, FACES[0], 10, 10.5, 0)]),
        ("joint_attention", [(person, (0.5, 0.6), 10, 10.2, 0) for person in FACES]),
        ("gaze_following", [(0, (0.32, 0.9), 10, 15, 0), (2, (0.32, 0.9), 10, 15, 0)]),
        ("gaze_following", [(0, (0.32, 0.9), 10, 11, 0), (2, (0.32, 0.9), 14, 15, 0)]),
        ("attention_capture", [(0, (0.05, 0.4), 10, 14, 0), (1, (0.3, 0.5), 10, 14, 0)]),
        ("sudden_shift", [(1, (0.3, 0.9), 10, 14, 3)]),
    ],
)
def test_a_near_miss_is_no_event(found, fps, kind, looks):
    assert kind not in {event.type for event in found(tracks(fps, 0.003, looks=looks))}


def test_gaps_and_cuts_make_no_events(found):
    table = tracks(looks=[(person, (0.1 + person / 4, 0.5), 50, 200, 0) for person in FACES])
    assert "attention_capture" in {event.type for event in found(table)}
    for seconds in (3, 20):
        assert not found(table[~table.time.between(50 - seconds, 49.9)])
    after_a_cut = table.time >= 50
    table.loc[after_a_cut, ["y0", "y1"]] += 0.5
    assert not found(table)


def test_mutual_gaze_is_joined_across_a_blink_but_never_filled_in(found):
    table = tracks(looks=[(0, FACES[3], 10, 20, 4), (3, FACES[0], 10, 20, 4)])
    for blind, spans in (([15], [(10, 20)]), (np.arange(13, 17, 0.5), [(10, 12.5), (17, 20)])):
        table.loc[(table.person == 0) & table.time.isin(blind), "gaze_x"] = np.nan
        assert [(e.start, e.end) for e in found(table) if e.type == "mutual_gaze"] == spans


def holds(words, span, events):
    """Whether a statement, read back from its words, is true of some event in this span."""
    [kind] = [kind for phrase, kind in PHRASES.items() if phrase in words]
    persons = [int(number) for _, number in PERSON.findall(words)]
    persons = persons[::-1] if kind == "gaze_following" else persons
    ordered = kind == "gaze_following" or kind.endswith("ing")
    return any(
        (e["persons"][: len(persons)] == persons if ordered else set(persons) <= set(e["persons"]))
        for e in events
        if e["type"] == kind and e["start"] <= span[1] and span[0] <= e["end"]
    )


def test_exactly_one_option_follows_from_the_events(mined):
    events = lines(mined / "events.jsonl")
    asked = [json.loads(file.read_text())["qa"] for file in mined.glob("json/*.json")]
    for qa in asked:
        true = []
        for option in qa["options"]:
            timed, said = (
                (qa["question"], option)
                if "when" not in qa["category"]
                else (option, qa["question"])
            )
            span = list(map(float, re.findall(r"([\d.]+) s", timed)))
            if all(holds(words, span, events) for words in said.split(", and ")):
                true.append(option[0])
        assert (true, len({option[3:] for option in qa["options"]})) == ([qa["answer"]], 4), qa
    letters = Counter(qa["answer"] for qa in asked)
    assert len(letters) == 4 and max(letters.values()) - min(letters.values()) <= 1
    forms = {f"{channel}-{form}" for channel in "TG" for form in ("who", "what", "when")}
    assert {qa["category"] for qa in asked} == {*forms, "J-both"}


def test_a_gesture_is_linked_only_with_gaze_within_three_seconds(mined):
    joint = [q for q in read_questions(mined) if q.columns["kind"] == "joint"]
    linked = {tuple(event["type"] for event in q.columns["gt_events"]) for q in joint}
    assert linked == {("mutual_gaze", "pointing"), ("sudden_shift", "giving")}


def test_the_judge_the_probe_and_the_reward_read_what_was_mined(mined, command, tmp_path):
    rows = arena.GraspReward.rows(mined / "data_sft.jsonl")
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    rewards = arena.GraspReward()(completions=columns.pop("completion"), **columns)
    # A question about the time names everyone, which leaves nothing for SGR.
    assert set(rewards) == {1.35, 1.15}
    assert all(Path(row["video_path"]).is_file() for row in rows)
    assert columns["answer"] == [
        row["answer"] for row in arena.GraspReward.rows(mined / "data_rl.jsonl")
    ]

    for question in read_questions(mined):
        for model, letter in (("knows", question.columns["answer"]), ("guesses", "A")):
            (tmp_path / "replies" / model).mkdir(parents=True, exist_ok=True)
            (tmp_path / f"replies/{model}/{question.id}.txt").write_text(
                f"<answer>{letter}</answer>"
            )
    board = json.loads(
        command("run", "replies", "--prompts", mined, "--judge", "grasp", "--json").stdout
    )
    assert [row["model"] for row in board["models"]] == ["knows", "guesses"]

    with FakeServer(script=lambda call: completion("A")) as server:
        done = command("probe", mined, "--judge", server.url, "--limit", 2, "--frames", 2, "--json")
    assert (json.loads(done.stdout)["pairs"], len(server.calls[0].images)) == (2, 2)


def test_clips_are_cut_from_the_footage_and_a_rerun_replaces_them(command, tmp_path):
    table = tracks(looks=[(0, FACES[3], 10, 13, 4), (3, FACES[0], 10, 13, 4)], video="films/a.gif")
    table[table.time <= 18].to_csv(tmp_path / "tracks.csv", index=False)
    first, *rest = (Image.new("RGB", (64, 36), (10 * second,) * 3) for second in range(19))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=1000)
    result = json.loads(command("mine", "grasp", "tracks.csv", "--out", "out", "--json").stdout)
    event = {
        "video": "films/a.gif",
        "type": "mutual_gaze",
        "persons": [0, 3],
        "start": 10,
        "end": 13,
    }
    assert (result["events"], result["notes"]) == ([event], [])
    assert result["questions"] == len(list(tmp_path.glob("out/json/*"))) > 0
    [clip] = tmp_path.glob("out/video/*")
    levels = [frame.getpixel((320, 300))[0] for _, frame in play(clip, [0, 4, 12])]
    start = int(re.search(r"(\d+)s", clip.name)[1])
    assert levels == pytest.approx([10 * (start + second) for second in (0, 4, 12)], abs=4)

    first.save(tmp_path / "a.gif", save_all=True, append_images=rest[:9], duration=1000)
    short = command("mine", "grasp", "tracks.csv", "--out", "out")
    assert (short.returncode, "a.gif ends before" in short.stderr, clip.exists()) == (2, True, True)
    table[table.time <= 5].to_csv(tmp_path / "tracks.csv", index=False)
    assert (
        "No question was written" in command("mine", "grasp", "tracks.csv", "--out", "out").stdout
    )
    assert not list(tmp_path.glob("out/*/*"))


@pytest.mark.parametrize(
    ("row", "gesture", "message"),
    [
        ("v,1,0,100,80,160,150,300,200", "", "row 3: the face box .* from 0 to 1"),
        ("v,1,0,0.4,0.4,0.1,0.1,0.5,0.5", "", "row 3: .*corners, not its size"),
        ("v,0,0,0.1,0.1,0.2,0.2,0.5,0.5", "", "row 3: an earlier row"),
        ("v,,0,0.1,0.1,0.2,0.2,0.5,0.5", "", "row 3: time needs seconds"),
        ("v,1,Ann,0.1,0.1,0.2,0.2,0.5,0.5", "", "row 3: person needs a person's number"),
        ("v,1,0,0.1,0.1,0.2,0.2,left,0.5", "", "row 3: gaze_x is 'left'"),
        ("", "w,1,2,0,pointing,1", "row 2: video is none of v"),
        ("", "v,1,2,0,shoving,1", "row 2: the gesture is none of pointing"),
        ("", "v,1,2,0,waving,1", "row 2: the gesture is none of pointing"),
        ("", "v,9,9,0,pointing,", "row 2: the tracks of this video lack"),
        ("", "v,0,0,0,pointing,7", "row 2: the tracks of this video lack"),
        ("", "v,3,2,0,pointing,1", "row 2: start and end"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_written(tmp_path, row, gesture, message):
    head = "video,time,person,x0,y0,x1,y1,gaze_x,gaze_y\nv,0,0,0.1,0.1,0.2,0.2,0.5,0.5\n"
    (tmp_path / "t.csv").write_text(head + row)
    (tmp_path / "g.csv").write_text(f"{GESTURES.splitlines()[0]}\n{gesture}")
    with pytest.raises(arena.InputError, match=message):
        mine(tmp_path / "t.csv", tmp_path / "out", gestures=gesture and tmp_path / "g.csv")
    assert not (tmp_path / "out").exists()


def test_an_estimators_own_columns_can_be_named(found, tmp_path):
    table = tracks()
    own = table.rename(columns={"time": "t"}).drop(columns=["gaze_x", "gaze_y"])
    own["gaze"] = table[["gaze_x", "gaze_y"]].to_numpy().tolist()
    own.to_json(path := tmp_path / "own.jsonl", orient="records", lines=True)
    reading = Reading({"time": "t", "gaze_x": "gaze.0", "gaze_y": "gaze.1"})
    [tracked] = read_tracks(read_table(path, reading, "tracks"))
    assert detect(tracked) == found(table) != []
    with pytest.raises(arena.InputError, match=r"when=t needs one of the roles"):
        mine(path, tmp_path / "out", columns=["when=t"])


def test_another_benchmark_is_never_written_over(write_benchmark, tmp_path):
    with pytest.raises(arena.InputError, match="already holds json, video"):
        mine(tmp_path / "tracks.csv", write_benchmark(1, clips=1))


@pytest.mark.real
def test_the_recipe_trains_a_vlm_for_a_few_steps(mined, tmp_path, monkeypatch):
    from tests.tiny_models import save_tiny_model

    policy = save_tiny_model("llava", tmp_path / "policy")
    small = "--frames", 2, "--generations", 2, "--max-tokens", 8, "--steps", 2, "--out", tmp_path
    monkeypatch.setattr(sys, "argv", ["recipe", *map(str, (policy, mined, *small))])
    made = runpy.run_path(str(Path(__file__).parents[2] / "examples/grasp_recipe.py"))
    assert all(step["grad_norm"] > 0 for step in made["warm_up"].state.log_history[:2])
    steps = made["trainer"].state.log_history[:2]
    assert [step["step"] for step in steps] == [1, 2]
    assert all(step["rewards/grasp/mean"] == step["grasp/correct"] == 0 for step in steps)
    assert (tmp_path / "final/model.safetensors").exists()
