"""What two sources say about the same matches."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from arena.agreement.estimates import Estimate, pair_accuracy
from arena.ranking.battles import Battles
from arena.ranking.design import Floats, Ints
from arena.ranking.matches import MatchIndex, OutputPairs, joinable, translate
from arena.ranking.naming import Aliases

_NOISE = 1e-12  # What averaging leaves of a tie, relative to the values.


@dataclass(frozen=True, eq=False)
class Opinions:
    """A source's opinion of each match, from its per-output scores or else from its battles."""

    battles: Battles

    @property
    def scored(self) -> bool:
        return self.battles.evidence.battles is None

    @cached_property
    def index(self) -> MatchIndex:
        return MatchIndex(self.battles)

    def of(self, pairs: OutputPairs) -> Floats:
        """A row per pair: the two scores, or the two mean shares of the win. NaN if it has none."""
        if self.scored:
            scores = self.battles.evidence.scores
            assert scores is not None
            means = self.battles.by_output(scores, scores["score"].to_numpy(float))
            return np.column_stack([means.reindex(keys).to_numpy(float) for keys in pairs])
        match = self.index.find(pairs)
        lead = np.append(self.index.mean_lead(self.battles.share - 0.5), np.nan)[match]
        lead *= np.where(pairs.a == np.append(self.index.pairs.a, -1)[match], 1, -1)
        return np.column_stack([0.5 + lead, 0.5 - lead])


@dataclass(frozen=True, eq=False)
class SharedMatches:
    """Matches on which both sources have an opinion. `prompt`, `a` and `b` are in our indices.

    `opinions` is matches by sources (ours, then the reference) by contestants. `samples` is matches
    by contestants, as names. `cluster` is that of the prompt's content.
    """

    prompt: Ints
    a: Ints
    b: Ints
    samples: NDArray[np.object_]
    opinions: Floats
    cluster: Ints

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
        cluster = self.cluster if cluster_of_prompt is None else cluster_of_prompt[self.prompt]
        return pair_accuracy(self.ours, self.reference, cluster)


def shared_matches(ours: Opinions, reference: Opinions, aliases: Aliases = ()) -> SharedMatches:
    """Where only one source names samples, its opinion of a model's samples is averaged."""
    mine, theirs = joinable(ours.battles, reference.battles)
    ours = ours if mine is ours.battles else Opinions(mine)
    reference = reference if theirs is reference.battles else Opinions(theirs)
    if ours.scored and not reference.scored:  # Scores imply every match; only some were played.
        same = reference.index.pairs
        pairs = translate(same, theirs, mine, aliases)
    else:
        pairs = ours.index.pairs
        same = translate(pairs, mine, theirs, aliases)
    opinions = np.stack([ours.of(pairs), reference.of(same)], axis=1)
    kept = ~np.isnan(opinions.sum(axis=(1, 2)))
    (prompt, _), (a, b), samples = mine.output_parts(np.stack(pairs)[:, kept])
    # Only one of the two may know which ids repeat a prompt.
    cluster = mine.clusters()[1][prompt]
    if mine.evidence.contents is None:
        cluster = theirs.clusters()[1][theirs.output_parts(same.a[kept])[0]]
    return SharedMatches(prompt, a, b, mine.samples.to_numpy()[samples.T], opinions[kept], cluster)


def _lead(both: Floats) -> Floats:
    lead = both[:, 0] - both[:, 1]
    return np.where(np.abs(lead) > _NOISE * np.abs(both[:, 0]), lead, 0.0)
