"""A judge that sees only gross faults must not make its steady quirks sure."""

import pandas as pd
import pytest

import arena
from arena.core.findings import COARSE, Finding
from arena.core.verdicts import Verdict
from tests.fakes import FakeScorer

SCORES = {"liked": 0.15, "plain": 0.0, "disliked": -0.15, "broken": -2.0}


class Quirky(FakeScorer):
    def __init__(self, coarse):
        super().__init__()
        self.coarse = coarse

    async def score(self, prompt, output):
        return Verdict(SCORES[output.model])

    def findings(self, dataset):
        return (Finding(COARSE, None, 1, "It is coarse."),) if self.coarse else ()


@pytest.mark.parametrize("coarse", [False, True])
def test_many_prompts_settle_a_gross_fault_but_no_quirk(tmp_path, coarse):
    rows = [(f"Question {n}", model, f"{model} says {n}") for n in range(300) for model in SCORES]
    outputs, db = pd.DataFrame(rows, columns=["prompt", "model", "output"]), tmp_path / "db"
    ran = arena.run(outputs, judge=Quirky(coarse), db=db)
    read = arena.leaderboard(db, baseline="liked", candidate=["disliked", "broken"])
    for board in (ran, read):
        ranks = [(row.rank_low, row.rank_high) for row in board.models]
        assert ranks == [*([(1, 3)] * 3 if coarse else [(1, 1), (2, 2), (3, 3)]), (4, 4)]
        assert board.settings["stop"]["reason"] == (COARSE if coarse else "settled")
    assert len(read.gate.worse) == (1 if coarse else 2)
