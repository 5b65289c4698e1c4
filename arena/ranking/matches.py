"""The distinct matches of some battles, and the same matches in another source."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from arena.ranking.battles import NO_SAMPLES, Battles
from arena.ranking.design import Floats, Ints
from arena.ranking.naming import Aliases, match_models, match_prompts


class OutputPairs(NamedTuple):
    """Two `Battles.output_keys` for each match; -1 for an output that the source lacks."""

    a: Ints
    b: Ints


class MatchIndex:
    """Numbers the matches whose prompt is known, whichever way round their battles name them.

    `rows` has one battle of each match, and `of_battle` each battle's match, or -1.
    """

    def __init__(self, battles: Battles) -> None:
        a, b = battles.outputs
        known = np.flatnonzero(battles.prompt >= 0)
        self._outputs = pd.Index(pd.unique(np.concatenate([a[known], b[known]])))
        keys = self._keys(OutputPairs(a[known], b[known]))
        order = np.lexsort((np.maximum(a, b)[known], np.minimum(a, b)[known]))
        codes, distinct = pd.factorize(keys[order])
        self._matches = pd.Index(distinct)
        self.of_battle = np.full(len(battles), -1)
        self.of_battle[known[order]] = codes
        self.rows: Ints = known[order][np.flatnonzero(np.diff(codes, prepend=-1))]
        self.pairs = OutputPairs(a[self.rows], b[self.rows])
        self._side = np.sign(b - a)

    def find(self, pairs: OutputPairs) -> Ints:
        """Each pair's match, or -1."""
        return np.asarray(self._matches.get_indexer(self._keys(pairs)))

    def mean(self, values: Floats) -> Floats:
        """For each match, the mean over its battles."""
        match = self.of_battle + 1
        return np.asarray(np.bincount(match, values)[1:] / np.bincount(match)[1:])

    def mean_lead(self, lead: Floats) -> Floats:
        """`mean`, for values signed in favour of `a`. So is the result, for the battles `rows`."""
        return np.asarray(self.mean(lead * self._side) * self._side[self.rows])

    def _keys(self, pairs: OutputPairs) -> Ints:
        a, b = map(self._outputs.get_indexer, pairs)
        low, high = np.minimum(a, b), np.maximum(a, b)
        return np.where(low >= 0, low * len(self._outputs) + high, -1)


def joinable(x: Battles, y: Battles) -> tuple[Battles, Battles]:
    """Both, without their samples unless both name theirs."""
    if x.samples.equals(NO_SAMPLES) == y.samples.equals(NO_SAMPLES):
        return x, y
    return (x, y.without_samples()) if x.samples.equals(NO_SAMPLES) else (x.without_samples(), y)


def translate(
    pairs: OutputPairs, source: Battles, target: Battles, aliases: Aliases = ()
) -> OutputPairs:
    """Outputs of `source` as those of `target`, which may spell ids and names otherwise."""
    prompts = places(source.prompts, target.prompts)
    samples = places(source.samples, target.samples)
    models = places(source.names, target.names, match_models(source.names, target.names, aliases))

    # An output without a sample's name is the same as the other source's only one.
    outputs = pd.Series(pd.unique(np.concatenate(target.outputs)))
    lone = outputs.set_axis(outputs - outputs % len(target.samples))
    lone = lone[~lone.index.duplicated(keep=False)]

    def translated(keys: Ints) -> Ints:
        prompt, model, sample = source.output_parts(keys)
        found = target.output_keys(prompts[prompt], models[model], samples[sample])
        cell = target.output_keys(prompts[prompt], models[model], np.zeros_like(sample))
        only = lone.reindex(cell, fill_value=-1).to_numpy(np.int64)
        found = np.where((only >= 0) & ((sample == 0) | (only == cell)), only, found)
        return np.where(keys >= 0, found, -1)

    return OutputPairs(translated(pairs.a), translated(pairs.b))


def places(names: pd.Index, others: pd.Index, partners: dict[str, str] | None = None) -> Ints:
    """Each name's partner's place in `others`, or -1. By default they are matched as ids."""
    partners = match_prompts(names, others) if partners is None else partners
    return np.asarray(others.get_indexer([partners.get(name) for name in names]))
