"""Where the viewer and the reward service listen, and who may talk to them."""

import ipaddress
import os
import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from arena.core.errors import InputError
from arena.core.hosts import ip_address_of, is_loopback


@dataclass(frozen=True)
class Access:
    """`names` are the host names to answer to besides localhost. Without a token there are none."""

    token: str | None = None
    names: frozenset[str] = frozenset()

    def answers_to(self, host: str) -> bool:
        """A name that a stranger controls could be pointed at us; a bare address cannot."""
        if is_loopback(host):
            return True
        return self.token is not None and (host in self.names or ip_address_of(host) is not None)


def access_for(host: str, names: Sequence[str], token: str | None) -> Access:
    """Anything that other machines can reach gets a token: the given one, or a fresh one."""
    if is_loopback(host) and not names:
        return Access(token or None)
    known = frozenset(name.lower() for name in (host, *names))
    return Access(token or secrets.token_urlsafe(24), known)


def token_in(variable: str) -> str | None:
    token = os.environ.get(variable, "")
    if not re.fullmatch("[!-~]*", token):  # Headers and cookies carry nothing else safely.
        raise InputError(
            f"{variable} may hold only ASCII letters, digits and punctuation. Choose another token."
        )
    return token or None


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise InputError(
            f"arena cannot listen on {host}, port {port}: {error}. "
            "Give another --port, or a --host that is one of this machine's addresses."
        ) from None
    # Connections inherit this. Without it, a page's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(host: str, listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    if ipaddress.ip_address(address).is_unspecified:
        host = socket.gethostname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdecimal() else host).removeprefix("[").removesuffix("]")


def is_token(given: str | None, token: str) -> bool:
    return secrets.compare_digest((given or "").encode(errors="replace"), token.encode())
