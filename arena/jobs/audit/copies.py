"""Making the pairs of an audit with planted faults: an output, and damaged copies of it.

Both sides are saved anew in one format and size, without their model's name, so that only the
fault tells them apart. Every choice follows from the seed and the content, so a repeated or a
larger audit has the same pairs, and pays for none of them twice.
"""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from arena.core import video
from arena.core.content import Dataset, Output, Part, Prompt, Task
from arena.core.hashing import digest_json
from arena.core.images import encode, load_image
from arena.core.media import Media
from arena.core.media_files import media_from_bytes
from arena.planted.faults import FAULTS, Fault
from arena.planted.setting import Setting, unrelated

_IMAGE_SIDE, _VIDEO_SIDE, _VIDEO_FRAMES = 1024, 448, 96
_CANDIDATES = 50  # Prompts among which an unrelated one is sought.
_KINDS = {"image": "image", "anatomy": "image", "edit": "edit", "video": "video"}


class PlantedPair(NamedTuple):
    fault: Fault
    strength: str
    prompt: Prompt
    original: Output
    copy: Output


class Planter:
    """`prompts` are in a random order, in which those that repeat an earlier one come last."""

    def __init__(self, dataset: Dataset, task: Task, seed: int) -> None:
        self.kind, self._seed = _KINDS.get(task, "text"), seed
        self._outputs: dict[str, list[Output]] = defaultdict(list)
        for (prompt_id, *_), output in dataset.outputs.items():
            if self._place(output) is not None:
                self._outputs[prompt_id].append(output)
        usable = [prompt for prompt in dataset.prompts if prompt.id in self._outputs]
        seen, repeats = Counter[str](), {}
        for prompt in sorted(usable, key=lambda each: self._hash(each.digest, each.id)):
            seen[prompt.digest] += 1
            repeats[prompt] = seen[prompt.digest]
        self.prompts = sorted(repeats, key=repeats.__getitem__)

    def pairs(self, prompt: Prompt) -> list[PlantedPair]:
        """One of the prompt's outputs against each fault that applies to it. Blocking."""
        output, other = self._output(prompt), self._other(prompt)
        place = self._place(output) or 0
        part = output.parts[place]
        seconds = video.duration(part) if isinstance(part, Media) and part.kind == "video" else 0

        def saved(content: Any) -> Output:
            parts = list(output.parts)
            parts[place] = _encoded(content, seconds)
            return Output(tuple(parts))

        content = decoded(part)
        sources = (decoded(media) for media in prompt.media if media.kind == "image")
        source = next(sources, None) if self.kind == "edit" else None
        original, pairs = saved(content), []
        for fault in FAULTS[self.kind].values():
            for name, strength in fault.strengths.items():
                rng = self._rng(prompt.digest, output.digest, fault.name)
                copy = fault.plant(content, strength, Setting(rng, prompt.text, other, source))
                if copy is not None:
                    pairs.append(PlantedPair(fault, name, prompt, original, saved(copy)))
        # Two strengths may give one copy, which then counts as the greater.
        return list({pair.copy.digest: pair for pair in pairs if pair.copy != original}.values())

    def _output(self, prompt: Prompt) -> Output:
        return min(self._outputs[prompt.id], key=lambda output: self._hash(output.digest))

    def _other(self, prompt: Prompt) -> Any:
        """What was made for a prompt that has other content and none of this one's inputs."""
        drawn = self._rng(prompt.digest).permutation(len(self.prompts))[:_CANDIDATES]
        others = [self.prompts[place] for place in drawn]
        others = [other for other in others if set(prompt.media).isdisjoint(other.media)]
        places = unrelated(prompt.text, [other.text for other in others])
        if not places and self.kind == "edit":  # One instruction may serve for every source.
            places = [place for place, other in enumerate(others) if other.media]
        if not places:
            return None
        output = self._output(others[places[0]])
        return decoded(output.parts[self._place(output) or 0])

    def _place(self, output: Output) -> int | None:
        """Which of its parts takes the damage."""
        wanted = "image" if self.kind == "edit" else self.kind
        kinds = ["text" if isinstance(part, str) else part.kind for part in output.parts]
        return kinds.index(wanted) if wanted in kinds else None

    def _hash(self, *names: str) -> str:
        return digest_json([self._seed, *names])

    def _rng(self, *names: str) -> np.random.Generator:
        return np.random.default_rng(list(self._hash(*names).encode()))


def decoded(part: Part, image_side: int = _IMAGE_SIDE, video_side: int = _VIDEO_SIDE) -> Any:
    """As a fault takes it: text, an image, or a video's frames."""
    if isinstance(part, str):
        return part
    if part.kind == "image":
        return load_image(part, image_side)
    return [frame.decode() for frame in video.frames(part, _VIDEO_FRAMES, video_side)]


def _encoded(content: Any, seconds: float) -> Part:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        return media_from_bytes(encode(content, _IMAGE_SIDE).jpeg)
    # Lossless, and on one thread, so that the bytes do not depend on the machine's cores.
    options = {"qp": "0", "preset": "ultrafast", "threads": "1"}
    rate = len(content) / (seconds or 1)
    return media_from_bytes(video.as_h264(content, rate, content[0].size, options))
