"""Bodies, measurements and VLM answers in the database, written in batches."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from arena.core.hashing import digest_bytes
from arena.storage.artifacts import artifact_keys, load_artifacts, save_artifacts
from arena.suites.mpie.bodies import Bodies, unpack

_SECONDS_BETWEEN_WRITES = 5
_FACES = "mesh-faces"
_BODIES = "mesh-bodies"
_SIGHTINGS = "mesh-sightings"
_DIGEST_LENGTH = len(digest_bytes(b""))


class Sighting(NamedTuple):
    """How an image was measured: the key of its bodies, the people expected, and the track."""

    key: str
    people: int | None
    track: str


class Cache:
    """Blocking and thread-safe."""

    def __init__(self, db: Path) -> None:
        self._db = db
        self._lock = threading.RLock()
        self._known: dict[tuple[str, str], bytes | None] = {}
        self._unsaved: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._saved_at = time.monotonic()

    def preload(self, maker: str, keys: Iterable[str]) -> None:
        """Read small values in one go, so that `get` need not open the database for each."""
        wanted = list(keys)
        found = load_artifacts(self._db, maker, wanted)
        with self._lock:
            self._known.update({(maker, key): found.get(key) for key in wanted})

    def get(self, maker: str, key: str) -> bytes | None:
        with self._lock:
            if key in self._unsaved[maker]:
                return self._unsaved[maker][key]
            if (maker, key) in self._known:
                return self._known[maker, key]
        return load_artifacts(self._db, maker, [key]).get(key)

    def put(self, maker: str, key: str, value: bytes) -> None:
        with self._lock:
            self._unsaved[maker][key] = value
            if (maker, key) in self._known:
                self._known[maker, key] = value
            if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_WRITES:
                self.save()

    def save(self) -> None:
        with self._lock:
            # Nothing is written before what it refers to.
            for maker in dict.fromkeys([_FACES, _BODIES, *self._unsaved]):
                if self._unsaved[maker]:
                    save_artifacts(self._db, maker, self._unsaved[maker])
                self._unsaved[maker] = {}
            self._saved_at = time.monotonic()

    def bodies(self, key: str) -> Bodies | None:
        value = self.get(_BODIES, key)
        if value is None:
            return None
        faces = self._faces(value[:_DIGEST_LENGTH].decode())
        return None if faces is None else unpack(value[_DIGEST_LENGTH:], faces)

    def put_bodies(self, key: str, people: bytes, faces: bytes) -> None:
        """The faces are the same for every image, so they are stored once, under their hash."""
        digest = digest_bytes(faces)
        if self._faces(digest) is None:
            self.put(_FACES, digest, faces)
        self.put(_BODIES, key, digest.encode() + people)

    def preload_sightings(self, digests: Iterable[str]) -> None:
        self.preload(_SIGHTINGS, list(digests))

    def sighted(self) -> set[str]:
        """The images that have been measured."""
        return artifact_keys(self._db, _SIGHTINGS)

    def sighting(self, digest: str) -> Sighting | None:
        value = self.get(_SIGHTINGS, digest)
        return Sighting(*json.loads(value)) if value else None

    def put_sighting(self, digest: str, sighting: Sighting) -> None:
        """The latest one is what the viewer draws."""
        if self.sighting(digest) != sighting:
            self.put(_SIGHTINGS, digest, json.dumps(sighting).encode())

    def _faces(self, digest: str) -> bytes | None:
        with self._lock:
            if (_FACES, digest) not in self._known:
                self.preload(_FACES, [digest])
            return self.get(_FACES, digest)
