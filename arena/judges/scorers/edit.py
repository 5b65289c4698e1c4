"""The features of an edit. Only the region that changed is encoded, before and after."""

import asyncio
from collections.abc import Sequence

import numpy as np
from PIL import Image

from arena.core.content import Output, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.hashing import digest_json
from arena.core.images import load_image
from arena.core.media import Media
from arena.judges.backends.encoder import Vector
from arena.judges.panel import all_or_gravest
from arena.judges.scorers import changes, content
from arena.judges.scorers.signs import SignFeatures, ramp

_MAX_SIDE = 1024


class EditFeatures(SignFeatures):
    """Of several sources, the one that was edited is that whose layout the result keeps best."""

    measures = ("cosine", "gain", "likeness", "quality", "area")
    signs = ("source_returned", "wrong_prompt", "blur", "noise", "pasted_box", "second_change")
    pictures = 2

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
        source, change = await asyncio.to_thread(_closest, prompt.media, result)
        before, after = await all_or_gravest(self._region(m, change.box) for m in (source, result))
        text = await self.text(prompt, after)
        cosine, likeness = float(after @ text), float(after @ before)
        quality = float((await self.anchors()).mean(axis=0) @ (after - before))
        measures = [cosine, cosine - float(before @ text), likeness, quality, change.area**0.5]
        return np.concatenate([measures, _signs(change, cosine, likeness), after], dtype=np.float32)

    async def _region(self, media: Media, box: changes.Box) -> Vector:
        def crop() -> Image.Image:
            return changes.cropped(load_image(media, _MAX_SIDE), box)

        return await self.encoder.picture(digest_json([media.digest, box]), crop)


def _closest(sources: Sequence[Media], result: Media) -> tuple[Media, changes.Change]:
    after = load_image(result, _MAX_SIDE)
    found = [(each, changes.measure(load_image(each, _MAX_SIDE), after)) for each in sources]
    return max(found, key=lambda each: each[1].layout)


def _signs(change: changes.Change, cosine: float, likeness: float) -> list[float]:
    # A restyled picture keeps the layout, and a subject in a new scene fits the prompt.
    unrelated = min(ramp(change.layout, 0.6, 0.4), ramp(likeness + 3 * cosine, 1.05, 0.85))
    # A new style may smooth a texture away, but then it changes the rest too.
    smoothed = min(ramp(change.blurred, 0.05, 0.2), ramp(change.rest, 17, 11))
    blur = max(ramp(change.steepness, -0.6, -1), smoothed)
    noise = max(ramp(change.grain, 0.7, 1.2), ramp(change.noisy, 0.05, 0.18))
    # Where the whole picture is drawn anew, a second changed region is usual.
    second = min(ramp(change.stray, 0.008, 0.03), ramp(change.rest, 3, 1.8))
    pasted = ramp(change.boxed, 1.3, 2.3)
    return [ramp(change.peak, 22, 10), unrelated, blur, noise, pasted, second]
