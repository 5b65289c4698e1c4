"""HTTP requests to one server."""

import json
from typing import Any

import aiohttp

from arena.core.errors import VerdictError, printable
from arena.judges.backends.server import wire
from arena.judges.backends.server.address import Address
from arena.judges.backends.server.faults import (
    Response,
    SilentError,
    TransientError,
    UnreachableError,
)

MAX_REPLY_BYTES = 8 << 20
_CONNECT_SECONDS = 5.0


class Link:
    """Used on one event loop only."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._session: aiohttp.ClientSession | None = None

    async def send(self, url: str, body: object, seconds: float) -> Response:
        """A GET, or a POST of `body` as JSON. Raises TransientError if no response comes."""
        address = self._address
        if self._session is None:
            # Below uvicorn's 5 s, so that we never send on a connection that it is closing.
            connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
            self._session = aiohttp.ClientSession(connector=connector)
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                url + address.query,
                data=None if body is None else wire.encoded(body),
                headers=address.headers(),
                proxy=address.proxy,
                allow_redirects=False,  # Images and keys go only where the user said.
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_SECONDS),
            ) as answer:
                text = await self._read(answer)
                passed_on = answer.status == 200 and '"error"' in text and wire.error_status(text)
                return Response(passed_on or answer.status, text, answer.headers)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = printable(address.redact(str(error) or type(error).__name__))
            if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                raise UnreachableError(f"{address} cannot be reached: {cause}.") from None
            if isinstance(error, TimeoutError):
                raise SilentError(f"{address} gave no reply in {seconds:g} s.") from None
            raise TransientError(f"{address} dropped the connection: {cause}.") from None

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def _read(self, answer: aiohttp.ClientResponse) -> str:
        data = bytearray()
        async for piece in answer.content.iter_any():
            data += piece
            if len(data) > MAX_REPLY_BYTES:
                data.clear()  # The error is kept, and with it this frame.
                answer.close()
                raise VerdictError(
                    f"{self._address} sent a reply of over {MAX_REPLY_BYTES:,} bytes."
                )
        return data.decode(errors="replace")


def list_in(response: Response, name: str) -> list[Any]:
    """A list in a successful JSON response, or else an empty one."""
    try:
        value = json.loads(response.body)[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    return value if response.status == 200 and isinstance(value, list) else []
