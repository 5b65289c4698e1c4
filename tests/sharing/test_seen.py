"""A vote counts only for the outputs that the person saw."""

import shutil

import pandas as pd
import pytest

import arena
from arena.core.media_files import FileIndex
from arena.jobs.audit.benchmarks import load_pairs
from arena.jobs.options import PairOptions
from arena.storage.database import writing
from tests.fakes import FakeJudge, ratings, write_model
from tests.run.conftest import MODELS
from tests.sharing.sheets import blank_sheet


@pytest.fixture
def sheet(run, db, tmp_path):
    """All 80 matches, with people's votes in the true order."""
    run(schedule="round-robin")
    rows, path = blank_sheet(db, 80), tmp_path / "sheet.csv"
    a_wins = rows["model_a"].map(MODELS.index) < rows["model_b"].map(MODELS.index)
    rows.assign(winner=a_wins.map({True: "a", False: "b"})).to_csv(path, index=False)
    return path


@pytest.fixture
def ruin(run, folder):
    def replace_best():
        write_model(folder, "best", 10, 8)
        run(schedule="round-robin")

    return replace_best


def without_hashes(sheet):
    pd.read_csv(sheet).drop(columns=["seen_a", "seen_b"]).to_csv(sheet, index=False)


def test_old_votes_do_not_count_for_new_outputs(sheet, ruin, db, caplog):
    assert arena.leaderboard(db, human=sheet).correction.votes == 80
    ruin()
    with pytest.raises(arena.InputError, match="best has 0"):
        arena.leaderboard(db, human=sheet)
    assert "None is on today's outputs of best" in caplog.text
    assert next(iter(ratings(arena.leaderboard(db, board="set:1", human=sheet)))) == "best"
    for sources in ((db, sheet), (sheet, db)):
        found = arena.compare(*sources)
        assert (found.comparisons[0].n, found.comparisons[0].unmatched) == (4, ("best",))
        assert any("Left out: 32 votes" in note for note in found.notes)
    assert arena.compare(db, sheet, board="set:1").comparisons[0].n == 5


def test_a_report_holds_the_judge_against_the_same_votes(sheet, ruin, db, tmp_path):
    ruin()
    arena.write_report(db, tmp_path / "report.html", against=sheet)
    assert "Left out: 32 votes" in (tmp_path / "report.html").read_text()


def test_audit_and_train_pair_only_what_was_seen(sheet, ruin, folder, db):
    ruin()
    for benchmark, human in ((folder, sheet), (sheet, None)):
        pairs, notes = load_pairs(benchmark, PairOptions(human=human, db=None), FileIndex())
        assert len(pairs) == 48 and any("Left out: 32" in note for note in notes)
        assert "best" not in {side.model for pair in pairs for side in (pair.a, pair.b)}
    assert arena.audit(folder, human=sheet, judge=FakeJudge(), db=db).pairs == 48


def test_stored_verdicts_on_other_files_are_not_audited(sheet, folder, db):
    without_hashes(sheet)
    write_model(folder, "best", 10, 8)
    found = arena.audit(folder, human=sheet, verdicts=db, db=None)
    assert found.judges[0].overall.accuracy.pair_accuracy.n == 48


def test_votes_follow_a_renamed_model_through_a_spreadsheet(sheet, run, folder, db, tmp_path):
    pd.read_csv(sheet).to_excel(saved := tmp_path / "sheet.xlsx", index=False)
    shutil.move(folder / "outputs/best", folder / "outputs/champion")
    run(schedule="round-robin")
    board = arena.leaderboard(db, human=saved)
    assert (board.correction.votes, next(iter(ratings(board)))) == (80, "champion")


def test_a_garbled_hash_is_refused(sheet, db):
    rows = pd.read_csv(sheet)
    rows.loc[3, "seen_b"] = "1.2E+15"
    rows.to_csv(sheet, index=False)
    with pytest.raises(arena.InputError, match=r"seen_b is '1\.2e\+15'"):
        arena.leaderboard(db, human=sheet)


def test_a_sheet_without_hashes_counts_until_a_name_is_ambiguous(sheet, run, ruin, folder, db):
    without_hashes(sheet)
    assert arena.leaderboard(db, human=sheet).correction.votes == 80
    ruin()
    for use in (
        lambda: arena.leaderboard(db, human=sheet),
        lambda: arena.compare(db, sheet),
        lambda: arena.write_report(db, db.parent / "report.html", against=sheet),
        lambda: arena.audit(folder, human=sheet, judge=FakeJudge(), db=db),
        lambda: arena.train(folder, human=sheet, dataset=db.parent / "pairs", db=db),
    ):
        with pytest.raises(arena.InputError, match="those of best have changed"):
            use()
    assert arena.leaderboard(db, board="set:1", human=sheet).correction.votes == 80
    assert run(schedule="round-robin", board="new").calls == 0
    assert arena.leaderboard(db, board="new", human=sheet).correction.votes == 80


def test_matches_tell_of_outputs_that_no_edition_remembers(sheet, ruin, db):
    without_hashes(sheet)
    ruin()
    with writing(db) as connection:
        connection.execute("DELETE FROM members WHERE edition = 1 AND model = 'best'")
    with pytest.raises(arena.InputError, match="those of best have changed"):
        arena.leaderboard(db, human=sheet)
