"""GenArena's layout, run as it is and imported."""

import json
import shutil

import pandas as pd
import pytest

import arena
from arena.core.errors import InputError
from arena.inputs.layouts.registry import load_dataset
from arena.jobs import sources
from arena.storage.database import reading
from arena.suites import SUITES
from arena.suites.genarena.importing import import_genarena
from tests.fake_server import FakeServer

MODELS, LOGS = "arena/basic/models/base_20260101", "arena/basic/pk_logs/base_20260101"


@pytest.fixture
def root(tree, png):
    images = {f"{MODELS}/{model}/{n:06}.png": 8 for model in "xy" for n in range(5)}
    root = tree({**images, f"{LOGS}/config.json": '{"judge_model": "j", "data_dir": "/gone"}'})
    (root / "data/basic").mkdir(parents=True)
    for shard, rows in enumerate((range(3), range(3, 5))):
        table = [{"instruction": f"edit {n}", "input_images": png(20 + n)} for n in rows]
        pd.DataFrame(table).to_parquet(root / f"data/basic/data-{shard}.parquet")
    return root


def line(index, winner, said=None, **more):
    """A battle of x and y; with `said`, the audit line of those two choices (None: a failure)."""
    record = {"model_a": "x", "model_b": "y", "sample_index": index, "final_winner": winner, **more}
    for name, word in zip(("original_call", "swapped_call"), said or (), strict=False):
        parsed = word and {"winner": "A", "raw_response": {"better_response": word}}
        error = None if word else "VLM call failed: 500"
        record[name] = {"parse_success": bool(word), "parsed_result": parsed, "parse_error": error}
    return json.dumps(record) + "\n"


def shares(db):
    battles = sources.load(db).battles
    return dict(zip(battles["prompt"], battles["share"], strict=True))


def counts(db):
    with reading(db) as connection:
        tables = ("verdicts", "failures", "matches", "outputs")
        return [connection.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables]


def test_the_layout_loads_from_any_level(root, tree, png):
    (root / MODELS / "x/000004.png").rename(root / MODELS / "x/4_seed2.PNG")
    tree({f"{MODELS}/x/4.jpg": png(9, "JPEG"), "arena/basic/models/new_20260102/z/4.png": 7})
    for outputs, prompts in (("", None), ("arena", "data"), ("arena/basic", "data/basic")):
        dataset = load_dataset(root / outputs, prompts and root / prompts, suites=SUITES)
        last = dataset.prompts[4]
        assert (last.id, last.text, last.media[0].width) == ("4", "edit 4", 24)
        assert [dataset.outputs["4", model, ""].media[0].width for model in "xyz"] == [8, 8, 7]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (f"{MODELS}/x/1.png", "000001.png, 1.png"),
        ("arena/basic/models/new_20260102/x/1.png", "have one name"),
        ("arena/other/models/new_20260102/x/1.png", "Name one of"),
    ],
)
def test_refusals(root, tree, extra, message):
    with pytest.raises(InputError, match=message):
        load_dataset(tree({extra: 8}), suites=SUITES)


def test_several_seeds_are_samples(root, tree):
    tree({f"{MODELS}/x/000001_seed2.png": 9})
    assert [
        key[2] for key in load_dataset(root, suites=SUITES).outputs if key[:2] == ("1", "x")
    ] == ["", "seed2"]


def test_failures_and_misread_choices(root, tree):
    said = [("A", "B"), ("A", None), ("Image B", "A"), ("N/A", "B"), ("equal", "Draw")]
    winners = ["x", "tie", "tie", "x", "tie"]
    tree(
        {
            f"{LOGS}/x_vs_y.jsonl": "".join(map(line, range(5), winners)),
            f"{LOGS}/raw_outputs/x_vs_y.jsonl": "".join(map(line, range(5), winners, said)),
        }
    )
    for new in (5, 0):
        (result,) = import_genarena(root, root / "a.duckdb")
        assert (result.battles, result.failed, result.new) == (3, 2, new)
        assert shares(root / "a.duckdb") == {"0": 1, "2": 0, "4": 0.5}
        assert counts(root / "a.duckdb") == [8, 2, 5, 5]


def test_a_log_in_another_form_stops_the_import_and_is_not_left_out(root, tree):
    as_array = json.dumps([json.loads(line(1, "y"))], indent=1)
    tree({f"{LOGS}/x_vs_y.jsonl": line(0, "x"), f"{LOGS}/y_vs_x.jsonl": as_array})
    with pytest.raises(InputError, match=r"No line of .*y_vs_x.jsonl is a battle"):
        import_genarena(root, root / "a.duckdb")


def test_logs_alone_and_logs_that_grow(root, tree):
    shutil.rmtree(root / "data")
    shutil.rmtree(root / MODELS)
    log = line(0, "Y") + line(0, "Y") + line(1, "tie") + line(2, "error") + '{"model_a": "x\n'
    tree({f"{LOGS}/x_vs_y.jsonl": log})
    (result,) = import_genarena(root / "arena", root / "a.duckdb")
    assert shares(root / "a.duckdb") == {"0": 0, "1": 0.5}
    for words in ("1 log lines", "were not found", "may hide failed calls", "repeat a match"):
        assert words in " ".join(result.notes)
    tree({f"{LOGS}/x_vs_y.jsonl": log + line(2, "x") + line(3, "x")})
    (result,) = import_genarena(root / "arena", root / "a.duckdb")
    assert (result.failed, result.new) == (0, 1)
    assert shares(root / "a.duckdb") == {"0": 0, "1": 0.5, "2": 1, "3": 1}


def test_what_the_logs_cannot_tell_is_a_finding_until_they_can(root, tree):
    def doubts():
        import_genarena(root, root / "a.duckdb")
        return {(f.kind, f.undermines) for f in sources.load(root / "a.duckdb").findings}

    history = '[{"judge_model": "k"}]'
    tree({f"{LOGS}/x_vs_y.jsonl": line(0, "tie"), f"{LOGS}/config_history.json": history})
    assert doubts() == {("doubtful_ties", True), ("mixed_judges", True)}
    tree({f"{LOGS}/raw_outputs/x_vs_y.jsonl": line(0, "tie", ("A", "A"))})
    assert doubts() == {("mixed_judges", True)}


@pytest.mark.parametrize("said", [("A", None), ("A",)], ids=["failed", "absent"])
@pytest.mark.parametrize("home", ["raw_outputs/x_vs_y.jsonl", "again.jsonl"])
def test_a_failure_that_shows_later_is_no_tie(root, tree, home, said):
    """Nor does a repeated line without replies make it one."""
    tree({f"{LOGS}/x_vs_y.jsonl": line(0, "tie") * 2 + line(1, "x")})
    import_genarena(root, root / "a.duckdb")
    assert shares(root / "a.duckdb") == {"0": 0.5, "1": 1}
    tree({f"{LOGS}/{home}": line(0, "tie", said)})
    (result,) = import_genarena(root, root / "a.duckdb")
    assert (result.failed, shares(root / "a.duckdb")) == (1, {"1": 1})


def test_judges_and_subsets_are_not_pooled(root, tree):
    later = "arena/basic/pk_logs/new_20260102"
    tree(
        {
            f"{LOGS}/x_vs_y.jsonl": line(0, "x"),
            f"{later}/x_vs_y.jsonl": line(1, "y"),
            f"{later}/config.json": '{"judge_model": "k"}',
            "arena/other/pk_logs/base_20260101/x_vs_y.jsonl": line(2, "x"),
        }
    )
    names = [result.judge for result in import_genarena(root, root / "a.duckdb")]
    assert [shares(f"{root}/a.duckdb#{name}") for name in names] == [{"0": 1}, {"1": 0}, {"2": 1}]


def test_a_second_arena_with_the_same_subset_and_judge_loses_nothing(tree):
    logs = {
        "one": line(0, "x"),
        "two": line(0, "y"),
        "three": line(0, "w", model_a="v", model_b="w"),
    }
    root = tree({f"{home}/{LOGS}/log.jsonl": log for home, log in logs.items()})
    db = root / "a.duckdb"
    for _ in range(2):
        boards = [import_genarena(root / home, db)[0].board for home in logs]
        assert boards == ["genarena-basic", "genarena-basic-2", "genarena-basic-3"]
        assert [sources.load(db, board=b).battles["share"].item() for b in boards] == [1, 0, 0]
    (result,) = import_genarena(root / "three", db, board="genarena-basic")
    assert (result.models, result.edition) == (4, 2)
    assert len(sources.load(db, board="genarena-basic").battles) == 2


def test_a_moved_arena_continues_its_board(root, tree):
    tree({f"{LOGS}/x_vs_y.jsonl": line(0, "x")})
    import_genarena(root, root / "a.duckdb")
    shutil.move(root / "arena", root / "moved")
    (result,) = import_genarena(root / "moved", root / "a.duckdb")
    assert (result.board, result.edition, result.new) == ("genarena-basic", 1, 0)


def test_a_folder_without_logs_is_refused(root):
    with pytest.raises(InputError, match="no GenArena battle log"):
        arena.import_(root, db=root / "a.duckdb")
    assert not (root / "a.duckdb").exists()


def test_the_real_arena(data, command, tmp_path):
    done = command("import", data / "genarena-arena", "--json")
    (result,) = json.loads(done.stdout)["imported"]
    assert (result["models"], result["battles"], result["failed"]) == (4, 29, 1)
    logs = (data / "genarena-arena/arena/basic/pk_logs").glob("*/*.jsonl")
    theirs = pd.concat([sources.load(path).battles for path in logs])
    theirs, ours = (
        set(battles[["prompt", "a", "b", "share"]].itertuples(index=False, name=None))
        for battles in (theirs, sources.load(tmp_path / "arena.duckdb").battles)
    )
    assert ours == theirs - {("2", "delta", "gamma", 0.5)}
    board = json.loads(command("leaderboard", "--json").stdout)
    assert [row["model"] for row in board["models"]] == ["alpha", "delta", "gamma", "beta"]


def test_a_run_with_its_environment_variables(root, tree, command, monkeypatch):
    tree({f"{MODELS}/y/{n:06}.png": 9 for n in range(5)})
    with FakeServer(key="k1") as one, FakeServer(key="k2") as other:
        monkeypatch.setenv("OPENAI_BASE_URLS", f"{one.url},{other.url}")
        monkeypatch.setenv("OPENAI_API_KEY", "k1,k2")
        done = command("run", "arena", "--json")
    assert json.loads(done.stdout)["battles"] == 5, done.stderr
    assert {len(call.images) for call in one.calls + other.calls} == {3}
