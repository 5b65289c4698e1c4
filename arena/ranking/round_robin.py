"""Turn the battles that a schedule chose into rows that estimate the full round robin.

Unplayed matches are filled in prompt by prompt (see `filling`). Each pair of models then gets the
weight that the round robin would give it, however often the schedule chose it. The rows are for
fitting only: they are not battles, and are never shown or counted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from arena.ranking.battles import Battles
from arena.ranking.design import Design, Floats, Ints, design_of, win_chances
from arena.ranking.filling import Filled, Filler, Links, levels_of
from arena.ranking.solve import solve

AS_PLAYED = "Ratings describe the battles as played."

# Inferred rows are thinned to about as many as there are battles, or to this if it is more.
_MOST_INFERRED = 1_000_000

Rows = tuple[Ints, Ints, Ints, Floats, Floats]


class RoundRobinRows(NamedTuple):
    """Rows to fit, clustered by prompt. An inferred share may lie outside 0 to 1.

    additivity: the part of the battles' scatter that one level per output explains, as measured on
        their cycles. It is an assumed value where there are no cycles to measure.
    method: a sentence for the reader; empty if the battles are used as they are.
    """

    prompt: Ints
    a: Ints
    b: Ints
    share: Floats
    weight: Floats
    additivity: float
    method: str


class FitRows(NamedTuple):
    """What to fit, each row's cluster, and a sentence on what the ratings then mean.

    prompt: each row's, where the rows are the judge's own.
    """

    design: Design
    cluster: Ints | None
    meaning: str
    prompt: Ints | None = None


def rows_to_fit(battles: Battles, cluster: Ints | None, of_prompt: Ints) -> FitRows:
    """The battles as played, unless a schedule chose them. The clusters are `Battles.clusters`."""
    samples = ""
    if battles.sampled:
        samples = " A rating is that of a random sample, and prompts weigh the same."
    if battles.evidence.settings.get("same_seed"):
        samples = " Only equal seeds met, and prompts weigh the same."
    if not battles.evidence.scheduled or battles.present is None:
        return FitRows(battles.design, cluster, AS_PLAYED + samples, battles.prompt)
    rows = toward_round_robin(battles.prompt, battles.a, battles.b, battles.share, battles.present)
    weight = rows.weight / battles.repeats
    design = design_of(rows.a, rows.b, rows.share, n_models=len(battles.names), weight=weight)
    return FitRows(
        design, of_prompt[rows.prompt], (rows.method or AS_PLAYED) + samples, rows.prompt
    )


def toward_round_robin(
    prompt: Ints, a: Ints, b: Ints, share: Floats, present: NDArray[np.bool_]
) -> RoundRobinRows:
    """`present` marks the outputs, prompts by models. The weights add up to the pairs judged.

    Battles of one pair of models on one prompt, as between their samples, are averaged.
    """
    present = present.copy()
    battles = len(share)
    prompt, a, b, share = _averaged(prompt, a, b, share, present.shape[1])
    present[prompt, a] = present[prompt, b] = True
    solution = solve(design_of(a, b, share, n_models=present.shape[1]))
    # Nothing can be inferred across a gap that only the prior keeps finite.
    one_sided = solution.ties[a, b] > 0
    usable, chances = ~one_sided, win_chances(solution.strengths)
    filler = Filler(
        prompt[usable],
        a[usable],
        b[usable],
        share[usable],
        present=present,
        chances=chances,
        even=len(share) < battles,
    )
    weight = np.ones(len(share))
    sizes = present.sum(axis=1)
    if one_sided.all() or len(share) >= sizes @ (sizes - 1) // 2:
        return RoundRobinRows(prompt, a, b, share, weight, filler.additivity, "")
    as_played = tuple(column[one_sided] for column in (prompt, a, b, share, weight))
    parts = [*_balanced_rows(filler), as_played]
    prompt, a, b, share, weight = map(np.concatenate, zip(*parts, strict=True))
    return RoundRobinRows(prompt, a, b, share, weight, filler.additivity, _describe(filler))


def _averaged(
    prompt: Ints, a: Ints, b: Ints, share: Floats, n: int
) -> tuple[Ints, Ints, Ints, Floats]:
    cell, cells = pd.factorize((prompt * n + np.minimum(a, b)) * n + np.maximum(a, b))
    if len(cells) == len(share):
        return prompt, a, b, share
    means = np.bincount(cell, np.where(a < b, share, 1 - share)) / np.bincount(cell)
    return cells // (n * n), cells // n % n, cells % n, means


def _balanced_rows(filler: Filler) -> Iterator[Rows]:
    """Two passes, so that no more than a block of prompts is ever filled in at once."""
    weights, surplus = np.zeros((2, *filler.chances.shape))
    judged_weight, inferred = 0.0, 0
    for block in filler:
        weights += block.weight.sum(axis=0)
        of_judged = block.weight[block.judged]
        pull = filler.slopes * np.einsum("pab,pa->ab", block.weight, block.levels)
        np.add.at(pull, block.judged[1:], of_judged * block.misfit)
        surplus += pull - pull.T
        judged_weight += of_judged.sum()
        inferred += int(np.count_nonzero(block.weight)) // 2 - len(of_judged)

    # Adding one battle's weight to the divisor limits the scale of a pair that is barely known.
    together = filler.present.T.astype(float) @ filler.present
    scale = together / (weights + judged_weight / filler.battles)
    scale *= 2 * filler.battles / (scale * weights).sum()
    means = filler.chances + np.divide(surplus, weights, out=surplus, where=weights > 0)
    centre = filler.chances + np.clip(means, 0, 1) - means

    kept = max(_MOST_INFERRED, filler.battles) / max(inferred, 1)
    rng = np.random.default_rng(0)
    for block in filler:
        pairs, residual, weight = _pairs_of(block, scale, filler.slopes, kept, rng)
        yield block.prompts[pairs.row], pairs.a, pairs.b, centre[pairs[1:]] + residual, weight


def _pairs_of(
    block: Filled, scale: Floats, slopes: Floats, kept: float, rng: np.random.Generator
) -> tuple[Links, Floats, Floats]:
    """The connected pairs, with their residuals and weights.

    Only a random part of the inferred ones is `kept`, shifted so that each output scores as before.
    """
    weights, levels = block.weight * scale, block.levels
    row, a, b = block.judged
    judged = np.ravel_multi_index((row, np.minimum(a, b), np.maximum(a, b)), weights.shape)
    chosen = rng.random(weights.shape) < kept if kept < 1 else np.ones(weights.shape, bool)
    chosen &= (weights > 0) & np.triu(np.ones(slopes.shape, bool))
    chosen.flat[judged] = True
    cells = np.flatnonzero(chosen)
    pairs, of_judged = Links(*np.unravel_index(cells, weights.shape)), cells.searchsorted(judged)
    weight, slope = weights.ravel()[cells] / min(kept, 1), slopes[pairs[1:]]
    weight[of_judged] *= min(kept, 1)
    if kept < 1:
        weights *= slopes
        scores = weights.sum(axis=2) * levels - (weights @ levels[..., None])[..., 0]
        lost = scores - pairs.sums(weight * slope * pairs.gaps(levels), levels.shape)
        levels = levels + levels_of(pairs, weight * slope, lost)
    residual = slope * pairs.gaps(levels)
    residual[of_judged] += np.where(a < b, block.misfit, -block.misfit)
    return pairs, residual, weight


def _describe(filler: Filler) -> str:
    method = "Ratings estimate the full round robin; unplayed matches are inferred on each prompt"
    if not filler.cycles:
        return f"{method}."
    return f"{method} ({filler.additivity:.0%} additive on {filler.cycles:,} cycles)."
