"""Criteria, and where a model does better or worse than its rating predicts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from arena.core.evidence import Evidence
from arena.ranking.caveats import why_unusable
from arena.ranking.profiles import profiles
from benchmarks.intervals import weakness_rates
from benchmarks.voters import World, evidence
from tests.ranking.logs import noted
from tests.rating import rank

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "world", [{"models": 3, "spread": 0.2, "weak": 0}, {"models": 6, "scale": 2.0}]
)
def test_a_planted_weakness_is_found_and_no_other_model_is_blamed(world):
    in_category, in_criterion, alarms = weakness_rates(1.2, 12, **world)
    assert min(in_category, in_criterion) > 0.6 and alarms < 0.1


@pytest.mark.parametrize("weak", range(3))
def test_among_three_models_far_apart_no_other_is_blamed(weak):
    assert weakness_rates(1.0, 8, models=3, weak=weak, scale=2.0)[2] == 0


def test_even_models_get_no_finding_where_a_criterion_is_sharper():
    assert weakness_rates(0.0, 20, scale=2.0).max() <= 0.1


def test_a_vote_log_without_prompts_has_profiles():
    log = pd.DataFrame(
        {"a": "p", "b": "q", "kind": np.repeat(["cats", "dogs", "rare"], [99, 99, 2])}
    )
    share = np.where(log["kind"] == "cats", log.index % 10 > 0, log.index % 10 == 0)
    cats, dogs, rare = profiles(evidence(log.assign(share=1.0 * share)), ["kind"])["p"]
    assert cats.low > 0 > dogs.high and not rare.sure
    assert (cats.kind, cats.name, cats.battles) == ("kind", "cats", 99)


def test_unlinked_and_absent_models_get_only_what_can_be_compared():
    judged = World(models=4, prompts=40).play(np.random.default_rng(0), ring=False)[0]
    judged = judged.assign(kind=judged.index // 120)
    judged = judged[(judged["kind"] == 0) | (judged["b"] != "m03")]
    pages = profiles(evidence(judged), ["kind"])
    assert [len(page) for page in pages.values()] == [2, 2, 2, 1]
    assert profiles(evidence(judged[:0]), ["kind"]) == {}


def test_each_criterion_gets_a_board_of_its_own():
    judged = World(models=3, prompts=30).play(np.random.default_rng(0))[0]
    craft = evidence(judged.assign(share=1 - judged["share"]))
    given = Evidence("run", judged, criteria={"craft": craft})
    board = rank(given, anchor="m01")
    assert board.criteria["craft"].models == rank(craft, anchor="m01").models
    assert board.to_dict()["criteria"]["craft"]["models"][0]["model"] == "m02"
    assert board.metrics()["criterion/craft/rating/m01"] == 1000
    assert "<h4>craft</h4>" in board._repr_html_()
    failing = {"craft": replace(craft, failed=2)}
    assert "battle: 2" in why_unusable(
        rank(replace(given, criteria=failing, settings={"schedule": "ring"}))
    )
    partial = evidence(judged.query("a != 'm01' and b != 'm01'"))
    assert noted(rank(replace(given, criteria={"craft": partial}), anchor="m01"), "for craft")
