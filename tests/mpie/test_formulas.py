import json
from dataclasses import fields

import pytest
from hypothesis import given, strategies as st

from arena.suites.mpie import formulas
from arena.suites.mpie.formulas import Measurements
from arena.suites.mpie.records import Record, read_records
from arena.suites.mpie.stored import measurements

NAMES = {
    "P_anat_attach": "attach",
    "P_anat_orphan": "orphan",
    "P_anat_struct": "structure",
    "P_anat_resid": "residual",
    "P_fuse": "fuse",
    "P_miss": "miss",
    "P_qual": "quality",
}


@pytest.fixture
def vectors(data):
    return json.loads((data / "mpie" / "paper_formula_vectors.json").read_text())


def check(record, expected):
    found = formulas.scored(measurements(record), record.get("contact_intent"))
    assert found["anatomy"] == pytest.approx(expected["S_anat_v4"], abs=1e-9)
    assert found["interaction"] == pytest.approx(expected["S_inter_mesh"], abs=1e-9)
    for theirs, ours in NAMES.items():
        # Where contact is not required the reference reports no miss, and nothing reads it.
        unread = ours == "miss" and found["contact_intent"] != "required"
        if found["penalties"] and not unread:
            assert found["penalties"][ours] == pytest.approx(expected[theirs], abs=1e-9), theirs


def test_real_records_give_the_papers_scores(data, vectors):
    records = read_records(data / "mpie" / "mesh_v3_records.jsonl")
    by_name = {(record.sample_id, record.model_id): record for record in records}
    assert len(vectors["real"]) == len(by_name) == 17
    for vector in vectors["real"]:
        check(by_name[vector["sample_id"], vector["model_id"]], vector["expected"])


def test_the_other_branches_give_the_papers_scores(vectors):
    assert len(vectors["synthetic"]) == 27
    for vector in vectors["synthetic"]:
        check(Record("mesh", "s", "m", vector["input"], "vector"), vector["expected"])


def test_instruction_gives_the_stored_score(data):
    stored = json.loads((data / "mpie" / "other_axes_sample.json").read_text())["instr_v2"]
    answers = [(question["subtype"], question["score"]) for question in stored["detail"]]
    assert formulas.instruction(answers) == pytest.approx(stored["S_instr"], abs=1e-12)


measured = st.builds(
    Measurements,
    n_expected=st.integers(1, 9),
    n_detected_raw=st.integers(0, 40),
    under_detect=st.booleans(),
    **{f.name: st.none() | st.floats(0, 1) for f in fields(Measurements) if f.default is None},
)


@given(measured, st.sampled_from(["required", "forbidden", "unspecified"]))
def test_scores_stay_between_0_and_1(found, intent):
    assert 0 <= formulas.anatomy(found) <= 1
    assert 0 <= formulas.interaction(found, intent) <= (0.5 if found.under_detect else 1)
