"""A topic is a criterion or a category: the part of the evidence that a link leads to."""

import numpy as np
import pandas as pd

from arena.core.evidence import Evidence
from arena.ranking.indexing import battles_of
from arena.ranking.profiles import CRITERION


def prompts_by(evidence: Evidence, column: str) -> dict[str, list[str]]:
    """By category, the ids of its prompts that have a battle."""
    battles = battles_of(evidence)
    return {
        name: list(battles.prompts[np.unique(battles.prompt[own])])
        for name, own, _ in battles.groups(column)
    }


def battles_on(evidence: Evidence, kind: str, name: str) -> pd.DataFrame:
    """`kind` and `name` are those of a `Deviation`."""
    is_criterion = kind == CRITERION and name in evidence.criteria
    battles = (evidence.criteria[name] if is_criterion else evidence).battles
    assert battles is not None
    if is_criterion:
        return battles
    return battles[battles["prompt"].isin(prompts_by(evidence, kind)[name])]
