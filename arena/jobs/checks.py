"""Checking a board's outputs with no judge, reading each picture or clip at most once ever."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from arena.core import images, video
from arena.core.checks import find_faults, is_clip
from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import MediaError
from arena.core.findings import Finding
from arena.core.media import Media
from arena.core.media_files import signature_of
from arena.core.output_table import Mask, OutputTable, Rows, as_list, places_in
from arena.core.signatures import (
    SIGNATURES,
    SKETCH,
    Signature,
    have_neighbours,
    of_image,
    sketches_of,
)
from arena.core.tasks import map_blocking
from arena.storage.artifacts import LOCAL, load_all_artifacts, load_artifacts, save_artifacts

_SKETCHES = f"{LOCAL}sketches of {SIGNATURES}"
_BATCH = 20_000

_decoded: dict[str, bytes] = {}


@contextmanager
def sharing_decodes() -> Iterator[None]:
    """Within this, an image that is decoded for any reason need not be decoded for its check."""
    try:
        with images.watching(_decoded, lambda miniature: of_image(miniature).to_bytes()):
            yield
    finally:
        _decoded.clear()


def prepare_videos(dataset: Dataset, db: Path, *, keep: bool = True) -> None:
    """Learn which clips flicker, which decides what a judge is shown and its verdicts' keys."""
    media = _media_in(OutputTable.of(dataset.outputs).others.values())
    video.remember(_signatures([each for each in media if each.kind == "video"], db, keep=keep))


def check_outputs(dataset: Dataset, db: Path) -> list[Finding]:
    """The findings of the kinds in `core.checks.KINDS`.

    Most pictures are cleared by their sketches, so the work follows the new and the suspect ones.
    """
    outputs = OutputTable.of(dataset.outputs)
    made = _media_in(outputs.others.values())
    kinds = {media.kind for media in made} | ({"image"} if outputs.is_picture.any() else set())
    loose = [*made, *(media for media in _media_in(dataset.prompts) if media.kind in kinds)]
    pictures = outputs.take(outputs.is_picture) if outputs.others else outputs
    digests = pa.array([media.digest for media in loose], pa.string())
    files = pa.chunked_array([*pictures.rows["file"].chunks, digests])

    def media_at(places: Rows) -> list[Media]:
        """Of `files`."""
        own = _media_in(pictures.take(places[places < len(pictures)]).values())
        return own + [loose[place - len(pictures)] for place in places[len(own) :].tolist()]

    places, notable = _notable(files, media_at, db)
    copied = np.bincount(places + 1)[places + 1] > 1  # Also those that could not be read.
    suspect = (notable | copied)[: len(pictures)]
    # Beside clips, a still picture may be a frozen one.
    filmed = {key[0] for key, output in outputs.others.items() if is_clip(output)}
    suspect |= pictures.places("prompt_id", filmed) >= 0

    cleared = np.zeros((len(dataset.models), len(dataset.prompts)), np.int64)
    model = pictures.places("model", dataset.models)
    prompt = pictures.places("prompt_id", [prompt.id for prompt in dataset.prompts])
    np.add.at(cleared, (model[~suspect], prompt[~suspect]), 1)
    rest = {**outputs.others, **dict(pictures.take(suspect).items())}
    signatures = _signatures(media_at(np.flatnonzero(notable)), db, keep=True)
    return find_faults(replace(dataset, outputs=rest), signatures, cleared)


def _notable(
    files: pa.ChunkedArray, media_at: Callable[[Rows], list[Media]], db: Path
) -> tuple[Rows, Mask]:
    """A number for each file's sketch, or -1, and whether that is notable."""
    stored = load_all_artifacts(db, _SKETCHES)
    values = (b"".join(as_list(chunk)) for chunk in stored["value"].chunks)
    old = np.frombuffer(b"".join(values), SKETCH)
    places = places_in(files, stored["key"])
    unseen, added = np.flatnonzero(places < 0), [old]
    new: dict[str, None] = {}
    for start in range(0, len(unseen), _BATCH):
        media = [m for m in media_at(unseen[start : start + _BATCH]) if m.digest not in new]
        signatures = _signatures(media, db, keep=True)
        new |= dict.fromkeys(signatures)
        added.append(sketches_of(list(signatures.values())))
    sketches = np.concatenate(added)
    if new:
        keys = pa.chunked_array([*stored["key"].cast(pa.string()).chunks, pa.array(new.keys())])
        is_new = np.arange(len(sketches)) >= len(old)
        near = have_neighbours(sketches, is_new)
        changed = np.flatnonzero(is_new | (near & ~sketches["notable"]))
        sketches["notable"] |= near
        rows = zip(as_list(keys.take(changed)), sketches[changed], strict=True)
        save_artifacts(db, _SKETCHES, {key: sketch.tobytes() for key, sketch in rows})
        found = places_in(files.take(unseen), keys[len(old) :])
        places[unseen] = np.where(found < 0, -1, found + len(old))
    return places, np.append(sketches["notable"], False)[places]


def _media_in(contents: Iterable[Prompt | Output]) -> list[Media]:
    return [media for content in contents for media in content.media]


def _signatures(media: Iterable[Media], db: Path, *, keep: bool) -> dict[str, Signature]:
    """By digest. One that is not stored, and whose file is gone or damaged, is left out."""
    wanted: dict[str, Media] = {}
    for each in media:
        if each.is_readable or each.digest not in wanted:
            wanted[each.digest] = each
    stored = load_artifacts(db, SIGNATURES, wanted)
    fresh = {key: shared for key in wanted if key not in stored and (shared := _decoded.get(key))}
    unread = [each for key, each in wanted.items() if key not in stored and key not in fresh]
    read = zip(unread, map_blocking(_read, unread), strict=True)
    fresh |= {each.digest: signature for each, signature in read if signature}
    if keep:
        save_artifacts(db, SIGNATURES, fresh)
    return {key: Signature.from_bytes(value) for key, value in (stored | fresh).items()}


def _read(media: Media) -> bytes | None:
    if media.is_readable:
        with suppress(MediaError):  # A judge that is shown it fails, and names the cause.
            return signature_of(media).to_bytes()
    return None
