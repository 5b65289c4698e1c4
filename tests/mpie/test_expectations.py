import json

import pytest

from arena.core.content import Prompt
from arena.core.errors import InputError
from arena.suites.mpie.expectations import expectation, read_intent
from arena.suites.mpie.pack import read_manifest


def expected(text, *, as_reference=False, **columns):
    return expectation(Prompt((text,), "p", columns), as_reference=as_reference)


@pytest.mark.parametrize(
    ("text", "ours", "reference"),
    [
        ("R1 is HUGGING R2", "required", "required"),
        ("They give a high five", "required", "required"),
        ("They stand apart", "forbidden", "forbidden"),
        ("They talk, with no physical contact", "forbidden", "forbidden"),
        ("A huge carryall on a pushcart", "unspecified", "unspecified"),
        ("Two people, not touching", "forbidden", "required"),
        ("They don\u2019t touch each other", "forbidden", "required"),
        ("Side by side without touching, hugging or kissing", "forbidden", "required"),
        ("They are not kissing", "unspecified", "required"),
        ("They hug but do not kiss", "required", "required"),
        ("She is not smiling and hugs him", "required", "required"),
        ("They do not stand apart", "unspecified", "forbidden"),
        ("Two men shaking hands", "required", "unspecified"),
        ("He carries her", "required", "unspecified"),
        ("Arms wrapped around each other", "required", "unspecified"),
    ],
)
def test_intent(text, ours, reference):
    assert (read_intent(text), read_intent(text, as_reference=True)) == (ours, reference)


@pytest.mark.parametrize(
    ("text", "people"),
    [
        ("R3 greets R4, and R3 smiles", 2),
        ("five people playing volleyball", 5),
        ("a photo of 3 young women", 3),
        ("couple hugging", 2),
        ("person jogging", 1),
        ("people eating pizza", None),
        ("a couple of cats", None),
        ("two men and a woman", None),
        ("a five year old girl", None),
    ],
)
def test_people_are_counted_only_where_the_text_leaves_no_doubt(text, people):
    assert expected(text).people == people


@pytest.mark.parametrize("as_reference", [False, True])
def test_the_rows_columns_win(as_reference):
    columns = {"N People": "3.0", "contact_intent": " Forbidden"}
    found = expected("R1 hugs R2", as_reference=as_reference, **columns)
    assert (found.people, found.headcount, found.intent) == (3, 3, "forbidden")


@pytest.mark.parametrize("columns", [{"n_people": "two"}, {"n_people": 0}, {"contact_intent": "y"}])
def test_a_wrong_column_is_named(columns):
    with pytest.raises(InputError, match=f"Prompt p: {next(iter(columns))} is"):
        expected("x", **columns)


def test_the_reference_reads_the_real_manifest_as_it_stored(data):
    path = data / "mpie" / "manifest_sample.jsonl"
    prompts = [Prompt((s.text,), s.id, s.columns) for s in read_manifest(path)]
    theirs = [expectation(prompt, as_reference=True) for prompt in prompts]
    assert [found.intent for found in theirs] == ["required", "required", "unspecified"]
    assert [found.people for found in theirs] == [2, 2, 2]
    # The last has six portraits and names two. The reference's Count asks for all six.
    assert len(json.loads(path.read_text().splitlines()[2])["ref_relpaths"]) == 6
    assert (theirs[2].headcount, expectation(prompts[2]).headcount) == (6, 2)
