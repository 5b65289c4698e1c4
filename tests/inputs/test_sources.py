"""Vote logs, per-output scores and leaderboards."""

import json

import pandas as pd
import pytest

import arena
from arena.core.errors import InputError
from arena.inputs.outcomes import side_named
from arena.jobs import sources


@pytest.fixture
def load(tree):
    def read(content, name="t.csv", selector=""):
        text = content if isinstance(content, str) else json.dumps(content)
        return sources.load(f"{tree({name: text}) / name}{selector}")

    return read


@pytest.mark.parametrize(
    "log",
    [
        "model_a,model_b,winner\nx,y,model_a\nx,NA,model_b\ny,NA,tie",
        "Model A;Model B;Winner\nx;y;A\nx;NA;Model B\ny;NA;Draw",
        "left,right,winner\nx,y,left\nx,NA,right\ny,NA,tie",
        "model_a,model_b,winner\nx,y,X\nx,NA,NA\ny,NA,tie (bothbad)",
        "model_1,model_2,choice\nx,y,1\nx,NA,2\ny,NA,both_bad",
        "model_0,model_1,label_0\nx,y,1\nx,NA,0\ny,NA,0.5",
        "a,b,verdict\nx,y,[[A>>B]]\nx,NA,B>A\ny,NA,A=B",
        "chosen_model,rejected_model,rejected,tie\nx,y,No,0\nNA,x,Why?,0\ny,NA,Hm,1",
        "winner,loser,tie\nx,y,0\nNA,x,false\ny,NA,1",
        "chosen_model,rejected_model,tie\nx,y,\nNA,x,\ny,NA,yes",
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie\nx,y,1,0,0\nx,NA,0,1,0\ny,NA,0,0,1",
        "model_a,model_b,winner\nx,y,a\nx,NA,b\nx,z,\ny,NA,tie",
    ],
)
def test_vote_logs(load, log):
    battles = load(log).battles[["a", "b", "share"]].values.tolist()
    votes = [(a, b, share) if share else (b, a, 1) for a, b, share in battles]
    assert votes == [("x", "y", 1), ("NA", "x", 1), ("y", "NA", 0.5)]


def test_both_bad_keeps_its_label(load):
    battles = load("a,b,winner\nx,y,tie (bothbad)\nx,y,both_bad\nx,y,tie").battles
    assert battles["label"].tolist() == ["both_bad", "both_bad", "tie"]
    assert set(battles["share"]) == {0.5}


def test_models_called_a_and_b(load):
    by_name = load("model_a,model_b,winner\nB,A,A\nC,B,C\nA,C,C").battles
    by_side = load("model_a,model_b,winner\nB,A,A\nC,B,A\nA,C,B").battles
    assert (by_name["share"].tolist(), by_side["share"].tolist()) == ([0, 1, 0], [1, 1, 0])
    with pytest.raises(InputError, match="row 2: 'A' is both a model and an outcome"):
        load("model_a,model_b,winner\nB,A,A\nC,D,A\nC,D,D")


def test_prompts_and_other_columns_of_votes(load):
    log = "question_id,a,b,winner,length,scene\n007,x,y,a,5,01\n,x,y,b,6,02\n,x,y,b,7,02"
    battles = load(log).battles
    assert battles["prompt"].iloc[0] == "007" and battles["prompt"].nunique() == 3
    assert (battles["length"].tolist(), battles["scene"].iloc[0]) == ([*"567"], "01")


def test_side_named():
    words = ["left", "B", "both_bad", "N/A", "", "-1"]
    assert list(map(side_named, words)) == ["a", "b", "tie", None, None, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,winner\nx,y,a\n\nx,y,model_c", "row 4: winner is 'model_c'"),
        ("a,b,winner\nx,y,1", "row 2: winner is '1'"),
        ("a,b,winner\nx,,a", "row 2: a model's name is missing"),
        ("a,b,share\nx,y,1.5", "from 0 to 1"),
        ("a,b,winner\nx,y,", "no votes yet"),
        ("a,b,winner,winner\nx,y,a,b", "2 columns 'winner'"),
        ("model_a,model_b,who\nx,y,a", "(?s)no column for: winner.*who: a"),
        ("model,score\nx,1\nx,2", "lists x a second time, in row 3"),
        ("model,clip,fid\nx,1,2", "(?s)clip, fid.*#COLUMN"),
        ("colour,size\nred,1", "neither votes nor scores"),
    ],
)
def test_refusals(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "Rank (UB),Model,Arena Score,95% CI,Votes\n2,y,1100,+5/-4,10\n1,x,1200,+3/-3,9"),
        ("t.csv", "model,rank\ny,2\nx,1"),
        ("t.csv", "Model,FID ↓\ny,20.5\nx,10"),
        ("t.txt", "x\ny\n"),
        ("t.txt", "y: 990\nx: 1200.5\n"),
        ("t.txt", "Best models\n\n1. x\n2. y\n"),
        ("t.md", "# Board\n\n|#|Model|Elo|\n|-|:-|-:|\n|🥇|**[x](u)**|1200 ± 3|\n|2|`y`|990 ± 4|"),
        (
            "t.html",
            "<table><tr><td>menu</table><table><tr><th>Model<th>Score"
            "<tr><td><a>y</a><sup>1</sup><td>1<tr><td>x<td>2</table>",
        ),
        ("t.json", ["x", "y"]),
        ("t.json", {"y": 1, "x": 2}),
        ("t.json", {"meta": {"n": 2}, "tags": ["b", "a"], "ranking": ["x", "y"]}),
        ("t.json", {"full": {"y": {"rating": 1}, "x": {"rating": 2}}}),
        ("t.json", {"props": {"rows": [{"name": "y", "elo": 1}, {"name": "x", "elo": 2}]}}),
        ("t.json", {"headers": ["Model", "Score"], "data": [["y", 1], ["x", 2]]}),
        ("t.json", {"model": {"0": "y", "1": "x"}, "score": {"0": 1, "1": 2}}),
    ],
)
def test_leaderboards(load, name, content):
    assert load(content, name).board["model"].tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("last", "models"), [("mean,9", 3), ("Total,1", 3), ("Mean,2.3", 2), ("Total,4.66", 2)]
)
def test_a_last_row_is_left_out_only_if_it_sums_up_the_others(load, last, models):
    evidence = load(f"model,score\nx,1.33\ny,3.33\n{last}")
    assert len(evidence.board) == models
    assert any("row 4" in note for note in evidence.notes) == (models == 2)


def test_a_broken_table_is_no_ranking(load):
    with pytest.raises(InputError, match="line 1 may not be a model's name"):
        load("| Model | Elo |\n| x | 1 |\n", "t.md")


def test_a_list_in_some_settings_is_no_ranking(load):
    with pytest.raises(InputError, match="no column of numbers"):
        load({"seed": 1, "name": "run", "models": ["x", "y"]}, "config.json")


@pytest.mark.parametrize(
    "row",
    [
        "score,95% CI\nx,100,+5/-4",
        "score,low,high\nx,100,96,105",
        'elo,ci\nx,100,"[96, 105]"',
        'elo,ci\nx,100,"(-4, 5)"',
    ],
)
def test_intervals(load, row):
    assert load(f"model,{row}").board.values.tolist() == [["x", 100, 96, 105]]


def test_selectors(load):
    table = "category,model,clip,fid\nart,x,1,5\nart,y,2,6\nphoto,x,4,8\nphoto,y,3,7"

    def best(selector):
        return load(table, "a#b.csv", selector).board["model"][0]

    assert [best(s) for s in ("#art#clip", "#Photo#CLIP", "#art#-fid")] == ["y", "x", "x"]
    with pytest.raises(InputError, match="column category: art"):
        load(table)


@pytest.mark.parametrize(
    "table",
    [
        "id,model,score\n007,x,1\n007,y,2\n8,x,3",
        "id,rater,model,score\n007,r,x,0\n007,s,x,2\n007,r,y,2\n8,r,x,3\n8,r,y,",
        "file,score\nout/x/007.png,1\nout\\y\\007.png,2\nout/x/8.png,3",
        "model,image,score\nx,007.png,1\ny,007.png,2\nx,8.png,3",
    ],
)
def test_scores_of_outputs(load, table):
    found = sorted(load(table).scores.values.tolist())
    assert found == [["007", "x", 1], ["007", "y", 2], ["8", "x", 3]]


def test_a_frame_is_read_and_left_alone():
    frame = pd.DataFrame({"model_a": [1, 2], "model_b": [2.0, 1.0], "winner": "a"}, index=[5, 5])
    before = frame.copy()
    assert sources.load(frame).battles[["a", "b"]].values.tolist() == [["1", "2"], ["2", "1"]]
    pd.testing.assert_frame_equal(frame, before)


def test_what_is_no_source(tree):
    root = tree({"v.csv": "a,b,winner\nx,y,a"})
    for source, options, message in (
        (root / "arena.duckdb", {}, "arena run"),
        (root / "v.csv", {"ties": "both-orders"}, "--ties does not apply"),
        ([1], {}, "no source"),
    ):
        with pytest.raises(InputError, match=message):
            sources.load(source, **options)


@pytest.mark.parametrize(
    ("name", "part", "rows"),
    [
        ("votes-llmfao/crowd-comparisons.csv", "battles", 8931),
        ("votes-genai-arena/clean_battle_20240220.json", "battles", 2061),
        ("votes-llmfao/llmfao-golden.csv#bradley_terry", "board", 59),
        ("leaderboards/lmarena/2026-03-19/image-edit.json", "board", 39),
        ("leaderboards/lmarena/2026-04-19/text-to-image.json", "board", 54),
        ("leaderboards/lmarena-catalog/leaderboard-image.json", "board", 34),
        ("leaderboards/genai-arena/image_editing_leaderboard.csv", "board", 7),
        ("genarena-paper/tables.html#Basic Elo", "board", 14),
        ("genarena-arena/arena/basic/README.md", "board", 4),
        ("genarena-arena/arena/basic/arena/state.json", "board", 4),
        ("avt-t2i/human.csv#quality_mean", "scores", 69),
    ],
)
def test_real_files(data, name, part, rows):
    assert len(getattr(sources.load(f"{data}/{name}"), part)) == rows


def test_a_web_page_reads_as_its_transcription(data):
    page = sources.load(f"{data}/genarena-paper/tables.html#LMArena Score").board
    typed = sources.load(f"{data}/genarena-paper/elo_vs_lmarena.csv#lmarena_score").board
    pd.testing.assert_frame_equal(page, typed)


class TestScoresJudge:
    SCORES = "id,model,m,other\n07,Model X,2,0\n07,y,1,0\n8,Model X,5,0\n8,y,4,0\n9,y,1,0\n"

    @pytest.fixture
    def run(self, tree):
        same = {f"{model}/{n}.png": 8 for model in ("model-x", "y") for n in (7, 8, 9)}
        root = tree({"prompts.csv": "id,prompt\n7,a\n8,b\n9,c", "s.csv": self.SCORES, **same})
        return lambda column: arena.run(
            root, judge=f"scores:{root}/s.csv#{column}", db=root / "a.duckdb"
        )

    def test_the_higher_score_wins_even_between_equal_files(self, run, tmp_path):
        boards = run("+m"), run("-m")
        assert [(b.models[0].model, b.battles) for b in boards] == [("model-x", 2), ("y", 2)]
        assert sources.load(f"{tmp_path}/a.duckdb#scores:s.csv#m").battles["share"].sum() == 2

    def test_an_edited_score_changes_only_its_battle(self, run, tree):
        run("+m")
        tree({"s.csv": self.SCORES.replace("8,y,4", "8,y,6")})
        board = run("+m")
        assert board.calls == 1
        assert board.models[0].rating == pytest.approx(board.models[1].rating)

    def test_a_leaderboard_is_refused(self, tree):
        root = tree({"b.csv": "model,score\nx,1\ny,2"})
        with pytest.raises(InputError, match="no score per output"):
            arena.load_judge(f"scores:{root}/b.csv")
