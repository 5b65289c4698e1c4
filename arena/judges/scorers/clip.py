"""`clip:MODEL`: the similarity of an image to its prompt."""

from collections.abc import Sequence

from arena.core.content import Dataset, Output, Prompt, Task
from arena.core.findings import Finding
from arena.core.verdicts import Verdict
from arena.judges.backends.encoder import Encoder
from arena.judges.interface import BaseJudge, PointwiseJudge
from arena.judges.scorers import content
from arena.judges.spec import JudgeSpec


class ClipJudge(PointwiseJudge):
    """The score is the model's own logit, which for PickScore is already in log-odds."""

    def __init__(self, model: str, spec: JudgeSpec) -> None:
        self._encoder = Encoder(model, spec)
        self.name = f"clip:{self._encoder.model}"
        self.settings = {"judge": "clip", **self._encoder.settings}
        self.concurrency = self._encoder.concurrency

    def for_task(self, task: Task) -> BaseJudge:
        content.check_task(self.name, task)
        return self

    async def score(self, prompt: Prompt, output: Output) -> Verdict:
        image = content.image_of(self.name, prompt, output)
        text, (embedding,) = await self._encoder.encode(prompt.text, [image])
        cosine = float(text.embedding @ embedding)
        return Verdict(text.scale * cosine, reply=f"cosine {cosine:.4f}")

    def operations(self, prompt: Prompt, shown: Sequence[Output]) -> float:
        return self._encoder.operations(1)

    def build(self) -> dict[str, str]:
        return self._encoder.checkpoint.facts()

    def findings(self, dataset: Dataset) -> tuple[Finding, ...]:
        return self._encoder.findings(prompt.text for prompt in dataset.prompts)

    def close(self) -> None:
        self._encoder.close()
