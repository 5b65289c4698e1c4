"""Pairs that people chose between, and what the encoder and the judges make of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from arena.agreement.learning import Choices, graded
from arena.core.content import Output, Prompt
from arena.core.errors import JudgeError, MediaError, VerdictError
from arena.core.options import Progress
from arena.core.preferences import Opinion, Pair
from arena.core.tasks import map_concurrently
from arena.core.verdicts import sign
from arena.jobs.audit.live import CheckedPair
from arena.judges.backends.encoder import Vector
from arena.judges.meter import Failures
from arena.judges.scorers.features import Features
from arena.judges.scorers.head import Head
from arena.ranking.design import Floats, Ints

OutputKey = tuple[str, str]


class Example(NamedTuple):
    pair: Pair
    prompt: Prompt
    a: Output
    b: Output

    @property
    def checked(self) -> CheckedPair:
        return CheckedPair(self.prompt, self.a, self.b)

    @property
    def decided(self) -> bool:
        return self.pair.chosen in ("a", "b")

    @property
    def keys(self) -> tuple[OutputKey, OutputKey]:
        return (self.prompt.digest, self.a.digest), (self.prompt.digest, self.b.digest)


@dataclass
class Signals:
    """All that a fit can learn from.

    features: of each output that could be encoded, by the hashes of its prompt and itself.
    basis: what `Features.basis` gives. It and `encoder` are empty if no features were read.
    default: the default judge's head, if it reads the same features. The fit builds on it.
        It has no weights if it was fitted on any of these prompts.
    judges: each judge's name, and its margin for each example. NaN marks a missing one.
    failure: the cause of the last call that failed.
    """

    features: dict[OutputKey, Vector] = field(default_factory=dict)
    basis: tuple[Vector, Vector] = (np.zeros((0, 0), np.float32), np.zeros(0, np.float32))
    encoder: str = ""
    default: Head | None = None
    judges: list[tuple[str, Floats]] = field(default_factory=list)
    failure: str | None = None
    notes: list[str] = field(default_factory=list)


async def gather_features(
    reader: Features,
    examples: Sequence[Example],
    signals: Signals,
    progress: Progress | None,
) -> None:
    outputs = {
        key: (each.prompt, output)
        for each in examples
        for key, output in zip(each.keys, (each.a, each.b), strict=True)
    }
    failures = Failures()

    async def read(key: OutputKey) -> None:
        try:
            with failures.watching(key[0]):
                found = await reader.of("A head", *outputs[key])
            signals.features[key] = found
        except (VerdictError, MediaError) as error:
            signals.failure = str(error)

    # Many at once, so that few visits to the database find the stored ones.
    await map_concurrently(read, list(outputs), 1024, progress)
    if not signals.features:
        raise JudgeError(f"No output could be encoded. {signals.failure}")
    signals.basis = await reader.basis(np.array(list(signals.features.values())))
    signals.encoder = reader.encoder.model
    cut = reader.findings(prompt for prompt, _ in outputs.values())
    signals.notes += [finding.message for finding in cut]


def margins_of(opinion: Opinion, examples: Sequence[Example], *, scores: bool) -> Floats:
    """Each example's margin for `a`, as a blend will see it.

    With `scores`, it is the gap between two scores. Otherwise it is half the difference of the two
    orders, in which a bare win counts by its sign.
    """
    margins = np.full(len(examples), np.nan)
    for row, each in enumerate(examples):
        name = each.pair.id
        said = opinion.judgements.get(name) if scores else opinion.as_verdicts(name)
        if said and said.forward and (one := said.forward[0]) and (other := said.reverse[0]):
            a, b = (v.log_odds if v.soft or scores else sign(v.log_odds) for v in (one, other))
            margins[row] = a - b if scores else (a - b) / 2
    return margins


def choices_of(examples: Sequence[Example], rows: dict[OutputKey, int]) -> Choices:
    a, b = np.array([[rows[key] for key in each.keys] for each in examples]).T
    prompt = np.unique([each.prompt.digest for each in examples], return_inverse=True)[1]
    cluster = _joined(prompt, examples)
    won = np.array([{"a": 1.0, "b": 0.0}.get(str(each.pair.chosen), 0.5) for each in examples])
    ratings = np.array([(each.pair.a.rating, each.pair.b.rating) for each in examples], np.float64)
    if np.isnan(ratings).any():
        return Choices(a, b, won, won, np.ones(len(won)), cluster)
    # Prompts weigh the same. All of a prompt's pairs hold one independent gap fewer than outputs.
    pairs = np.bincount(prompt)
    weight = (len(rows) / len(pairs) - 1) / pairs[prompt]
    return Choices(a, b, graded(ratings[:, 0] - ratings[:, 1]), won, weight, cluster)


def _joined(prompt: Ints, examples: Sequence[Example]) -> Ints:
    """Prompts that show the same two images, as translations do, are one cluster.

    One shared image is not enough: a safety filter gives many prompts the same black one.
    """
    first: dict[frozenset[str], int] = {}
    twin = [
        first.setdefault(frozenset((e.a.digest, e.b.digest)), own)
        if e.a.media and e.a.parts != e.b.parts
        else own
        for e, own in zip(examples, prompt.tolist(), strict=True)
    ]
    links = coo_array((np.ones(len(twin)), (prompt, twin)), shape=(prompt.max() + 1,) * 2)
    cluster: Ints = connected_components(links, directed=False)[1][prompt]
    return cluster
