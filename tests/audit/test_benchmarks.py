import io
import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import arena
from arena.core.findings import Finding
from arena.core.media_files import FileIndex
from arena.jobs.audit.benchmarks import load_pairs
from arena.jobs.options import PairOptions
from arena.judges.panel import Panel
from arena.judges.spec import JudgeSpec
from tests.fake_server import FakeServer, completion
from tests.fakes import FakeJudge, FakeScorer, quality, write_outputs
from tests.sharing.sheets import blank_sheet

MODELS = ("good", "fair", "poor")


@pytest.fixture
def rated(tmp_path):
    """Outputs that people rate by the model alone: 18 pairs."""
    folder = write_outputs(tmp_path / "set", MODELS)
    rows = [f"p{n},{model},{3 - place}" for n in range(6) for place, model in enumerate(MODELS)]
    (folder / "human.csv").write_text("\n".join(["id,model,mean", *rows]))
    return folder


def png(level):
    file = io.BytesIO()
    Image.new("RGB", (8, 8), (level,) * 3).save(file, "PNG")
    return file.getvalue()


def pairs_of(path):
    return load_pairs(path, PairOptions(db=None), FileIndex())[0]


def overall(result, place=0):
    return result.judges[place].overall


def test_a_live_audit_is_cached_and_shares_verdicts_with_a_run(rated, audit, tmp_path):
    part = audit(rated, FakeJudge(), limit=5)
    whole, again = audit(rated, FakeJudge()), audit(rated, FakeJudge())
    assert (part.calls, whole.calls, again.calls) == (10, 26, 0)
    assert overall(again).accuracy.merged.value == 1
    assert overall(again).position.log_odds == pytest.approx(0.5)
    db = tmp_path / "arena.duckdb"
    assert arena.run(rated, judge=FakeJudge(), schedule="round-robin", db=db).calls == 0
    assert overall(audit(rated, verdicts=[db])).accuracy == overall(whole).accuracy


def test_a_failure_is_counted_and_retried(rated, audit):
    flaky = FakeJudge(fails=lambda prompt, first, _: (prompt.id, first.model) == ("p0", "good"))
    broken = audit(rated, flaky)
    assert (broken.failed, overall(broken).accuracy.official.n) == (2, 34)
    assert overall(broken).accuracy.coverage.value == pytest.approx(16 / 18)
    mended = audit(rated, FakeJudge())
    assert (mended.calls, mended.failed) == (2, 0)
    with pytest.raises(arena.JudgeError, match="names no winner"):
        audit(rated, FakeJudge("mute", fails=lambda *_: True))


@pytest.mark.parametrize("judge", [FakeJudge(bias=2), FakeJudge(soft=False), FakeScorer()])
def test_written_verdicts_read_back_and_score_by_mmrb2s_rule(rated, audit, tmp_path, judge):
    out = tmp_path / "verdicts.json"
    live = audit(rated, judge, votes=2, out=out)
    assert overall(audit(rated, verdicts=[out])) == overall(live)
    written, right = json.loads(out.read_text()), 0
    for pair in pairs_of(rated):
        said = [written[pair.id][order][0]["judgement"] for order in ("forward", "reverse")]
        right += sum(map(str.__eq__, said, "AB" if pair.chosen == "a" else "BA"))
    assert overall(live).accuracy.official.value == pytest.approx(right / 36)


def test_only_the_exact_letter_is_officially_right(tmp_path, audit):
    (tmp_path / "pairs.csv").write_text("id,winner\n007,a\n8,a\n9,b\n")
    said = {"007": ("a", "B"), "8": ("", "no idea"), "9": ("tie", "A")}
    entries = {
        pair: {"forward": [{"judgement": f}], "reverse": [{"judgement": r}]}
        for pair, (f, r) in said.items()
    }
    (tmp_path / "v.json").write_text(json.dumps(entries))
    accuracy = overall(audit(tmp_path / "pairs.csv", verdicts=[tmp_path / "v.json"])).accuracy
    assert (accuracy.official.value, accuracy.official.n) == (0.4, 5)
    assert (accuracy.merged.value, accuracy.merged.n, accuracy.failed) == (1, 1, 2)


def test_pointwise_scores_are_set_against_the_pairwise_judge(rated, audit, monkeypatch):
    class Generous(FakeScorer):
        async def score(self, prompt, output):
            return arena.Verdict(9.0 if output.model != "poor" else -1.0)

    opened = {None: FakeJudge(), "pointwise": Generous()}
    monkeypatch.setattr("arena.judges.runner.open_judge", lambda spec: opened[spec.protocol])
    result = audit(rated, JudgeSpec(("local",)), pointwise=True)
    assert result.calls == 36 + 18
    assert overall(result, 1).saturation.ceiling == pytest.approx(2 / 3)
    assert overall(result, 1).saturation.tied.value == pytest.approx(1 / 3)
    assert result.judges[1].advantage.value == pytest.approx(-1 / 6)


def test_a_panel_is_audited_with_its_members_and_keeps_the_hard_pairs(rated, audit, tmp_path):
    class Contrary(FakeJudge):
        async def compare(self, prompt, first, second):
            lead = quality(first) - quality(second)
            return arena.Verdict(-lead / 2 if prompt.id == "p0" else lead)

    hard = tmp_path / "elsewhere/hard.json"
    panel = Panel([FakeJudge(bias=0), Contrary("contrary")])
    result = audit(rated, panel, hard=hard)
    assert [judge.judge for judge in result.judges] == ["panel of 2", "fake", "contrary"]
    assert [j.overall.accuracy.merged.value for j in result.judges] == pytest.approx([1, 1, 5 / 6])
    assert {pair.prompt_id for pair in pairs_of(hard)} == {"p0"}
    again = audit(hard, FakeJudge(bias=0))
    assert (result.hard, again.pairs, again.calls) == (3, 3, 0)
    arena.run(rated, judge=panel, schedule="round-robin", db=tmp_path / "panel.duckdb")
    in_a_run = overall(audit(rated, verdicts=[tmp_path / "panel.duckdb"]))
    assert in_a_run.calibration.brier == pytest.approx(overall(result).calibration.brier)


def test_the_build_and_the_flat_form_are_the_same_benchmark(tmp_path, audit, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    build, flat = tmp_path / "build", tmp_path / "hub/interleaved"
    (build / "images").mkdir(parents=True)
    flat.mkdir(parents=True)
    for level in (10, 90, 200):
        (build / f"images/{level}.png").write_bytes(png(level))
    shared = {"chosen": "B", "prompt_source": "recipes"}
    record = {
        "id": "one",
        "prompt_content": [["text", "Cook this"], ["image", "images/10.png"]],
        "prompt_metadata": {"id": 4},
        "response_a": {"model_name": "m", "response_content": [["image", "images/90.png"]]},
        "response_b": {
            "model_name": "n",
            "response_content": [["text", "Boil"], ["image", "images/200.png"], ["text", "Serve"]],
        },
    }
    (build / "interleaved.json").write_text(json.dumps({"pairs": [record | shared]}))
    (build / "interleaved_response_only.json").write_text(json.dumps({"pairs": [record | shared]}))
    row = {"pair_id": "one", "prompt_text": "Cook this", "prompt_metadata": '{"id": 4}'}
    row |= {"response_a_model": "m", "response_a_text": "<image_0>", "response_b_model": "n"}
    row |= {"response_b_text": "Boil<image_0>Serve"}
    for column, level in (("prompt", 10), ("response_a", 90), ("response_b", 200)):
        row[f"{column}_images"] = [{"bytes": png(level), "path": None}]
    pd.DataFrame([row | shared]).to_parquet(flat / "test-00000-of-00001.parquet")
    built, flattened = audit(build, FakeJudge()), audit(flat.parent, FakeJudge())
    assert (built.calls, flattened.calls, overall(built).accuracy.merged.value) == (2, 0, 1)
    (one,), (other,) = pairs_of(build), pairs_of(flat.parent)
    assert (one.task, one.prompt_id) == (other.task, other.prompt_id) != (None, "one")


@pytest.mark.parametrize(
    "table",
    [
        "prompt,output_a,output_b,winner\nsum,1,2,b\nproduct,5,3,A\nsame,4,4.5,tie\n",
        "Prompt;Chosen;Rejected\r\nsum;2;1\r\nproduct;5;3\r\n",
        "prompt,model_a,model_b,response_a,response_b,vote\nsum,x,y,1,2,y\nproduct,x,y,5,3,x\n",
        "prompt,left_image,right_image,label\nsum,dark.png,light.png,right\n"
        "product,light.png,dark.png,left\nlater,light.png,dark.png,\n",
    ],
)
def test_plain_pair_tables(tmp_path, audit, table):
    (tmp_path / "dark.png").write_bytes(png(10))
    (tmp_path / "light.png").write_bytes(png(200))
    (tmp_path / "pairs.csv").write_text(table)
    result = audit(tmp_path / "pairs.csv", FakeJudge())
    assert (result.pairs, result.calls, overall(result).accuracy.merged.value) == (2, 4, 1)


def test_verdicts_nested_in_the_benchmarks_own_rows(tmp_path, audit):
    row = {"response_A": "1", "response_B": "2", "label": "A>B"}
    orders = [{"decision": "A>B"}, {"decision": "B>A"}]
    rows = [
        row | {"question": f"task {n}", "judgments": orders[:: 1 if n else -1]} for n in range(4)
    ]
    pd.DataFrame(rows).to_json(tmp_path / "d.jsonl", orient="records", lines=True)
    result = audit(tmp_path / "d.jsonl", verdicts=tmp_path / "d.jsonl")
    assert overall(result).accuracy.official.value == overall(result).accuracy.merged.value == 0.75


def test_pairs_in_the_style_of_llmbar_and_pick_a_pic_reach_a_live_judge(
    tmp_path, audit, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    rows = [
        {"input": f"sum {n}", "output_1": "1", "output_2": "2", "label": 2 - (n == 0)}
        for n in range(4)
    ]
    (tmp_path / "bar.json").write_text(json.dumps(rows))
    assert overall(audit(tmp_path / "bar.json", FakeJudge())).accuracy.merged.value == 0.75
    picked = pd.DataFrame({"caption": list("wxyz"), "label_0": [0, 0, 1, 0.5]})
    picked = picked.assign(jpg_0=png(10), jpg_1=png(200), label_1=1 - picked.label_0)
    picked.to_parquet(tmp_path / "pic.parquet")
    result = audit(tmp_path / "pic.parquet", FakeJudge())
    assert (result.pairs, result.ties) == (3, 1)
    assert overall(result).accuracy.merged.value == pytest.approx(2 / 3)


def test_columns_can_be_named(tmp_path, audit):
    (tmp_path / "p.csv").write_text("ask,old,new,better\nsum,1,2,b\nproduct,5,3,b\n")
    columns = {"prompt": "ask", "output_a": "old", "output_b": "new", "winner": "better"}
    assert (
        overall(audit(tmp_path / "p.csv", FakeJudge(), columns=columns)).accuracy.merged.value
        == 0.5
    )
    with pytest.raises(arena.InputError, match="--columns output_a="):
        audit(tmp_path / "p.csv", FakeJudge(), columns={"winner": "better"})


def test_several_samples_are_paired_within_and_across_models(tmp_path, audit):
    rows = list(product("xyz", ("m", "n"), (0, 1)))
    levels = {row: 20 + 15 * place for place, row in enumerate(rows)}
    for (id_, model, seed), level in levels.items():
        (tmp_path / "in" / model).mkdir(parents=True, exist_ok=True)
        (tmp_path / f"in/{model}/{id_}_000{seed}.png").write_bytes(png(level))
    (tmp_path / "in/prompts.csv").write_text("id,prompt\nx,a cat\ny,a dog\nz,a hen\n")
    table = pd.DataFrame(rows, columns=["id", "model", "seed"]).assign(score=levels.values())
    given = {"layout": "{model}/{id}_{sample}.png", "human": table}
    result = audit(tmp_path / "in", FakeJudge(), **given)
    assert (result.pairs, overall(result).accuracy.merged.value) == (18, 1)
    assert (overall(result).same_model.one.n, overall(result).same_model.other.n) == (6, 12)

    db = tmp_path / "arena.duckdb"
    ran = arena.run(
        tmp_path / "in", layout=given["layout"], judge=FakeJudge(), schedule="round-robin", db=db
    )
    stored = overall(audit(tmp_path / "in", verdicts=db, **given)).accuracy
    assert (ran.calls, stored.merged.value, stored.merged.n, stored.missing) == (0, 1, 12, 6)
    given["human"] = table[table.seed == 0].drop(columns="seed")
    with pytest.raises(arena.InputError, match="does not say which one"):
        audit(tmp_path / "in", FakeJudge(), **given)


def test_ids_that_repeat_a_prompt_add_no_certainty(tmp_path, audit):
    def interval(copies):
        rows = [f"{n}-{c},sum {n},1,2,{'ab'[n > 0]}" for n in range(5) for c in range(copies)]
        (tmp_path / "p.csv").write_text(
            "\n".join(["prompt_id,prompt,output_a,output_b,winner", *rows])
        )
        right = overall(audit(tmp_path / "p.csv", FakeJudge())).accuracy.pair_accuracy
        return right.high - right.low

    assert interval(20) == pytest.approx(interval(1), rel=0.15)


def test_caveats_travel_with_the_result(rated, audit):
    class Noted(FakeJudge):
        def findings(self, dataset):
            return (Finding("own", None, 1, f"It saw {len(dataset.prompts)} prompts."),)

    assert "It saw 6 prompts." in audit(rated, Noted("sound")).notes
    refusing = FakeJudge("refusing", fails=lambda prompt, *_: prompt.id in ("p0", "p1", "p2"))
    notes = " ".join(audit(rated, refusing).to_dict()["notes"])
    assert re.search(r"lacks a verdict on 9 of 18 pairs.* is 50\.0%.*not show", notes)
    assert "tells no two outputs apart" in audit(rated, FakeJudge(bias=99, soft=False)).notes[-1]


def test_the_result_as_json_and_as_a_table_with_no_database(rated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = arena.audit(str(rated), judge=FakeJudge(), db=None, limit=np.int64(9))
    [judge] = json.loads(json.dumps(result.to_dict(), allow_nan=False))["judges"]
    assert judge["overall"]["accuracy"]["pair_accuracy"]["n"] == 9
    assert result.to_pandas()[["judge", "accuracy", "pairs"]].to_numpy().tolist() == [
        ["fake", 1, 9]
    ]
    assert list(tmp_path.iterdir()) == [rated]


def test_a_plain_function_is_audited_with_one_call_an_output(rated, audit):
    result = audit(rated, lambda prompt, image: image.getpixel((9, 9))[0])
    assert (result.calls, overall(result).accuracy.pair_accuracy.value) == (18, 1)


def test_rubrics_are_compared_on_the_same_pairs(rated, command, tmp_path):
    for name in ("sound", "blind"):
        template = f"{name} {{prompt}}{{first}}{{second}}"
        (tmp_path / f"{name}.toml").write_text(f'[pairwise]\ntemplate = "{template}"\n')
    rubrics = "--rubric", "sound.toml", "--rubric", "blind.toml"
    with FakeServer(
        script=lambda call: completion("A") if "blind" in call.text else None
    ) as server:
        line = "audit", rated, "--judge", server.url, "--limit", 12
        sound, blind = json.loads(command(*line, *rubrics, "--json").stdout)["judges"]
        assert len(server.calls) == 2 * 2 * 12
        assert re.search(
            r"Against .*sound.* -50\.0 \(-\d+ to -\d+\)", command(*line, *rubrics).stdout
        )
    assert ("sound" in sound["judge"], "blind" in blind["judge"], sound["advantage"]) == (
        True,
        True,
        None,
    )
    assert blind["advantage"]["low"] < blind["advantage"]["value"] == -0.5
    assert (blind["advantage"]["high"] < 0, blind["advantage"]["n"]) == (True, 12)


def test_a_limit_on_the_cost_stops_the_audit_and_a_rerun_finishes_it(rated, audit):
    with FakeServer() as server:
        priced = {"price": (10, 30), "concurrency": 1}
        whole = arena.audit(rated, judge=server.url, db=None, **priced)
        part = audit(rated, server.url, max_cost=whole.cost / 2, **priced)
        rest = audit(rated, server.url, **priced)
    assert 0 < part.cost <= whole.cost / 2
    assert 0 < part.failed == overall(part).accuracy.missing < 18
    assert any("is spent" in note for note in part.notes)
    assert (part.calls + rest.calls, rest.failed, overall(rest)) == (36, 0, overall(whole))


def test_a_filled_in_voting_sheet_is_a_benchmark(rated, audit, tmp_path):
    db, sheet = tmp_path / "arena.duckdb", tmp_path / "sheet.csv"
    arena.run(rated, judge=FakeJudge(), schedule="round-robin", db=db)
    blank_sheet(db, 9).assign(winner="a").to_csv(sheet, index=False)
    as_table, as_votes = audit(sheet, FakeJudge()), audit(rated, FakeJudge(), human=str(sheet))
    assert (as_table.pairs, as_table.calls) == (as_votes.pairs, as_votes.calls) == (9, 0)


def test_an_unreadable_image_is_named_and_lowers_the_coverage(tmp_path, audit):
    (tmp_path / "dark.png").write_bytes(png(10))
    (tmp_path / "light.png").write_bytes(png(200))
    rows = "prompt,image_a,image_b,winner\nx,dark.png,light.png,b\ny,dark.png,gone.png,b\n"
    (tmp_path / "pairs.csv").write_text(rows)
    result = audit(tmp_path / "pairs.csv", FakeJudge())
    assert overall(result).accuracy.coverage.value == 0.5
    assert "gone.png" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", "id,winner\n1,a\n2,c\n", "row 3: winner is 'c'"),
        ("p.csv", "id,winner\n1,a\n1,b\n", "several pairs with the id 1"),
        ("p.csv", "id,prompt\n1,a cat\n", "no column for: winner"),
        ("p.csv", "id,winner\n1,tie\n", "has a winner"),
        ("p.csv", "id,winner\n5,a\n", "none of the benchmark's pairs"),
        ("p.json", '{"pairs": [{"response_a": {}, "chosen": "A"}]}', "pair 1 lacks 'response_b'"),
    ],
)
def test_a_bad_benchmark_is_explained(tmp_path, audit, name, content, message):
    (tmp_path / name).write_text(content)
    (tmp_path / "v.csv").write_text("id,verdict\n1,A\n")
    with pytest.raises(arena.InputError, match=re.escape(message)):
        audit(tmp_path / name, verdicts=[tmp_path / "v.csv"])


def test_an_answer_that_ends_in_a_files_name_is_text(tmp_path, audit):
    rows = "prompt,output_a,output_b,winner\nWhere?,It is saved in results/plot.png,No idea,a\n"
    (tmp_path / "pairs.csv").write_text(rows)
    with FakeServer() as server:
        assert audit(tmp_path / "pairs.csv", server.url).calls == 2
    assert "results/plot.png" in server.calls[0].text


def test_a_vote_logs_names_are_never_judged_as_answers(tmp_path, audit):
    (tmp_path / "votes.csv").write_text("prompt,left,right,winner\na cat,flux,sdxl,flux\n")
    with pytest.raises(arena.InputError, match="lacks the prompts or the outputs"):
        audit(tmp_path / "votes.csv", FakeJudge())


@pytest.mark.parametrize("verdicts", ["id,verdict\n1,A\n2,B\n", "verdict\nA\n"])
def test_rows_without_ids_match_only_as_many_rows_without_ids(tmp_path, audit, verdicts):
    pairs, said = tmp_path / "pairs.csv", tmp_path / "said.csv"
    pairs.write_text("prompt,winner\nx,a\ny,b\n")
    said.write_text("verdict\nA\nB\n")
    assert overall(audit(pairs, verdicts=[said])).accuracy.official.value == 1
    said.write_text(verdicts)
    with pytest.raises(arena.InputError, match="none of the benchmark's pairs"):
        audit(pairs, verdicts=[said])


def test_no_input_is_written_over(tmp_path, audit):
    with pytest.raises(arena.InputError, match="will not be written"):
        audit(tmp_path / "t2i.json", FakeJudge(), out=tmp_path / "t2i.json")


def test_real_videos_are_audited_through_a_server(data, command):
    with FakeServer() as server:
        done = command("audit", data / "fetv-video", "--judge", server.url, "--limit", 2, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["calls"]) == (0, 4)
    assert "video" in result["judges"][0]["judge"]
