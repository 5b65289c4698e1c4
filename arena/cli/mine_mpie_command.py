"""`arena mine mpie`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import Json, judge_options_except
from arena.cli.output import JUDGE_FAILED, console, print_json, warn
from arena.core.errors import InputError, listed, printable
from arena.judges.spec import JudgeSpec, flag_of


@judge_options_except("protocol", "rubric", "temperature", "frames", "panel", "criteria")
def command(
    spec: JudgeSpec,
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Videos of people.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the pack and its sheets go.")],
    json: Json = False,
) -> None:
    """Make an MPIE pack from the moments in which two people touch.

    A VLM describes each moment in its instruction only if --judge names one.
    """
    from arena.core.tasks import wait_for
    from arena.suites.mpie.mining.job import mine

    if not spec.judges and (given := spec.given()):
        raise InputError(f"{flag_of(min(given))} is for a judge. Add --judge, or leave it out.")
    judge = spec if spec.judges else None
    mining = wait_for(mine(videos, out, judge, tell=lambda line: warn(line, style=None)))
    for note in mining.notes:
        warn(note)
    if json:
        print_json(asdict(mining))
    else:
        lines = [f"{mining.samples:,} sample(s) from {mining.videos:,} video(s)."]
        lines.append(f"Review: {listed(mining.sheets, 3)}")
        if mining.samples:
            lines.append(f"Put each model's images at {out}/outputs/MODEL/SAMPLE_ID.png.")
        console().print(printable("\n".join(lines)), soft_wrap=True)
    if mining.failures:
        causes = listed(mining.failures, 10, "\n  ")
        warn(f"The VLM did not describe these, so they keep the plain instruction:\n  {causes}")
        raise Exit(JUDGE_FAILED)
