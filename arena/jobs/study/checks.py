"""Attention checks: an output against a copy that is worse, whatever the question."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from arena.core import video
from arena.core.content import Dataset, Output, Part, Prompt
from arena.core.media_files import media_from_bytes
from arena.jobs.audit.copies import decoded
from arena.planted.faults import FAULTS, PLAIN
from arena.planted.setting import Setting, unrelated

# A copy answers another prompt where there is one, and has the first of these that shows. Either
# alone could rightly be a tie: a blurred picture follows its prompt, and a wrong one looks fine.
_DAMAGE = {"image": ("blur", "noise"), "video": ("flicker", "shuffled"), "text": ("cut_off",)}
_opened = partial(decoded, image_side=2048, video_side=640)
_MOST_COMPARED = 200


class AttentionCheck(NamedTuple):
    prompt: Prompt
    original: Output
    copy: Output
    faults: tuple[str, ...]


def attention_checks(dataset: Dataset, rng: np.random.Generator) -> Iterator[AttentionCheck]:
    """In random order. A model's outputs take part as often as another's."""
    prompts = {prompt.id: prompt for prompt in dataset.prompts}
    outputs = [(prompts[name[0]], output) for name, output in sorted(dataset.outputs.items())]
    outputs = [outputs[place] for place in rng.permutation(len(outputs))]
    pool = outputs[:_MOST_COMPARED]
    for prompt, output in outputs:
        places = unrelated(prompt.text, [other.text for other, _ in pool])
        others = [part for place in places for part in pool[place][1].parts]
        planted = [_planted(part, prompt, others, rng) for part in output.parts]
        if faults := tuple(name for _, names in planted for name in names):
            yield AttentionCheck(prompt, output, Output(tuple(p for p, _ in planted)), faults)


def _planted(
    part: Part, prompt: Prompt, others: list[Part], rng: np.random.Generator
) -> tuple[Part, list[str]]:
    kind = _kind(part)
    other = next((_opened(each) for each in others if _kind(each) == kind), None)
    copy, setting, names = _opened(part), Setting(rng, prompt.text, other), []
    for name in ("wrong_prompt", *_DAMAGE[kind]):
        if damaged := FAULTS[kind][name].plant(copy, PLAIN, setting):
            copy = damaged
            names.append(name)
            if name in _DAMAGE[kind]:
                break
    return _saved(copy, part) if names else part, names


def _kind(part: Part) -> str:
    return "text" if isinstance(part, str) else part.kind


def _saved(copy: Any, original: Part) -> Part:
    if isinstance(original, str):
        return str(copy)
    buffer = io.BytesIO()
    if isinstance(copy, Image.Image):
        copy.save(buffer, "WEBP", quality=95, method=0)
    else:
        step = round(1000 * video.duration(original) / len(copy))
        copy[0].save(buffer, "WEBP", append_images=copy[1:], save_all=True, duration=step, method=0)
    return media_from_bytes(buffer.getvalue())
