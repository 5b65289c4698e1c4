"""Awkward but ordinary tables: the right result, a note, or a stop that names what settles it."""

import json
import re

import pandas as pd
import pytest

from arena.core.errors import InputError
from arena.inputs.aliases import read_aliases
from arena.jobs import sources


def said(evidence):
    return " ".join(evidence.notes)


@pytest.mark.parametrize(
    ("header", "selector", "lower"),
    [
        ("NIQE (lower is better)", "", True),
        ("artifacts [lower = better]", "", True),
        ("Score (1 = best)", "", True),
        ("niqe", "", True),
        ("FID-30K", "", True),
        ("error_rate", "", True),
        ("blur", "#-blur", True),
        ("score", "", False),
        ("lpips_dist", "", True),
        ("fid_clean", "", True),
        ("clip_distance", "", True),
        ("AestheticScore", "", False),
        ("accuracy", "", False),
        ("basic_elo", "", False),
        ("static_quality_mean", "", False),
        ("Rank score (higher is better)", "", False),
        ("lpips", "#+lpips", False),
    ],
)
def test_a_scores_direction_is_followed_and_said(read, header, selector, lower):
    board = read(f"model,{header}\nsmall,3.1\nlarge,9.5", selector)
    scores = read(f"id,model,{header}\n1,small,3.1\n1,large,9.5", selector)
    for evidence, rows in ((board, board.board), (scores, scores.scores)):
        assert rows.set_index("model")["score"].idxmax() == ("small" if lower else "large")
        assert f"In {header}, {'lower' if lower else 'higher'} is" in said(evidence)


@pytest.mark.parametrize(
    "name", ["lpips_diversity", "neg_loss", "toxicity_score", "quality_issues", "low_quality", "m"]
)
def test_a_name_that_gives_no_direction_is_asked_about(read, name):
    table = f"model,{name}\nsmall,3.1\nlarge,9.5"
    with pytest.raises(InputError, match=f"#-{name} if lower"):
        read(table)
    settled = read(table, f"#+{name}"), read(table, score=f"-{name}"), read(table, "#-")
    assert [evidence.board["model"][0] for evidence in settled] == ["large", "small", "small"]


def test_votes_on_several_criteria_are_not_pooled(read):
    log = "a,b,criterion,winner\nx,y,look,a\nx,y,fit,b"
    with pytest.raises(InputError, match="in its column criterion: look, fit"):
        read(log)
    assert read(log, "#fit").battles["share"].tolist() == [0]


def test_a_caption_gives_the_direction(read):
    assert read("Lower is better\n\nmodel,score\nx,1\ny,2").board["model"][0] == "x"


@pytest.mark.parametrize("column", ["metric", "variable"])
def test_metrics_in_one_column_are_never_averaged(read, column):
    table = f"id,model,{column},value\n1,x,clip,.3\n1,y,clip,.2\n1,x,latency,2\n1,y,latency,9"
    with pytest.raises(InputError, match=f"(?s)in its column {column}: clip, latency.*#clip"):
        read(table)
    found = [read(table, s).scores["score"].tolist() for s in ("#clip", "#-clip", "#latency")]
    assert found == [[0.3, 0.2], [-0.3, -0.2], [-2, -9]]
    assert read(table, "#clip").settings != read(table, "#+latency").settings


def test_a_dimension_of_prompts_is_no_metric(read):
    table = "id,model,dimension,score\n1,x,color,1\n1,y,color,2\n2,x,scene,3\n2,y,scene,4"
    assert len(read(table).scores) == 4
    with pytest.raises(InputError, match="several kinds of result"):
        read(table.replace("\n2", "\n1"))


def test_rows_of_one_output_that_a_column_tells_apart_are_asked_about(read):
    table = "id,model,kind,value\n1,x,foo,.3\n1,y,foo,.2\n1,x,bar,200\n1,y,bar,900"
    with pytest.raises(InputError, match="--columns metric=kind"):
        read(table)
    assert read(table, "#+bar", metric="kind").scores["score"].tolist() == [200, 900]
    assert read(table, rater="kind").scores["score"].tolist() == [100.15, 450.1]


@pytest.mark.parametrize(
    ("header", "rows", "shares"),
    [
        ("winner_model_a,winner_tie", "1,0 0,1 0,0 ,", [1, 0.5, 0]),
        ("winner_model_b,winner_tie", "1,0 0,1 0,0", [0, 0.5, 1]),
        ("winner_model_a,winner_model_b,winner_model_tie", "1,0,0 0,1,0 0,0,1", [1, 0, 0.5]),
        ("tie,b_wins,a_wins,both_bad", "1,0,0,0 0,1,0,0 0,0,1,0 0,0,0,1", [0.5, 0, 1, 0.5]),
        ("a_won", "True False", [1, 0]),
        ("winner,is_tie", "a,0 a,1 ,1", [1, 0.5, 0.5]),
        ("winner,draw", "a,first b,second", [1, 0]),
    ],
)
def test_flags_go_by_their_names(read, header, rows, shares):
    evidence = read("\n".join([f"model_a,model_b,{header}", *(f"x,y,{r}" for r in rows.split())]))
    assert evidence.battles["share"].tolist() == shares
    assert ("left out" in said(evidence)) == (len(shares) < len(rows.split()))


def test_numbered_sides_take_numbers_as_pandas_writes_them(read):
    battles = read("model_1,model_2,choice\nx,y,1.0\nx,y,2.0").battles
    assert battles["share"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("table", "note"),
    [
        ("model_a,model_b,winner\nflux,sdxl,a\nFlux,sdxl,b", "Flux and flux"),
        ("model,score\nflux dev,1\nflux-dev,2", "flux-dev and flux dev"),
        ("model,score\nx,1\nx,1\ny,2", "repeat another: 1"),
        ("id,model,run,score\n1,x,1,1\n1,x,2,2\n1,y,1,1\n1,y,2,3", "2 outputs are averaged"),
        ("file,score\np0/x.png,1\np0/y.png,2\np1/x.png,1", "read as the output of p0"),
    ],
)
def test_notes(read, table, note):
    assert re.search(note, said(read(table)))


def test_clean_tables_say_no_more_than_the_direction(read):
    assert read("prompt,model_a,model_b,winner\np,x,y,a").notes == ()
    assert read("id,model,score\n1,x,-1\n1,y,-0.5").notes == ("In score, higher is better.",)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a,b,winner\nx,y,1\nx,y,0", "--columns share=winner"),
        ("model_0,model_1,preference\nx,y,0.9", "preference is '0.9'"),
        ("model_a,model_b,left_model,winner\nx,y,y,left", "has a column left_model"),
        ("winner,loser\nx,y\ntie,tie", "row 3 is a tie"),
        ("id,generator,model,score\n1,x,g,9\n1,y,g,8\n2,x,g,1\n2,y,g,1", "for each generator"),
        ("id,model,step,score\n1,x,1,1\n1,x,2,2\n1,y,1,1\n1,y,2,3", "one for each step"),
        ("a,b,preference,verdict\nx,y,a,b", "could be the winner: preference, verdict"),
        (",x,y,z\nx,,70,60\ny,30,,55\nz,40,45,", "percentages"),
        ("id,r1,r2\n1,3,5\n2,2,4", r"model=\*"),
        ("name,mos\nx_0.png,1\ny_0.png,2", "names outputs in name"),
        (
            {f"p0_{m}": {"text": "t", "image_path": f"p0_{m}.jpg", "human_avg": 4} for m in "xy"},
            "names outputs in key|not MODEL/ID|neither votes",
        ),
        ("file,score\nx/p0/0.png,1\ny/p0/0.png,2", "not MODEL/ID"),
        ("index,model,prompt,score\n0,x,a,1\n1,x,b,2\n0,y,b,3\n1,y,a,4", "--columns id=prompt"),
        ("id,model,correct,latency\n1,x,True,3\n1,y,False,9", "numbers: correct, latency"),
        (",flux,sdxl\np0,3,5\np1,2,4\np2,1,1", r"model=\*"),
        (",x,y\nx,0.5,0.7\ny,0.3,0.5", "Rates do not say"),
        (",x,y,z\nx,0,7,9\ny,7,0,6\nz,9,6,0", "not of their wins"),
        ("id,model,rating\n1,x,4/5\n1,y,2/5", "row 2: rating is '4/5'"),
    ],
)
def test_a_weak_guess_yields_no_board(read, table, message):
    with pytest.raises(InputError, match=message):
        read(table)


def test_the_suggested_options_settle_it(read):
    wide = read(",flux,sdxl\np0,3,5\np1,2,4\np2,1,1", model="*").scores
    assert wide.values.tolist()[::3] == [["p0", "flux", 3], ["p0", "sdxl", 5]]
    assert set(read("id,r1,r2\n1,3,5\n2,2,4", model="*").scores["model"]) == {"r1", "r2"}
    assert read("a,b,winner\nx,y,1\nx,y,0", share="winner").battles["share"].tolist() == [1, 0]
    shuffled = "index,model,prompt,score\n0,x,a,1\n1,x,b,2\n0,y,b,3\n1,y,a,4"
    assert read(shuffled, id="prompt").scores["prompt"].tolist() == ["a", "b", "b", "a"]


@pytest.mark.parametrize(
    "text", ["x 10\ny 25", "  model  score\n0  x    1.5\n1  y    2.5", "M & FID\nx & 10\ny & 5"]
)
def test_a_printed_table_is_no_ranking(read, text):
    with pytest.raises(InputError, match="may not be a model's name"):
        read(text, name="t.txt")
    assert len(read("1. Imagen 3\n2. DALL-E 3", name="t.txt").board) == 2


def test_the_sides_are_the_models_as_shown(read):
    for table in (
        "a,b,model_a,model_b,winner\nsome text,more text,x,y,a",
        "model_a,model_b,left_model,right_model,winner\ny,x,x,y,left",
    ):
        assert read(table).battles[["a", "b", "share"]].values.tolist() == [["x", "y", 1]]
    assert read("winner,loser,result\nx,y,win\nx,y,draw").battles["share"].tolist() == [1, 0.5]


def test_an_exponent_is_no_interval(read):
    assert list(read("model,score\nx,1.1435E+03\ny,9.8725E+02").board) == ["model", "score"]
    assert read("model,score,ci\nx,1.2e+03,±1.5e+01").board.values.tolist()[0][2:] == [1185, 1215]


def test_summary_rows_under_a_table_are_left_out(read):
    evidence = read("id,x,y\n1,1,2\n2,3,4\nmean,2,3\nstd,1.41,1.41", "#+", model="*")
    assert set(evidence.scores["prompt"]) == {"1", "2"}
    assert len(read("id,model,score\n1,x,1\n1,mean,2\n2,x,3\n2,mean,2").scores) == 4


@pytest.mark.parametrize("form", ["csv", "parquet", "columns", "index", "split", "frame"])
def test_pandas_keeps_the_models_in_its_index(read, form):
    frame = pd.DataFrame({"win_rate": [61.5, 40.2, 12], "mode": "full", "n_total": 80}, [*"xyz"])
    if form == "frame":
        evidence = sources.load(frame)
    elif form in ("csv", "parquet"):
        evidence = read(getattr(frame, f"to_{form}")(), name=f"t.{form}")
    else:
        evidence = read(json.loads(frame.to_json(orient=form)))
    assert evidence.board.values.tolist() == [["x", 61.5], ["y", 40.2], ["z", 12]]


@pytest.mark.parametrize(
    "matrix",
    [
        ",x,y,z\nx,0,7,9\ny,3,0,6\nz,1,4,0",
        "model,z,y,x\nx,9,7,-\ny,6,-,3\nz,-,4,1",
        ",x,y,z\nx,,7.5,9\ny,2.5,,6.5\nz,1,3.5,",
        {"x": {"y": 7, "z": 9}, "y": {"x": 3, "z": 6}, "z": {"x": 1, "y": 4}},
    ],
)
def test_a_matrix_of_wins(read, matrix):
    battles = read(matrix).battles
    wins = {
        m: (battles.share * (battles.a == m) + (1 - battles.share) * (battles.b == m)).sum()
        for m in "xyz"
    }
    assert len(battles) == 30 and wins == pytest.approx({"x": 16, "y": 9, "z": 5}, abs=0.5)


@pytest.mark.parametrize("words", [(True, False), ("yes", "no"), ("PASS", "FAIL")])
def test_true_and_false_are_scores(read, words):
    rows = [{"model": m, "prompt": "p", "correct": w} for m, w in zip("xy", words, strict=True)]
    assert read(rows).scores["score"].tolist() == [1, 0]


def test_samples(read):
    seeds = read("id,model,seed,score\n1,x,0,1\n1,x,1,2\n1,x,1,4\n1,y,0,3").scores
    assert seeds.values.tolist() == [["1", "x", "0", 1], ["1", "x", "1", 3], ["1", "y", "0", 3]]
    assert "sample" not in read("id,model,seed,score\n1,x,42,1\n1,y,43,3").scores
    assert "sample" in read("id,model,sample,score\n1,x,2,1\n1,y,0,3").scores
    votes = read("prompt,a,b,seed_a,seed_b,winner\np,x,y,0,5,a\np,x,y,1,5,b").battles
    assert votes[["sample_a", "sample_b"]].values.tolist() == [["0", "5"], ["1", "5"]]
    assert "sample_a" not in read("prompt,seed,a,b,winner\np,1,x,y,a\nq,2,x,y,b").battles


def test_ids_that_repeat_a_prompt_have_one_content(read):
    rows = "1,cat,a.png,{0}\n2,cat,a.png,{0}\n3,cat,b.png,{0}\n4,,,{0}\n"
    votes = read("prompt_id,prompt,source_image,a,b,winner\n" + rows.format("x,y,a"))
    scores = read("id,prompt,source_image,model,score\n" + rows.format("x,1") + rows.format("y,2"))
    for contents in (votes.contents, scores.contents):
        assert list(contents.index) == ["1", "2", "3"]
        assert contents["1"] == contents["2"] != contents["3"]


def test_a_remark_beside_aliases_joins_no_models(tree):
    path = tree({"a.csv": "ours,theirs,checked\nflux,FLUX.1,checked\nsd,sd15,SD 1.5"}) / "a.csv"
    assert read_aliases(path) == [["ours", "theirs"], ["flux", "FLUX.1"], ["sd", "sd15", "SD 1.5"]]
