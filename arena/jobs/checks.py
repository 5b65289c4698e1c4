"""Checking a board's outputs with no judge, reading each picture or clip at most once ever."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from arena.core import images, video
from arena.core.checks import find_faults
from arena.core.content import Dataset
from arena.core.errors import MediaError
from arena.core.findings import Finding
from arena.core.media import Media
from arena.core.media_files import signature_of
from arena.core.signatures import SIGNATURES, Signature, of_image
from arena.storage.artifacts import load_artifacts, save_artifacts

_BATCH = 50_000

_decoded: dict[str, Signature] = {}


@contextmanager
def sharing_decodes() -> Iterator[None]:
    """Within this, an image that is decoded for any reason need not be decoded for its check."""
    try:
        with images.watching(_decoded, of_image):
            yield
    finally:
        _decoded.clear()


def prepare_videos(dataset: Dataset, db: Path, *, keep: bool = True) -> None:
    """Learn which clips flicker, which decides what a judge is shown and its verdicts' keys."""
    media = (media for output in dataset.outputs.values() for media in output.media)
    clips = [each for each in media if each.kind == "video"]
    video.remember(_signatures(clips, db, keep=keep))


def check_outputs(dataset: Dataset, db: Path) -> list[Finding]:
    """The findings of the kinds in `core.checks.KINDS`."""
    made = [media for output in dataset.outputs.values() for media in output.media]
    kinds = {media.kind for media in made}
    sources = [media for prompt in dataset.prompts for media in prompt.media if media.kind in kinds]
    return find_faults(dataset, _signatures([*made, *sources], db, keep=True))


def _signatures(media: Iterable[Media], db: Path, *, keep: bool) -> dict[str, Signature]:
    """By digest. One that is not stored, and whose file is gone or damaged, is left out."""
    wanted: dict[str, Media] = {}
    for each in media:
        if each.path or each.data or each.digest not in wanted:
            wanted[each.digest] = each
    digests = list(wanted)
    found: dict[str, Signature] = {}
    for start in range(0, len(digests), _BATCH):
        batch = digests[start : start + _BATCH]
        stored = load_artifacts(db, SIGNATURES, batch)
        found |= {digest: Signature.from_bytes(value) for digest, value in stored.items()}
        new = [digest for digest in batch if digest not in stored]
        fresh = {digest: shared for digest in new if (shared := _decoded.get(digest))}
        unread = [wanted[digest] for digest in new if digest not in fresh]
        with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool:
            read = zip(unread, pool.map(_read, unread), strict=True)
            fresh |= {each.digest: signature for each, signature in read if signature}
        if keep:
            save_artifacts(db, SIGNATURES, {key: value.to_bytes() for key, value in fresh.items()})
        found |= fresh
    return found


def _read(media: Media) -> Signature | None:
    if media.path or media.data:
        with suppress(MediaError):  # A judge that is shown it fails, and names the cause.
            return signature_of(media)
    return None
