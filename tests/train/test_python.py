"""The user's own scorer, by name and as an object."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import arena
from arena.core.errors import InputError, JudgeError
from arena.judges.scorers.source import describe_function
from tests.train.pictures import red, write_set

GREYS = [Image.new("RGB", (8, 8), (level,) * 3) for level in (90, 200, 10)]
JUDGE = """
import arena
class Redder:
    fingerprint = "never changed"
    async def compare(self, prompt, first, second):
        return arena.Verdict(SIGN * (int(first.digest, 16) > int(second.digest, 16) or -1))
judge = Redder()
"""


@pytest.fixture
def outputs(tmp_path):
    return write_set(tmp_path / "set", 4)


def order(board):
    return [row.model for row in board.models]


def test_a_function_is_called_once_an_output_and_then_only_to_check_its_weights(outputs):
    seen = []

    def score(prompt, image):
        seen.append((prompt, image.mode))
        return np.float32(red(prompt, image))

    first, second = (arena.run(outputs, judge=score, schedule="round-robin") for _ in range(2))
    assert (len(seen), first.calls, second.calls) == (12 + 8, 12, 0)
    assert ("picture number 3", "RGB") in seen
    table = arena.run(outputs, judge=f"scores:{outputs}/human.csv#+red", schedule="round-robin")
    assert [row.rating for row in first.models] == [row.rating for row in table.models]


def test_a_function_serves_best_of_and_rewards():
    assert arena.best_of("grey", GREYS, judge=red).index == 1
    assert arena.best_of("grey", GREYS, judge=lambda text, image: -red(text, image)).index == 2


@pytest.mark.parametrize("name", ["python:edited.py:score", "python:edited:score"])
def test_editing_the_file_or_what_it_imports_makes_a_new_judge(outputs, tmp_path, name):
    def run(sign, comment=""):
        code = f"import beside\ndef score(text, image): return {sign}1 * image.getpixel((0, 0))[0]"
        (tmp_path / "edited.py").write_text(code)
        (tmp_path / "beside.py").write_text(comment)
        return arena.run(outputs, judge=name, schedule="round-robin")

    before, again, edited, helper = run("+"), run("+"), run("-"), run("-", "# changed")
    assert [board.calls for board in (before, again, edited, helper)] == [12, 0, 12, 12]
    rating = {row.model: row.rating - 1000 for row in before.models}
    assert {row.model: 1000 - row.rating for row in edited.models} == pytest.approx(rating)


def test_an_edited_judge_object_is_a_new_judge_too(outputs, tmp_path):
    calls = []
    for sign in ("1", "1", "-1"):
        (tmp_path / "own.py").write_text(JUDGE.replace("SIGN", sign))
        calls.append(arena.run(outputs, judge="python:own.py:judge", schedule="round-robin").calls)
    assert calls == [24, 0, 24]


def test_functions_that_differ_in_anything_that_they_read_are_different_judges():
    class Scaled:
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, prompt, image):
            return self.factor

    def closure(value):
        return lambda prompt, image: value

    def of_a_notebook(helper):
        scope = {}
        exec(f"def helper(): return {helper}\ndef score(prompt, image): return helper()", scope)
        return scope["score"]

    makers = [
        closure,
        lambda n: closure({"weight": [n]}),
        lambda n: closure(np.array([n])),
        Scaled,
        lambda n: Scaled(n).__call__,
        lambda n: partial(lambda prompt, image, n: n, n=n),
        lambda n: lambda prompt, image, n=n: n,
        of_a_notebook,
    ]
    for make in makers:
        one, same, other = (describe_function(make(n)) for n in (1, 1, 2))
        assert one == same != other


def test_one_image_that_fails_is_counted_and_is_no_score(outputs):
    bad = pd.read_csv(outputs / "human.csv").red[0]

    def score(prompt, image):
        if prompt.endswith("1"):
            return float("nan")
        return 1 / (red(prompt, image) - int(bad))

    board = arena.run(outputs, judge=score, schedule="round-robin")
    assert (board.battles, board.failed) == (7, 5)


@pytest.mark.parametrize(
    ("code", "name", "error", "message"),
    [
        ("", "absent.py:score", InputError, "absent.py cannot be read"),
        ("", "no_such_module:score", InputError, "no Python file or module"),
        ("", "bad.py", InputError, "Write python:FILE.py:NAME"),
        ("def other(a, b): pass", "bad.py:score", InputError, "Its functions are: other"),
        ("\nimport not_there", "bad.py:score", InputError, "line 2 raised ModuleNotFoundError"),
        ("def score(:", "bad.py:score", InputError, "SyntaxError"),
        ("def score(photo): pass", "bad.py:score", InputError, r"score\(photo\) must be a func"),
        ("score = 3", "bad.py:score", InputError, "must be a function"),
        ("def score(a, b): return [1, 2]", "bad.py:score", JudgeError, "must return one number"),
        ("def score(a, b): raise KeyError(7)", "bad.py:score", JudgeError, "raised KeyError: 7"),
    ],
)
def test_a_fault_is_named(outputs, tmp_path, code, name, error, message):
    (tmp_path / "bad.py").write_text(code)
    with pytest.raises(error, match=message):
        arena.run(outputs, judge=f"python:{name}")


def test_what_a_scorer_prints_stays_out_of_the_json(cli, outputs, tmp_path):
    code = (
        "print('loading')\ndef score(text, image):\n print('hi')\n return image.getpixel((0, 0))[0]"
    )
    (tmp_path / "loud.py").write_text(code)
    done = cli("run", outputs, "--judge", "python:loud.py:score", "--json")
    assert len(json.loads(done.stdout)["models"]) == 3
