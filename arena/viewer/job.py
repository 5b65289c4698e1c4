"""`arena view`. The server's libraries are an extra, so they are imported only once it is there."""

import os
import webbrowser
from threading import Thread
from typing import TYPE_CHECKING

from arena.core.errors import require
from arena.core.options import public
from arena.report.analysis import AnalysisPlan
from arena.report.options import ViewOptions

if TYPE_CHECKING:
    from arena.viewer.server import Viewer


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
        token=os.environ.get("ARENA_VIEW_TOKEN"),
    )
    if options.open:  # A text browser would not return until it is closed.
        Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
    return viewer
