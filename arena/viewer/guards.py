"""Who may talk to the viewer, and what its pages may do."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from arena.viewer.access import Access, is_token, without_port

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


class Guard:
    """Checks Host, Origin and the token before anything else runs, and hardens every response.

    Paths that start with one of `unguarded` check a token of their own.
    """

    def __init__(self, app: ASGIApp, access: Access, unguarded: tuple[str, ...] = ()) -> None:
        self._app = app
        self._access = access
        self._unguarded = unguarded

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
        if not self._access.answers_to(without_port(host)):
            return PlainTextResponse(
                "The viewer does not answer to this host name. Open the address that `arena view` "
                "printed, or start it with --allow-host NAME.",
                400,
            )
        origin = request.headers.get("origin")
        writes = request.method not in ("GET", "HEAD")
        if (writes or origin) and origin not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Only the viewer's own pages may send this request.", 403)
        if not self._access.token or request.scope["path"].startswith(self._unguarded):
            return None
        return self._check_token(request, self._access.token)

    def _check_token(self, request: Request, token: str) -> Response | None:
        # Cookies ignore ports, so two viewers on one machine need two names.
        cookie = f"arena-{request.scope['server'][1]}"
        if is_token(request.query_params.get("token"), token):
            rest = request.url.remove_query_params("token")
            place = "/" + rest.path.lstrip("/\\") + (f"?{rest.query}" if rest.query else "")
            response = RedirectResponse(place, 303)
            response.set_cookie(cookie, token, httponly=True, samesite="lax")
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if is_token(request.cookies.get(cookie), token) or is_token(bearer, token):
            return None
        lost = "Nothing was stored. " if request.method == "POST" else ""
        return PlainTextResponse(
            f"{lost}This viewer needs its token, which is new at each start unless you set one. "
            "Open the whole address that `arena view` printed.",
            401,
            {"WWW-Authenticate": "Bearer"},
        )
