"""What the name of a host says, for our servers and for judges' alike."""

import ipaddress


def ip_address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None for a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = ip_address_of(host)
    return host == "localhost" if address is None else address.is_loopback
