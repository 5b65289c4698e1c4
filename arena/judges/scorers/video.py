"""The features of a clip. None is its size or its length, which give a generator away."""

import asyncio
from collections.abc import Sequence

import numpy as np
from PIL import Image

from arena.core import video
from arena.core.content import Output, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.media import Media
from arena.judges.backends.encoder import Vector
from arena.judges.panel import all_or_gravest
from arena.judges.scorers import content, movement
from arena.judges.scorers.signs import SIDE, SignFeatures, ramp

_MOST_FRAMES = 307  # A prime, so that a longer clip's sample does not fall in step with a flicker.


class VideoFeatures(SignFeatures):
    """Two frames are encoded, and the pixels of all are measured."""

    measures = ("cosine", "fit", "steadiness", "motion")
    signs = ("wrong_prompt", "frozen", "shuffled", "flicker")
    pictures = 2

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
        frames, moves = await asyncio.to_thread(_read, output.media[0])
        mean = np.mean(await all_or_gravest(map(self.encoded, frames)), axis=0)
        cosine = mean @ await self.text(prompt, mean)
        fit = cosine - mean @ await self.any_text()
        # People forgive a little jitter, so it counts by its square.
        measures = [cosine, fit, -(moves.jitter**2), np.log1p(moves.reach)]
        signs = [
            ramp(cosine, 0.055, 0.02),
            ramp(moves.still, 0.5, 0.9),
            ramp(moves.disorder, 0.9, 1.1),
            ramp(np.log1p(moves.flicker), 2.4, 3.5),
        ]
        return np.concatenate([measures, signs, mean], dtype=np.float32)


def _read(clip: Media) -> tuple[list[Image.Image], movement.Movement]:
    """The middle frame of each half, and the movement. The clip is decoded only once."""
    every = video.thumbnails(clip, _MOST_FRAMES, SIDE)
    moves = movement.measure(np.array([frame.reduce(SIDE // movement.SIDE) for frame in every]))
    return [every[len(every) // 4], every[3 * len(every) // 4]], moves
