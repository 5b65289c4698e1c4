"""Samples, arranged so that a schedule sees one output a model at a time.

Each prompt's samples are dealt at random into layers, and a schedule treats each layer as it would
a prompt with lone outputs. So its work grows with the outputs, and samples that share a seed meet
no more often than others. A model that has run out of samples lends an earlier one as an opponent.
"""

from collections.abc import Iterator

import numpy as np

from arena.matchmaking.interface import Field, Mask
from arena.ranking.design import Ints


class Layers:
    """A row for each layer of each prompt, and a column for each model.

    output: the output in each place, or -1.
    present, playable, fresh: as in `Field`. A sample that is only lent is never fresh.
    order: the rows as schedules take them up: every prompt's first layer, then every second.
    """

    def __init__(self, field: Field, seed: int) -> None:
        self.field, self.rng = field, np.random.default_rng(seed)
        samples = field.samples()
        depth = np.maximum(samples.max(axis=1), 1)
        self.layer, self.prompt = np.nonzero(np.arange(depth.max())[:, None] < depth)
        self._place = np.argsort(self.rng.permutation(len(samples)))
        self.order = np.lexsort((self._place[self.prompt], self.layer))

        # Older samples come first, which leaves added ones to play each other.
        lots = np.random.default_rng([seed, 1]).random(len(field.prompt))
        dealt = np.lexsort((lots, field.fresh, ~field.playable, field.model, field.prompt))
        first = (samples.cumsum().reshape(samples.shape) - samples)[self.prompt]
        count, layer = samples[self.prompt], self.layer[:, None]
        self.present: Mask = count > 0
        drawn = np.take(dealt, first + layer % np.maximum(count, 1), mode="clip")
        self.output = np.where(self.present, drawn, -1)
        own = layer < count
        self.playable: Mask = self.present & field.playable[self.output]
        self.fresh: Mask = own & self.playable & field.fresh[self.output]
        self._home = np.zeros_like(field.prompt)
        self._home[self.output[own]] = np.nonzero(own)[0]

    def rows(self, pairs: Ints) -> Ints:
        """For each output of these pairs, the row where the two meet, or else its own."""
        homes = self._home[pairs]
        meet = self.output[homes, self.field.model[pairs[:, ::-1]]] == pairs[:, ::-1]
        return np.where(meet[:, ::-1], homes[:, ::-1], homes)

    def unplayed(self, wanted: Mask, booked: Ints) -> Iterator[Ints]:
        """Prompt by prompt, every match that is still to be had, across layers too.

        Only prompts with a fresh output among the `wanted`, and none of the `booked` pairs.
        """
        field, size = self.field, len(self.field.prompt)
        played = np.sort(np.concatenate([field.history, booked]) @ [size, 1])
        bounds = np.searchsorted(field.prompt, np.arange(len(self._place) + 1))
        prompts = np.unique(field.prompt[field.fresh & wanted])
        for prompt in prompts[np.argsort(self._place[prompts])].tolist():
            span = slice(*bounds[prompt : prompt + 2])
            model, fresh, playable = field.model[span], field.fresh[span], field.playable[span]
            possible = (model[:, None] < model) & (fresh[:, None] | fresh)
            possible &= playable[:, None] & playable
            first, last = np.searchsorted(played, [span.start * size, span.stop * size])
            a, b = np.divmod(played[first:last], size)
            possible[a - span.start, b - span.start] = False
            yield np.argwhere(possible) + span.start
