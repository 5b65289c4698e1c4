"""A study's design: which matches are asked, of which raters, and on which sides."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from arena.ranking.design import Ints, design_of, sigmoid
from arena.ranking.fit import fit
from arena.ranking.intervals import gap_half_widths
from arena.ranking.raters import RatedVotes, allow_for_raters

_LEAD_IF_JUDGED = 2  # How many matches two models may get ahead of others by that.
_SWAPS_PER_TASK, _MOST_SWAPS = 40, 150_000
_PLAYS, _MOST_VOTES = 40, 200_000
# In log-odds: how a model varies from prompt to prompt, and in the eyes of one rater and the next.
_PROMPT_SPREAD, _TASTE_SPREAD = 1.0, 0.2
_POWER = (1.96 + 0.84) / 1.96  # From half of a 95% interval to a gap that is found 80% of the time.


class Pairing(NamedTuple):
    """A prompt, two models with `a < b`, and a sample of each, all by number."""

    prompt: int
    a: int
    b: int
    sample_a: int
    sample_b: int


def possible_matches(samples: Ints) -> int:
    """`samples` counts the outputs, with a row for each prompt and a column for each model."""
    return int((samples.sum(axis=1) ** 2 - (samples**2).sum(axis=1)).sum() // 2)


def draw_matches(
    samples: Ints, count: int, rng: np.random.Generator, judged: Iterable[Pairing] = ()
) -> list[Pairing]:
    """Prompts take turns, and each gets the two models that have met and played least.

    A vote on a `judged` match also corrects the judge, so those go first while that stays even.
    """
    n = samples.shape[1]
    a, b = np.triu_indices(n, 1)
    pair_of = np.zeros((n, n), int)
    pair_of[a, b] = np.arange(len(a))
    wanted: defaultdict[int, set[Pairing]] = defaultdict(set)
    for match in judged:
        wanted[match.prompt].add(match)
    taken: defaultdict[int, set[Pairing]] = defaultdict(set)

    def by_pair(matches: set[Pairing]) -> Ints:
        pairs = np.array([pair_of[match.a, match.b] for match in matches], int)
        return np.bincount(pairs, minlength=len(a))

    met, played = np.zeros(len(a)), np.zeros(n)
    matches: list[Pairing] = []
    prompts = list(range(len(samples)))
    while prompts and len(matches) < count:
        turns, prompts = rng.permutation(prompts).tolist(), []
        for prompt in sorted(turns, key=lambda prompt: not wanted[prompt]):
            here, sizes = by_pair(taken[prompt]), samples[prompt].tolist()
            is_open = here < samples[prompt, a] * samples[prompt, b]
            if len(matches) == count or not is_open.any():
                continue
            turn = met + here - _LEAD_IF_JUDGED * (by_pair(wanted[prompt]) > 0)
            cost = count * turn + played[a] + played[b] + rng.random(len(a))
            pair = int(np.where(is_open, cost, np.inf).argmin())
            x, y = int(a[pair]), int(b[pair])
            every = {Pairing(prompt, x, y, *two) for two in np.ndindex(sizes[x], sizes[y])}
            choices = sorted(every & wanted[prompt] or every - taken[prompt])
            matches.append(match := choices[rng.integers(len(choices))])
            taken[prompt].add(match)
            wanted[prompt].discard(match)
            met[pair] += 1
            played[[x, y]] += 1
            prompts.append(prompt)
    return matches


def deal(
    matches: Sequence[Pairing], raters: int, overlap: int, rng: np.random.Generator
) -> list[list[Pairing]]:
    """Each rater's matches. A match goes to `overlap` raters. Loads differ by one at most.

    They are dealt in turn, pair of models by pair. Then two raters swap a match wherever that
    spreads prompts and models no less evenly, which also mixes who shares matches with whom.
    """
    cards = [match for match in sorted(matches, key=lambda m: (m.a, m.b)) for _ in range(overlap)]
    holder = [place % raters for place in range(len(cards))]
    held = set(zip(holder, cards, strict=True))
    counts = Counter((rater, trait) for rater, match in held for trait in _traits(match))

    def move(match: Pairing, giver: int, taker: int) -> int:
        """Returns half the change in the sum of the squared counts."""
        change = 0
        for trait in _traits(match):
            counts[giver, trait] -= 1
            change += counts[taker, trait] - counts[giver, trait]
            counts[taker, trait] += 1
        return change

    tries = min(_SWAPS_PER_TASK * len(cards), _MOST_SWAPS)
    for i, j in rng.integers(len(cards), size=(tries, 2)).tolist():
        one, other = holder[i], holder[j]
        if (other, cards[i]) in held or (one, cards[j]) in held:
            continue
        if move(cards[i], one, other) + move(cards[j], other, one) > 0:
            move(cards[i], other, one)
            move(cards[j], one, other)
            continue
        held -= {(one, cards[i]), (other, cards[j])}
        held |= {(other, cards[i]), (one, cards[j])}
        holder[i], holder[j] = other, one
    lists: list[list[Pairing]] = [[] for _ in range(raters)]
    for rater, match in zip(holder, cards, strict=True):
        lists[rater].append(match)
    return lists


def _traits(match: Pairing) -> tuple[Hashable, ...]:
    return match.a, match.b, (match.a, match.b), ("prompt", match.prompt)


def choose_sides(
    lists: Sequence[Sequence[Pairing]], rng: np.random.Generator
) -> list[dict[Pairing, bool]]:
    """Whether `a` is on the left. A rater has each model on both sides equally, to within one.

    As far as that allows, a match is turned round from one of its raters to the next.
    """
    lean: Counter[Pairing] = Counter()
    chosen = []
    for matches in lists:
        by_pair = defaultdict(list)
        for place in rng.permutation(len(matches)):
            by_pair[matches[place].a, matches[place].b].append(matches[place])
        sides: dict[Pairing, bool] = {}
        odd = []
        for same in by_pair.values():
            same.sort(key=lean.__getitem__)
            if len(same) % 2:
                odd.append(same.pop(len(same) // 2))
            sides |= {match: place < len(same) // 2 for place, match in enumerate(same)}
        sides |= _along_trails(odd, rng)
        lean.update({match: 1 if a_first else -1 for match, a_first in sides.items()})
        chosen.append(sides)
    return chosen


def _along_trails(matches: list[Pairing], rng: np.random.Generator) -> dict[Pairing, bool]:
    """Walk from model to model, as Euler did: each is entered on the right and left on the left."""
    waiting = defaultdict(list)
    for match in matches:
        waiting[match.a].append(match)
        waiting[match.b].append(match)
    sides: dict[Pairing, bool] = {}
    while models := [model for model in waiting if waiting[model]]:
        model = int(rng.choice([each for each in models if len(waiting[each]) % 2] or models))
        while waiting[model]:
            match = waiting[model].pop()
            sides[match] = model == match.a
            model = match.a + match.b - model
            waiting[model].remove(match)
    return sides


def smallest_gap(
    lists: Sequence[Sequence[Pairing]], models: int, rng: np.random.Generator
) -> float:
    """The gap between two models, in log-odds, whose interval leaves out 0 four times in five.

    The study is played with made-up votes on equal models, and rated as its results will be.
    """
    rater = np.repeat(np.arange(len(lists)), [len(matches) for matches in lists])
    prompt, a, b = np.array([match[:3] for matches in lists for match in matches]).T
    widths = []
    for _ in range(max(1, min(_PLAYS, _MOST_VOTES // len(a)))):
        quality = rng.normal(0, _PROMPT_SPREAD, (prompt.max() + 1, models))
        taste = rng.normal(0, _TASTE_SPREAD, (len(lists), models))
        lead = quality[prompt, a] - quality[prompt, b] + taste[rater, a] - taste[rater, b]
        won = rng.random(len(a)) < sigmoid(lead)
        votes = RatedVotes(design_of(a, b, won, n_models=models), prompt, rater)
        fitted = allow_for_raters(fit(a, b, won, n_models=models, cluster=prompt), votes)
        widths.append(np.median(gap_half_widths(fitted)[np.triu_indices(models, 1)]))
    return float(np.median(widths)) * _POWER
