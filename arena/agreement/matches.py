"""What two sources say about the same matches."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.agreement.estimates import Estimate, pair_accuracy
from arena.ranking.battles import Battles, output_grid
from arena.ranking.design import Floats, Ints
from arena.ranking.naming import Aliases, match_models, match_prompts

_NOISE = 1e-12  # What averaging leaves of a tie, relative to the values.


@dataclass(frozen=True, eq=False)
class Opinions:
    """A source's opinion of each match, from its per-output scores or else from its battles."""

    battles: Battles

    @property
    def scored(self) -> bool:
        return self.battles.evidence.battles is None

    @cached_property
    def rows(self) -> Ints:
        """One battle of each match whose prompt is known."""
        return self._distinct[1]

    def opinions(self, prompt: Ints, a: Ints, b: Ints) -> Floats:
        """A row per match: the two scores, or the two shares of the win, votes being averaged.

        NaN where it has no opinion, or an index is -1.
        """
        known = (prompt >= 0) & (a >= 0) & (b >= 0)
        prompt, a, b = prompt[known], a[known], b[known]
        result = np.full((len(known), 2), np.nan)
        if self.scored:
            result[known] = np.column_stack([self._grid[prompt, a], self._grid[prompt, b]])
        else:
            keys, _, means = self._distinct
            place = keys.get_indexer(self.battles.match_keys(prompt, a, b))
            lead = np.append(means, np.nan)[place] * np.sign(b - a)
            result[known] = np.column_stack([0.5 + lead, 0.5 - lead])
        return result

    @cached_property
    def _grid(self) -> Floats:
        scores = self.battles.evidence.scores
        assert scores is not None
        values = scores["score"].to_numpy(float)
        return output_grid(scores, values, self.battles.prompts, self.battles.names)

    @cached_property
    def _distinct(self) -> tuple[pd.Index, Ints, Floats]:
        battles = self.battles
        known = np.flatnonzero(battles.prompt >= 0)
        keys = battles.match_keys(battles.prompt, battles.a, battles.b)[known]
        keys, first, match = np.unique(keys, return_index=True, return_inverse=True)
        leads = ((battles.share - 0.5) * np.sign(battles.b - battles.a))[known]
        means = np.bincount(match, leads) / np.bincount(match)
        return pd.Index(keys), known[first], means


@dataclass(frozen=True, eq=False)
class SharedMatches:
    """Matches on which both sides have an opinion. `prompt`, `a` and `b` are in our indices.

    `opinions` is matches by sides (ours, then the reference) by contestants.
    """

    prompt: Ints
    a: Ints
    b: Ints
    opinions: Floats

    @property
    def ours(self) -> Floats:
        """`a`'s lead."""
        return _lead(self.opinions[:, 0])

    @property
    def reference(self) -> Floats:
        return _lead(self.opinions[:, 1])

    def take(self, rows: NDArray[np.bool_]) -> "SharedMatches":
        return replace(self, **{name: values[rows] for name, values in vars(self).items()})

    def accuracy(self, cluster_of_prompt: Ints | None = None) -> Estimate | None:
        cluster = self.prompt if cluster_of_prompt is None else cluster_of_prompt[self.prompt]
        return pair_accuracy(self.ours, self.reference, cluster)


def shared_matches(ours: Opinions, reference: Opinions, aliases: Aliases = ()) -> SharedMatches:
    mine, theirs = ours.battles, reference.battles
    models = match_models(mine.names, theirs.names, aliases)
    prompts = match_prompts(mine.prompts, theirs.prompts)
    if ours.scored and not reference.scored:  # Scores imply every match; only some were played.
        rows = reference.rows
        model = places(theirs.names, mine.names, {y: x for x, y in models.items()})
        prompt = places(theirs.prompts, mine.prompts, {y: x for x, y in prompts.items()})
        match = prompt[theirs.prompt[rows]], model[theirs.a[rows]], model[theirs.b[rows]]
    else:
        match = mine.prompt[ours.rows], mine.a[ours.rows], mine.b[ours.rows]
    model = places(mine.names, theirs.names, models)
    prompt = places(mine.prompts, theirs.prompts, prompts)
    same = prompt[match[0]], model[match[1]], model[match[2]]
    opinions = np.stack([ours.opinions(*match), reference.opinions(*same)], axis=1)
    return SharedMatches(*match, opinions).take(~np.isnan(opinions.sum(axis=(1, 2))))


def _lead(both: Floats) -> Floats:
    lead = both[:, 0] - both[:, 1]
    return np.where(np.abs(lead) > _NOISE * np.abs(both[:, 0]), lead, 0.0)


def places(names: pd.Index, others: pd.Index, partners: dict[str, str]) -> Ints:
    """Each name's partner's place in `others`, else -1; with one more -1, for the index -1."""
    place = {other: index for index, other in enumerate(others)}
    return np.array([*(place[partners[name]] if name in partners else -1 for name in names), -1])
