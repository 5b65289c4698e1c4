"""The options of `arena mesh` and `arena mine mpie`."""

from dataclasses import dataclass
from pathlib import Path

from arena.core.errors import InputError
from arena.core.options import (
    DEFAULT_DB,
    PATH,
    REQUIRED,
    Progress,
    Values,
    argument,
    group,
    only,
    option,
    progress_option,
    seed_option,
    several,
    switch,
)
from arena.inputs.options import TABLES, layout_option
from arena.inputs.reading import Reading
from arena.judges.spec import JudgeSpec, flag_of
from arena.suites.command import vlm_options

_TRACK = Values(str, only(str.upper, ("A", "B").__contains__), "A or B")


@dataclass(frozen=True, kw_only=True)
class MeshOptions:
    path: Path = argument(
        "PATH", "Outputs as for `arena run`, or an MPIE pack, records file or summary.", PATH
    )
    prompts: Path | None = option("FILE", "The prompts, if they are not beside the outputs.", PATH)
    layout: str | None = layout_option()
    reading: Reading = group(TABLES)
    judge: JudgeSpec = vlm_options()
    faces: str | None = option("MODEL", "Score Identity by this InsightFace folder or hub name.")
    by: str | None = option("COLUMN", "Add a table for each value of this column.")
    cluster: str | None = option("COLUMN", "The scenes. Default: a column scene or anchor.")
    overlays: Path | None = option("FOLDER", "Draw what was measured into here.", PATH)
    reconstruct: bool = switch("Measure a pack's images, even if it has records.")
    track: str | None = option("A|B", "A: native size (default). B: 1024 pixels square.", _TRACK)
    as_reference: bool = switch("Read prompts as MPIE-Eval does, mistakes included.")
    bodies: Path | None = option("FOLDER", "Take the bodies from MODEL/ID.npz in here.", PATH)
    multi_hmr: Path | None = option("CHECKOUT", "Use Multi-HMR, as the paper does.", PATH)
    multi_hmr_model: str | None = option("NAME", "Its checkpoint. Default: multiHMR_896_L.")
    multi_hmr_python: Path | None = option("FILE", "The Python that has its requirements.", PATH)
    suppress_duplicates: bool = switch("Stop Multi-HMR finding one person twice.")
    seed: int = seed_option()
    db: Path = option("FILE", "The database that keeps the scores.", PATH, default=DEFAULT_DB)
    progress: Progress | None = progress_option()

    def __post_init__(self) -> None:
        if self.bodies and self.multi_hmr:
            raise InputError("--bodies and --multi-hmr each give the bodies. Use one.")
        tunes_multi_hmr = self.multi_hmr_model or self.multi_hmr_python or self.suppress_duplicates
        if tunes_multi_hmr and not self.multi_hmr:
            raise InputError("That option is for Multi-HMR. Add --multi-hmr, or leave it out.")


@dataclass(frozen=True, kw_only=True)
class PackOptions:
    videos: tuple[Path, ...] = argument("VIDEO...", "Videos of people.", several(PATH))
    out: Path = option("FOLDER", "Where the pack and its sheets go.", PATH, default=REQUIRED)
    judge: JudgeSpec = vlm_options()
    progress: Progress | None = progress_option()

    def __post_init__(self) -> None:
        given = self.judge.given()
        if given and not self.judge.judges:
            raise InputError(f"{flag_of(min(given))} is for a judge. Add --judge, or leave it out.")
