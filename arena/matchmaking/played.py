"""The record of who has been booked against whom, which every schedule keeps."""

from copy import copy

import numpy as np
from numpy.typing import NDArray

from arena.matchmaking.interface import Field
from arena.ranking.design import Ints

Mask = NDArray[np.bool_]
NO_MATCHES: Ints = np.zeros((0, 3), dtype=np.int64)


class PlayedPairs:
    """The matches of earlier runs and those booked since, judged yet or not.

    plays: the number of matches of each output, prompts by models.
    meetings: the number of matches of each pair of models.
    """

    def __init__(self, field: Field) -> None:
        self.present, self.fresh = field.present, field.fresh & field.present
        self.n_prompts, self.n_models = field.present.shape
        self.plays = np.zeros(field.present.shape, dtype=np.int64)
        self.meetings = np.zeros((self.n_models, self.n_models), dtype=np.int64)
        # For each output, a bit for each opponent that it may still meet.
        present, fresh = (np.packbits(mask, axis=1)[:, None] for mask in (self.present, self.fresh))
        self._open = np.where(self.fresh[..., None], present, fresh) * self.present[..., None]
        self._open &= ~np.packbits(np.eye(self.n_models, dtype=bool), axis=1)
        self._met = np.zeros_like(self._open)
        self.book(field.history.prompt, field.history.a, field.history.b)

    def book(self, prompt: Ints, one: Ints, other: Ints) -> Ints:
        """Enter matches, and return them as rows of (prompt, a, b)."""
        for a, b in ((one, other), (other, one)):
            np.add.at(self.plays, (prompt, a), 1)
            np.add.at(self.meetings, (a, b), 1)
            np.bitwise_or.at(self._met, (prompt, a, b >> 3), (128 >> (b & 7)).astype(np.uint8))
        return np.column_stack([prompt, np.minimum(one, other), np.maximum(one, other)])

    def holding(self, matches: Ints) -> "PlayedPairs":
        """A record of the same outputs with only these rows of (prompt, a, b) in it."""
        played = copy(self)
        played.plays, played.meetings = np.zeros_like(self.plays), np.zeros_like(self.meetings)
        played._met = np.zeros_like(self._met)
        played.book(*matches.T)
        return played

    def pairs(self, prompts: Ints) -> Mask:
        """All the pairs of outputs on these prompts."""
        present = self.present[prompts]
        return present[:, :, None] & present[:, None] & ~np.eye(self.n_models, dtype=bool)

    def met(self, prompts: Ints) -> Mask:
        """The booked pairs on these prompts."""
        return self._unpack(self._met[prompts])

    def open(self, where: Ints | int | tuple[Ints, Ints] | tuple[int, int]) -> Mask:
        """The pairs still to be had on these prompts, or the opponents of a (prompt, model)."""
        return self._unpack(self._open[where] & ~self._met[where])

    def remaining(self, prompts: Ints) -> Ints:
        """The matches still to be had on these prompts, as rows of (prompt, a, b)."""
        place, a, b = np.nonzero(np.triu(self.open(prompts)))
        return np.column_stack([prompts[place], a, b])

    def room(self) -> Ints:
        """The number of opponents that each output may still meet."""
        ones = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(1, dtype=np.uint8)
        return np.asarray(ones[self._open & ~self._met].sum(axis=2, dtype=np.int64))

    def allowance(self, budget: int | None) -> int:
        """How many more matches there are, within the budget."""
        left = int(self.room().sum()) // 2
        return left if budget is None else min(left, budget)

    def _unpack(self, bits: NDArray[np.uint8]) -> Mask:
        return np.unpackbits(bits, axis=-1, count=self.n_models).view(bool)
