"""Choose opponents so that outputs, models and pairs of models all play about equally often."""

from collections.abc import Iterator

import numpy as np

from arena.matchmaking.played import NO_MATCHES, Mask, PlayedPairs
from arena.ranking.design import Floats, Ints

RING_PLAYS = 2
# What counts against an opponent. Each outweighs all that follow it.
_NOT_NEEDY, _PER_PLAY, _LINKED_ON_PROMPT, _LINKED, _MOST_MET = 1e12, 1e8, 4e7, 2e7, 1e7
_MOST_AT_ONCE = 256


class Pairer:
    """Books matches. It never sees a result, so it cannot favour a lucky output.

    Both designs return rows of (prompt, a, b), a prompt's together, and never more than `limit`.
    """

    def __init__(self, played: PlayedPairs, rng: np.random.Generator) -> None:
        self.played, self._rng = played, rng
        self._booked = 0
        self._group = np.arange(played.n_models)  # Models that its matches link share a label.
        together = np.maximum(played.present.T.astype(float) @ played.present, 1.0)
        self._rarity: Floats = together.max() / together
        self._price = self._rarity

    def favour(self, appeal: Floats) -> None:
        """From now on, let each pair of models meet in proportion to its `appeal`, at most 1."""
        self._price = self._rarity / appeal

    def sweep(self, prompts: Ints, wanted: Mask, plays: int, limit: int) -> Ints:
        """Bring the fresh outputs of the `wanted` models to `plays` matches each.

        The prompts take turns, so that a small `limit` is spread over them. Two plays each make
        one ring through a prompt's outputs.
        """
        played = self.played
        needy = played.fresh & wanted & (played.plays < plays)
        linked = np.tile(np.arange(played.n_models), (played.n_prompts, 1))
        parts, waiting = [NO_MATCHES], prompts
        while limit > 0 and len(waiting := waiting[needy[waiting].any(axis=1)]):
            for batch in self._batches(waiting):
                if limit > 0:
                    parts.append(self._pair_once(batch[:limit], needy, linked))
                    needy[batch] &= played.plays[batch] < plays
                    limit -= len(parts[-1])
        return self._in_order(np.concatenate(parts), prompts)

    def stars(self, prompts: Ints, needy: Mask, limit: int) -> Ints:
        """On each prompt, let the `needy` outputs all meet one opponent, the hub.

        The hub's luck cancels from their gaps. It is drawn from the whole field, since a rating is
        a record against the field, which matches among a few contenders would not give.
        """
        played, parts = self.played, [NO_MATCHES]
        for batch in self._batches(prompts):
            if limit <= 0:
                break
            options = played.open(batch) & needy[batch, :, None]
            spokes = options.sum(axis=1)
            met = (options * played.meetings * self._price).sum(axis=1) / np.maximum(spokes, 1)
            # A needy hub is served by its own star, though it cannot play itself.
            cost = met + self._lots(len(batch), len(batch)) - _NOT_NEEDY * (spokes + needy[batch])
            hub = np.where(spokes > 0, cost, np.inf).argmin(axis=1)
            row, spoke = np.nonzero(options[np.arange(len(batch)), :, hub])
            parts.append(self._book(batch[row[:limit]], spoke[:limit], hub[row[:limit]]))
            limit -= len(parts[-1])
        return np.concatenate(parts)

    def _pair_once(self, prompts: Ints, needy: Mask, linked: Ints) -> Ints:
        """Pair each prompt's neediest output, or strike it from `needy` if it has met everyone."""
        played, count, rows = self.played, len(prompts), np.arange(len(prompts))
        load, wants = played.plays[prompts] * _PER_PLAY, needy[prompts]
        busy = played.meetings.sum(axis=1) + self._lots(count, count)
        one = np.where(wants, load + busy, np.inf).argmin(axis=1)

        met = played.meetings[one] + self._lots(count, 2 * count / played.n_models)
        cost = np.minimum(met * self._price[one], _MOST_MET) + np.where(wants, load, _NOT_NEEDY)
        labels = linked[prompts]
        own = labels[rows, one, None]
        cost += _LINKED_ON_PROMPT * (labels == own)
        cost += _LINKED * (self._group == self._group[one, None])
        options = played.open((prompts, one))
        other = np.where(options, cost, np.inf).argmin(axis=1)

        found = options[rows, other]
        needy[prompts[~found], one[~found]] = False
        joined = (labels == labels[rows, other, None]) & found[:, None]
        linked[prompts] = np.where(joined, own, labels)
        return self._book(prompts[found], one[found], other[found])

    def _book(self, prompt: Ints, one: Ints, other: Ints) -> Ints:
        group = self._group
        for row in np.flatnonzero(group[one] != group[other]):
            group[group == group[other[row]]] = group[one[row]]
        self._booked += len(prompt)
        return self.played.book(prompt, one, other)

    def _batches(self, prompts: Ints) -> Iterator[Ints]:
        """Prompts paired at once cannot see each other's choices, so the first go one by one."""
        while len(prompts):
            size = min(max(1, self._booked // (2 * self.played.n_models)), _MOST_AT_ONCE)
            yield prompts[:size]
            prompts = prompts[size:]

    def _lots(self, prompts: int, rivals: float) -> Floats:
        """Tie-breakers, so wide that `rivals` choosing at once do not all take the least met."""
        return self._rng.random((prompts, self.played.n_models)) * max(1.0, rivals)

    def _in_order(self, matches: Ints, prompts: Ints) -> Ints:
        place = np.zeros(self.played.n_prompts, dtype=np.int64)
        place[prompts] = np.arange(len(prompts))
        return matches[np.argsort(place[matches[:, 0]], kind="stable")]


def quotas(wants: Ints, budget: int | None) -> Ints:
    """Share a budget evenly, giving none more than it wants. The earliest get the remainder."""
    if budget is None or budget >= wants.sum():
        return wants
    level, above = 0, int(wants.max())
    while above - level > 1:
        middle = (level + above) // 2
        if np.minimum(wants, middle).sum() <= budget:
            level = middle
        else:
            above = middle
    shares = np.minimum(wants, level)
    shares[np.flatnonzero(wants > level)[: budget - shares.sum()]] += 1
    return shares
