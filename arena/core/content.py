"""Prompts, outputs, and the dataset that pairs them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from arena.core.hashing import digest_json
from arena.core.media import Media

Part = str | Media
Key = tuple[str, str, str]  # An output's prompt id, model and sample.
Task = Literal["image", "edit", "text", "anatomy", "video", "interleaved", "reasoning"]


@dataclass(frozen=True, slots=True)
class _Content:
    parts: tuple[Part, ...]
    digest: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        named = [part if isinstance(part, str) else [part.digest] for part in self.parts]
        object.__setattr__(self, "digest", digest_json(named))

    @property
    def text(self) -> str:
        """The text parts, one to a line."""
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def media(self) -> tuple[Media, ...]:
        """The images and videos, in order."""
        return tuple(part for part in self.parts if isinstance(part, Media))

    @property
    def is_readable(self) -> bool:
        return all(media.is_readable for media in self.media)


@dataclass(frozen=True, slots=True)
class Prompt(_Content):
    """Text and any input media, in order. `columns` is the rest of its row, as JSON values.

    `digest` covers the parts alone, so renumbering prompts costs no judge call.
    """

    id: str = ""
    columns: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, slots=True)
class Output(_Content):
    """What one model made for a prompt. `sample` tells apart its several outputs for one prompt.

    `digest` leaves both names out, and a VLM never sees them.
    """

    model: str = ""
    sample: str = ""


@dataclass(frozen=True)
class Dataset:
    """Checked prompts and outputs.

    `outputs` lacks what is missing or unreadable; `problems` names those. `damaged` has the cause
    for each file that is there but cannot be used. `models` includes those that have nothing left.
    `task` is set only where the layout says more than the content does. `folders` has the place of
    each model that is only named after it, so that two places of one name are not taken for one.
    """

    prompts: tuple[Prompt, ...]
    models: tuple[str, ...]
    outputs: Mapping[Key, Output]
    problems: tuple[str, ...] = ()
    task: Task | None = None
    damaged: Mapping[Key, str] = field(default_factory=dict)
    folders: Mapping[str, Path] = field(default_factory=dict)
