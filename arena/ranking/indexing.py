"""Turn evidence into `Battles`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from arena.core.errors import InputError
from arena.core.evidence import RELATIVE_WEIGHT, Evidence
from arena.ranking.battles import NO_SAMPLES, Battles
from arena.ranking.cells import encode
from arena.ranking.design import Ints

MOST_MODELS = 3000  # The fit holds several models-by-models matrices.
MOST_SCORE_BATTLES = 2_000_000


def battles_of(evidence: Evidence, seed: int = 0) -> Battles:
    """The evidence's own battles, or else those that its per-output scores imply."""
    if evidence.battles is not None:
        battles = _from_table(evidence, evidence.battles)
    elif evidence.scores is not None:
        battles = _from_scores(evidence, evidence.scores, seed)
    else:
        raise InputError(f"{evidence.name} holds no battles, votes or per-output scores.")
    if (weight := battles.own_column(RELATIVE_WEIGHT)) is not None:
        battles = replace(battles, weight=weight.to_numpy(float))
    if alone := np.count_nonzero(battles.a == battles.b):
        noun = "battle" if alone == 1 else "battles"
        note = f"Left out: {alone:,} {noun} of a model against itself."
        return replace(battles.take(battles.a != battles.b), notes=(*battles.notes, note))
    return battles


def _from_table(evidence: Evidence, frame: pd.DataFrame) -> Battles:
    outputs = evidence.outputs

    def offered(column: str) -> list[pd.Series]:
        return [outputs[column]] if outputs is not None and column in outputs else []

    sides = [frame["a"], frame["b"]]
    names, (a, b, *model) = encode([*sides, *offered("model"), *_absent(evidence, "model")])
    _check_size(evidence, names)
    prompts, prompt, present = pd.Index([], dtype=str), np.full(len(frame), -1), None
    samples = NO_SAMPLES
    sample_a, sample_b = np.zeros((2, len(frame)), dtype=np.int64)
    if "prompt" in frame:
        columns = [frame["prompt"], *offered("prompt"), *_absent(evidence, "prompt")]
        prompts, (prompt, *place) = encode(columns)
        if offered("prompt") and len(prompts):
            present = np.zeros((len(prompts), len(names)), dtype=bool)
            present[place[0], model[0]] = True
        if "sample_a" in frame and "sample_b" in frame and (prompt >= 0).all():
            columns = [frame["sample_a"], frame["sample_b"], *offered("sample")]
            samples, (sample_a, sample_b, *_) = encode(columns, blank=True)
    return Battles(
        evidence=evidence,
        names=names,
        prompts=prompts,
        samples=samples,
        present=present,
        prompt=prompt,
        a=a,
        b=b,
        sample_a=sample_a,
        sample_b=sample_b,
        share=frame["share"].to_numpy(float),
        row=np.arange(len(a)),
    )


def _absent(evidence: Evidence, column: str) -> list[pd.Series]:
    return [] if evidence.absent is None else [evidence.absent[column]]


def _from_scores(evidence: Evidence, scores: pd.DataFrame, seed: int) -> Battles:
    """On each prompt every output meets those of every other model, and the higher score wins."""
    names = encode([scores["model"], *_absent(evidence, "model")])[0]
    prompts = encode([scores["prompt"]])[0]
    _check_size(evidence, names)
    samples = encode([scores["sample"]], blank=True)[0] if "sample" in scores else NO_SAMPLES
    none = np.zeros(0, dtype=np.int64)
    empty = Battles(
        evidence, names, prompts, samples, None, none, none, none, none, none, np.zeros(0)
    )
    means = empty.by_output(scores, scores["score"].to_numpy(float))
    prompt, model, sample = empty.output_parts(means.index.to_numpy(np.int64))
    present = np.zeros((len(prompts), len(names)), dtype=bool)
    present[prompt, model] = True

    # The outputs are sorted, so each one meets those from its model's end to its prompt's end.
    cell = prompt * len(names) + model
    start, end = (np.searchsorted(key, key, side="right") for key in (cell, prompt))
    x, y, possible = some_pairs(start, end, MOST_SCORE_BATTLES, seed)
    score = means.to_numpy()
    note = f"Of the {possible:,} matches between scored outputs, a random {len(x):,} were used."
    return replace(
        empty,
        present=present,
        prompt=prompt[x],
        a=model[x],
        b=model[y],
        sample_a=sample[x],
        sample_b=sample[y],
        share=0.5 + np.sign(score[x] - score[y]) / 2,
        notes=(note,) if len(x) < possible else (),
    )


def some_pairs(start: Ints, end: Ints, most: int, seed: int) -> tuple[Ints, Ints, int]:
    """The pairs (x, y) with start[x] <= y < end[x], or a random `most`; and how many there are."""
    ends = np.cumsum(end - start)
    possible = int(ends[-1]) if len(ends) else 0
    if possible > most:
        chosen = np.sort(np.random.default_rng(seed).choice(possible, most, replace=False))
    else:
        chosen = np.arange(possible)
    x = np.searchsorted(ends, chosen, side="right")
    return x, np.asarray(end[x] - (ends[x] - chosen), dtype=np.int64), possible


def _check_size(evidence: Evidence, names: pd.Index) -> None:
    if len(names) > MOST_MODELS:
        raise InputError(
            f"{evidence.name} names {len(names):,} models, and the limit is {MOST_MODELS:,}. "
            "Check that its model columns hold models, not files or ids."
        )
