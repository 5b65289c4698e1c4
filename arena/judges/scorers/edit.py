"""The features of an edit. The whole and the regions that changed are encoded, before and after."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from arena.core.content import Output, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.images import load_image
from arena.core.media import Media
from arena.judges.backends.encoder import Vector
from arena.judges.panel import all_or_gravest
from arena.judges.scorers import changes, content, probes
from arena.judges.scorers.signs import SIDE, SignFeatures, ramp

_MAX_SIDE = 1024


class _Region(NamedTuple):
    """A part of the picture. `change` is the encoder's vector after, less that before.

    fit, fit_before: with the instruction. `likeness` is the cosine of after and before.
    """

    after: Vector
    change: Vector
    fit: float
    fit_before: float
    likeness: float

    @property
    def gain(self) -> float:
        return self.fit - self.fit_before


class EditFeatures(SignFeatures):
    """Of several sources, the one that was edited is that whose layout the result keeps best.

    The first measures are of the largest changed region. After the signs come its embedding and
    its change, and the whole picture's change.
    """

    measures = ("cosine", "fit", "gain", "likeness", "area", "whole_likeness")
    signs = (
        "source_returned", "wrong_prompt", "blur", "noise", "wrong_change", "recoloured", "turned",
        "blocks", *probes.FAULTS,
    )  # fmt: skip
    layers = (3, 8)
    pictures = 4

    def probes(self) -> Vector:
        return probes.shipped()

    def check_task(self, judge: str, task: Task) -> None:
        content.check_task(judge, task, reads_inputs=True)
        if task == "image":
            raise InputError(f"{judge} judges edits, and these prompts have no input images.")

    def check(self, judge: str, prompts: Sequence[Prompt]) -> None:
        for prompt in prompts:
            if {media.kind for media in prompt.media} != {"image"}:
                raise InputError(
                    f"{judge} compares an edit with its input images, and prompt {prompt.id} has "
                    f"{'a video' if prompt.media else 'none'}. {content.ADVICE}"
                )

    async def of(self, judge: str, prompt: Prompt, output: Output) -> Vector:
        result = content.image_of(judge, prompt, output, reads_inputs=True)
        if not prompt.media:
            raise VerdictError(f"{judge} judges edits, and this prompt has no input image.")
        change, crops = await asyncio.to_thread(_read, prompt.media, result)
        encoded = np.array(await all_or_gravest(map(self.encoded, crops)))
        any_text = await self.any_text()
        size = len(any_text)
        vectors, answers = np.split(encoded, [size * (1 + len(self.layers))], axis=1)
        text = await self.text(prompt, vectors[1][:size])
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        whole, *changed = (_region(*pair, text - any_text) for pair in pairs)
        main = changed[0]
        cosine = float(main.after @ text)
        measures = [cosine, main.fit, main.gain, main.likeness, change.area**0.5, whole.likeness]
        signs = _signs(change, whole, changed) + _probed(change, whole, answers[1] - answers[0])
        parts = measures, signs, main.after, main.change, whole.change
        return np.concatenate(parts, dtype=np.float32)


def _read(sources: Sequence[Media], result: Media) -> tuple[changes.Change, list[Image.Image]]:
    """The change, and the whole picture and each changed region, before and then after."""
    after = load_image(result, _MAX_SIDE)
    framed = (changes.framed(load_image(each, _MAX_SIDE), after) for each in sources)
    both = max(framed, key=lambda pair: changes.layout(*pair))
    change = changes.measure(*both)
    crops = (changes.cropped(each, box) for box in (changes.WHOLE, *change.boxes) for each in both)
    return change, [crop.resize((SIDE, SIDE), Image.Resampling.BILINEAR) for crop in crops]


def _region(before: Vector, after: Vector, asked: Vector) -> _Region:
    old, new = before[: len(asked)], after[: len(asked)]
    return _Region(new, after - before, float(new @ asked), float(old @ asked), float(new @ old))


def _probed(change: changes.Change, whole: _Region, answers: Vector) -> list[float]:
    """Where all is new and as asked, strange parts are to be expected, so the limit is higher."""
    all_new = min(ramp(change.area, 0.4, 0.6), ramp(whole.likeness, 0.85, 0.75))
    limit = 1 + min(all_new, ramp(whole.fit, 0.03, 0.06)) / 2
    found = probes.strongest(answers.reshape(-1, len(probes.FAULTS)))
    return [ramp(each, limit, limit + 0.5) for each in found]


def _signs(change: changes.Change, whole: _Region, changed: Sequence[_Region]) -> list[float]:
    returned = ramp(change.peak, 17, 10)
    # A restyled picture keeps the layout, and a subject in a new scene fits the prompt.
    belonging = whole.likeness + 3 * whole.fit
    unrelated = min(ramp(change.layout, 0.55, 0.4), ramp(belonging, 0.82, 0.7))
    blur, noise = ramp(change.blurred, 0.08, 0.2), ramp(change.noisy, 0.05, 0.11)
    # What was to be removed fits the instruction before the edit.
    fit = max(max(region.fit, region.fit_before - 0.025) for region in changed)
    wrong = min(ramp(fit, 0.03, 0.005), ramp(changed[0].likeness, 0.95, 0.9))
    only_colour = min(ramp(change.tinted, 0.4, 0.6), ramp(change.drawing, 0.7, 0.8))
    recoloured = min(only_colour, ramp(whole.gain, 0.025, 0.01))
    turned = min(ramp(change.turned, 0.85, 0.95), ramp(change.turned - change.layout, 0.03, 0.1))
    blocks = ramp(change.blocky, 0.08, 0.2)
    return [returned, unrelated, blur, noise, wrong, recoloured, turned, blocks]
