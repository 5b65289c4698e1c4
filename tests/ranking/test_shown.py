"""`--models`, `--rename` and `--head-to-head`."""

import json
from dataclasses import replace

import pandas as pd
import pytest

import arena
from arena.core.errors import InputError
from arena.core.findings import Finding
from arena.jobs.shown import ShownModels

NAMES = ("epoch=1", "step_1,000", "a", "base")


@pytest.fixture
def scores():
    rows = [
        (f"p{n}", model, (n * (place + 2)) % 7 + place + 1, "xy"[n % 2])
        for n in range(12)
        for place, model in enumerate(NAMES)
    ]
    return pd.DataFrame(rows, columns=["id", "model", "score", "kind"])


def test_chosen_and_renamed_rows_keep_their_figures(scores):
    whole = arena.leaderboard(scores, by="kind", anchor="a=0")
    names = {"epoch=1": "Ours (k=2)", "a": "base", "base": "a"}
    chosen = ["Ours (k=2),a", "step_1,000"]
    board = arena.leaderboard(
        scores, by="kind", anchor="a=0", rename=names, models=chosen, matrix=True
    )
    for part, full in ((board, whole), (board.categories["x"], whole.categories["x"])):
        kept = [row for row in full.models if row.model != "base"]
        assert set(part.models) == {replace(r, model=names.get(r.model, r.model)) for r in kept}
    assert board.battles == whole.battles and board.matrix.shape == (3, 3)


def test_hiding_a_model_does_not_pass_the_gate(scores):
    scores.loc[scores["model"] == "base", "score"] += 20
    board = arena.leaderboard(scores, baseline="base", rename="base=old", models="old,a")
    assert ("epoch=1", "old") in [(each.a, each.b) for each in board.gate.worse]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "a,bsae"}, "Did you mean 'base'"),
        ({"rename": "bsae=x"}, "Did you mean 'base'"),
        ({"rename": "a=base"}, "two models 'base'"),
        ({"rename": "a="}, "OLD=NEW"),
        ({"rename": "a"}, "OLD=NEW"),
    ],
)
def test_a_wrong_name_is_refused(scores, options, message):
    with pytest.raises(InputError, match=message):
        arena.leaderboard(scores, **options)


@pytest.mark.parametrize("name", ["blank", "2", "outputs", "sd-1.5"])
def test_a_name_that_is_also_a_word_changes_only_where_it_is_the_name(name):
    finding = Finding("blank", name, 2, f"2 of 2 outputs of {name} are blank.")
    renamed = ShownModels({name: r"Ours\1"})._finding(finding)
    assert (renamed.model, renamed.message) == (r"Ours\1", r"2 of 2 outputs of Ours\1 are blank.")


def test_every_head_to_head_is_given_overall_and_by_category(scores, command, tmp_path):
    scores.to_csv(tmp_path / "scores.csv", index=False)
    pairs = "--head-to-head", "a", "base", "--head-to-head", "epoch=1", "a"
    given = "leaderboard", "scores.csv", "--by", "kind", *pairs
    printed = command(*given).stdout
    assert printed.count("a against base: ") == printed.count("epoch=1 against a: ") == 3
    found = json.loads(command(*given, "--json").stdout)
    alone = arena.leaderboard(scores[scores["kind"] == "y"]).head_to_head("epoch=1", "a")
    assert [each["a"] for each in found["head_to_head"]] == ["a", "epoch=1"]
    assert found["categories"]["y"]["head_to_head"][1]["gap"] == alone.gap
