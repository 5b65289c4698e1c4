"""MPIE packs, stored records and summaries."""

import json
import math

import numpy as np
import pytest

import arena
from arena.core.errors import InputError
from arena.inputs.layouts.registry import load_dataset
from arena.jobs import sources
from arena.suites import SUITES
from arena.suites.mpie import source
from arena.suites.mpie.means import scene_mean
from tests.fakes import FakeJudge, ratings
from tests.mpie.posed import record, store, write_lines, write_pack


def test_the_command_gives_the_papers_scores_and_says_so(command, mesh, data, tmp_path):
    path = data / "mpie" / "mesh_v3_records.jsonl"
    vectors = json.loads((data / "mpie" / "paper_formula_vectors.json").read_text())["real"]
    found = mesh(path)
    scores = {
        (r["sample_id"], r["model_id"]): (r["anatomy"], r["interaction"]) for r in found["records"]
    }
    assert scores == {
        (v["sample_id"], v["model_id"]): pytest.approx(
            (v["expected"]["S_anat_v4"], v["expected"]["S_inter_mesh"]), abs=1e-9
        )
        for v in vectors
    }
    shown = command("mesh", path, "--by", "cat").stdout
    assert "the paper's formulas (anat_v4_exp+inter_v3.1)" in shown and "cat: hug" in shown
    assert not list(tmp_path.iterdir())


def test_a_pack_gives_all_six_axes(mesh, data, tmp_path):
    pack, sample, model = tmp_path / "pack", "hug__ece68b23998b__T5", "gemini-3-pro-image"
    for kind, fields in json.loads((data / "mpie" / "other_axes_sample.json").read_text()).items():
        store(pack, kind, fields, model, sample)
    first = json.loads((data / "mpie" / "mesh_v3_records.jsonl").read_text().splitlines()[0])
    store(pack, "mesh_v3", first)
    store(pack, "mesh_v31", {**first, "S_anat_mesh": 0.123})
    store(pack, "mesh_v3", first, "_gt")
    store(pack, "mesh_v3", {"n": 1}, model, "_summary")
    (found,) = mesh(pack)["records"]
    expected = {
        "count": 1, "identity": 0.7479, "anatomy": 0.6, "interaction": 0.5,
        "instruction": 0.90196078, "quality": 0.251953, "vlm_anatomy": 1, "vlm_interaction": 1,
    }  # fmt: skip
    assert {axis: found[axis] for axis in expected} == pytest.approx(expected)
    assert source.selectors(pack, None) == list(expected)[:6]


def test_a_summary_is_shown_as_the_old_version(mesh, data):
    path = data / "mpie" / "closed3_summary.json"
    found = mesh(path)
    assert found["version"] == "v3" and "not the paper's" in found["basis"]["anatomy"]
    assert [row["model"] for row in found["models"]][::2] == ["gemini-3-pro-image", "gpt-image-2"]
    assert found["models"][0]["identity"]["score"] == pytest.approx(0.502, abs=1e-3)
    assert next(iter(ratings(arena.leaderboard(f"{path}#Inter")))) == "seedream-5-pro"
    with pytest.raises(InputError, match="finished summary"):
        mesh(path, "--by", "cat")


def test_failures_and_doubts_are_left_out_but_nobody_found_is_0(mesh, tmp_path):
    pack = write_pack(tmp_path / "pack")
    store(pack, "mesh_v3", record("hug__s1__T1", min_surf_dist=math.nan))
    store(pack, "mesh_v3", {"sample_id": "hug__s1__T2", "model_id": "m", "ok": False, "error": "x"})
    store(pack, "mesh_v3", {"ok": True, "recon_fail": True}, "m", "lift__s2__T1")
    store(pack, "mesh_v3", record("gone__s9__T1"))
    store(pack, "vlm_judge_v1", {"count_pass": False, "confidence": "low"}, "m", "hug__s1__T1")
    found = mesh(pack)
    (row,) = found["models"]
    assert (row["anatomy"]["score"], row["anatomy"]["n"], row["anatomy"]["partial"]) == (
        0.5,
        2,
        True,
    )
    assert row["interaction"]["score"] == pytest.approx(0.65 / 2) and row["count"] is None
    notes = " ".join(found["notes"])
    assert "1 of m" in notes and "gone__s9__T1" in notes and "no stored mesh records: n" in notes


def test_a_manifests_intent_wins_and_a_subset_narrows(mesh, tmp_path):
    pack = write_pack(tmp_path / "pack")
    rows = [json.loads(line) for line in (pack / "manifest.jsonl").read_text().splitlines()]
    for row in rows:
        store(pack, "mesh_v3", record(row["sample_id"]))
    subset = write_lines(pack / "some.jsonl", [{**rows[0], "contact_intent": "forbidden"}])
    assert [r["interaction"] for r in mesh(subset)["records"]] == [pytest.approx(0.55)]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (record(), "line 2 is a second record"),
        (record("b", pen_inside_ratio="high"), "line 2: pen_inside_ratio is 'high'"),
        ({"sample_id": "b", "model_id": "m", "S_anat_mesh": 1}, "line 2 lacks n_exp.*leftover"),
        (record("b", contact_intent="maybe"), "line 2: contact_intent is 'maybe'"),
        (record("b", recon_fail="no"), "line 2: recon_fail is 'no'"),
        (record("b", vol_bad=0.05), "line 2: vol_ok must be below"),
        ({"sample_id": "b"}, "line 2 is not an MPIE record"),
    ],
)
def test_a_wrong_record_is_named(mesh, tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        mesh(write_lines(tmp_path / "records.jsonl", [record(), second]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_records_saved_on_windows(mesh, tmp_path, encoding):
    path = tmp_path / "records.jsonl"
    path.write_text(json.dumps(record()) + "\n\n", encoding, newline="\r\n")
    assert mesh(path)["records"][0]["anatomy"] == 1


def test_records_are_a_source_only_by_a_named_axis(tmp_path):
    rows = [
        record(f"hug__s{n}__T1", model, S_anat_mesh=old, anat_n_leftover_blobs=blobs)
        for n in range(3)
        for model, old, blobs in (("better", 0.1, 0), ("worse", 0.9, 2))
    ]
    path = write_lines(tmp_path / "records.jsonl", rows)
    assert list(ratings(arena.leaderboard(f"{path}#anatomy"))) == ["better", "worse"]
    assert sources.load(f"{path}#anatomy").settings["cluster"] == "anchor"
    with pytest.raises(InputError, match="never merged"):
        arena.leaderboard(path)
    with pytest.raises(InputError, match="no count scores"):
        arena.leaderboard(f"{path}#count")


def test_a_run_reads_a_pack_and_shows_the_named_portraits(tmp_path):
    pack = write_pack(tmp_path / "pack")
    (pack / "outputs" / "m" / "_meta").mkdir()
    (pack / "outputs" / "m" / "_meta" / "hug__s1__T1.json").write_text("{}")
    (pack / "images" / "lift" / "s2" / "R3_x.png").unlink()
    dataset = load_dataset(pack, suites=SUITES)
    prompt = dataset.prompts[0]
    assert [media.path[-8:] for media in prompt.media] == ["R1_x.png", "R3_x.png"]
    assert prompt.text == "R1 hugs R3, take 0.\nThe portraits, in order: R1, R3."
    assert (dataset.task, len(dataset.prompts), len(dataset.problems)) == ("anatomy", 2, 1)
    board = arena.run(pack / "manifest.jsonl", judge=FakeJudge(), db=tmp_path / "a.duckdb")
    assert list(ratings(board)) == ["m", "n"]


def test_intervals_resample_whole_scenes(mesh, tmp_path):
    rows = [
        record(f"hug__s{scene}__T{target}", anat_n_leftover_blobs=scene % 4)
        for scene in range(12)
        for target in range(16)
    ]
    path = write_lines(tmp_path / "records.jsonl", rows)
    found = mesh(path)
    wide = found["models"][0]["anatomy"]
    narrow = scene_mean([r["anatomy"] for r in found["records"]], range(len(rows)))
    assert found["scenes"] == 12 and wide["score"] == pytest.approx(narrow.score)
    assert wide["high"] - wide["low"] > 3.5 * (narrow.high - narrow.low)
    assert mesh(path, "--cluster", "Cat")["models"][0]["anatomy"]["low"] is None
    with pytest.raises(InputError, match=r"no column 'x'. They have: cat, anchor"):
        mesh(path, "--by", "x")


def test_intervals_cover_on_few_scenes():
    rng, scenes = np.random.default_rng(0), np.repeat(np.arange(8), 4)
    draws = (rng.normal(0.5, 0.1, 8)[scenes] + rng.normal(0, 0.1, 32) for _ in range(300))
    found = [scene_mean(scores, scenes) for scores in draws]
    assert 0.91 <= np.mean([mean.low < 0.5 < mean.high for mean in found]) <= 0.98


def test_records_of_two_judges_never_share_a_column(mesh, tmp_path):
    pack = write_pack(tmp_path / "pack")
    for model, judge in (("m", "strict"), ("n", "lenient")):
        fields = {"S_instr": 0.5, "_meta": {"judge_model": judge}}
        store(pack, "instr_v2", fields, model, "hug__s1__T1")
    with pytest.raises(InputError, match="mix lenient, strict"):
        mesh(pack)
