"""How much of what each model was asked for is there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from arena.ranking.battles import Battles
from arena.ranking.cells import positions
from arena.ranking.design import Floats, Ints

_OFTEN = 0.1  # A sample's name on fewer of the prompts than this may be a stray file's.


@dataclass(frozen=True, eq=False)
class Coverage:
    """Counts of outputs, prompts by models. None is `expected` where a model was not asked."""

    sound: Ints
    damaged: Ints
    expected: Ints

    @cached_property
    def kept(self) -> Floats:
        """The part of the expected outputs that is sound; 0 where none is expected."""
        return self.sound / np.maximum(self.expected, 1)

    @cached_property
    def lacking(self) -> Ints:
        """The outputs that are missing or damaged."""
        return self.expected - self.sound

    @property
    def empty(self) -> Ints:
        """The models that were asked, and have nothing left."""
        return np.flatnonzero(self.expected.any(axis=0) & ~self.sound.any(axis=0))

    def of_model(self, model: int) -> float:
        """The mean of `kept` over the prompts that it was asked, which all weigh the same."""
        return float(self.kept[:, model].sum() / np.count_nonzero(self.expected[:, model]))

    def unasked(self, model: int) -> int:
        return int(np.count_nonzero(self.expected[:, model] == 0))


def coverage_of(battles: Battles) -> Coverage | None:
    """None for a vote log, which does not say what was on offer."""
    evidence, present = battles.evidence, battles.present
    offered = evidence.scores if evidence.battles is None else evidence.outputs
    if present is None or offered is None:
        return None
    absent = evidence.absent
    if absent is None:
        absent = offered.iloc[:0].assign(state="missing")
    sound = _counted(battles, offered) if len(battles.samples) > 1 else present.astype(np.int64)
    expected = sound + _counted(battles, absent)
    if len(battles.samples) > 1 and "sample" in offered:
        expected = np.maximum(expected, _named_samples(battles, offered))
    unasked = _counted(battles, absent[absent["state"] == "unasked"]) > 0
    expected = np.where(unasked, sound, np.maximum(expected, 1))
    return Coverage(sound, _counted(battles, absent[absent["state"] == "damaged"]), expected)


def _counted(battles: Battles, outputs: pd.DataFrame) -> Ints:
    prompt = positions(outputs["prompt"], battles.prompts)
    model = positions(outputs["model"], battles.names)
    known = (prompt >= 0) & (model >= 0)
    shape = len(battles.prompts), len(battles.names)
    cell = prompt[known] * shape[1] + model[known]
    return np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)


def _named_samples(battles: Battles, outputs: pd.DataFrame) -> Ints:
    """How many of the samples that a model often has each prompt has from some model.

    A model that keeps its best seed of four on every prompt leaves no other trace of the rest.
    """
    sample = positions(outputs["sample"], battles.samples)

    def holding(column: str, values: pd.Index) -> scipy.sparse.csr_array:
        row = positions(outputs[column], values)
        known = (row >= 0) & (sample >= 0)
        places = np.ones(known.sum()), (row[known], sample[known])
        return scipy.sparse.csr_array(places, shape=(len(values), len(battles.samples)))

    of_prompt = holding("prompt", battles.prompts) > 0
    of_model = holding("model", battles.names) > max(1, _OFTEN * len(battles.prompts))
    return np.asarray((of_prompt.astype(np.int64) @ of_model.T.astype(np.int64)).toarray())
