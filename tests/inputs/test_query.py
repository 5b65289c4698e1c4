"""`--query` and presets."""

import json
import socket
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import arena
from arena.core.errors import InputError
from arena.inputs import query
from arena.inputs.preset import built_in_presets
from arena.inputs.prompts import load_prompts
from arena.inputs.reading import Reading
from arena.inputs.tables import read_table

SCORES = "id,model,version,score\n007,NA,1.10,4.50\n7,1.50,1.1,10\n8,x,2,NA\n9,x,2,2\n"
TOOL = """
identified_by = ["Run ID", "out.*"]
left_out = "state = 'void'"
query = 'SELECT *, "out.l" AS l, "out.r" AS r FROM source'
[columns]
model_a = "l"
model_b = "r"
winner = "pick"
id = "Run ID"
"""
RUNS = "run_id,out.l,out.r,pick,state\n1,x,y,a,\n2,x,y,a,\n3,x,y,b,\n4,x,y,b,void\n5,x,y,b,void"


@pytest.fixture
def select(tree):
    def table(sql, content=SCORES, **columns):
        name = "t.csv" if isinstance(content, str) else "t.json"
        path = tree({name: content if isinstance(content, str) else json.dumps(content)}) / name
        return read_table(path, Reading(columns, sql), "source")

    return table


@pytest.mark.parametrize("content", [SCORES, SCORES.replace(",", ";").replace("4.50", "4,50")])
def test_numbers_need_no_cast_and_names_stay_as_typed(select, content):
    table = select("SELECT * FROM source WHERE score > 3", content)
    assert [table.texts(column) for column in table.columns] == [
        ["007", "7"], ["NA", "1.50"], ["1.10", "1.1"], ["4.5", "10"],
    ]  # fmt: skip


def test_a_column_with_a_declared_role_keeps_its_spelling(select):
    assert select("FROM source", "ckpt,score\n1.50,1\n2.10,2", model="ckpt").texts("ckpt") == [
        "1.50",
        "2.10",
    ]


def test_lists_and_records_need_no_cast_even_where_their_values_differ(select):
    rows = [
        {"id": "01", "runs": [{"by": {"name": "x"}, "score": 1, "note": 5}]},
        {"id": 2, "runs": [{"by": {"name": "y"}, "score": 2.5, "note": "slow"}, {"score": 0}]},
        {"id": 3},
    ]
    sql = "SELECT id, run.by.name, run.note FROM source, unnest(runs) t(run) WHERE run.score > 0"
    expected = [["01", "x", "5"], ["2", "y", "slow"]]
    as_csv = pd.DataFrame([{**row, "runs": json.dumps(row["runs"])} for row in rows[:2]]).to_csv()
    for content in (rows, as_csv):
        assert select(f"{sql} ORDER BY id", content).rows.values.tolist() == expected


def test_unpivot(select):
    table = select("UNPIVOT source ON x, y INTO NAME model VALUE score", "id,x,y\n01,1,2.5\n02,,3")
    assert table.rows.values.tolist() == [["01", "x", 1], ["01", "y", 2.5], ["02", "y", 3]]


def test_relative_paths_in_a_result_start_beside_the_file(tree):
    path = tree({"set/p.csv": "n,words\n01,add a hat"}) / "set/p.csv"
    Image.new("RGB", (8, 8)).save(path.with_name("01.png"))
    sql = "SELECT n AS id, words AS prompt, [n || '.png'] AS input_images FROM source"
    (prompt,) = load_prompts(path, reading=Reading(query=sql))
    assert (prompt.id, prompt.text, len(prompt.media)) == ("01", "add a hat", 1)


@pytest.mark.parametrize(
    "sql",
    [
        "FROM '{}/other.csv'",
        "FROM read_text('{}/other.csv')",
        "FROM glob('{}/*')",
        "FROM query('FROM read_csv(''{}/other.csv'')')",
        "COPY source TO '{}/made.csv'",
        "ATTACH '{}/made.db'",
        "SET enable_external_access = true; FROM '{}/other.csv'",
    ],
)
def test_a_query_reaches_no_other_file(tree, select, sql):
    folder = tree({"other.csv": "model,score\nx,1"})
    with pytest.raises(InputError, match=r"only the table `source`|must be one SELECT"):
        select(sql.format(folder))
    assert not list(folder.glob("made*"))


def test_a_query_reaches_no_server(select):
    with socket.create_server(("127.0.0.1", 0)) as server:
        with pytest.raises(InputError, match="only the table `source`"):
            select(f"FROM read_csv('http://127.0.0.1:{server.getsockname()[1]}/t.csv')")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("limit", "value", "sql", "message"),
    [
        ("MAX_SECONDS", 0.2, "SELECT count(*) FROM range(100000000000000)", "more than 0.2 sec"),
        ("MAX_MEMORY", "20MB", "SELECT DISTINCT * FROM range(100000000)", "more than 20MB"),
        ("MAX_BYTES", 1000, "FROM range(1000000000000)", "more than 1,000 bytes"),
    ],
)
def test_limits(select, monkeypatch, limit, value, sql, message):
    monkeypatch.setattr(query, limit, value)
    with pytest.raises(InputError, match=message):
        select(sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELEKT 1", "not valid SQL"),
        ("", "one SELECT"),
        ("SELECT grade FROM source", r'(?s)"grade".*"id" \(text\).*"score" \(number\)'),
        ("FROM source WHERE score > 99", "no row that --query keeps"),
        ("SELECT error('Two answers')", r"t\.csv: Two answers"),
        ("SELECT *, 1 AS score FROM source", "REPLACE"),
        ("SELECT model AS score FROM source", "row 3 after the query: score is 'x'"),
    ],
)
def test_errors_are_plain(select, sql, message):
    with pytest.raises(InputError, match=message):
        table = select(sql)
        table.numbers(table.need("score"))


def test_a_query_applies_to_the_tables_that_it_fits_and_must_fit_one():
    scores, other = pd.DataFrame({"score": [1, 5]}), pd.DataFrame({"elo": [1, 5]})
    reading = Reading(query="FROM source WHERE score > 3")
    with reading.shared() as shared:
        assert [len(read_table(rows, shared, "source")) for rows in (scores, other)] == [1, 2]
    with pytest.raises(InputError, match="--query fails"), reading.shared() as shared:
        read_table(other, shared, "source")


def test_a_new_tool_takes_one_file(tree):
    root = tree({"tool.toml": TOOL, "runs.csv": RUNS})
    board = arena.leaderboard(root / "runs.csv", preset=str(root / "tool.toml")).to_dict()
    assert [row["model"] for row in board["models"]] == ["x", "y"]
    reading = Reading(query="SELECT *, 'b' AS winner FROM source", preset=str(root / "tool.toml"))
    table = read_table(root / "runs.csv", reading, "source")
    assert (table.left_out, table.texts(table.need("winner"))) == (2, ["b"] * 3)


def test_a_recognised_preset_leaves_out_its_rows_under_a_query_too(select):
    batch = "HITId,AssignmentStatus,Answer.best\n1,Approved,a\n2,Rejected,b"
    table = select('SELECT "Answer.best" AS winner FROM source', batch)
    assert (table.texts("winner"), table.left_out) == (["a"], 1)


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("query = ", "not valid TOML"),
        ('querry = "FROM source"', "has the key 'querry'"),
        ('identified_by = "id"', "must be a list"),
        ('[columns]\ncolour = "x"', "The roles are"),
        ('identified_by = ["HITId"]', "lacks HITId"),
        ('kinds = ["prompts"]', "is not for a table like"),
        ('[columns]\nscore = "grade"', "names no column"),
    ],
)
def test_a_preset_that_is_wrong_or_does_not_fit_stops(tree, preset, message):
    root = tree({"p.toml": preset, "t.csv": SCORES})
    with pytest.raises(InputError, match=message):
        read_table(root / "t.csv", Reading(preset=str(root / "p.toml")), "source")


def test_an_unknown_preset_lists_the_known_ones(tree):
    assert all(preset.description for preset in built_in_presets().values())
    with pytest.raises(InputError, match=r"no preset 'turk'.*mturk"):
        read_table(tree({"t.csv": SCORES}) / "t.csv", Reading(preset="turk"), "source")


@pytest.mark.parametrize(
    ("recipe", "content", "last"),
    [
        ("Winners coded", "a,b,choice\nx,y,2", ["x", "y", "b"]),
        ("A stray answer", "a,b,winner\nx,y,a\nx,y,5", ["x", "y", ""]),
        ("Two scores", "prompt,model_a,model_b,score_a,score_b\np,x,y,2,2", ["p", "x", "y", "0.5"]),
        ("Both names", 'pair,winner\n"x,y",y', ["x", "y", "y"]),
        ("Several votes", "a1,a2,b1,b2,pick1,pick2\nx,y,y,z,A,B", ["y", "z", "B"]),
        ("A column for each", "id,flux,sdxl\n01,1,2", ["01", "sdxl", "2"]),
        ("A list of", [{"id": "01", "results": [{"model": "x", "score": 1}]}], ["01", "x", "1"]),
        ("Commas between", 'model,score\nx,987\ny,"1,234"', ["y", "1234"]),
    ],
)
def test_the_manuals_recipes(select, recipe, content, last):
    lines = (Path(__file__).parents[2] / "docs/tables.md").read_text("utf-8").splitlines()
    (line,) = [line for line in lines if line.startswith(f"| {recipe}")]
    table = select(line.split("`")[1], content)
    assert [table.texts(column)[-1] for column in table.columns] == last
