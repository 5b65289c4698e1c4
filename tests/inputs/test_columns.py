"""Which column plays which role, and the stop where that is not plain."""

import json

import pandas as pd
import pytest

from arena.core.errors import InputError
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table


def table_of(columns=None, **cells):
    reading = columns if isinstance(columns, Reading) else Reading.of(columns)
    rows = pd.DataFrame({name: [cell] for name, cell in cells.items()})
    return read_table(rows, reading, "source")


def test_a_role_goes_by_any_of_its_names():
    found = Reading.of(["Prompt = a=b", "left=x", "b=y", "seed=n", "question_id=q"]).columns
    assert found == {"prompt": "a=b", "model_a": "x", "model_b": "y", "sample": "n", "id": "q"}


@pytest.mark.parametrize("columns", [["prompt"], ["colour=x"], ["prompt="], ["a=x", "model_a=y"]])
def test_bad_choices(columns):
    with pytest.raises(InputError, match="--columns"):
        Reading.of(columns)


def test_a_choice_beats_the_usual_names_and_has_no_other_role():
    table = table_of({"prompt": "Prompt EN", "sample": "model"}, prompt=1, prompt_en=2, model=3)
    assert list(map(table.column, ["prompt", "sample", "model"])) == ["prompt_en", "model", None]


def test_two_columns_that_could_play_a_role_stop():
    with pytest.raises(InputError, match=r"(?s)vote, verdict|verdict, vote.*winner=COLUMN"):
        table_of(vote="a", verdict="b").column("winner")
    assert table_of(vote="a", verdict="a").column("winner") in ("vote", "verdict")
    assert table_of(vote="a", winner="b").column("winner") == "winner"


@pytest.mark.parametrize(
    "path", ["meta.turns.0.text", "meta.turns.-1.text", "meta.sd-1.5.text", "text.turns.0.text"]
)
def test_dotted_paths(path):
    meta = {"turns": [{"text": "cat"}], "sd-1.5": {"text": "cat"}}
    table = table_of({"prompt": path}, meta=meta, text=json.dumps(meta))
    assert table.texts(table.need("prompt")) == ["cat"]


def test_a_stop_shows_the_columns_and_proposes_none():
    with pytest.raises(InputError) as stop:
        table_of(path_A="a.png", VQ="A", data={"body": "a \x1b[2Jcat"}).need("winner")
    assert str(stop.value).splitlines() == [
        "The DataFrame has no column for: winner.",
        "Its columns, with some values:",
        "  path_A: a.png",
        "  VQ: A",
        "  data.body: a ?[2Jcat",
        "Say which with --columns winner=COLUMN, or reshape the table with --query or --preset.",
    ]


def test_each_choice_must_fit_one_of_the_tables():
    with pytest.raises(InputError, match=r"prompt=promt names no column.*has: prompt"):
        table_of({"prompt": "promt"}, prompt=1)
    with Reading({"prompt": "en", "score": "q"}).shared() as reading:
        assert table_of(reading, en=1, score=2).column("score") == "score"
        assert table_of(reading, q=1, score=2).column("score") == "q"
    with pytest.raises(InputError, match="no table is read here"), Reading({"id": "n"}).shared():
        pass
