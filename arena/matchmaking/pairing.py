"""Choose opponents so that outputs, models and pairs of models all play about equally often."""

from collections.abc import Iterator

import numpy as np

from arena.matchmaking.interface import Mask
from arena.matchmaking.played import NO_MATCHES, PlayedPairs
from arena.ranking.design import Floats, Ints

RING_PLAYS = 2
# What counts against an opponent. Each outweighs all that follow it.
_NOT_NEEDY, _PER_PLAY, _LINKED_IN_ROW, _LINKED, _MOST_MET = 1e12, 1e8, 4e7, 2e7, 1e7
_MOST_AT_ONCE = 256


class Pairer:
    """Books matches. It never sees a result, so it cannot favour a lucky output.

    Each design works on rows of `Layers`. It returns pairs of outputs, a row's together, and never
    more than `limit`.
    """

    def __init__(self, played: PlayedPairs) -> None:
        self.played, self._rng = played, played.layers.rng
        self._booked = 0
        self._group = np.arange(played.n_models)  # Models that its matches link share a label.
        together = np.maximum(played.present.T.astype(float) @ played.present, 1.0)
        self._rarity: Floats = together.max() / together
        self._price = self._rarity

    def favour(self, appeal: Floats) -> None:
        """From now on, let each pair of models meet in proportion to its `appeal`, at most 1."""
        self._price = self._rarity / appeal

    def rings(self, rows: Ints, limit: int) -> Ints:
        """A ring in each row. No further sample plays until every earlier layer has its ring."""
        layer, everyone = self.played.layers.layer[rows], np.ones(self.played.n_models, dtype=bool)
        parts = [NO_MATCHES]
        for number in np.unique(layer):
            parts.append(self.sweep(rows[layer == number], everyone, RING_PLAYS, limit))
            limit -= len(parts[-1])
        return np.concatenate(parts)

    def sweep(self, rows: Ints, wanted: Mask, plays: int, limit: int) -> Ints:
        """Bring the fresh outputs of the `wanted` models to `plays` matches each.

        The rows take turns, so that a small `limit` is spread over them. Two plays each make
        one ring through a row's outputs.
        """
        played = self.played
        needy = played.fresh & wanted & (played.plays < plays)
        linked = np.tile(np.arange(played.n_models), (played.n_rows, 1))
        parts, waiting = [NO_MATCHES], rows
        while limit > 0 and len(waiting := waiting[needy[waiting].any(axis=1)]):
            for batch in self._batches(waiting):
                if limit > 0:
                    parts.append(self._pair_once(batch[:limit], needy, linked))
                    needy[batch] &= played.plays[batch] < plays
                    limit -= len(parts[-1])
        return self._in_order(np.concatenate(parts), rows)

    def stars(self, rows: Ints, needy: Mask, limit: int) -> Ints:
        """On each row, let the `needy` outputs all meet one opponent, the hub.

        The hub's luck cancels from their gaps. It is drawn from the whole field, since a rating is
        a record against the field, which matches among a few contenders would not give.
        """
        played, parts = self.played, [NO_MATCHES]
        for batch in self._batches(rows):
            if limit <= 0:
                break
            options = played.open(batch) & needy[batch, :, None]
            spokes = options.sum(axis=1)
            met = (options * played.meetings * self._price).sum(axis=1) / np.maximum(spokes, 1)
            # A needy hub is served by its own star, though it cannot play itself.
            cost = met + self._lots(len(batch), len(batch)) - _NOT_NEEDY * (spokes + needy[batch])
            hub = np.where(spokes > 0, cost, np.inf).argmin(axis=1)
            place, spoke = np.nonzero(options[np.arange(len(batch)), :, hub])
            parts.append(self._book(batch[place[:limit]], spoke[:limit], hub[place[:limit]]))
            limit -= len(parts[-1])
        return np.concatenate(parts)

    def _pair_once(self, rows: Ints, needy: Mask, linked: Ints) -> Ints:
        """Pair each row's neediest output, or strike it from `needy` if it has met everyone."""
        played, count, each = self.played, len(rows), np.arange(len(rows))
        load, wants = played.plays[rows] * _PER_PLAY, needy[rows]
        busy = played.meetings.sum(axis=1) + self._lots(count, count)
        one = np.where(wants, load + busy, np.inf).argmin(axis=1)

        met = played.meetings[one] + self._lots(count, 2 * count / played.n_models)
        cost = np.minimum(met * self._price[one], _MOST_MET) + np.where(wants, load, _NOT_NEEDY)
        labels = linked[rows]
        own = labels[each, one, None]
        cost += _LINKED_IN_ROW * (labels == own)
        cost += _LINKED * (self._group == self._group[one, None])
        options = played.open((rows, one))
        other = np.where(options, cost, np.inf).argmin(axis=1)

        found = options[each, other]
        needy[rows[~found], one[~found]] = False
        joined = (labels == labels[each, other, None]) & found[:, None]
        linked[rows] = np.where(joined, own, labels)
        return self._book(rows[found], one[found], other[found])

    def _book(self, row: Ints, one: Ints, other: Ints) -> Ints:
        group = self._group
        for match in np.flatnonzero(group[one] != group[other]):
            group[group == group[other[match]]] = group[one[match]]
        self._booked += len(row)
        return self.played.book(row, one, other)

    def _batches(self, rows: Ints) -> Iterator[Ints]:
        """Rows paired at once cannot see each other's choices, so the first go one by one."""
        while len(rows):
            size = min(max(1, self._booked // (2 * self.played.n_models)), _MOST_AT_ONCE)
            yield rows[:size]
            rows = rows[size:]

    def _lots(self, rows: int, rivals: float) -> Floats:
        """Tie-breakers, so wide that `rivals` choosing at once do not all take the least met."""
        return self._rng.random((rows, self.played.n_models)) * max(1.0, rivals)

    def _in_order(self, matches: Ints, rows: Ints) -> Ints:
        place = np.zeros(self.played.n_rows, dtype=np.int64)
        place[rows] = np.arange(len(rows))
        return matches[np.argsort(place[self.played.layers.rows(matches)[:, 0]], kind="stable")]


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
