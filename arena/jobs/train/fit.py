"""Fitting a head, and saying whether that helped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from arena.agreement.audit import gap
from arena.agreement.estimates import Estimate, mean_estimate
from arena.agreement.learning import Choices, learn, widened
from arena.core.content import Task
from arena.core.errors import InputError
from arena.core.plain import Result
from arena.jobs.train.examples import Example, Signals, choices_of
from arena.judges.backends.encoder import Vector
from arena.judges.scorers.features import FOR_TASK
from arena.judges.scorers.head import Head, Member, short_hash
from arena.ranking.design import Floats

LEAST_PROMPTS = 5


@dataclass(frozen=True)
class Training(Result):
    """What `arena train` found. An accuracy is a share of `pairs`, on prompts left out of the fit.

    pairs: those with a winner. `ties` counts the others, which are fitted but not scored.
    before: the accuracy of the best `--judge` alone or, with none, of the default judge that
        the fit builds on, or else of the encoder's similarity.
    gain_interval: the 95% interval of `accuracy` less `before`.
    names: the accuracy of a guess from the generators' names, if there are several.
    judges: each untrained judge's accuracy. `weights` has what each `--judge` counts for.
    failed: the pairs that were left out because a judge or the encoder failed on them.
    The accuracies are None where only a data set was written.
    """

    pairs: int
    ties: int
    prompts: int
    accuracy: float | None = None
    accuracy_interval: tuple[float, float] | None = None
    before: float | None = None
    gain_interval: tuple[float, float] | None = None
    names: float | None = None
    judges: dict[str, float] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    out: str | None = None
    calls: int = 0
    failed: int = 0
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, examples: Sequence[Example], **found: Any) -> Self:
        pairs = sum(each.decided for each in examples)
        prompts = len({each.prompt.digest for each in examples})
        return cls(pairs, len(examples) - pairs, prompts, **found)


@dataclass(frozen=True)
class FittedHead:
    """A head, and each example's log-odds from the fit that left its prompt out."""

    head: Head
    choices: Choices
    held_out: Floats
    similarity: Floats | None


def fit(
    examples: Sequence[Example], signals: Signals, task: Task, members: list[Member], seed: int
) -> tuple[Head, Training]:
    """On the examples for which every signal is known."""
    known = np.array(
        [not signals.encoder or set(e.keys) <= signals.features.keys() for e in examples]
    )
    for _, margins in signals.judges:
        known &= ~np.isnan(margins)
    kept = [each for each, usable in zip(examples, known, strict=True) if usable]
    cause = signals.failure or "A judge has nothing on their outputs."
    if len({each.prompt.digest for each in kept if each.decided}) < LEAST_PROMPTS:
        raise InputError(f"Too few prompts are left to train on. {cause}")
    judges = [(name, margins[known]) for name, margins in signals.judges]
    found = fit_head(kept, replace(signals, judges=judges), task, members, seed)
    if signals.default and signals.default.weights:
        judges.append(("default", _gaps(kept, signals, signals.default)))
    elif found.similarity is not None:
        judges.append((f"clip:{signals.encoder}", found.similarity))
    result = _examined(kept, found, judges, len(members) or 1, seed)
    if left_out := len(examples) - len(kept):
        notes = (*result.notes, f"{left_out:,} pairs were left out. {cause}")
        result = replace(result, notes=notes, failed=left_out if signals.failure else 0)
    record = {key: result.to_dict()[key] for key in ("pairs", "accuracy", "accuracy_interval")}
    models = sorted({output.model for each in kept for output in (each.a, each.b)} - {""})
    return replace(found.head, fitted_on={**record, "models": models, "seed": seed}), result


def design_of(examples: Sequence[Example], signals: Signals) -> tuple[Choices, Floats, Vector]:
    """People's choices, each pair's margins, and each output's features.

    The margins are those along the basis' directions, and then the judges'.
    """
    keys = list(dict.fromkeys(key for each in examples for key in each.keys))
    choices = choices_of(examples, {key: row for row, key in enumerate(keys)})
    if len(np.unique(choices.cluster)) < LEAST_PROMPTS:
        raise InputError(
            f"Training needs {LEAST_PROMPTS} prompts or more with images of their own, and these "
            "repeat the same ones. Add other prompts."
        )
    table = np.array([signals.features.get(key, ()) for key in keys], np.float32)
    along = table @ signals.basis[0].T
    gaps = along[choices.a] - along[choices.b]
    return choices, np.column_stack([gaps, *(each for _, each in signals.judges)]), table


def fit_head(
    examples: Sequence[Example], signals: Signals, task: Task, members: list[Member], seed: int
) -> FittedHead:
    choices, margins, table = design_of(examples, signals)
    directions, units = signals.basis
    learned = learn(choices, margins, table * units, seed)
    own, others = np.split(learned.blend, [len(directions)])
    weights = [_short(weight) for weight in own @ directions + learned.head * units]
    head = Head(
        task=task,
        encoder=signals.encoder,
        features=FOR_TASK[task] if signals.encoder else Head.features,
        bias=_short(-np.mean(table @ np.array(weights))),
        members=tuple(replace(m, weight=_short(w)) for m, w in zip(members, others, strict=True)),
        prompts=tuple(sorted({short_hash(each.prompt) for each in examples})),
        weights=tuple(weights),
    )
    held_out = learned.held_out
    if default := signals.default:
        # People's choices seldom meet a gross fault, so they could not teach what it costs.
        head = replace(head, faults=default.faults, detectors=default.detectors)
        held_out = held_out + _gaps(examples, signals, replace(head, weights=(0,) * len(weights)))
    return FittedHead(head, choices, held_out, margins[:, 0] if signals.encoder else None)


def _gaps(examples: Sequence[Example], signals: Signals, head: Head) -> Floats:
    """How far the head puts each example's `a` above its `b`."""
    texts = {key: each.prompt.text for each in examples for key in each.keys}
    scores = {key: head.score(signals.features[key], text) for key, text in texts.items()}
    return np.array([scores[a] - scores[b] for a, b in (each.keys for each in examples)])


def _short(number: float) -> float:
    return float(f"{number:.5g}")


def _examined(
    examples: Sequence[Example],
    found: FittedHead,
    judges: list[tuple[str, Floats]],
    given: int,
    seed: int,
) -> Training:
    """The first `given` of the judges are those to beat."""
    choices = found.choices
    decided = choices.won != 0.5
    cluster = choices.cluster[decided]

    def credit(log_odds: Floats) -> Floats:
        right: Floats = (1 + np.sign(log_odds * (choices.won - 0.5))[decided]) / 2
        return right

    trained, alone = credit(found.held_out), [credit(margins) for _, margins in judges]
    before = max(alone[:given], key=lambda credits: credits.mean())
    guess = _guess_from_names(examples, choices, seed)
    names = None if guess is None else credit(guess)
    accuracy, gain = mean_estimate(trained, cluster), gap(trained, before, cluster)
    assert accuracy and gain
    accuracy, gain = widened(accuracy), widened(gain, -1)
    over_names = None if names is None or names.mean() <= 0.5 else gap(trained, names, cluster)
    return Training.of(
        examples,
        accuracy=accuracy.value,
        accuracy_interval=(accuracy.low, accuracy.high),
        before=float(before.mean()),
        gain_interval=(gain.low, gain.high),
        names=None if names is None else float(names.mean()),
        judges={name: float(each.mean()) for (name, _), each in zip(judges, alone, strict=True)},
        weights={name: m.weight for (name, _), m in zip(judges, found.head.members, strict=False)},
        notes=tuple(_warnings(accuracy, gain, over_names)),
    )


def _guess_from_names(examples: Sequence[Example], choices: Choices, seed: int) -> Floats | None:
    """The same fit on the same folds, with an output's generator as its only feature."""
    sides = [(each.prompt.digest, out.model) for each in examples for out in (each.a, each.b)]
    outputs, rows = np.unique(sides, axis=0, return_inverse=True)
    models, model = np.unique(outputs[:, 1], return_inverse=True)
    if len(models) < 2:
        return None
    a, b = rows.reshape(-1, 2).T
    one_hot = np.eye(len(models), dtype=np.float32)[model]
    return learn(replace(choices, a=a, b=b), np.zeros((len(a), 0)), one_hot, seed).held_out


def _warnings(accuracy: Estimate, gain: Estimate, over_names: Estimate | None) -> Iterator[str]:
    if accuracy.low <= 0.5:
        yield (
            "Training did not help: on prompts left out, this judge is not shown to be better than "
            "chance. Do not use it. Check the labels, or collect more."
        )
        return
    if gain.value <= 0:
        yield "Training did not help: the judge was at least as good before. Keep to that one."
    elif gain.low <= 0:
        yield "Training did not help measurably: the gain may be chance. More votes would tell."
    if over_names and over_names.low <= 0:
        yield (
            "This judge is not shown to beat a guess from the generators' names, so it may only "
            "recognise them. Audit it before using it on new generators or for best-of-N."
        )
