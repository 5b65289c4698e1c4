"""Samples, arranged so that a schedule sees one output a model at a time.

Each prompt's samples are dealt at random into layers, and a schedule treats each layer as it would
a prompt with lone outputs. So its work grows with the outputs, and samples that share a seed meet
no more often than others. A model that has run out of samples lends an earlier one as an opponent.
Where only equal seeds are to meet, each seed is a layer instead, and nothing is lent.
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
        self._place = np.argsort(self.rng.permutation(len(samples)))
        if field.seed is None:
            self.layer, self.prompt, self.output, own = _dealt(field, samples, seed)
        else:
            self.layer, self.prompt, self.output, own = _by_seed(field, field.seed, seed)
        self.order = np.lexsort((self._place[self.prompt], self.layer))
        self.present: Mask = self.output >= 0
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
            if field.seed is not None:
                possible &= field.seed[span, None] == field.seed[span]
            first, last = np.searchsorted(played, [span.start * size, span.stop * size])
            a, b = np.divmod(played[first:last], size)
            possible[a - span.start, b - span.start] = False
            yield np.argwhere(possible) + span.start


def _dealt(field: Field, samples: Ints, seed: int) -> tuple[Ints, Ints, Ints, Mask]:
    """Each row's layer and prompt, the outputs in it, and which of those are not merely lent."""
    depth = np.maximum(samples.max(axis=1), 1)
    layer, prompt = np.nonzero(np.arange(depth.max())[:, None] < depth)
    # Older samples come first, which leaves added ones to play each other.
    lots = np.random.default_rng([seed, 1]).random(len(field.prompt))
    dealt = np.lexsort((lots, field.fresh, ~field.playable, field.model, field.prompt))
    first, count = (samples.cumsum().reshape(samples.shape) - samples)[prompt], samples[prompt]
    drawn = np.take(dealt, first + layer[:, None] % np.maximum(count, 1), mode="clip")
    return layer, prompt, np.where(count > 0, drawn, -1), layer[:, None] < count


def _by_seed(field: Field, seeds: Ints, seed: int) -> tuple[Ints, Ints, Ints, Mask]:
    """The same, with a row for each seed of each prompt.

    A prompt's seeds are taken up in a random order, or a small budget would see one seed alone.
    """
    rows, row = np.unique(np.column_stack([field.prompt, seeds]), axis=0, return_inverse=True)
    prompt, output = rows[:, 0], np.full((len(rows), field.n_models), -1)
    output[row.ravel(), field.model] = np.arange(len(seeds))
    lots = np.random.default_rng([seed, 1]).random(len(rows))
    layer = np.argsort(np.lexsort((lots, prompt))) - np.searchsorted(prompt, prompt)
    return layer, prompt, output, output >= 0
