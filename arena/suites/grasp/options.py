"""The options of `arena probe` and `arena mine grasp`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from arena.core.errors import InputError
from arena.core.options import (
    PATH,
    REQUIRED,
    Progress,
    argument,
    group,
    option,
    progress_option,
    seed_option,
    whole,
)
from arena.inputs.options import TABLES
from arena.inputs.reading import Reading
from arena.judges.spec import JudgeSpec
from arena.suites.command import vlm_options

_ROLES = (
    "video", "time", "person", "x0", "y0", "x1", "y1", "gaze_x", "gaze_y",
    "start", "end", "gesture", "target",
)  # fmt: skip


def _reading(
    columns: Sequence[str] | None = None, query: str | None = None, preset: str | None = None
) -> Reading:
    """Tracks and gestures have roles that no other table has."""
    roles = {}
    for choice in columns or ():
        role, _, column = (part.strip() for part in choice.partition("="))
        if role not in _ROLES or not column:
            raise InputError(f"--columns {choice} needs one of the roles {', '.join(_ROLES)}.")
        roles[role] = column
    return Reading(roles, query, preset)


@dataclass(frozen=True, kw_only=True)
class ProbeOptions:
    questions: Path = argument(
        "QUESTIONS", "GRASP's benchmark folder, with json/ and video/, or a training file.", PATH
    )
    judge: JudgeSpec = vlm_options("protocol", "temperature", "frames")
    limit: int | None = option("N", "Ask a random N of the questions.", whole(1, 10**9))
    seed: int = seed_option()
    progress: Progress | None = progress_option()

    def __post_init__(self) -> None:
        if self.judge.protocol not in (None, "reasoned"):
            raise InputError("The probe takes no --protocol other than reasoned.")


@dataclass(frozen=True, kw_only=True)
class QuestionOptions:
    tracks: Path = argument(
        "TRACKS", "A table of video, time, person, x0, y0, x1, y1, gaze_x and gaze_y.", PATH
    )
    out: Path = option("FOLDER", "Where the questions and clips go.", PATH, default=REQUIRED)
    gestures: Path | None = option(
        "FILE", "A table of video, start, end, person, gesture and target.", PATH
    )
    videos: Path | None = option("FOLDER", "The videos, if they are not beside TRACKS.", PATH)
    reading: Reading = group(TABLES._replace(build=_reading))
    seed: int = seed_option()
    progress: Progress | None = progress_option()
