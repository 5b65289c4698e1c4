"""Content hashes. Stored verdicts are keyed by these, so their values must never change."""

import hashlib
import json

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest_bytes(data: bytes) -> str:
    """SHA-256, cut to 128 bits to save space: every verdict stores three hashes."""
    return hashlib.sha256(data).hexdigest()[:32]


def digest_json(value: object) -> str:
    """The hash of anything that JSON can hold, whatever the order of its keys."""
    return digest_bytes(_canonical(value).encode())
