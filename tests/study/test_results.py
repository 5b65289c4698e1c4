import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import arena
from arena.agreement.raters import most_misses, rater_agreement
from arena.core.studies import ExclusionRule
from arena.jobs.leaderboard import rank
from arena.jobs.study.results import study_paragraphs
from arena.storage.human_votes import load_all_votes
from benchmarks import studies
from benchmarks.voters import World, errors, evidence
from tests.fakes import FakeJudge, ratings
from tests.study.conftest import MODELS
from tests.study.people import answers_of

JUNK = {"rater_1": "left", "rater_2": "random"}


def test_the_rule_spares_the_careful_and_finds_those_who_guess():
    rule = ExclusionRule()
    counts = np.arange(rule.side_votes, 500)
    one_sided = 2 * binom.sf(np.ceil(rule.side_share * counts) - 1, counts, 0.5).max()
    missing = max(binom.sf(most_misses(rule, n), n, rule.slip) for n in range(101))
    assert one_sided + missing < 0.02
    assert [round(binom.sf(most_misses(rule, n), n, 0.5), 3) for n in (10, 18)] == [0.945, 0.996]


def test_alpha_has_its_known_value_whichever_model_is_on_the_left():
    def votes(*rows):
        table = pd.DataFrame(rows, columns=["seen_a", "a", "b", "share"])
        return table.assign(seen_b=table["seen_a"])

    agreed = [("p", "x", "y", 1.0), ("p", "y", "x", 0.0)]
    assert rater_agreement(votes(*agreed, ("q", "x", "y", 0.5))) == 1
    # Both ways round, there are 8 values, half of each kind, and 2 of 4 units disagree.
    split = [("q", "x", "y", 1.0), ("q", "x", "y", 0.0)]
    assert rater_agreement(votes(*agreed, *split)) == pytest.approx(1 - 7 * 2 / 16)
    assert rater_agreement(votes(agreed[0], split[0])) is None


def test_junk_raters_are_found_and_count_nowhere(plan, folder, db, command, tmp_path):
    arena.run(folder, judge=FakeJudge(), db=db, schedule="round-robin")
    plan(matches=60, question=["Better?", "Brighter?"])
    arena.study_import(answers_of(db, MODELS, slips=0.1, **JUNK), db=db)
    found = json.loads(command("study", "results", "--json").stdout)
    assert [(r["votes"], r["excluded"]) for r in found["raters"]] == [
        (72, number < 2) for number in range(5)
    ]
    assert (found["raters"][0]["left_share"], found["raters"][4]["missed"]) == (1, 0)
    assert [row["model"] for row in found["board"]["models"]] == list(MODELS)
    assert (found["board"]["battles"], found["with_excluded"]["battles"]) == (108, 180)
    assert 0.4 < found["agreement"] < 0.9 and len(found["other_questions"]) == 1
    assert "excluded 2 of them, leaving 216 votes" in found["methods"]
    assert study_paragraphs(db, "set:1") == [found["methods"]]
    arena.write_report(db, methods=db.with_name("methods.md"))
    assert "excluded 2 of them, leaving 216 votes" in db.with_name("methods.md").read_text("utf-8")
    assert "keeps to the left" in command("study", "results").stdout

    corrected = arena.leaderboard(db, human=db)
    assert (corrected.correction.votes, corrected.method["raters"]) == (108, 3)
    assert arena.audit(folder, judge=FakeJudge(), human=db, db=db).pairs == 108
    assert json.loads(command("compare", db, f"{db}#human", "--json").stdout)
    arena.export(db, log := tmp_path / "votes.csv", table="votes")
    for source in (log, f"{db}#human"):
        assert arena.leaderboard(source).to_dict()["models"] == found["board"]["models"]
    arena.export(db, bundle := tmp_path / "all.zip")
    arena.import_(bundle, db=(theirs := tmp_path / "theirs.duckdb"))
    assert len(load_all_votes(theirs)) == 108


def test_a_board_without_a_judge_is_peoples(plan, db, command):
    plan()
    assert "Nobody has answered" in command("study", "results").stderr
    answers = answers_of(db, MODELS, slips=0.2)
    arena.study_import(answers, db=db)
    assert ratings(arena.leaderboard(db)) == ratings(arena.study_results(db=db).board)
    assert "90 human votes" in command("status").stdout
    arena.import_(db, db=(copy := db.with_name("copy.duckdb")))
    assert arena.study_results(db=copy).methods == arena.study_results(db=db).methods


def test_a_crowd_worker_votes_once_on_a_match(plan, db):
    plan()
    arena.study_import(answers_of(db, MODELS).assign(rater="W1"), db=db)
    results = arena.study_results(db=db)
    assert (results.board.battles, results.agreement) == (30, None)


def test_a_study_whose_raters_are_all_excluded_has_no_board(plan, db, command):
    plan()
    arena.study_import(answers_of(db, MODELS).assign(choice="left"), db=db)
    results = arena.study_results(db=db)
    assert (results.board.models, results.with_excluded.battles) == ((), 90)
    assert command("study", "results").returncode == 0


def test_intervals_cover_with_five_raters_who_differ_in_taste():
    rng, world = np.random.default_rng(0), World(4, 60, people=1.0)
    design, truth = studies.planned(4, 60, 200, 5, 3, rng), studies.truth(world, 0.6)
    played = [studies.votes_of(world, design, 0.6, rng)[0] for _ in range(40)]

    def coverage(columns):
        return np.mean([errors(rank(evidence(v.drop(columns=columns))), truth)[1] for v in played])

    assert coverage(["rater"]) < 0.85 and coverage([]) > 0.9


def test_a_rater_for_each_vote_or_one_for_all_changes_nothing():
    rng, world = np.random.default_rng(0), World(4, 60)
    votes, _ = studies.votes_of(world, studies.planned(4, 60, 200, 5, 3, rng), 0.0, rng)
    plain = rank(evidence(votes.drop(columns="rater"))).models
    for names in ("ana", "", votes.index.astype(str)):
        rows = rank(evidence(votes.assign(rater=names))).models
        assert [row.low for row in rows] == pytest.approx([row.low for row in plain], abs=0.2)
