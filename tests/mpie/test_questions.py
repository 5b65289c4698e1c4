"""Count and Instruction."""

import json

import pytest

from arena.core.errors import InputError, JudgeError, VerdictError
from arena.suites.mpie.questions import read_answer, read_checks, read_count
from tests.fake_server import FakeServer, completion
from tests.mpie.posed import record, store, write_pack, write_scenes

SAMPLES = ("hug__s1__T1", "hug__s2__T1")


@pytest.fixture
def pack(tmp_path):
    folder = write_pack(tmp_path / "pack", ["m"], SAMPLES)
    for sample in SAMPLES:
        store(folder, "mesh_v3", record(sample))
        store(folder, "instr_v2", {"ok": True, "S_instr": 0.123}, "m", sample)
    questions = [
        {"q": "Is R1 the one who leans? yes", "subtype": "asymm", "gold_a": "yes"},
        {"q": "Is the <image> arm raised? partial", "subtype": "asymm", "gold_a": "yes"},
        {"q": "Is there a bag? no", "subtype": "prop_object", "gold_a": "yes"},
        {"q": "Is it sunny? no", "subtype": "scene", "main": False},
    ]
    (folder / "instr_qa_v2").mkdir()
    (folder / "instr_qa_v2" / f"{SAMPLES[0]}.json").write_text(json.dumps({"questions": questions}))
    return folder


def obliging(call):
    """Sees two people, and gives the answer that follows the question mark."""
    if "How many" in call.text:
        return completion("There are two people.")
    return completion(call.text.rpartition("? ")[2].split()[0].capitalize() + ".")


def test_a_vlm_answers_a_packs_questions_once(mesh, pack):
    with FakeServer(script=obliging) as server:
        first, second = mesh(pack, "--judge", server.url)["records"]
        assert (first["count"], first["count_detected"], first["anatomy"]) == (1, 2, 1)
        assert first["instruction"] == pytest.approx((0.5 * 0.75 + 0.15 * 0) / 0.65)
        assert second["instruction"] is None  # Never another judge's stored answer.
        texts = [call.text for call in server.calls]
        assert len(texts) == 2 + 3 and all(len(call.images) == 1 for call in server.calls)
        assert sum("R1 hugs R3" in text for text in texts) == 1
        assert not any("<image>" in text for text in texts)

        theirs = mesh(pack, "--judge", server.url, "--as-reference")["records"][0]
        assert theirs["count"] == 0 and len(server.calls) == 5  # Three portraits, two people.


def test_a_refusal_is_a_failure_that_the_next_run_retries(mesh, pack):
    def refusing(call):
        return completion("I cannot help with that.") if "bag" in call.text else obliging(call)

    with FakeServer(script=refusing) as server:
        found = mesh(pack, "--judge", server.url, code=3)
        assert found["records"][0]["instruction"] is None and len(found["failures"]) == 1
        server.script, before = obliging, len(server.calls)
        assert mesh(pack, "--judge", server.url)["records"][0]["instruction"] > 0
        assert len(server.calls) == before + 1

        server.script = lambda call: completion("")
        with pytest.raises(JudgeError, match="Every image failed"):
            mesh(pack, "--judge", server.url, "--db", "other.duckdb")


def test_plain_prompts_are_asked_whole_and_counted_only_if_they_give_a_number(mesh, tmp_path):
    prompts = [
        {"id": "a", "prompt": "partial view of three people"},
        {"id": "b", "prompt": "no one"},
    ]
    scenes = write_scenes(tmp_path / "set", prompts)
    with FakeServer(script=obliging) as server:
        found = mesh(scenes, "--bodies", scenes / "outputs", "--judge", server.url)
    scores = {r["sample_id"]: (r["count"], r["instruction"]) for r in found["records"]}
    assert scores == {"a": (0, 0.5), "b": (None, 0)}
    assert found["basis"]["count"] == "answers of fake-vlm"


@pytest.mark.parametrize(
    ("read", "reply", "value"),
    [
        (read_count, " 2.", 2),
        (read_count, "**12**", 12),
        (read_count, "There are two people. One is tall.", 2),
        (read_count, "<think>3?</think>No people", 0),
        (read_answer, " Yes.", 1),
        (read_answer, "Answer: **Partially**", 0.5),
        (read_answer, "No, he is not.", 0),
    ],
)
def test_replies_that_are_read(read, reply, value):
    assert read(reply) == value


@pytest.mark.parametrize(
    ("read", "reply", "truncated"),
    [
        (read_count, "2 or 3", False),
        (read_count, "2.5", False),
        (read_count, "twenty-one", False),
        (read_count, "I cannot count them.", False),
        (read_count, "I think there are 1", True),
        (read_count, "<think>maybe 2.", True),
        (read_answer, "", False),
        (read_answer, "No image was given.", False),
        (read_answer, "yes, partial or no", False),
        (read_answer, "Yesterday", False),
    ],
)
def test_replies_that_are_failures(read, reply, truncated):
    with pytest.raises(VerdictError):
        read(reply, truncated)


def test_questions_in_a_cell():
    assert read_checks("A?\n\nB?", "p") == read_checks('["A?", {"q": "B?"}]', "p")
    assert [check.wants_yes for check in read_checks([{"q": "A?", "gold_a": "No"}], "p")] == [False]
    with pytest.raises(InputError, match="questions of p"):
        read_checks([{"question": "A?"}], "p")
