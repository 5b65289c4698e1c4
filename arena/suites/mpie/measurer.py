"""Measurements of images, with each reconstruction and each measurement made once."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from arena.core.content import Output
from arena.core.errors import InputError
from arena.core.hashing import digest_bytes, digest_json
from arena.core.images import load_image
from arena.core.media import Media
from arena.judges.backends.actors import ActorPool
from arena.suites.mpie.bodies import Bodies, pack, read_npz, unpack
from arena.suites.mpie.cache import Cache, Sighting
from arena.suites.mpie.formulas import Measurements
from arena.suites.mpie.front_ends import FrontEnd, Reconstructor
from arena.suites.mpie.measure import METHOD, bodies_on_track, measure, on_track

_MEASUREMENTS = f"mesh-measurements-{METHOD}"


class Subject(NamedTuple):
    """An image to measure, and the file of its bodies if no front end is to find them."""

    image: Media
    sighting: Sighting
    npz: Path | None

    @property
    def key(self) -> str:
        return self.sighting.key

    @property
    def measured_key(self) -> str:
        return f"{self.key}:{self.sighting.people}"


def image_of(output: Output) -> Media | None:
    """The output's picture, if it is one still image."""
    media = output.media
    return media[0] if len(media) == 1 and media[0].kind == "image" else None


class Measurer:
    """Nothing starts until an image is missing from the cache. `close` saves what is left."""

    def __init__(
        self, cache: Cache, front_end: FrontEnd, *, track: str = "A", ray: str | None = None
    ) -> None:
        self._cache, self._track = cache, track
        self._fingerprint = digest_json([front_end.module, dict(front_end.settings)])
        self._workers = Reconstructor(front_end)
        self._pool = (
            ActorPool(ray, Reconstructor, [front_end], gpus=front_end.gpu, cpus=front_end.cores)
            if ray
            else None
        )
        # An image in each process while another is measured; on Ray, enough to feed a cluster.
        self.concurrency = 64 if ray else self._workers.count + 1

    def subject(self, image: Media, people: int | None, npz: Path | None = None) -> Subject:
        maker = digest_bytes(_read(npz)) if npz else self._fingerprint
        key = digest_json([maker, image.digest, self._track])
        return Subject(image, Sighting(key, people, self._track), npz)

    def preload(self, subjects: Sequence[Subject]) -> None:
        self._cache.preload_sightings(subject.image.digest for subject in subjects)
        self._cache.preload(_MEASUREMENTS, (subject.measured_key for subject in subjects))

    async def measure(self, subject: Subject) -> Measurements:
        """Raises VerdictError if the front end fails on this image. A failure is not cached."""
        if stored := await asyncio.to_thread(self._cache.get, _MEASUREMENTS, subject.measured_key):
            found = Measurements(**json.loads(stored))
        else:
            found = await asyncio.to_thread(self._measure, subject, await self._bodies(subject))
        await asyncio.to_thread(self._cache.put_sighting, subject.image.digest, subject.sighting)
        return found

    def close(self) -> None:
        self._workers.close()
        if self._pool:
            self._pool.close()
        self._cache.save()

    async def _bodies(self, subject: Subject) -> Bodies:
        if subject.npz:
            return await asyncio.to_thread(self._read_bodies, subject, subject.npz)
        if (stored := await asyncio.to_thread(self._cache.bodies, subject.key)) is not None:
            return stored
        file = await asyncio.to_thread(subject.image.read)
        if self._pool:
            packed = await self._pool.call("reconstruct", file, self._track)
        else:
            packed = await asyncio.to_thread(self._workers.reconstruct, file, self._track)
        await asyncio.to_thread(self._cache.put_bodies, subject.key, *packed)
        return unpack(*packed)

    def _read_bodies(self, subject: Subject, npz: Path) -> Bodies:
        size = subject.image.width, subject.image.height
        bodies = bodies_on_track(read_npz(_read(npz), size, str(npz)), size, self._track)
        self._cache.put_bodies(subject.key, *pack(bodies))  # Overlays are drawn from the cache.
        return bodies

    def _measure(self, subject: Subject, bodies: Bodies) -> Measurements:
        image = on_track(load_image(subject.image), self._track)
        found = measure(image, bodies, subject.sighting.people)
        self._cache.put(_MEASUREMENTS, subject.measured_key, json.dumps(asdict(found)).encode())
        return found


def _read(npz: Path) -> bytes:
    try:
        return npz.read_bytes()
    except OSError as error:
        raise InputError(f"{npz} cannot be read: {error.strerror}.") from None
