"""Files that other groups and tools really write: the right board, or a stop that settles it."""

import json
import re
import shlex
from pathlib import Path

import pytest

import arena
from arena.core.errors import InputError
from arena.inputs import pairs
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table
from arena.jobs import sources

CASES = Path(__file__).with_name("cases")
MTURK = {"model_a": "Input.system1", "model_b": "Input.system2", "winner": "Answer.best"}
FROM_TWO_SCORES = """SELECT *, CASE sign(model1_score - model2_score)
    WHEN 1 THEN 'a' WHEN -1 THEN 'b' WHEN 0 THEN 'tie' END AS winner FROM source"""
FROM_FOUR_VOTES = """SELECT participant,
    unnest([*COLUMNS('systema')]) AS model_a, unnest([*COLUMNS('systemb')]) AS model_b,
    unnest([*COLUMNS('ix')]) AS prompt_id, unnest([*COLUMNS('choice')]) AS winner FROM source"""
FROM_RANKED_LISTS = """SELECT prompt, image_path[i] AS output_a, image_path[j] AS output_b,
    (1 + sign(rank[j] - rank[i])) / 2 AS share
    FROM source, generate_series(1, len(rank)) AS a(i), generate_series(i + 1, len(rank)) AS b(j)"""


def top(board):
    return board.models[0].model, round(board.models[0].rating), board.battles


@pytest.mark.parametrize(
    ("name", "options", "rating", "battles"),
    [
        ("mturk-rejected.csv", {"columns": MTURK}, 1120, 10),
        ("label-studio.json", {}, 1088, 30),
        (
            "label-studio.json",
            {
                "columns": {
                    "model_a": "data.model_a",
                    "model_b": "data.model_b",
                    "winner": "annotations.0.result.0.value.selected",
                }
            },
            1088,
            30,
        ),
        ("qualtrics-votes.csv", {"columns": {"winner": "Q1"}}, 1095, 20),
        ("qualtrics-ratings.csv", {"columns": {"id": "ResponseId", "model": "*"}}, 1095, 20),
        ("win-counts.csv", {}, 1074, 20),
        (
            "winner-0-1-2.csv",
            {"query": "SELECT *, ['a', 'tie', 'b'][choice + 1] AS winner FROM source"},
            1074,
            20,
        ),
        (
            "stray-answer.csv",
            {
                "columns": MTURK,
                "query": """SELECT * REPLACE (nullif("Answer.best", '5') AS "Answer.best")
                    FROM source""",
            },
            1069,
            29,
        ),
        ("two-scores-a-row.json", {"query": FROM_TWO_SCORES}, 1095, 20),
        (
            "both-names-in-one-cell.csv#overall",
            {
                "query": "SELECT *, split_part(options, ',', 1) AS model_a, "
                "split_part(options, ',', 2) AS model_b FROM source"
            },
            1095,
            20,
        ),
        ("many-votes-a-row.csv", {"query": FROM_FOUR_VOTES}, 1095, 24),
    ],
)
def test_x_wins(name, options, rating, battles):
    assert top(arena.leaderboard(f"{CASES}/{name}", **options)) == ("x", rating, battles)


@pytest.mark.parametrize(
    "name",
    [
        "mturk-rejected.csv",
        "winner-0-1-2.csv",
        "two-scores-a-row.json",
        "both-names-in-one-cell.csv#overall",
        "many-votes-a-row.csv",
        "rank-matrix.csv",
    ],
)
def test_a_stop_shows_the_columns_and_proposes_none(name):
    with pytest.raises(InputError, match="Its columns, with some values") as stop:
        sources.load(f"{CASES}/{name}")
    assert set(re.findall(r"--columns \w+=(\w+)", str(stop.value))) <= {"COLUMN"}


def test_rejected_work_never_counts():
    path = CASES / "mturk-rejected.csv"
    evidence = sources.load(path, reading=Reading(MTURK))
    assert any("left out" in note and "20" in note for note in evidence.notes)
    assert set(evidence.battles["rater"]) == {"W0"}
    narrow = 'SELECT "Input.system1" a, "Input.system2" b, "Answer.best" winner FROM source'
    assert len(sources.load(path, reading=Reading(query=narrow)).battles) == 10


def test_skipped_tasks_and_stray_answers_are_counted():
    assert re.search(r"left out.*: 1\.", " ".join(sources.load(CASES / "label-studio.json").notes))
    with pytest.raises(InputError, match=r"(?s)Answer.best is '5'.*--query"):
        sources.load(CASES / "stray-answer.csv", reading=Reading(MTURK))


def test_counts_of_wins(read):
    three = read("model_a,model_b,wins_a,wins_b,ties,n\nx,y,14,6,0,20\nx,z,15,3,2,20").battles
    assert (len(three), three["share"].sum()) == (40, 30)
    halves = read("player1,player2,win1,win2\na,b,1,0\na,c,0.5,0.5").battles
    assert halves["share"].tolist() == [1, 0.5]
    assert len(read("a,b,up,down\nx,y,9,1", wins_a="up", wins_b="down").battles) == 10
    with pytest.raises(InputError, match="counts one side's wins"):
        read("a,b,wins_a\nx,y,9")


def test_ranks():
    every = {"model": "*"}
    with pytest.raises(InputError, match="may hold ranks"):
        arena.leaderboard(CASES / "rank-matrix.csv", columns=every)
    board = arena.leaderboard(f"{CASES}/rank-matrix.csv#-", columns=every)
    assert [row.model for row in board.models] == ["x", "y", "z"]
    with pytest.raises(InputError, match="has 0 in 16 of its rows") as stop:
        arena.leaderboard(CASES / "rank-long.csv")
    board = arena.leaderboard(CASES / "rank-long.csv", query=queries(stop)[0])
    assert [row.model for row in board.models] == ["x", "y", "z"]


def test_a_file_of_scores_per_model(tree):
    def scores(lpips):
        return json.dumps({f"s_{n}.jpg": {"LPIPS": lpips} for n in range(10)})

    board = arena.leaderboard(tree({"x.json": scores(0.2), "y.json": scores(0.5)}))
    assert top(board)[::2] == ("x", 10)


def test_ranked_lists():
    table = read_table(CASES / "ranked-lists.json", Reading(query=FROM_RANKED_LISTS), "pairs")
    found = pairs.read_pairs(table, CASES)
    assert len(found) == 18 and sum(pair.chosen == "tie" for pair in found) == 3
    for pair in found:  # x is the best, and z the worst.
        assert pair.chosen in ("tie", "a" if pair.a.pieces < pair.b.pieces else "b")


def test_pairs_with_two_questions():
    path = CASES / "wrong-hints.csv"
    with pytest.raises(InputError, match=r"(?s)winner.*VQ: A.*MQ: .*winner=COLUMN"):
        pairs.read_pairs(read_table(path, Reading(), "pairs"), CASES)
    found = pairs.read_pairs(read_table(path, Reading({"winner": "VQ"}), "pairs"), CASES)
    assert [pair.chosen for pair in found].count("tie") == 1
    assert (found[0].a.pieces[0].name, found[0].b.pieces[0].name) == ("0_A.png", "0_B.png")


def queries(stop):
    """The SQL of each `--query` that a message offers."""
    offered = re.findall(r"""--query ("[^"]*"|'[^']*')""", str(stop.value))
    return [shlex.split(sql)[0] for sql in offered]


@pytest.fixture
def board(tree):
    return lambda text, **options: arena.leaderboard(tree({"t.csv": text}) / "t.csv", **options)


@pytest.mark.parametrize("column", ["n", "cnt", "num_wins", "Input.count", "vote_count", "wins"])
def test_other_names_of_a_count(read, column):
    with pytest.raises(InputError, match=f"weight={column}"):
        read(f"winner,loser,{column},token_count\nx,y,900,5\ny,x,3,7")
    assert len(read(f"winner,loser,{column}\nx,y,900\ny,x,3", weight=column).battles) == 903


def test_label_studio_with_several_questions(read):
    def task(*values):
        answer = {"result": [{"value": value} for value in values]}
        return [{"id": 1, "data": {"model_a": "x", "model_b": "y"}, "annotations": [answer]}]

    remarked = task({"text": ["blurry"]}, {"choices": ["Right"]})
    assert read(remarked).battles["share"].tolist() == [0]
    with pytest.raises(InputError, match="left and right"):
        read(task({"selected": "left"}, {"selected": "right"}))


def test_a_count_column(board, tmp_path):
    log = "model_a,model_b,winner,count\nx,y,a,900\nx,y,b,3"
    with pytest.raises(InputError, match="--columns weight=count") as stop:
        board(log)
    assert board(log, query=queries(stop)[0]).battles == 2
    for options in ({"weight": "count"}, {"columns": {"weight": "count"}}):
        x, y = board(log, **options).models
        assert (x.model, x.rating - y.rating) == ("x", pytest.approx(990, abs=30))
    arena.compare(tmp_path / "t.csv", tmp_path / "t.csv", columns={"weight": "count"})


@pytest.mark.parametrize("column", ["swapped", "Input.flip", "a_on_left", "order"])
def test_a_column_of_swapped_sides(read, board, column):
    log = f"a,b,winner,{column}\nx,y,a,0\nx,y,b,1\nx,y,y,1"
    with pytest.raises(InputError, match=f"has a column {column}") as stop:
        read(log)
    assert read(log, swapped=column).battles["share"].tolist() == [1, 1, 0]
    assert board(log, query=queries(stop)[0]).models[0].model == "y"
    assert len(read(f"a,b,winner,{column}\nx,y,x,0\nx,y,y,1").battles) == 2


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("status", "ok", "failed"),
        ("Status", "200", "503"),
        ("failed", "False", "True"),
        ("is_error", "0", "1"),
        ("error_code", "", "500"),
        ("error", "", "Timeout after 60 s"),
    ],
)
def test_failed_rows_are_left_out_and_counted(read, column, good, bad):
    scores = read(f"id,model,score,{column}\n1,x,9,{good}\n1,y,5,{good}\n2,x,0,{bad}\n2,y,5,{good}")
    votes = read(f"a,b,winner,{column}\nx,y,a,{good}\nx,y,oops,{bad}")
    assert scores.scores["score"].tolist() == [9, 5, 5] and len(votes.battles) == 1
    assert scores.absent.values.tolist() == [["2", "x", "missing"]]
    for evidence in (scores, votes):
        assert f"Rows left out because {column} marks them as failed: 1." in evidence.notes


@pytest.mark.parametrize(
    ("column", "cells"), [("status", "AB"), ("ok", "10"), ("result", ["ok", "failed"])]
)
def test_an_unknown_status_is_asked_about(read, column, cells):
    with pytest.raises(InputError, match=f"{column}, which may mark rows"):
        read(f"id,model,score,{column}\n1,x,9,{cells[0]}\n1,y,0,{cells[1]}")


def test_a_score_of_minus_one(board, read):
    table = "id,model,score\n1,x,9\n1,y,5\n2,x,-1\n2,y,5\n3,x,-1\n3,y,5"
    with pytest.raises(InputError, match="has -1 in 2 of") as stop:
        board(table)
    assert [board(table, query=sql).models[0].model for sql in queries(stop)] == ["x", "y"]
    assert len(read("id,model,score\n1,x,-1\n1,y,1", "#+score").scores) == 2


@pytest.mark.parametrize("column", ["HITId", "Input.prompt_id", "meta.question", "scene"])
def test_votes_on_one_prompt_are_clustered(board, column):
    rows = "\n".join(f"p{n},x,y,{'ab'[n % 3 == 0]}" for n in range(12) for _ in range(5))
    found, plain = (board(f"{name},a,b,winner\n{rows}").models[0] for name in (column, "prompt_id"))
    assert (found.low, found.high) == pytest.approx((plain.low, plain.high))


def test_genarenas_failed_calls_are_no_ties(read):
    def line(winner, parsed):
        calls = {
            "original_call": {"parse_success": True},
            "swapped_call": {"parse_success": parsed},
        }
        return {
            "model_a": "x",
            "model_b": "y",
            "final_winner": winner,
            "is_consistent": False,
            **calls,
        }

    evidence = read([line("x", True), line("tie", False), line("tie", True)])
    assert evidence.battles["share"].tolist() == [1, 0.5]
    assert "as failed: 1" in evidence.notes[0]
