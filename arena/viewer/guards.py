"""Who may talk to the viewer, and what its pages may do."""

import ipaddress
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Not no-referrer: with that, browsers send `Origin: null` with our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    """`names` are the host names to answer to besides localhost. Without a token there are none."""

    token: str | None = None
    names: frozenset[str] = frozenset()

    def answers_to(self, host: str) -> bool:
        """A name that a stranger controls could be pointed at us; a bare address cannot."""
        if is_loopback(host):
            return True
        return self.token is not None and (host in self.names or _address(host) is not None)


def access_for(host: str, names: Sequence[str], token: str | None) -> Access:
    """Anything that other machines can reach gets a token: the given one, or a fresh one."""
    if is_loopback(host) and not names:
        return Access(token or None)
    known = frozenset(name.lower() for name in (host, *names))
    return Access(token or secrets.token_urlsafe(24), known)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    """Checks Host, Origin and the token before anything else runs, and hardens every response."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        answer = self._intercept(Request(scope)) or self._app
        await answer(scope, receive, hardened)

    def _intercept(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not self._access.answers_to(_without_port(host)):
            return PlainTextResponse(
                "The viewer does not answer to this host name. Open the address that `arena view` "
                "printed, or start it with --allow-host NAME.",
                400,
            )
        origin = request.headers.get("origin")
        writes = request.method not in ("GET", "HEAD")
        if (writes or origin) and origin not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Only the viewer's own pages may send this request.", 403)
        return self._check_token(request, self._access.token) if self._access.token else None

    def _check_token(self, request: Request, token: str) -> Response | None:
        # Cookies ignore ports, so two viewers on one machine need two names.
        cookie = f"arena-{request.scope['server'][1]}"
        if _same(request.query_params.get("token"), token):
            rest = request.url.remove_query_params("token")
            place = "/" + rest.path.lstrip("/\\") + (f"?{rest.query}" if rest.query else "")
            response = RedirectResponse(place, 303)
            response.set_cookie(cookie, token, httponly=True, samesite="lax")
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if _same(request.cookies.get(cookie), token) or _same(bearer, token):
            return None
        lost = "Nothing was stored. " if request.method == "POST" else ""
        return PlainTextResponse(
            f"{lost}This viewer needs its token, which is new at each start unless you set one. "
            "Open the whole address that `arena view` printed.",
            401,
            {"WWW-Authenticate": "Bearer"},
        )


def _without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdecimal() else host).removeprefix("[").removesuffix("]")


def _same(given: str | None, token: str) -> bool:
    return secrets.compare_digest((given or "").encode(), token.encode())
