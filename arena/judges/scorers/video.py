"""The features of a clip. None is its size or its length, which give a generator away."""

import asyncio
from collections.abc import Sequence

import numpy as np

from arena.core import video
from arena.core.content import Output, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.images import Picture
from arena.core.media import Media
from arena.judges.backends.encoder import Vector
from arena.judges.panel import all_or_gravest
from arena.judges.scorers import content, movement
from arena.judges.scorers.signs import SignFeatures, ramp

_MAX_SIDE = 448


class VideoFeatures(SignFeatures):
    """A few frames are encoded, and the pixels of all are measured."""

    measures = ("cosine", "quality", "likeness", "disorder", "unsteadiness")
    signs = ("wrong_prompt", "frozen", "shuffled", "flicker")
    pictures = 4

    def check_task(self, judge: str, task: Task) -> None:
        if task != "video":
            raise InputError(f"{judge} scores videos, and these outputs are {task}.")

    def check(self, judge: str, prompts: Sequence[Prompt]) -> None:
        if any(prompt.media for prompt in prompts):
            raise InputError(
                f"{judge} cannot see a prompt's input images or videos, so it cannot judge clips "
                f"that are made from them. {content.ADVICE}"
            )

    async def of(self, judge: str, prompt: Prompt, output: Output) -> Vector:
        if [each.kind for each in output.media] != ["video"] or output.text.strip() or prompt.media:
            raise VerdictError(f"{judge} scores one clip that is made from text. {content.ADVICE}")
        frames, moves = await asyncio.to_thread(self._read, output.media[0])
        each = np.array(
            await all_or_gravest(self.encoder.picture(f.digest, f.decode) for f in frames)
        )
        mean = each.mean(axis=0)
        cosine = mean @ await self.text(prompt, mean)
        quality = (await self.anchors()).mean(axis=0) @ mean
        likeness = np.sum(each[1:] * each[:-1], axis=1).mean() if len(each) > 1 else 1
        measures = [cosine, quality, likeness, moves.disorder, np.log1p(moves.flicker)]
        signs = [
            ramp(cosine, 0.09, 0.02),
            ramp(moves.still, 0.15, 0.9),
            ramp(moves.disorder, 0.8, 1.1),
            ramp(np.log1p(moves.flicker), 1.2, 3.5),
        ]
        return np.concatenate([measures, signs, mean], dtype=np.float32)

    def _read(self, clip: Media) -> tuple[Sequence[Picture], movement.Movement]:
        every = np.array(video.thumbnails(clip, movement.SIDE))
        return video.frames(clip, self.pictures, _MAX_SIDE), movement.measure(every)
