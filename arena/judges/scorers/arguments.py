"""What a user's function is given of a prompt and its outputs."""

import io
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from PIL import Image

from arena.core.content import Output, Part, Prompt, Task
from arena.core.errors import InputError, VerdictError
from arena.core.images import load_image
from arena.core.media import Media
from arena.core.video import decoded_frames
from arena.judges.scorers.calling import Wants

# The parameters through which a function can see each kind of content.
_SEEN_BY = {"image": ("image", "frames", "path"), "video": ("frames", "path"), "text": ("text",)}
_KINDS: dict[Task, tuple[str, ...]] = {
    "video": ("video",),
    "text": ("text",),
    "reasoning": ("text",),
    "interleaved": ("text", "image"),
}


def check_task(judge: str, wants: Wants, task: Task) -> None:
    """Refuse a whole set before the first call."""
    if blind := _blind(judge, wants, _KINDS.get(task, ("image",)), inputs=task == "edit"):
        raise InputError(blind)


def arguments(
    judge: str, wants: Wants, prompt: Prompt, shown: Sequence[Output], files: ExitStack
) -> dict[str, Any]:
    """Raises VerdictError rather than show only a part of the content. `files` clears up."""
    output = shown[0]
    kinds: list[str] = [media.kind for media in output.media]
    if output.text.strip():
        kinds.append("text")
    if blind := _blind(judge, wants, kinds, inputs=bool(prompt.media)):
        raise VerdictError(blind)
    if len(shown) == 1 and len(output.media) > 1:
        raise VerdictError(f"{judge} takes one image or video, and this output has several.")

    def decoded(part: Part) -> Any:
        if isinstance(part, str):
            return part
        return load_image(part) if part.kind == "image" else decoded_frames(part, wants.frames)

    def argument(name: str) -> Any:
        if name in ("prompt", "text"):
            return prompt.text if name == "prompt" else output.text
        if name == "inputs":
            return [decoded(media) for media in prompt.media]
        if name in ("first", "second"):
            side = shown[name == "second"]
            if not side.media:
                return side.text
            parts = [decoded(part) for part in side.parts if part != ""]
            return parts[0] if len(parts) == 1 else parts
        if not output.media or name not in _SEEN_BY[output.media[0].kind]:
            if name in wants.required:
                raise VerdictError(f"{judge} needs `{name}`, which this output does not have.")
            return None
        (media,) = output.media
        if name == "path":
            return _file_of(media, files)
        return [decoded(media)] if (name, media.kind) == ("frames", "image") else decoded(media)

    return {name: argument(name) for name in wants.names}


def _blind(judge: str, wants: Wants, kinds: Sequence[str], *, inputs: bool) -> str | None:
    """A message, if the function has no parameter for some of this content."""
    if inputs and "inputs" not in wants.names:
        return f"{judge} cannot see a prompt's input images. Give it the parameter `inputs`."
    for kind in kinds:
        if not {"first", *_SEEN_BY[kind]} & set(wants.names):
            names = " or ".join(f"`{name}`" for name in _SEEN_BY[kind])
            return (
                f"{judge} cannot see the {kind} of an output. Name its parameters for what it "
                f"takes: `prompt`, and {names}."
            )
    return None


def _file_of(media: Media, files: ExitStack) -> str:
    data = media.read()  # This also checks that a file has not changed.
    if media.data is None:
        return str(media.path)
    if data.startswith(b"\x1a\x45\xdf\xa3"):
        suffix = "webm"
    elif data[4:8] == b"ftyp" and data[8:11] != b"avi":
        suffix = "mp4"
    else:
        suffix = str(Image.open(io.BytesIO(data)).format).lower()
    path = Path(files.enter_context(tempfile.TemporaryDirectory()), f"output.{suffix}")
    path.write_bytes(data)
    return str(path)
