"""What suites add to the report and the viewer. An entry is imported on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from PIL import Image

from arena.core.evidence import Evidence
from arena.core.media import Media
from arena.storage.boards import Ranking

# Each takes a database's path and a ranking, and gives by name the scores that the suite has stored
# there for that ranking's outputs.
SCORES = ("arena.suites.mpie.source:stored",)
# Each module has LEGEND, with_overlay(db, digests) and stored_overlay(db, image).
OVERLAYS = {"mesh": "arena.suites.mpie.overlay"}


@dataclass(frozen=True, eq=False)
class Overlay:
    """A drawing of what was measured, for the images whose hashes are in `digests`."""

    name: str
    legend: str
    digests: set[str]
    draw: Callable[[Path, Media], Image.Image | None]


def stored_scores(db: Path, ranking: Ranking) -> dict[str, Evidence]:
    found: dict[str, Evidence] = {}
    for entry in SCORES:
        found |= resolve_name(entry)(db, ranking)
    return found


def stored_overlay(db: Path, digests: list[str]) -> Overlay | None:
    """The first kind of overlay that the database holds for any of these images."""
    for name, entry in OVERLAYS.items():
        module = resolve_name(entry)
        if found := module.with_overlay(db, digests):
            return Overlay(name, module.LEGEND, found, module.stored_overlay)
    return None
