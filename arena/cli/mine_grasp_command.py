"""`arena mine grasp`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from arena.cli.options import Json, Seed
from arena.cli.output import console, print_json
from arena.cli.progress import progress_bar


def command(
    tracks: Annotated[
        Path, Argument(help="A table of video, time, person, x0, y0, x1, y1, gaze_x and gaze_y.")
    ],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the questions and clips go.")],
    gestures: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table of video, start, end, person, gesture and target."),
    ] = None,
    videos: Annotated[
        Path | None, Option(metavar="FOLDER", help="The videos, if they are not beside TRACKS.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(metavar="ROLE=COLUMN", help="Name a column, as in time=t or x0=box.0. Repeatable."),
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find gaze events in tracks, and write GRASP questions about them and about gestures."""
    from arena.report.terminal import print_notes, say, table
    from arena.suites.grasp.mine import mine

    with progress_bar("videos") as progress:
        mined = mine(
            tracks, out, gestures=gestures, videos=videos, columns=columns or (), seed=seed,
            progress=progress,
        )  # fmt: skip
    if json:
        print_json(mined.to_dict())
        return
    events = Counter(sorted(event.type for event in mined.events))
    for title, counts in (("Gaze event", events), ("Questions", mined.categories)):
        if rows := [[name, f"{count:,}"] for name, count in counts.items()]:
            console().print(table([title, "Count"], rows, names=[0]))
            console().print()
    say(console(), f"Wrote {mined.questions:,} questions to {out}.", "bold")
    print_notes(mined.notes, console())
