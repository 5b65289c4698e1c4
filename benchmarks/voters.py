"""Simulated outputs, with the people and the judges who compare them.

An output's quality is its model's strength (evenly spaced, sd 0.6) plus its own luck (sd 1).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit, ndtr

from arena.core.evidence import Evidence


@dataclass(frozen=True)
class World:
    """people: their log-odds for each unit of quality; the higher, the more they agree.
    blur: the sd of the judge's error about an output. noise: that of each of its margins.
    favour: the quality that the judge adds to the worst model.
    """

    models: int = 8
    prompts: int = 1000
    people: float = 1.5
    blur: float = 0.3
    noise: float = 0.4
    favour: float = 0.0
    text_only: bool = False

    @property
    def names(self):
        return np.array([f"m{model:02d}" for model in range(self.models)], dtype=object)

    @property
    def strengths(self):
        spaced = np.linspace(1, -1, self.models)
        return 0.6 * spaced / spaced.std()

    def play(self, rng, *, ring=True):
        """The judge's battles, and one person's vote on each: on a ring, or on every pair."""
        quality = self.strengths + rng.normal(size=(self.prompts, self.models))
        seen = quality + self.blur * rng.normal(size=quality.shape)
        seen[:, -1] += self.favour
        if ring:
            a = rng.random(quality.shape).argsort(axis=1)
            b = np.roll(a, 1, axis=1)
        else:
            a, b = (np.tile(x, (self.prompts, 1)) for x in np.triu_indices(self.models, 1))
        prompt, a, b = np.repeat(np.arange(self.prompts), a.shape[1]), a.ravel(), b.ravel()
        margin = 1.5 * (seen[prompt, a] - seen[prompt, b]) + self.noise * rng.normal(size=len(a))
        ids = [f"p{number}" for number in range(self.prompts)]
        matches = pd.DataFrame(
            {
                "prompt": pd.Categorical.from_codes(prompt, ids),
                "a": pd.Categorical.from_codes(a, self.names),
                "b": pd.Categorical.from_codes(b, self.names),
            }
        )
        if self.text_only:
            judged = matches.assign(share=(margin > 0).astype(float), margin=np.nan)
        else:
            judged = matches.assign(share=expit(margin), margin=margin)
        chance = expit(self.people * (quality[prompt, a] - quality[prompt, b]))
        return judged, matches.assign(share=(rng.random(len(a)) < chance).astype(float))

    def play_samples(self, rng, seeds, *, uneven=False):
        """A run with several samples, and a ring for each seed. Half the luck is the prompt's.

        If `uneven`, a model has all its seeds only on the prompts that suit it, and one elsewhere.
        """
        suits = np.sqrt(0.5) * rng.normal(size=(self.prompts, self.models))
        luck = np.sqrt(0.5) * rng.normal(size=(*suits.shape, seeds))
        quality = (self.strengths + suits)[..., None] + luck
        counts = np.where(uneven & (suits < 0.5), 1, seeds)
        prompt, layer = np.nonzero(np.arange(seeds) < counts.max(axis=1)[:, None])
        a = rng.random((len(prompt), self.models)).argsort(axis=1)
        prompt, layer, a, b = (
            np.broadcast_to(x, a.shape).ravel()
            for x in (prompt[:, None], layer[:, None], a, np.roll(a, 1, axis=1))
        )
        i, j = layer % counts[prompt, a], layer % counts[prompt, b]
        chance = expit(self.people * (quality[prompt, a, i] - quality[prompt, b, j]))
        battles = {"prompt": prompt.astype(str), "a": self.names[a], "b": self.names[b]}
        battles |= {"sample_a": i.astype(str), "sample_b": j.astype(str), "share": chance}
        prompt, model, sample = np.nonzero(np.arange(seeds) < counts[..., None])
        outputs = {"prompt": prompt.astype(str), "model": self.names[model]}
        outputs |= {"sample": sample.astype(str), "score": quality[prompt, model, sample]}
        battles = pd.DataFrame(battles).drop_duplicates(
            ["prompt", "a", "b", "sample_a", "sample_b"]
        )
        return Evidence("simulated", battles, outputs=pd.DataFrame(outputs), scheduled=True)

    def human_ratings(self):
        """What endless votes on every pair would give, by quadrature and a general optimiser."""
        luck, weights = np.polynomial.hermite_e.hermegauss(81)
        gaps = self.strengths[:, None] - self.strengths
        wins = expit(self.people * (gaps[..., None] + np.sqrt(2) * luck)) @ weights / weights.sum()
        return self._ratings(wins)

    def score_ratings(self):
        """The same where the higher quality always wins."""
        return self._ratings(ndtr((self.strengths[:, None] - self.strengths) / np.sqrt(2)))

    def _ratings(self, wins):
        found = minimize(lambda x: -(wins * log_expit(x[:, None] - x)).sum(), self.strengths).x
        return pd.Series(1000 + 400 / np.log(10) * (found - found.mean()), self.names)


def evidence(battles):
    return Evidence("simulated", battles=battles)


def errors(board, truth):
    """For each model, best first in truth: its rating's error, and whether its interval covers."""
    rows = {row.model: row for row in board.models}
    pairs = [(rows[model], rating) for model, rating in truth.items()]
    return (
        np.array([row.rating - rating for row, rating in pairs]),
        np.array([row.low <= rating <= row.high for row, rating in pairs]),
    )
