import io
import json
import random
import re

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

from arena.suites.grasp.judge import people
from arena.suites.grasp.probe import drop_interval, probe, read_letter, relabel
from tests.fake_server import FakeServer, completion, error


def grounded(call):
    """Answers as one who sees the single clip would."""
    person = ["red", "blue", "green"].index(re.search(r"wears (\w+)", call.text)[1])
    return completion(re.search(rf"([ABC])\) Person {person}", call.text)[1])


@given(st.lists(st.integers(0, 12), min_size=1, max_size=6), st.integers(0, 99))
def test_every_id_moves_and_moves_the_same_everywhere(ids, seed):
    text, new = relabel(" ".join(f"Person {n} (P{n})" for n in ids), random.Random(seed))
    assert text == " ".join(f"Person {new[n]} (P{new[n]})" for n in ids)
    assert all(new[n] != n for n in ids)
    assert len(people(text)) == len(set(ids))


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        (" B", "B"),
        ("B) Person 2", "B"),
        ("Answer: **C**", "C"),
        ("The correct answer is (A).", "A"),
        ("<think>A. No.</think><answer>C</answer>", "C"),
        ("A man looks left.", None),
        ("Person 2", None),
        ("D", None),
        ("", None),
    ],
)
def test_a_letter_is_read_or_nothing_is(reply, letter):
    assert read_letter(reply, "ABC") == letter


@pytest.mark.parametrize("shared", [0, 0.7])
def test_the_interval_covers_when_a_clips_questions_move_together(shared):
    rng, videos, chances = np.random.default_rng(0), np.repeat(range(15), 4), [0.1, 0.6, 0.3]
    covered = 0
    for _ in range(400):
        own, clips = (rng.choice([-1, 0, 1], size, p=chances) for size in (60, 15))
        changes = np.where(rng.random(60) < shared, clips[videos], own)
        low, high = drop_interval(changes.tolist(), videos.tolist())
        covered += low <= 0.2 <= high
    assert 0.93 <= covered / 400 < 1


def test_a_grounded_model_drops_and_a_blind_one_does_not(command, write_benchmark):
    folder = write_benchmark(3, clips=1)
    with FakeServer(script=grounded) as server:
        result = json.loads(command("probe", folder, "--judge", server.url, "--json").stdout)
        assert (result["original"], result["relabelled"], result["drop"]) == (1, 0, 1)
        assert result["calls"] == len(server.calls) == 6
        assert len({tuple(call.images) for call in server.calls}) == 1
        server.script = lambda call: completion("A")
        blind = command("probe", folder, "--judge", server.url)
    assert "Drop: 0.0 points" in blind.stdout and "no evidence" in blind.stdout


def test_failed_and_unreadable_answers_are_counted_and_never_wrong(write_benchmark):
    def script(call):
        if "wears red" in call.text:
            return error(400, "The prompt is longer than the maximum context length.")
        return completion("Hmm.") if "wears blue" in call.text else grounded(call)

    with FakeServer(script=script) as server:
        result = probe(write_benchmark(3, clips=1), judge=server.url)
    assert (result.pairs, result.original, result.failed) == (1, 1, 2)
    assert result.unreadable == {"original": 1, "relabelled": 1}


@pytest.mark.parametrize(
    ("part", "seconds"),
    [((2, 4), [2, 3]), ((0, 2), [0, 1]), ((4, None), [4, 5]), ((0, 9), [1, 4]), ((7, 9), None)],
)
def test_only_the_part_that_a_line_names_is_shown(tmp_path, part, seconds):
    first, *rest = (Image.new("L", (16, 16), 40 * second) for second in range(6))
    first.save(tmp_path / "clip.gif", save_all=True, append_images=rest, duration=1000)
    line = [
        {"type": "video", "path": "clip.gif", "start_seconds": part[0], "end_seconds": part[1]},
        {"type": "text", "content": "Who looks at Person 1?\nA) Person 0\nB) Person 2"},
        {"type": "text", "content": "B", "output": True},
    ]
    (tmp_path / "data.jsonl").write_text(json.dumps(line))
    with FakeServer(script=lambda call: completion("B")) as server:
        result = probe(tmp_path / "data.jsonl", judge=server.url, frames=2)
    levels = [
        [Image.open(io.BytesIO(i)).getpixel((8, 8))[0] for i in c.images] for c in server.calls
    ]
    assert [[round(level / 40) for level in call] for call in levels] == [seconds] * len(levels)
    assert (len(levels), result.failed) == ((2, 0) if seconds else (0, 2))


@pytest.mark.real
def test_a_real_vlm_answers_both_forms(command, write_benchmark):
    judge = "local:HuggingFaceTB/SmolVLM-256M-Instruct"
    done = command("probe", write_benchmark(3, clips=1), "--judge", judge, "--frames", 1, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["calls"], result["failed"]) == (0, 6, 0)
    assert result["pairs"] == 3
    assert result["drop"] == pytest.approx(result["original"] - result["relabelled"])
