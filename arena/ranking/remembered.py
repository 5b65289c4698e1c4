"""Fits that need not be made again. On a large board, one takes seconds.

A fit is kept under a hash of all that it was made from, so a kept one is what fitting again would
give, and none ever has to be withdrawn.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import asdict

import numpy as np

from arena.ranking.battles import Battles
from arena.ranking.fit import Fit


def remembered(
    battles: Battles, inputs: Iterable[object], make: Callable[[], tuple[Fit, str]]
) -> tuple[Fit, str]:
    """What `make` gives: a fit and its meaning. `inputs` is what it reads besides the battles."""
    fits = battles.evidence.fits
    if fits is None:
        return make()
    if (key := _key(battles, inputs)) not in fits:
        fit, meaning = make()
        fits[key] = {**asdict(fit), "meaning": meaning}
    fields = dict(fits[key])
    meaning, prior = str(fields.pop("meaning")), bool(fields.pop("prior"))
    return Fit(prior=prior, **fields), meaning


def _key(battles: Battles, inputs: Iterable[object]) -> str:
    evidence, digest = battles.evidence, hashlib.sha256()
    arrays = battles.prompt, battles.a, battles.b, battles.share, battles.weight, battles.present
    samples = (battles.sample_a, battles.sample_b) if len(battles.samples) > 1 else ()
    facts = (
        len(battles.names),
        battles.repeats,
        evidence.scheduled,
        evidence.settings.get("same_seed"),
    )
    for value in (*arrays, *samples, facts, *inputs):
        if isinstance(value, np.ndarray):
            digest.update(np.ascontiguousarray(value).data)
            value = value.shape, value.dtype
        digest.update(repr(value).encode())
    return digest.hexdigest()
