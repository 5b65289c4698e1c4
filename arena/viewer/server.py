"""The HTTP server that runs the viewer."""

import ipaddress
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import uvicorn

from arena.core.errors import InputError
from arena.report.analysis import AnalysisPlan
from arena.storage.database import exists, is_running
from arena.storage.locks import is_database
from arena.viewer.access import access_for, listen, url_of
from arena.viewer.app import make_app
from arena.viewer.live import Live

USUAL_PORT = 8321


class Viewer:
    """Listens at `url` from the moment that it is made; `serve` answers until `stop` or Ctrl-C.

    With no `port` it takes the usual one, or any free one if that is taken.
    """

    def __init__(
        self,
        db: Path,
        plan: AnalysisPlan,
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        names: Sequence[str] = (),
        token: str | None = None,
    ) -> None:
        _check_database(db)
        access = access_for(host, names, token)
        live = Live(db, plan)
        live.snapshot()  # A wrong setting is an error at the start, not on a page.
        self._socket = _listen(host, port)
        address = self._socket.getsockname()[0]
        if ipaddress.ip_address(address).is_unspecified:
            access = access_for(address, [*names, socket.gethostname()], access.token)
        query = f"?{urlencode({'token': access.token})}" if access.token else ""
        self.url = f"{url_of(host, self._socket)}/{query}"
        config = uvicorn.Config(
            make_app(live, access),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,  # It would hold the token.
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _check_database(db: Path) -> None:
    if not exists(db):
        if not is_running(db):  # A run takes its lock before it makes the file.
            raise InputError(f"There is no database at {db}. Make one with `arena run`.")
    elif not is_database(db):
        raise InputError(f"{db} is not an arena database. For other sources, use `arena report`.")


def _listen(host: str, port: int | None) -> socket.socket:
    with suppress(InputError):
        if port is None:
            return listen(host, USUAL_PORT)
    return listen(host, port or 0)
