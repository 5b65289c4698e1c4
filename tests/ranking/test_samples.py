"""Several samples a prompt, and rows that stand for several votes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import arena
from arena import InputError
from arena.agreement.compare import AgreementOptions, compare_sources
from arena.agreement.sources import RatedSource
from arena.core.evidence import Evidence
from benchmarks.intervals import sample_coverage
from benchmarks.voters import World, errors
from tests.fakes import ratings
from tests.ranking.logs import noted, record, votes
from tests.rating import rank


def scored(*rows):
    table = pd.DataFrame(rows, columns=["prompt", "model", "sample", "score"])
    return Evidence("scores", scores=table.astype({"prompt": str, "sample": str}))


def lopsided():
    """`many` has ten samples on the prompts that it wins, and one on as many that it loses."""
    cells = [(n, "one", "", 0.0) for n in range(20)]
    cells += [(n, "many", k, 1.0) for n in range(10) for k in range(10)]
    return scored(*cells, *((n, "many", 0, -1.0) for n in range(10, 20)))


def played(scores):
    pairs = scores.merge(scores, on="prompt", suffixes=("_a", "_b")).query("model_a < model_b")
    pairs = pairs.assign(share=1.0 * (pairs["score_a"] > pairs["score_b"]))
    return pairs.rename(columns={"model_a": "a", "model_b": "b"})


def compared(a, b):
    return compare_sources(RatedSource.of(a), RatedSource.of(b), AgreementOptions())[0]


@pytest.mark.parametrize("source", ["scores", "votes", "run"])
def test_prompts_weigh_the_same_however_many_samples_they_have(source):
    given = lopsided()
    if source != "scores":
        outputs = given.scores if source == "run" else None
        given = Evidence(source, played(given.scores), outputs=outputs, scheduled=source == "run")
    board = rank(given)
    found = board.head_to_head("many", "one")
    assert (found.gap, found.share, found.battles) == (0, 0.5, 110)
    assert board.method["clusters"] == 20 and not board.notes


def test_a_rating_is_that_of_a_random_sample_and_not_of_the_mean_score():
    cells = [(n, "wild", k, x) for n in range(12) for k, x in enumerate([0, 0, 0, 99])]
    board = rank(scored(*cells, *((n, "steady", 0, 1) for n in range(12))))
    assert board.head_to_head("steady", "wild").share == 0.75


@pytest.mark.parametrize(("seeds", "uneven"), [(1, False), (4, False), (10, True)])
def test_intervals_cover_with_any_number_of_seeds(seeds, uneven):
    assert 0.93 <= sample_coverage(seeds, 60, uneven=uneven) <= 0.975


@pytest.mark.parametrize("named", [True, False])
def test_human_votes_on_uneven_samples_estimate_a_random_sample(named):
    world, covered = World(models=4, prompts=60), []
    for trial in range(25):
        rng = np.random.default_rng(trial)
        run = world.play_samples(rng, 4, uneven=True)
        people = run.battles.sample(250, random_state=trial)
        people = people.assign(share=1.0 * (rng.random(250) < people["share"]))
        flattering = run.battles["share"].mask(run.battles["a"] == "m03", 0.9)
        board = rank(
            replace(run, battles=run.battles.assign(share=flattering)),
            human=people if named else people.drop(columns=["sample_a", "sample_b"]),
        )
        covered.append(errors(board, world.human_ratings())[1])
    assert board.correction.votes == 250 and np.mean(covered) >= 0.9


def test_a_comparison_joins_samples_by_name():
    cells = [(n, model, k) for n in range(5) for model in "pq" for k in range(2)]
    rng = np.random.default_rng(0)
    ours = scored(*((*cell, rng.random()) for cell in cells))
    padded = ours.scores.assign(sample="00" + ours.scores["sample"])[::-1]
    found = compared(Evidence("votes", played(ours.scores)), Evidence("people", scores=padded))
    assert (found.pairs, found.pair_accuracy) == (20, 1)
    wrong = compared(ours, Evidence("people", scores=padded.assign(score=-padded["score"])))
    assert {each.preferred_sample for each in wrong.disputes} == {"0", "1"}


def test_a_lone_output_is_the_other_sources_only_sample():
    ours = lopsided()
    theirs = replace(ours, scores=ours.scores.replace({"sample": {"": "7"}}))
    assert compared(ours, theirs).pairs == compared(theirs, ours).pairs == 110


def test_against_a_source_without_samples_they_are_averaged():
    ours = lopsided()
    means = ours.scores.groupby(["prompt", "model"], as_index=False)["score"].mean()
    found = compared(ours, Evidence("people", scores=means))
    assert (found.pairs, found.pair_accuracy) == (20, 1) and noted(found, "names no samples")


@pytest.mark.parametrize("column", ["count", "votes"])
def test_a_column_of_counts_is_named_and_applied_when_asked(column):
    log = votes(*record("x", "y", 1, 1)).assign(**{column: [90, 10]})
    with pytest.raises(arena.InputError, match=f"--columns weight={column}"):
        arena.leaderboard(log)
    board = arena.leaderboard(log, weight=column)
    assert board.models == arena.leaderboard(votes(*record("x", "y", 90, 10))).models
    assert round(board.models[0].rating) == 1191 and not board.notes


def test_a_win_rate_with_its_count_is_as_sure_as_the_votes():
    log = pd.DataFrame({"model_a": ["x"], "model_b": "y", "share": 0.9, "n": 100})
    spelt = arena.leaderboard(votes(*record("x", "y", 90, 10)))
    assert arena.leaderboard(log, weight="n").models == spelt.models


def test_fractional_weights_move_the_ratings_and_add_no_votes():
    log = votes(*record("x", "y", 30, 30)).assign(w=np.repeat([1.5, 0.5], 30))
    board, scaled = (arena.leaderboard(log.assign(w=k * log["w"]), weight="w") for k in (1, 101))
    assert board.head_to_head("x", "y").share == 0.75 and board.battles == 60
    assert scaled.models == board.models and ratings(board)["x"] > 1090


@pytest.mark.parametrize(
    ("cell", "message"), [(-1, "0 or more"), ("many", "row 1: n is 'many'"), (1e12, "the limit")]
)
def test_unusable_weights_are_refused(cell, message):
    with pytest.raises(InputError, match=message):
        arena.leaderboard(votes(*record("x", "y", 1, 1)).assign(n=cell), weight="n")
