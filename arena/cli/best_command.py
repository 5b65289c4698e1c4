"""`arena best`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from arena.cli.options import Columns, Json, Seed, judge_options_except
from arena.cli.output import JUDGE_FAILED, console, print_json, warn
from arena.cli.progress import progress_bar
from arena.core.errors import InputError
from arena.judges.spec import JudgeSpec

_Table = Path | None


@judge_options_except("criteria")
def command(
    spec: JudgeSpec,
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="Images, videos or text files; or one folder with the samples of many prompts.",
        ),
    ],
    prompt: Annotated[
        str | None, Option(metavar="TEXT", help="What the files were made for.")
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        Option("--input", metavar="FILE", help="An image or video that the prompt refers to."),
    ] = None,
    prompts: Annotated[
        _Table, Option(metavar="FILE", help="A prompt file, if there is none in the folder.")
    ] = None,
    id_: Annotated[
        str | None, Option("--id", metavar="ID", help="Which of --prompts the files answer.")
    ] = None,
    method: Annotated[str, Option(metavar="M", help="knockout or round-robin.")] = "knockout",
    top: Annotated[int, Option(min=1, metavar="K", help="Settle the best K by matches.")] = 1,
    layout: Annotated[
        str | None,
        Option(metavar="NAME|PATTERN", help="Folder: as for `run`, or MODEL/ID or ID/SAMPLE."),
    ] = None,
    columns: Columns = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Folder: pool the rows that share this column.")
    ] = None,
    per_model: Annotated[
        bool, Option("--per-model", help="Folder: pick among each model's own samples.")
    ] = False,
    out: Annotated[
        _Table, Option(metavar="FILE", help="Write the winners as .jsonl, .csv or .parquet.")
    ] = None,
    pairs: Annotated[
        _Table, Option(metavar="FILE", help="Write chosen and rejected pairs for DPO.")
    ] = None,
    seed: Seed = 0,
    db: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the verdicts, so that a rerun is free.")
    ] = None,
    json: Json = False,
) -> None:
    """Pick the best of several candidates, or the best sample of each prompt in a folder."""
    from arena.core.tasks import wait_for
    from arena.jobs.best import picks, samples
    from arena.jobs.best.contest import Rules
    from arena.report.selections import print_pick, print_picks

    picks.check_tables(out, pairs)
    is_folder = len(files) == 1 and prompt is None and id_ is None and samples.holds_many(files[0])
    if is_folder and not inputs:
        read = samples.read_folder(
            files[0], prompts, db, layout=layout, columns=columns, by=by, per_model=per_model
        )
    elif layout or by or per_model:
        raise InputError("--layout, --by and --per-model need one folder, and no --prompt.")
    else:
        asked = samples.read_prompt(prompt, inputs or [], prompts, id_, columns)
        read, is_folder = samples.read_files(files, asked), False
    with progress_bar("prompts", resumable=db is not None) as progress:
        rules = Rules(spec, "skip" if is_folder else "raise", seed, db)
        made = wait_for(picks.pick(read, rules, method=method, top=top, progress=progress))
    if json:
        print_json(made.to_dict(lone=not is_folder))
    else:
        (print_picks if is_folder else print_pick)(made, console())
    picks.write_tables(made.picks, out, pairs)
    if errors := made.errors:
        again = "Run again" if db else "With --db, a second run would pay only"
        warn(f"{len(errors):,} prompts have no pick. {errors[0]} {again} for what is missing.")
        raise Exit(JUDGE_FAILED)
