"""What suites add to the report and the viewer. An entry is imported on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from PIL import Image

from arena.core.evidence import Evidence
from arena.core.media import Media

# Each takes a database's path and gives, by name, the scores that the suite has stored there.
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


def stored_scores(db: Path) -> dict[str, Evidence]:
    return {name: found for entry in SCORES for name, found in resolve_name(entry)(db).items()}


def stored_overlay(db: Path, digests: list[str]) -> Overlay | None:
    """The first kind of overlay that the database holds for any of these images."""
    for name, entry in OVERLAYS.items():
        module = resolve_name(entry)
        if found := module.with_overlay(db, digests):
            return Overlay(name, module.LEGEND, found, module.stored_overlay)
    return None
