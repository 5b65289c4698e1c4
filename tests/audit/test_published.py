"""Figures that others have published, from their own files."""

import gzip
import json

import pytest


def test_mmrb2s_sample_judgements_score_as_published(data, command):
    folder = data / "votes-mmrb2"
    samples = [part for file in sorted(folder.glob("sample_*")) for part in ("--verdicts", file)]
    (judge,) = json.loads(command("audit", folder, *samples, "--json").stdout)["judges"]
    official = {task: f["accuracy"]["official"]["value"] for task, f in judge["tasks"].items()}
    assert official == pytest.approx(
        {"image": 0.532, "edit": 0.555, "interleaved": 0.575, "reasoning": 0.475}
    )
    assert judge["overall"]["accuracy"]["official"]["value"] == pytest.approx(4274 / 8000)
    alike = {task: found["same_model"]["one"]["n"] for task, found in judge["tasks"].items()}
    assert alike == {"image": 573, "edit": 540, "interleaved": 610, "reasoning": 239}
    pictured = judge["tasks"]["reasoning"]["images"]
    assert (pictured["one"]["n"], pictured["other"]["n"]) == (144, 153)


def test_one_task_prints_its_official_accuracy(data, command):
    folder = data / "votes-mmrb2"
    pairs, sample = folder / "edit_response_only.json", folder / "sample_task2_edit.json"
    assert "55.50" in command("audit", pairs, "--verdicts", sample).stdout
    live = command("audit", pairs, "--judge", "local")
    assert (live.returncode, "--verdicts" in live.stderr) == (2, True)


def test_raw_replies_score_as_their_authors_parse(data, audit):
    file = data / "judge-genai-bench-edit/gpt4o.pairwise.jsonl.gz"
    rows = [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]
    decided = [row for row in rows if row["human_vote"] in ("leftvote", "rightvote")]
    result = audit(file, verdicts=[file])
    official = result.judges[0].overall.accuracy.official
    assert (result.pairs, result.ties) == (503, 416)
    assert official.value == pytest.approx(sum(row["correct"] for row in decided) / 503, abs=0.005)


def test_a_judge_that_always_says_a_is_shown_to(data, audit):
    file = data / "judge-genai-bench-edit/llava.pairwise.jsonl.gz"
    found = audit(file, verdicts=[f"{file}#model_vote"]).judges[0].overall
    assert found.position.first_rate.value == 1
    assert found.accuracy.merged is found.accuracy.coverage is None


def test_llmbars_published_accuracy(data, audit):
    folder = data / "peers/llmbar"
    result = audit(folder / "dataset.json", verdicts=folder / "result.json")
    assert result.judges[0].overall.accuracy.official.value == pytest.approx(0.955)
