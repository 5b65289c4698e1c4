"""What a head reads of an output. Users' files rest on each set: a change needs a new name."""

from collections.abc import Iterable, Sequence
from pkgutil import resolve_name

import numpy as np

from arena.core.content import Output, Prompt, Task
from arena.core.findings import Finding
from arena.judges.backends.encoder import Encoder, Vector
from arena.judges.scorers import content
from arena.judges.spec import JudgeSpec

ENCODER = "google/siglip2-base-patch16-224"
# Each set's name in a head's file, and its class in this package.
FEATURES = {
    "image-1": "features:Features",
    "image-2": "image:ImageFeatures",
    "edit-1": "edit:EditFeatures",
    "video-1": "video:VideoFeatures",
}
# The set that `arena train` fits.
FOR_TASK: dict[Task, str] = {
    "image": "image-2",
    "edit": "edit-1",
    "video": "video-1",
    "anatomy": "image-1",
}
USUAL_COSINE = 0.155
# A head starts from these directions of the embedding, so that a hundred votes are enough to learn.
_GOOD_AND_BAD = (
    ("a high quality image", "a low quality image"),
    ("a sharp, detailed picture", "a blurry picture"),
    ("a beautiful picture", "an ugly picture"),
    ("a coherent, well-formed picture", "a distorted, deformed picture with artifacts"),
    ("a masterpiece", "a bad drawing"),
    ("correct anatomy", "deformed hands and a disfigured face"),
)
_COSINES = 2


class Features:
    """A still image's features, in this order. Other sets derive from this one.

    - Its cosine with the prompt's text, and its mean cosine with the prompt's input images.
    - Its embedding.
    - Its embedding and the text's, each times the first cosine. With these a head can learn for
      which pictures and prompts it matters most that the prompt is followed.
    - The spread of two inner layers.
    """

    # The spread of these layers over the patches shows blur and noise, which the embedding drops.
    layers: tuple[int, ...] = (3, 8)
    pictures = 1  # That are encoded for each output.

    def __init__(self, model: str, spec: JudgeSpec, task: Task) -> None:
        self.encoder = Encoder(model, spec, self.layers, self.probes())
        self._reads_inputs = task != "image"

    def probes(self) -> Vector | None:
        """What the encoder is to measure of each patch."""
        return None

    def check_task(self, judge: str, task: Task) -> None:
        """Refuse a whole set before the first call."""
        content.check_task(judge, task, reads_inputs=self._reads_inputs)

    def check(self, judge: str, prompts: Sequence[Prompt]) -> None:
        """Refuse prompts that these features cannot read."""

    def findings(self, prompts: Iterable[Prompt]) -> tuple[Finding, ...]:
        """What these features cannot see. Blocking."""
        return self.encoder.findings(prompt.text for prompt in prompts)

    async def of(self, judge: str, prompt: Prompt, output: Output) -> Vector:
        image = content.image_of(judge, prompt, output, reads_inputs=self._reads_inputs)
        start, (vector, *inputs) = await self.encoder.encode(prompt.text, [image, *prompt.media])
        embedding, spread = np.split(vector, [len(start.embedding)])
        text = await self.text(prompt, embedding)
        cosine = embedding @ text
        to_inputs = sum(embedding @ each[: len(embedding)] / len(inputs) for each in inputs)
        match = cosine - USUAL_COSINE
        parts = np.array([cosine, to_inputs]), embedding, match * embedding, match * text
        return np.concatenate([*parts, spread], dtype=np.float32)

    async def text(self, prompt: Prompt, embedding: Vector) -> Vector:
        """What a picture's embedding is compared with: here, as much as the encoder reads."""
        return (await self.encoder.text(prompt.text)).embedding

    async def anchors(self) -> Vector:
        """Directions of the embedding, from words for a bad picture to those for a good one."""
        texts = [[await self.encoder.text(text) for text in pair] for pair in _GOOD_AND_BAD]
        return np.array([good.embedding - bad.embedding for good, bad in texts])

    async def basis(self, table: Vector) -> tuple[Vector, Vector]:
        """For fitting on this table of features: a few promising directions, and units.

        Multiplied by the units, the groups of features have about the same spread.
        """
        anchors = await self.anchors()
        edges = _COSINES + anchors.shape[1] * np.arange(4)
        directions = np.eye(_COSINES + len(anchors), table.shape[1], dtype=np.float32)
        directions[_COSINES:] = 0
        directions[_COSINES:, edges[0] : edges[1]] = anchors
        cosines, embedding, _, _, spread = np.split(table.var(axis=0), edges)
        # The products' own spread would be mostly that of the cosine, which is a direction already.
        groups = np.array([1, cosines[0], 2 * cosines[0]]).repeat(len(embedding)) * embedding.sum()
        variance = np.concatenate([0 * cosines, groups, spread * len(spread)], dtype=np.float32)
        units = np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 1e-12)
        return directions, units


def open_features(name: str, model: str, spec: JudgeSpec, task: Task) -> Features:
    """The set of that name, for a head that is fitted on `task`."""
    features: Features = resolve_name(f"{__package__}.{FEATURES[name]}")(model, spec, task)
    return features
