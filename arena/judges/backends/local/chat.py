"""The chat of a `local:` judge. Making one imports no torch and loads nothing."""

from arena.judges.backends.actors import actors_for
from arena.judges.backends.local import weights
from arena.judges.backends.local.model import GPU_BATCH, LocalModel
from arena.judges.backends.local.precision import VlmCheckpoint
from arena.judges.spec import JudgeSpec
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Chat, Question, Reply


def open_chat(model: str, spec: JudgeSpec) -> "LocalChat":
    return LocalChat(model or embedded.MODEL, device=spec.device, ray=spec.ray)


class LocalChat(Chat):
    """A chat with `model`, a Hugging Face name or a folder. `ray` is a cluster's address."""

    def __init__(self, model: str, *, device: str | None = None, ray: str | None = None) -> None:
        weights.check_device(device)
        self.model = weights.model_name(model, "local")
        self.settings = {
            "backend": "transformers",
            **weights.identity(self.model),
        }
        # On Ray a prompt keeps to one actor, so it takes many prompts to keep all of them busy.
        self.concurrency = 2 * GPU_BATCH if ray is None else 512
        self._checkpoint = VlmCheckpoint(self.model, device, remote=ray is not None)
        self._actors = actors_for(LocalModel, (self._checkpoint, device), ray, gpus=device != "cpu")

    def build(self) -> dict[str, str]:
        return self._checkpoint.facts()

    def operations(self, pictures: float, tokens: float) -> float:
        return self._checkpoint.operations(pictures, tokens)

    async def ask(self, question: Question) -> Reply:
        reply: Reply = await self._actors.call("answers", question, affinity=question.affinity)
        return reply

    def close(self) -> None:
        self._actors.close()
