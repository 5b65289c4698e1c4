"""`--columns`, and other tools' files."""

import json

import pandas as pd
import pytest

from arena.core.errors import InputError
from arena.inputs import names
from arena.inputs.choices import parse_columns, shared
from arena.inputs.columns import find_column, need_column, texts
from arena.inputs.tables import as_table


def table_of(columns=None, **cells):
    return as_table(pd.DataFrame({name: [cell] for name, cell in cells.items()}), columns=columns)


def test_a_role_goes_by_any_of_its_names():
    found = parse_columns(["Prompt = a=b", "left=x", "b=y", "seed=n", "question_id=q"])
    assert found == {"prompt": "a=b", "model_a": "x", "model_b": "y", "sample": "n", "id": "q"}


@pytest.mark.parametrize("columns", [["prompt"], ["colour=x"], ["prompt="], ["a=x", "model_a=y"]])
def test_bad_choices(columns):
    with pytest.raises(InputError, match="--columns"):
        parse_columns(columns)


def test_a_choice_beats_the_usual_names_and_has_no_other_role():
    table = table_of({"prompt": "Prompt EN", "id": "model"}, prompt=1, prompt_en=2, model=3)
    assert find_column(table, names.PROMPT_TEXT) == "prompt_en"
    assert find_column(table, names.PROMPT_ID) == find_column(table, names.ROW_ID) == "model"
    assert find_column(table, names.MODEL) is None


@pytest.mark.parametrize(
    "path", ["meta.turns.0.text", "meta.turns.-1.text", "meta.sd-1.5.text", "text.turns.0.text"]
)
def test_dotted_paths(path):
    meta = {"turns": [{"text": "cat"}], "sd-1.5": {"text": "cat"}}
    table = table_of({"prompt": path}, meta=meta, text=json.dumps(meta))
    assert texts(table, need_column(table, names.PROMPT_TEXT, "")) == ["cat"]


def test_a_refusal_suggests_the_likely_column():
    for cells, likely in (
        ({"n": 1, "prompt_uid": "u", "prompt_en": "a cat"}, "prompt=prompt_en"),
        ({"n": 1, "tag": "x", "data": {"body": "a cat on a mat"}}, "prompt=data.body"),
    ):
        with pytest.raises(InputError, match=f"--columns {likely}"):
            need_column(table_of(**cells), names.PROMPT_TEXT, "the text")


def test_each_choice_must_fit_one_of_the_tables():
    with pytest.raises(InputError, match=r"prompt=promt names no column.*has: prompt"):
        table_of({"prompt": "promt"}, prompt=1)
    with shared({"prompt": "en", "score": "q"}) as columns:
        assert find_column(table_of(columns, en=1, score=2), names.SCORE) == "score"
        assert find_column(table_of(columns, q=1, score=2), names.SCORE) == "q"
    with pytest.raises(InputError, match="No table is read here"), shared(["prompt=en"]):
        pass
