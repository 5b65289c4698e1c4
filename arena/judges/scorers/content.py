"""What a scorer of images accepts: a prompt of text, and an output that is one still image."""

from arena.core.content import Output, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.media import Media

_NOT_IMAGES: dict[Task, str] = {
    "text": "text",
    "video": "videos",
    "interleaved": "a mix of text and images",
    "reasoning": "answers to reasoning problems",
}
ADVICE = "Use a VLM: --judge local, vllm or a server's URL."


def check_task(judge: str, task: Task, *, reads_inputs: bool = False) -> None:
    """Refuse a whole set before the first call."""
    if task in _NOT_IMAGES:
        raise InputError(
            f"{judge} scores still images, and these outputs are {_NOT_IMAGES[task]}. {ADVICE}"
        )
    if task != "image" and not reads_inputs:
        raise InputError(
            f"{judge} cannot see a prompt's input images, so it cannot judge edits. {ADVICE}"
        )


def image_of(judge: str, prompt: Prompt, output: Output, *, reads_inputs: bool = False) -> Media:
    """The image to score. Raises VerdictError rather than score only a part of the content."""
    if [media.kind for media in output.media] != ["image"] or output.text.strip():
        raise VerdictError(f"{judge} scores outputs that are one still image each. {ADVICE}")
    if any(media.kind == "video" or not reads_inputs for media in prompt.media):
        raise VerdictError(f"{judge} cannot see this prompt's input media. {ADVICE}")
    return output.media[0]
