"""`arena mesh`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import (
    DEFAULT_DB,
    Columns,
    Db,
    Json,
    Layout,
    Prompts,
    Seed,
    judge_options_except,
)
from arena.cli.output import JUDGE_FAILED, console, print_json, warn
from arena.cli.progress import progress_bar
from arena.core.errors import listed
from arena.judges.spec import JudgeSpec

Folder = Path | None


@judge_options_except("protocol", "rubric", "temperature", "frames", "panel", "criteria")
def command(
    spec: JudgeSpec,
    path: Annotated[
        Path, Argument(help="Outputs as for `arena run`, or an MPIE pack, records file or summary.")
    ],
    prompts: Prompts = None,
    layout: Layout = None,
    columns: Columns = None,
    faces: Annotated[
        str | None,
        Option(metavar="MODEL", help="Score Identity by this InsightFace folder or hub name."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Add a table for each value of this column.")
    ] = None,
    cluster: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The scenes. Default: a column scene or anchor."),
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

    Give --judge a VLM for Count and Instruction, a scorer such as trained for Quality, or both.
    """
    from arena.cli.mesh_table import print_means
    from arena.suites.mpie.scoring import mesh

    with progress_bar("steps", resumable=True) as progress:
        means = mesh(
            path,
            prompts=prompts,
            layout=layout,
            columns=columns,
            judge=spec.judges,
            faces=faces,
            by=by,
            cluster=cluster,
            overlays=overlays,
            reconstruct=reconstruct,
            track=track,
            as_reference=as_reference,
            bodies=bodies,
            multi_hmr=multi_hmr,
            multi_hmr_model=multi_hmr_model,
            multi_hmr_python=multi_hmr_python,
            suppress_duplicates=suppress_duplicates,
            seed=seed,
            db=db,
            progress=progress,
            **spec.given(),
        )
    if json:
        print_json(means.to_dict())
    else:
        print_means(means, console(), by)
    if means.failures:
        causes = listed(means.failures, 10, "\n  ")
        count = f"{len(means.failures):,}"
        warn(f"{count} failed and have no score; run again to retry them:\n  {causes}")
        raise Exit(JUDGE_FAILED)
