"""`arena mesh`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import DEFAULT_DB, Db, Json, Seed, judge_options_except
from arena.cli.output import JUDGE_FAILED, console, print_json, warn
from arena.cli.progress import progress_bar
from arena.core.errors import InputError, listed
from arena.judges.spec import JudgeSpec

Folder = Path | None


@judge_options_except("protocol", "rubric", "temperature", "frames", "panel")
def command(
    spec: JudgeSpec,
    path: Annotated[
        Path, Argument(help="Outputs as for `arena run`, or an MPIE pack, records file or summary.")
    ],
    prompts: Annotated[
        Path | None, Option(metavar="FILE", help="The prompts, if they are not beside the outputs.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Add a table for each value of this column.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="COLUMN", help="The scenes. Default: scene, anchor or the id.")
    ] = None,
    overlays: Annotated[
        Folder, Option(metavar="FOLDER", help="Draw the bodies and unexplained regions into here.")
    ] = None,
    reconstruct: Annotated[
        bool, Option("--reconstruct", help="Measure a pack's images, even if it has records.")
    ] = False,
    track: Annotated[
        str | None, Option(metavar="A|B", help="A: native size (default). B: 1024 pixels square.")
    ] = None,
    as_reference: Annotated[
        bool, Option("--as-reference", help="Read prompts as MPIE-Eval does, mistakes included.")
    ] = False,
    bodies: Annotated[
        Folder, Option(metavar="FOLDER", help="Take the bodies from MODEL/ID.npz files in here.")
    ] = None,
    multi_hmr: Annotated[
        Folder, Option(metavar="CHECKOUT", help="Reconstruct with Multi-HMR, as the paper does.")
    ] = None,
    multi_hmr_model: Annotated[
        str | None, Option(metavar="NAME", help="Its checkpoint. Default: multiHMR_896_L.")
    ] = None,
    multi_hmr_python: Annotated[
        Path | None, Option(metavar="FILE", help="The Python that has its requirements.")
    ] = None,
    suppress_duplicates: Annotated[
        bool, Option("--suppress-duplicates", help="Stop Multi-HMR finding one person twice.")
    ] = False,
    seed: Seed = 0,
    db: Db = DEFAULT_DB,
    json: Json = False,
) -> None:
    """Score pictures of people on MPIE-Eval's six axes, two of them from 3D bodies.

    Count and Instruction are asked of a VLM only if --judge names one.
    """
    from arena.cli.mesh_table import print_means
    from arena.core.tasks import wait_for
    from arena.suites.mpie import front_ends, scoring
    from arena.suites.mpie.means import published_means, sheet_means
    from arena.suites.mpie.measure import TRACKS
    from arena.suites.mpie.records import is_summary

    if (track or "A").upper() not in TRACKS:
        raise InputError(f"--track is {track!r}. Use A or B.")
    if bodies and multi_hmr:
        raise InputError("--bodies and --multi-hmr each give the bodies. Use one.")
    front_end = front_ends.OPEN
    if multi_hmr:
        front_end = front_ends.multi_hmr(
            multi_hmr,
            model=multi_hmr_model,
            python=multi_hmr_python,
            suppress_duplicates=suppress_duplicates,
            device=spec.device,
        )
    elif multi_hmr_model or multi_hmr_python or suppress_duplicates:
        raise InputError("That option is for Multi-HMR. Add --multi-hmr CHECKOUT, or leave it out.")
    job = scoring.MeshOptions(
        path,
        db,
        prompts,
        front_end,
        bodies,
        reconstruct=reconstruct or bool(track or bodies or multi_hmr),
        track=(track or "A").upper(),
        as_reference=as_reference,
        ray=spec.ray,
        judge=_judge(spec, device_is_used=bool(multi_hmr)),
        overlays=overlays,
        by=by,
        cluster=cluster,
    )
    records, failures = [], []
    if is_summary(path):
        if job != scoring.MeshOptions(path, db):
            raise InputError(f"{path} is a finished summary. Show it without options.")
        means = published_means(path)
    else:
        with progress_bar("steps", resumable=True) as progress:
            sheet = wait_for(scoring.score(job, progress))
        means = sheet_means(sheet, cluster=cluster, by=by, seed=seed)
        records, failures = sheet.records(), sheet.failures
    if json:
        print_json({**means.to_dict(), "failures": failures, "records": records})
    else:
        print_means(means, console(), by)
    if failures:
        causes = listed(failures, 10, "\n  ")
        warn(f"{len(failures):,} failed and have no score; run again to retry them:\n  {causes}")
        raise Exit(JUDGE_FAILED)


def _judge(spec: JudgeSpec, device_is_used: bool) -> JudgeSpec | None:
    """--ray and --device are the front end's too, so a judge that has no use for them is spared."""
    if spec.judges[:1] and spec.judges[0].startswith("local"):
        return spec
    spec = replace(spec, ray=None, device=None if device_is_used else spec.device)
    if not spec.judges and spec != JudgeSpec():
        raise InputError("That option is for a VLM. Add --judge, or leave it out.")
    return spec if spec.judges else None
