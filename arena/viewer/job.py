"""`arena view` and `arena serve`. Each imports its server's libraries only when it starts."""

import webbrowser
from importlib.resources import files
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from arena.core.errors import InputError, require
from arena.core.options import public
from arena.core.writing import replacing
from arena.jobs.best.options import ServeOptions
from arena.report.analysis import AnalysisPlan
from arena.report.options import ViewOptions
from arena.viewer.access import token_in

if TYPE_CHECKING:
    from arena.viewer.server import Viewer
    from arena.viewer.service import Service


@public(ViewOptions, "db")
def view(options: ViewOptions) -> "Viewer":
    """Open the viewer's port, as `arena view` does.

    The result has the `url`. Its `serve()` answers until `stop()` or Ctrl-C.
    """
    for module in ("starlette", "uvicorn"):
        require(module, "view")
    from arena.viewer.server import Viewer

    viewer = Viewer(
        options.db,
        AnalysisPlan.read(options, options.reading),
        host=options.host,
        port=options.port,
        names=options.allow_host,
        token=token_in("ARENA_VIEW_TOKEN"),
    )
    if options.open:  # A text browser would not return until it is closed.
        Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
    return viewer


@public(ServeOptions, "judge")
def serve(options: ServeOptions) -> "Service":
    """Open the judge and the port of the reward service, as `arena serve` does.

    The result has the `url`. Its `serve()` answers until `stop()` or Ctrl-C.
    """
    from arena.viewer.service import Service

    return Service(options)


def write_client(path: Path) -> None:
    if path.suffix != ".py":
        raise InputError(f"{path} could not be imported. Give a name such as arena_client.py.")
    with replacing(path.expanduser()) as draft:
        draft.write_bytes((files("arena.jobs.best") / "client.py").read_bytes())
