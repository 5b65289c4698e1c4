"""The record of who has been booked against whom, which every schedule keeps."""

from copy import copy

import numpy as np
from numpy.typing import NDArray

from arena.matchmaking.interface import Mask
from arena.matchmaking.layers import Layers
from arena.ranking.design import Ints

NO_MATCHES: Ints = np.zeros((0, 2), dtype=np.int64)


class PlayedPairs:
    """The matches of earlier runs and those booked since, judged yet or not.

    plays: the number of matches of each output, in the rows and columns of `layers`.
    meetings: the number of matches of each pair of models.
    """

    def __init__(self, layers: Layers) -> None:
        self.layers, self.present, self.fresh = layers, layers.present, layers.fresh
        self.n_rows, self.n_models = self.present.shape
        self.plays = np.zeros(self.present.shape, dtype=np.int64)
        self.meetings = np.zeros((self.n_models, self.n_models), dtype=np.int64)
        # For each output, a bit for each opponent that it may still meet.
        anyone, fresh = (np.packbits(m, axis=1)[:, None] for m in (layers.playable, self.fresh))
        self._open = np.where(self.fresh[..., None], anyone, fresh) * layers.playable[..., None]
        self._open &= ~np.packbits(np.eye(self.n_models, dtype=bool), axis=1)
        self._met = np.zeros_like(self._open)
        self.enter(layers.field.history)

    def enter(self, pairs: Ints) -> Ints:
        """Record matches, given as rows of two outputs, and return them."""
        rows, models = self.layers.rows(pairs), self.layers.field.model[pairs]
        np.add.at(self.plays, (rows, models), 1)
        np.add.at(self.meetings, (models, models[:, ::-1]), 1)
        within = rows[:, 0] == rows[:, 1]
        other = models[within, ::-1]
        bits = (128 >> (other & 7)).astype(np.uint8)
        np.bitwise_or.at(self._met, (rows[within], models[within], other >> 3), bits)
        return pairs

    def book(self, row: Ints, one: Ints, other: Ints) -> Ints:
        """Record matches between models within rows, and return them as rows of two outputs."""
        output = self.layers.output
        return self.enter(np.sort(np.column_stack([output[row, one], output[row, other]])))

    def holding(self, pairs: Ints) -> "PlayedPairs":
        """A record of the same outputs with only these matches in it."""
        played = copy(self)
        played.plays, played.meetings = np.zeros_like(self.plays), np.zeros_like(self.meetings)
        played._met = np.zeros_like(self._met)
        played.enter(pairs)
        return played

    def every_pair(self, rows: Ints) -> Mask:
        present = self.present[rows]
        return present[:, :, None] & present[:, None] & ~np.eye(self.n_models, dtype=bool)

    def met(self, rows: Ints) -> Mask:
        """The booked pairs in these rows."""
        return self._unpack(self._met[rows])

    def open(self, where: Ints | int | tuple[Ints, Ints] | tuple[int, int]) -> Mask:
        """The pairs still to be had in these rows, or the opponents of a (row, model)."""
        return self._unpack(self._open[where] & ~self._met[where])

    def room(self) -> Ints:
        """The number of opponents that each output may still meet in its row."""
        ones = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(1, dtype=np.uint8)
        return np.asarray(ones[self._open & ~self._met].sum(axis=2, dtype=np.int64))

    def allowance(self, budget: int | None) -> int:
        """How many more matches the rows hold, within the budget."""
        left = int(self.room().sum()) // 2
        return left if budget is None else min(left, budget)

    def _unpack(self, bits: NDArray[np.uint8]) -> Mask:
        return np.unpackbits(bits, axis=-1, count=self.n_models).view(bool)
