import json
import shutil

import pandas as pd
import pytest

import arena
from arena.core.writing import write_table
from arena.jobs.export import export
from tests.fakes import FakeJudge, ratings, write_outputs
from tests.sharing.votes import vote


def test_exported_battles_give_the_same_ratings_and_empty_tables_a_header(run, db, tmp_path):
    board = run(schedule="round-robin")
    for suffix in ("csv", "jsonl", "parquet"):
        export(db, out := tmp_path / f"battles.{suffix}")
        assert ratings(arena.leaderboard(out)) == pytest.approx(ratings(board))
    for table in ("failures", "votes"):
        export(db, tmp_path / "empty.csv", table=table)
        assert "prompt" in pd.read_csv(tmp_path / "empty.csv").columns


def test_verdicts_and_failures_carry_names_and_replies(run, db, tmp_path):
    run(FakeJudge(fails=lambda prompt, first, second: (prompt.id, first.model) == ("p1", "good")))
    export(db, tmp_path / "v.parquet", table="verdicts")
    export(db, tmp_path / "f.csv", table="failures")
    verdicts, failures = pd.read_parquet(tmp_path / "v.parquet"), pd.read_csv(tmp_path / "f.csv")
    assert len(verdicts) == 78
    assert set(verdicts.query("first == 'best' and second == 'worst'")["reply"]) == {"A"}
    assert failures[["prompt", "first", "reply"]].to_numpy().tolist() == 2 * [
        ["p1", "good", "I cannot help with that."]
    ]


def test_a_name_is_no_formula_in_a_spreadsheet(run, folder, db, tmp_path):
    shutil.move(folder / "outputs/best", folder / "outputs/=1+1")
    run()
    export(db, tmp_path / "battles.csv")
    assert not pd.read_csv(tmp_path / "battles.csv")["a"].str.startswith("=").any()
    assert "=1+1" in ratings(arena.leaderboard(tmp_path / "battles.csv"))


def test_status_and_export_from_the_command_line(run, db, command):
    run(FakeJudge("\x1b[31m[bold]judge", fails=lambda prompt, *_: prompt.id == "p0"))
    shown = command("status").stdout
    assert r"\x1b[31m[bold]judge" in shown
    assert "10 x The reply names no winner." in shown
    assert json.loads(command("status", db, "--json").stdout)["judges"][0]["verdicts"] == 70
    refused = command("export", "--out", "battles.docx")
    assert (refused.returncode, "battles.docx" in refused.stderr) == (2, True)


def test_verdicts_without_a_run_are_exported(run, folder, db, tmp_path):
    def exported(**options):
        export(db, tmp_path / "v.csv", table="verdicts", **options)
        return len(pd.read_csv(tmp_path / "v.csv"))

    picker = FakeJudge("picker")
    candidates = [folder / "outputs" / model / "p0.png" for model in ("best", "worst")]
    arena.best_of("a cat", candidates, judge=picker, db=db)
    assert exported() == 2
    with pytest.raises(arena.InputError, match="no verdicts by other"):
        exported(judge="other")
    run()
    assert (exported(), exported(judge=picker.name)) == (80, 2)


def test_every_vote_is_exported_whatever_was_run_last(run, db, tmp_path):
    run(board="team")
    vote(db, "ann", "p1"), vote(db, "ann", "p7")
    arena.run(write_outputs(tmp_path / "other", text=True), judge=FakeJudge(), db=db)

    def exported(**options):
        export(db, tmp_path / "votes.csv", table="votes", **options)
        return pd.read_csv(tmp_path / "votes.csv")[["prompt", "a", "on_board"]].to_numpy().tolist()

    assert exported() == [["p1", "best", False], ["p7", "best", False]]
    assert exported(board="team:1") == [["p1", "best", True], ["p7", "best", True]]
    assert exported(board="other") == []
    assert export(db, tmp_path / "battles.csv", board="team").rows == 40


def test_samples_are_named_in_every_table(db, tmp_path):
    cells = [(p, m, s) for p in "pq" for m in "xy" for s in "01"]
    table = pd.DataFrame(cells, columns=["prompt", "model", "seed"]).assign(output=list("12345678"))
    arena.run(table, judge=FakeJudge(), db=db, schedule="round-robin")

    def exported(**options):
        export(db, tmp_path / "out.csv", **options)
        return pd.read_csv(tmp_path / "out.csv", dtype=str)

    assert len(exported().drop_duplicates(["prompt", "sample_a", "sample_b"])) == 8
    assert len(exported(table="verdicts").groupby(["prompt", "first", "first_sample"])) == 8


@pytest.mark.parametrize(
    ("name", "start"), [("plain", b"model"), ("caf\xe9", b"\xef\xbb\xbfmodel")]
)
def test_a_csv_file_has_a_byte_order_mark_only_where_excel_needs_one(tmp_path, name, start):
    write_table(
        [pd.DataFrame({"model": ["x"]}), pd.DataFrame({"model": [name]})], tmp_path / "t.csv"
    )
    assert (tmp_path / "t.csv").read_bytes() == start + f"\r\nx\r\n{name}\r\n".encode()
