"""Scorers that ask for content by name, take batches, and run under another interpreter."""

import asyncio
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import arena
from arena.core.convert import to_output, to_prompt
from arena.core.errors import InputError, JudgeError, VerdictError
from tests.train.pictures import write_set

EXAMPLES = Path(__file__).parents[2] / "examples" / "scorers"
FAULTY = """
import os, signal, subprocess, sys, time
print("loading"); os.write(1, b"native \\xff noise")
def score(prompt, image):
    level = image.getpixel((0, 0))[0]
    print('{"value": [999]}'); sys.__stdout__.write("more"); sys.__stdout__.flush()
    assert sys.stdin.read() == ""
    if level == 1: os.kill(os.getpid(), signal.SIGKILL)
    if level == 2:
        helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        open("helper", "w").write(str(helper.pid))
        time.sleep(600)
    if level == 3: raise KeyError(7)
    return level
"""


def grey(level):
    return Image.new("RGB", (32, 32), (level,) * 3)


def light(image):
    return image.getpixel((0, 0))[0]


def scores(judge, outputs, prompt="grey"):
    """Each output's score, or its error."""

    async def ask():
        calls = (judge.score(to_prompt(prompt), to_output(output)) for output in outputs)
        return await asyncio.gather(*calls, return_exceptions=True)

    return [getattr(each, "log_odds", each) for each in asyncio.run(ask())]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


STILLS, CLIPS = [grey(90), grey(200)], [[grey(0), grey(90)], [grey(0), grey(200)]]
EDIT, TEXTS = ["Make it brighter", grey(100)], ["short", "much longer"]
BY_NAME = [
    ("prompt, image, inputs", "light(image) - light(inputs[0])", EDIT, STILLS),
    ("prompt, frames", "light(frames[-1])", "Dawn", CLIPS),
    ("p, i", "[light(i)]", "A wall", STILLS),
    ("text, image", "light(image) * (text == 'A wall')", "A wall", STILLS),
    ("image, prompt", "light(image) * len(prompt)", "A wall", STILLS),
    ("prompt, image, path='weights'", "light(image) * (path == 'weights')", "A wall", STILLS),
    ("image=None, frames=None", "light(image or frames[1])", "Dawn", CLIPS),
    ("prompt, text", "len(text)", "Say more", TEXTS),
    ("path", "light(Image.open(path)) * path.endswith('.png')", "A wall", STILLS),
    ("first, second", "light(first) - light(second)", "A wall", STILLS),
    ("prompt, first, second", "len(first) > len(second)", "Say more", TEXTS),
    ("first, second", "light(first[1]) - light(second[1])", "Dawn", CLIPS),
]


@pytest.mark.parametrize("python", [None, sys.executable])
@pytest.mark.parametrize(("names", "body", "prompt", "candidates"), BY_NAME)
def test_a_function_gets_what_it_names(names, body, prompt, candidates, python):
    code = "from PIL import Image\nlight = lambda image: image.getpixel((0, 0))[0]\n"
    Path("named.py").write_text(f"{code}def score({names}): return {body}")
    with arena.load_judge("python:named.py:score", python=python) as judge:
        assert arena.best_of(prompt, candidates, judge=judge).index == 1
        assert arena.best_of(prompt, candidates[::-1], judge=judge).index == 0


@pytest.mark.parametrize(
    ("prompt", "candidates", "advice"),
    [(EDIT, STILLS, "`inputs`"), ("Dawn", CLIPS, "`frames` or `path`"), ("Hi", TEXTS, "`text`")],
)
def test_what_a_function_cannot_see_is_refused(prompt, candidates, advice):
    with pytest.raises(InputError, match=advice):
        arena.best_of(prompt, candidates, judge=lambda prompt, image: 1)


def test_the_released_fingerprint_stays_in_any_environment():
    Path("reward.py").write_text("def score(a, b):\n    return 1\n")
    for python in (None, sys.executable):
        with arena.load_judge("python:reward.py:score", python=python) as judge:
            assert judge.fingerprint == "4f0f4b81d0a3e94de97d0f3bbd504a3d"


def test_a_batch_gives_each_output_its_own_score_and_its_own_failure():
    sizes = []

    def score(prompts, images):
        sizes.append(len(prompts))
        time.sleep(0.05)
        return np.array([60 / light(image) for image in images])

    score.batch = 4
    with arena.load_judge(score) as judge:
        found = scores(judge, map(grey, [1, 2, 3, 4, 5, 6, 0, 10, 12]))
    assert isinstance(found.pop(6), VerdictError)
    assert found == [60, 30, 20, 15, 12, 10, 6, 5] and max(sizes) == 4


def test_a_crash_a_hang_or_a_bug_fails_one_output_and_prints_do_no_harm(capsys):
    Path("faulty.py").write_text(FAULTY)
    Path("python").write_text(f'#!/bin/sh\necho a banner\nexec {sys.executable} "$@"')
    Path("python").chmod(0o755)
    with arena.load_judge("python:faulty.py:score", python="./python", timeout=2) as judge:
        found = scores(judge, map(grey, [10, 1, 20, 2, 30, 3, 40]))
    assert found[::2] == [10, 20, 30, 40]
    causes = ["crashed (exit status -9)", "no answer in 2 s", "raised KeyError: 7"]
    for error, cause in zip(found[1::2], causes, strict=True):
        assert isinstance(error, VerdictError) and cause in str(error)
    helper = int(Path("helper").read_text())
    assert not psutil.pid_exists(helper) or psutil.Process(helper).status() == "zombie"
    printed = capsys.readouterr()
    assert not printed.out and printed.err.count("loading") == 3


@pytest.mark.parametrize(
    ("code", "name", "python", "message"),
    [
        ("", "bad.py:score", "absent/python", "absent/python cannot be run"),
        ("", "bad.py:score", "false", "did not start under false"),
        ("\nimport not_there", "bad.py:score", sys.executable, "line 2 raised ModuleNotFound"),
        ("def score(photo): pass", "bad:score", sys.executable, "must be a function"),
        ("", "no_such_module:score", sys.executable, "no Python file or module"),
    ],
)
def test_a_worker_that_cannot_start_says_why(code, name, python, message):
    Path("bad.py").write_text(code)
    with pytest.raises(InputError, match=message):
        arena.load_judge(f"python:{name}", python=python)


def test_a_batch_of_the_wrong_length_is_no_score():
    def score(images):
        time.sleep(0.05)
        return [1.0]

    score.batch = 4
    with arena.load_judge(score) as judge:
        last = scores(judge, map(grey, range(5)))[-1]
    assert isinstance(last, JudgeError) and "for a batch of 4" in str(last)


@pytest.mark.parametrize(
    ("names", "body"), [("image", "red(image)"), ("first, second", "red(first) - red(second)")]
)
def test_other_weights_in_another_environment_make_another_judge(tmp_path, names, body):
    outputs = write_set(tmp_path / "set", 3)
    code = "red = lambda image: image.getpixel((0, 0))[0]\nW = float(open('weights').read())\n"
    Path("weighed.py").write_text(f"{code}def score({names}): return W * ({body})")

    def run(weight):
        Path("weights").write_text(weight)
        judge = {"judge": "python:weighed.py:score", "python": sys.executable}
        return arena.run(outputs, **judge, schedule="round-robin")

    before, again, other = run("0.01"), run("0.01"), run("-0.01")
    assert again.calls == 0 < other.calls == before.calls
    rating = {row.model: row.rating - 1000 for row in before.models}
    assert {row.model: 1000 - row.rating for row in other.models} == pytest.approx(rating)


@pytest.mark.real
def test_real_weights_in_a_trainers_environment(old_python, data, command):
    assert subprocess.run([old_python, "-I", "-c", "import arena"], capture_output=True).returncode
    pictures = sorted((data / "anatomy-t2i/outputs/sdxl").iterdir())[::8][:3]
    rows = [{"id": n, "prompt": "Flip it", "input_images": f"{n}.jpg"} for n in range(3)]
    for model in ("flipped", "unrelated"):
        Path("set/outputs", model).mkdir(parents=True)
    Path("set/prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for n, picture in enumerate(pictures):
        shutil.copy(picture, f"set/{n}.jpg")
        shutil.copy(pictures[n - 1], f"set/outputs/unrelated/{n}.jpg")
        Image.open(picture).transpose(0).save(f"set/outputs/flipped/{n}.jpg")
    judge = "--judge", f"python:{EXAMPLES}/likeness.py:score", "--python", old_python
    done = command("run", "set", *judge, "--json")
    assert done.returncode == 0, done.stderr
    board = json.loads(done.stdout)
    assert [row["model"] for row in board["models"]] == ["flipped", "unrelated"]
    assert (board["calls"], board["battles"]) == (6, 3)
