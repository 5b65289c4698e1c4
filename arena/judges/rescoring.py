"""Telling whether a scorer has changed, by scoring a few stored outputs again."""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.errors import MediaError, VerdictError
from arena.core.media_files import media_from_bytes
from arena.core.output_table import OutputTable
from arena.core.verdicts import Verdict
from arena.judges.interface import BaseJudge
from arena.storage.artifacts import artifact_keys, load_artifacts, save_artifacts
from arena.storage.judges import stored_scores

SAMPLES, _WITNESSES = 8, 4
_OUTPUTS_AT_ONCE = 10_000
# Another machine or batch size moves a score a little: by this share of the scores' spread, and
# by this share of their size.
_JITTER, _ROUNDING = 0.01, 1e-5
# A scorer that draws at random is measured against its own noise, over so many tries. With eight
# samples, an unchanged one with normal noise exceeds this F ratio once in 20,000 checks.
_TRIES, _NOISE_RATIO = 4, 8.0


class Sample(NamedTuple):
    """`shown` is one output, or a pairwise judge's two."""

    prompt: Prompt
    shown: tuple[Output, ...]
    score: float


async def agrees(judge: BaseJudge, samples: Sequence[Sample]) -> bool:
    """Whether the judge still gives these scores, but for jitter and for its own noise."""
    if not samples:
        return True
    before = np.array([sample.score for sample in samples])
    slack = _JITTER * before.std() + _ROUNDING * np.abs(before).max()
    first = await _scores(judge, samples)
    if not (np.abs(first - before) > slack).any():
        return True
    tries = np.array([first, *[await _scores(judge, samples) for _ in range(_TRIES - 1)]])
    whole = np.isfinite(tries).all(axis=0)
    if not whole.any():
        return False
    noise = tries[:, whole].var(axis=0, ddof=1).mean() * (1 + 1 / _TRIES)
    moved = np.square(tries.mean(axis=0) - before)[whole].mean()
    return bool(moved <= _NOISE_RATIO * noise)


async def _scores(judge: BaseJudge, samples: Sequence[Sample]) -> np.ndarray:
    """NaN where it fails."""
    scores = np.full(len(samples), np.nan)
    ask: Callable[..., Awaitable[Verdict]] = judge.score if judge.pointwise else judge.compare
    for place, (prompt, shown, _) in enumerate(samples):
        with suppress(VerdictError, MediaError):
            scores[place] = (await ask(prompt, *shown)).log_odds
    return scores


def stored(
    db: Path, fingerprint: str, judge: BaseJudge, shown: Dataset | None, count: int = SAMPLES
) -> list[Sample]:
    """Outputs that have a stored score and can still be read, from the lowest to the highest."""
    if shown is None:
        return []
    outputs, ordered = OutputTable.of(shown.outputs), []
    parts = math.ceil(len(outputs) / _OUTPUTS_AT_ONCE)
    for part in range(parts):
        ordered += _scored(db, fingerprint, judge, shown.prompts[part::parts], outputs)
        if len(ordered) >= count:
            break
    ordered.sort(key=lambda sample: sample.score)
    places = np.linspace(0, len(ordered) - 1, min(count, len(ordered)))
    return [ordered[round(place)] for place in places]


def _scored(
    db: Path, fingerprint: str, judge: BaseJudge, asked: Sequence[Prompt], outputs: OutputTable
) -> list[Sample]:
    prompts = {prompt.id: prompt for prompt in asked}
    if not (scores := stored_scores(db, fingerprint, [prompt.digest for prompt in asked])):
        return []
    readable: dict[tuple[str, str], tuple[Prompt, Output]] = {}
    for (id_, *_), output in outputs.take(outputs.places("prompt_id", list(prompts)) >= 0).items():
        prompt = prompts[id_]
        if prompt.is_readable and output.is_readable:
            readable[prompt.digest, judge.key(prompt, output)] = prompt, output
    ordered = []
    for (digest, *keys), score in sorted(scores.items(), key=lambda item: item[::-1]):
        found = [readable[digest, key] for key in keys if (digest, key) in readable]
        if len(found) == len(keys):
            ordered.append(Sample(found[0][0], tuple(output for _, output in found), score))
    return ordered


def keep_witnesses(db: Path, judge: BaseJudge, shown: Dataset | None) -> None:
    """Copy a few scored outputs into the database, for when their files are gone."""
    maker = _maker(judge.fingerprint)
    if artifact_keys(db, maker):
        return
    kept = {}
    samples = stored(db, judge.fingerprint, judge, shown, _WITNESSES)
    for number, (prompt, outputs, score) in enumerate(samples):
        with suppress(MediaError):
            contents = [_written(content.parts) for content in (prompt, *outputs)]
            kept[str(number)] = json.dumps([score, *contents]).encode()
    save_artifacts(db, maker, kept)


def witnesses(db: Path, fingerprint: str) -> list[Sample]:
    maker, samples = _maker(fingerprint), []
    for kept in load_artifacts(db, maker, artifact_keys(db, maker)).values():
        score, prompt, *outputs = json.loads(kept)
        shown = tuple(Output(_read(parts)) for parts in outputs)
        samples.append(Sample(Prompt(_read(prompt)), shown, score))
    return samples


def _written(parts: Sequence[Part]) -> list[str | list[str]]:
    """Text as it is, and a file's bytes in base 64, in a list."""
    return [part if isinstance(part, str) else [b64encode(part.read()).decode()] for part in parts]


def _read(parts: Sequence[str | list[str]]) -> tuple[Part, ...]:
    return tuple(p if isinstance(p, str) else media_from_bytes(b64decode(p[0])) for p in parts)


def _maker(fingerprint: str) -> str:
    return f"witnesses-{fingerprint}"
