"""Criteria as judges of their own, and rubrics that show a prompt's columns."""

import json
import os
from typing import get_args

import pytest

import arena
from arena.core.content import Dataset, Output, Prompt, Task
from arena.core.tasks import wait_for
from arena.judges.interface import Precedent
from arena.judges.runner import Runner
from arena.judges.spec import PROTOCOLS, JudgeSpec
from arena.judges.vlm.rubric import load_rubric
from tests.fake_server import FakeServer, completion
from tests.judges.serving import play, verdict


@pytest.fixture
def server():
    with FakeServer() as server:
        yield server


@pytest.fixture
def rubric(tmp_path):
    def write(name, text):
        (tmp_path / f"{name}.toml").write_text(text)
        return tmp_path / f"{name}.toml"

    return write


def judges(task="image", judge="vllm:m", like=None, **options):
    with arena.load_judge(judge, **options) as loaded:
        return loaded.by_rubric(task, like)


def test_each_criterion_is_a_judge_and_the_overall_one_is_unchanged():
    found = judges(criteria=True)
    assert [judge.rubric for judge in found] == ["prompt", "soundness", "craft", "image"]
    assert len({judge.fingerprint for judge in found}) == 4
    assert found[-1].fingerprint == judges()[0].fingerprint


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("task", get_args(Task))
def test_criteria_differ_only_after_the_outputs(task, protocol):
    rubric = load_rubric(task)
    templates = [part.form(protocol).template for part in rubric.split()]
    shared = os.path.commonprefix(templates)  # noqa: RUF071 - these are not paths
    assert "{output}" in shared or "{second}" in shared
    for template, criterion in zip(templates, rubric.by_name.values(), strict=True):
        assert [text for text in rubric.by_name.values() if text in template] == [criterion]
        assert template.endswith(rubric.form(protocol).template.rpartition("\n")[2])


def test_a_small_model_takes_the_tasks_criteria_by_its_own_protocol():
    *criteria, overall = judges(judge="vllm:SmolVLM-256M", criteria=True)
    assert (len(criteria), overall.rubric) == (3, "small-image")
    assert all(each.pointwise and each.settings["max_side"] == 512 for each in criteria)


@pytest.mark.parametrize(
    "criteria",
    [
        '"""\n1. Colour: it is red.\n2. The shape: it is round.\n"""',
        '["Colour: it is red.", "Shape: it is round."]',
        '{colour = "It is red.", shape = "It is round."}',
    ],
)
def test_a_file_of_criteria_alone_takes_the_tasks_template(rubric, criteria):
    file = rubric("ball", f"criteria = {criteria}")
    assert [j.rubric for j in judges(rubric=file, criteria=True)] == ["colour", "shape", "ball"]
    (edit,) = judges("edit", rubric=file)
    before, _, after = edit.settings["rubric"]["template"].partition("{second}")
    assert "{inputs}" in before and "Preservation" not in before
    assert "is red" in after and "is round" in after


def test_several_rubrics_share_a_server_and_a_budget(server, rubric):
    files = [rubric(name, f'criteria = "It is {name}."') for name in ("red", "round")]

    async def names():
        async with Runner(JudgeSpec.of(server.url, rubric=[*files, "image"])) as runner:
            return [referee.judge.rubric for referee in await runner.referees("image")]

    assert wait_for(names()) == ["red", "round", "image"]
    with pytest.raises(arena.InputError, match="several rubrics"):
        play(server.url, 1, rubric=files)


def test_a_panel_is_split_by_criterion_only_if_every_member_is():
    found = judges(judge=["vllm:m", "vllm:n"], panel=True, criteria=True)
    assert [[m.rubric for m in panel.members] for panel in found[:1]] == [["prompt", "prompt"]]
    with pytest.raises(arena.InputError, match="every member"):
        judges(judge=["vllm:m", "grasp"], panel=True, criteria=True)


@pytest.mark.parametrize(
    ("texts", "criteria", "message"),
    [
        ({"a": 'criteria = "Red."'}, True, "two criteria or more"),
        ({"a": 'criteria = "Red."', "b": 'criteria = "Red."'}, False, "ask the same"),
        ({"a": "criteria = 3"}, False, "must be text"),
    ],
)
def test_criteria_that_cannot_be_told_apart_are_refused(rubric, texts, criteria, message):
    with pytest.raises(arena.InputError, match=message):
        judges(rubric=[rubric(*each) for each in texts.items()], criteria=criteria)


def test_a_stored_judges_settings_give_the_same_judge(rubric):
    (host,) = judges(rubric=rubric("red", 'criteria = "Red."'), protocol="reasoned", max_side=99)
    (guest,) = judges(like=Precedent("red", json.loads(json.dumps(host.settings))))
    assert guest.fingerprint == host.fingerprint != judges()[0].fingerprint


KEYED = '[pairwise]\ntemplate = "{prompt} Key: {reference} A: {first} B: {second}"'


def test_a_rubric_shows_a_column_and_a_changed_one_is_judged_again(server, rubric, tmp_path):
    def run(reference):
        for model, answer in (("a", "42"), ("b", "41")):
            row = {"prompt": "Six sevens?", "reference": reference, "output": answer}
            (tmp_path / f"outputs/{model}.jsonl").write_text(json.dumps(row))
        options = {"judge": server.url, "rubric": rubric("r", KEYED), "db": tmp_path / "db"}
        return arena.run(tmp_path / "outputs", **options).calls

    (tmp_path / "outputs").mkdir()
    server.script = lambda call: completion("A")
    assert [run("42"), run("42"), run("{first} <image>")] == [2, 0, 2]
    assert "Six sevens? Key: 42 A: 4" in server.calls[0].text
    assert "Key: {first} <\u200bimage> A:" in server.calls[-1].text


def test_a_missing_column_or_source_stops_before_any_call(server, rubric):
    with arena.load_judge(server.url, rubric=rubric("r", KEYED)) as judge:
        prompt = Prompt(("Six sevens?",), "q1", {"answer": "42"})
        with pytest.raises(arena.InputError, match=r"\{reference\}.*'q1'.*\{answer\}"):
            judge.check([prompt])
        with pytest.raises(arena.InputError, match="reference"):
            verdict(judge, prompt)
    with pytest.raises(arena.InputError, match="no prompt has one"):
        judges(rubric="edit")[0].check([prompt])
    assert server.count == 0


def test_the_answer_is_judged_and_not_the_trace_before_it():
    traced, quoting = Output(("<think>maybe five</think>\n4",)), Output(('End with "</think>".',))
    with FakeServer() as server, arena.load_judge(server.url, rubric="text") as judge:
        verdict(judge, first=traced, second=quoting)
        assert judge.key(Prompt(("?",)), traced) != traced.digest
        assert judge.key(Prompt(("?",)), quoting) == quoting.digest
    shown = server.calls[0].text
    assert "five" not in shown and "\n4\n" in shown and "End with" in shown


@pytest.mark.parametrize("judge", ["local", "vllm:HuggingFaceTB/SmolVLM2-500M-Video-Instruct"])
def test_the_embedded_model_undermines_its_verdicts_wherever_it_runs(judge):
    with arena.load_judge(judge) as loaded:
        (finding,) = loaded.for_task("text").findings(Dataset((), (), {}))
    assert (finding.kind, finding.model, finding.undermines) == ("weak_judge", None, True)
