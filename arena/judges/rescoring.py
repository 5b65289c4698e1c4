"""Telling whether a scorer has changed, by scoring a few stored outputs again."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import MediaError, VerdictError
from arena.core.media_files import media_from_bytes
from arena.judges.interface import BaseJudge
from arena.storage.artifacts import artifact_keys, load_artifacts, save_artifacts
from arena.storage.judges import stored_scores

SAMPLES, _WITNESSES = 8, 4
# Another machine or batch size moves a score a little: by this share of the scores' spread, and
# by this share of their size.
_JITTER, _ROUNDING = 0.01, 1e-5
# A scorer that draws at random is measured against its own noise, over so many tries. With eight
# samples, an unchanged one with normal noise exceeds this F ratio once in 20,000 checks.
_TRIES, _NOISE_RATIO = 4, 8.0


class Sample(NamedTuple):
    prompt: Prompt
    output: Output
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
    for place, (prompt, output, _) in enumerate(samples):
        with suppress(VerdictError, MediaError):
            scores[place] = (await judge.score(prompt, output)).log_odds
    return scores


def stored(
    db: Path, fingerprint: str, judge: BaseJudge, shown: Dataset | None, count: int = SAMPLES
) -> list[Sample]:
    """Outputs that have a stored score and can still be read, from the lowest to the highest."""
    if shown is None:
        return []
    prompts = {prompt.id: prompt for prompt in shown.prompts}
    scores = stored_scores(db, fingerprint, [prompt.digest for prompt in shown.prompts])
    found: dict[tuple[str, str], Sample] = {}
    for (id_, *_), output in shown.outputs.items():
        prompt = prompts[id_]
        key = prompt.digest, judge.key(prompt, output)
        if key in scores and all(m.path or m.data for m in (*prompt.media, *output.media)):
            found[key] = Sample(prompt, output, scores[key])
    ordered = sorted(found.values(), key=lambda sample: sample.score)
    places = np.linspace(0, len(ordered) - 1, min(count, len(ordered)))
    return [ordered[round(place)] for place in places]


def keep_witnesses(db: Path, judge: BaseJudge, shown: Dataset | None) -> None:
    """Copy a few scored images into the database, for when their files are gone."""
    maker = _maker(judge.fingerprint)
    if artifact_keys(db, maker):
        return
    images = {}
    for prompt, output, score in stored(db, judge.fingerprint, judge, shown, _WITNESSES):
        with suppress(MediaError):
            images[json.dumps([prompt.text, score])] = output.media[0].read()
    save_artifacts(db, maker, images)


def witnesses(db: Path, fingerprint: str) -> list[Sample]:
    maker, samples = _maker(fingerprint), []
    for key, image in load_artifacts(db, maker, artifact_keys(db, maker)).items():
        text, score = json.loads(key)
        samples.append(Sample(Prompt((text,)), Output((media_from_bytes(image),)), score))
    return samples


def _maker(fingerprint: str) -> str:
    return f"witnesses-{fingerprint}"
