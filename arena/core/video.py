"""Checking videos, and sampling their frames for a judge.

Pillow reads GIF, APNG, and animated WebP and AVIF. MP4 and WebM need PyAV, from the `video` extra.
"""

import io
import math
import struct
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import accumulate, cycle, pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from cachetools import LRUCache, cached
from PIL import Image, ImageOps, ImageSequence

from arena.core.errors import InputError, MediaError, require
from arena.core.images import Picture, encode, miniature, normalise
from arena.core.media import Media
from arena.core.memory import room_for_file, room_for_pixels
from arena.core.signatures import Signature, of_image, of_video

MAX_FRAMES = 216_000  # An hour at 60 frames a second.
MAX_SHOWN_FRAMES = 1024
MAX_FRAME_PIXELS = 8192 * 4320
MAX_ANIMATION_PIXELS = 1_000_000_000  # Over all frames: an animation cannot be skipped through.

_CACHE_BYTES = 256 << 20
_PILLOW_ERRORS = (
    OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error,
    Image.DecompressionBombError,
)  # fmt: skip
_UNTIMED_FRAME_MS = 100  # What browsers give a frame that claims to last 10 ms or less.
_HELD_FRAMES = 4  # What a decoder's reference frames weigh, in decoded images.
# FFmpeg's own VP8 and VP9 decoders drop transparency.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_WIDER_COLOURS = (1, 9)  # BT.709 and BT.2020.

T = TypeVar("T")


class _Timeline(NamedTuple):
    """When each frame and each keyframe starts, and when the last frame ends."""

    starts: list[int]
    keyframes: list[int]
    end: int


def inspect_video(data: bytes, name: str) -> tuple[int, int]:
    """Displayed width and height. Raises MediaError if it is cut off, damaged or too large."""
    # Sampling one frame checks the structure of the whole file.
    return _sample(data, name, 1, lambda image: image.size)[0]


def duration(media: Media) -> float:
    """How many seconds it plays for."""
    data, name = media.read(), media.path or "A video"
    if _is_animation(data):
        return _animation_times(data, name)[-1] / 1000
    with _opened(data, name) as stream:
        timeline = _timeline(stream, name)
        return float((timeline.end - timeline.starts[0]) * stream.time_base)


def thumbnails(media: Media, count: int, side: int) -> list[Image.Image]:
    """The frames that `frames` picks at even steps, each squeezed into a square. Blocking."""

    def squeezed(frame: Image.Image) -> Image.Image:
        return frame.resize((side, side), Image.Resampling.BILINEAR)

    with room_for_file(media.path):
        return _sample(media.read(), media.path or "A video", count, squeezed, side=side)


def video_signature(media: Media) -> Signature:
    """It decodes every frame."""
    with room_for_file(media.path):
        name = media.path or "A video"
        every = _sample(media.read(), name, MAX_FRAMES, lambda f: of_image(miniature(f, f.size)))
    return of_video(every)


# By digest: each frame's brightness if the clip flickers, and nothing if it does not.
_flicker: LRUCache[str, bytes] = LRUCache(1_000_000)
_flicker_lock = threading.Lock()


def remember(signatures: Mapping[str, Signature]) -> None:
    """Spare `flicker` the reading of these clips, by digest."""
    with _flicker_lock:
        for digest, clip in signatures.items():
            _flicker[digest] = clip.brightness if clip.flickers else b""


def flicker(media: Media) -> bytes:
    """Each frame's brightness if this is a clip that flickers, and otherwise nothing. Blocking."""
    if media.kind != "video":
        return b""
    if media.digest not in _flicker and media.is_readable:
        with suppress(MediaError):  # Showing its frames will name the fault.
            remember({media.digest: video_signature(media)})
    with _flicker_lock:
        return _flicker.get(media.digest, b"")


_frames: LRUCache[object, tuple[Picture, ...]] = LRUCache(
    _CACHE_BYTES, lambda kept: sum(len(picture.jpeg) for picture in kept)
)


@cached(_frames, key=lambda media, *rest: (media.digest, *rest), condition=threading.Condition())
def frames(
    media: Media, count: int, max_side: int, brightness: bytes = b"", /
) -> tuple[Picture, ...]:
    """What is on screen in the middle of each of `count` equal spans, or all of a shorter video.

    Even steps can miss every flash of a clip that flickers. Given its `brightness`, from `flicker`,
    the spans show their darkest and their brightest frame by turns.
    Blocking; the latest 256 MB of results are remembered.
    """
    if not 1 <= count <= MAX_SHOWN_FRAMES:
        raise InputError(
            f"A judge cannot be shown {count:,} frames of a video. "
            f"Give --frames from 1 to {MAX_SHOWN_FRAMES:,}."
        )
    with room_for_file(media.path):
        name = media.path or "A video"
        keep = partial(encode, max_side=max_side)
        return tuple(_sample(media.read(), name, count, keep, _extremes(brightness, count)))


def decoded_frames(media: Media, count: int) -> list[Image.Image]:
    """The frames that `frames` picks at even steps, at full size and not compressed. Blocking."""
    with room_for_file(media.path):
        return _sample(media.read(), media.path or "A video", count, lambda image: image)


def play(path: Path, seconds: Iterable[float] | None = None) -> Iterator[tuple[float, Image.Image]]:
    """Every frame with its time from the start, streamed from a file of any length. Takes AVI too.

    With `seconds`, which must rise, only the frame on screen at each, until the video ends.
    """
    wanted = iter(seconds or ())
    second = next(wanted, None)
    for start, end, image in _played(path):
        if seconds is None:
            yield start, image()
        elif second is None:
            return
        while second is not None and second < end - 1e-6:
            yield second, image()
            second = next(wanted, None)


def as_h264(
    images: Iterable[Image.Image], rate: float, size: tuple[int, int], options: Mapping[str, str]
) -> bytes:
    """A silent MP4 with no metadata, at `rate` frames a second. `options` are the encoder's."""
    av, buffer = require("av", "video"), io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("h264", Fraction(rate).limit_denominator(1000), dict(options))
        stream.width, stream.height = (side + side % 2 for side in size)
        stream.pix_fmt = "yuv420p"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return buffer.getvalue()


def _is_animation(head: bytes) -> bool:
    """Whether Pillow reads a video that starts so."""
    return head.startswith((b"GIF8", b"\x89PNG")) or head[8:12] in (b"WEBP", b"avis", b"avif")


def _played(path: Path) -> Iterator[tuple[float, float, Callable[[], Image.Image]]]:
    """When each frame starts and ends, and a function that converts it."""
    name, start = str(path), 0.0
    with _damage_named(name, _PILLOW_ERRORS), path.open("rb") as file:
        head = file.peek(12)[:12]
        if _is_animation(head):
            with Image.open(file) as animation:
                _check_size(name, 1, animation.width * animation.height)
                for image in ImageSequence.Iterator(animation):
                    end = start + _milliseconds(image) / 1000
                    yield start, end, partial(normalise, image.copy())
                    start = end
            return
        with _video_stream(file, head, name) as stream:
            step, origin, shown = 1 / float(stream.guessed_rate or 25), None, None
            for frame in _decoded(stream):
                time = frame.time if frame.time is not None else (origin or 0) + start + step
                origin = time if origin is None else origin
                if shown:
                    yield start, time - origin, shown
                start, shown = time - origin, partial(_as_displayed, frame, stream, name)
            if shown:
                yield start, start + step, shown


def _sample(
    data: bytes,
    name: str,
    count: int,
    keep: Callable[[Image.Image], T],
    chosen: Sequence[int] = (),
    side: int = 0,
) -> list[T]:
    """What `keep` makes of each of `count` frames, so that only one is held at full size.

    With `side`, a decoder may give squares of that size, which is several times faster.
    """
    if _is_animation(data):
        *starts, end = _animation_times(data, name)
        with _animation(data, name) as animation:
            kept = []
            for number in chosen or _spread(starts, end, count):
                animation.seek(number)
                kept.append(keep(normalise(animation.copy())))
            return kept
    with _opened(data, name) as stream:
        timeline = _timeline(stream, name)
    numbers = list(chosen) or _spread(timeline.starts, timeline.end, count)
    try:
        return list(map(keep, _container_frames(data, name, timeline, numbers, side)))
    except MediaError:
        if len(timeline.keyframes) < 2:
            raise
    # In an open GOP, frames after a keyframe refer to earlier ones, and a jump looks like damage.
    timeline = timeline._replace(keyframes=[])
    return list(map(keep, _container_frames(data, name, timeline, numbers, side)))


def _spread(starts: Sequence[int], end: int, count: int) -> list[int]:
    """Frame numbers at even steps in time. A frame that lasts long may be picked twice."""
    if len(starts) <= count:
        return list(range(len(starts)))
    span = (end - starts[0]) / count
    return [bisect_right(starts, starts[0] + (k + 0.5) * span) - 1 for k in range(count)]


def _extremes(brightness: bytes, count: int) -> list[int]:
    """The darkest frame of the first span, the brightest of the second, and so on."""
    if len(brightness) <= count:
        return []
    spans = pairwise(len(brightness) * k // count for k in range(count + 1))
    return [
        extreme(range(start, stop), key=brightness.__getitem__)
        for (start, stop), extreme in zip(spans, cycle([min, max]))
    ]


@contextmanager
def _animation(data: bytes, name: str) -> Iterator[Image.Image]:
    with _damage_named(name, _PILLOW_ERRORS), Image.open(io.BytesIO(data)) as animation:
        length, pixels = getattr(animation, "n_frames", 1), animation.width * animation.height
        _check_size(name, length, pixels)
        if length * pixels > MAX_ANIMATION_PIXELS:
            raise MediaError(
                f"{name} has more than {MAX_ANIMATION_PIXELS:,} pixels over its {length:,} frames. "
                "Save it as MP4."
            )
        with room_for_pixels(_HELD_FRAMES * pixels):
            yield animation


def _animation_times(data: bytes, name: str) -> list[int]:
    """When each frame starts and the last one ends, in milliseconds."""
    with _animation(data, name) as animation:
        return list(accumulate(map(_milliseconds, ImageSequence.Iterator(animation)), initial=0))


def _milliseconds(frame: Image.Image) -> int:
    frame.load()  # Finds damage, and WebP tells a frame's duration only then.
    milliseconds = round(frame.info.get("duration", 0))
    return int(milliseconds) if milliseconds > 10 else _UNTIMED_FRAME_MS


def _container_frames(
    data: bytes, name: str, timeline: _Timeline, numbers: list[int], side: int
) -> Iterator[Image.Image]:
    """These frames, each decoded from the keyframe before it."""
    with _opened(data, name) as stream:
        decoded, frame = _decoded(stream), None
        for number in numbers:
            start = timeline.starts[number]
            passed = bisect_right(timeline.keyframes, start)
            if passed > 1 and (frame is None or frame.pts < timeline.keyframes[passed - 1]):
                stream.container.seek(timeline.keyframes[passed - 1], stream=stream)
                decoded = _decoded(stream)
            while frame is None or frame.pts < start:
                frame = next(decoded, None)
                if frame is None or frame.is_corrupt:
                    raise _damaged(name, f"frame {number + 1:,} cannot be decoded")
            yield _as_displayed(frame, stream, name, side)


def _decoded(stream: Any) -> Iterator[Any]:
    av, decoder = require("av", "video"), stream.codec_context
    if {name.lower(): value for name, value in stream.metadata.items()}.get("alpha_mode") == "1":
        name = _ALPHA_DECODERS.get(decoder.name)
        decoder = av.CodecContext.create(name, "r") if name in av.codecs_available else decoder
    for packet in stream.container.demux(stream):
        yield from decoder.decode(packet)


@contextmanager
def _opened(data: bytes, name: str) -> Iterator[Any]:
    # FFmpeg plays what there is of a file that was cut off, without a word.
    promised = _mp4_bytes(data) if data[4:8] == b"ftyp" else _matroska_bytes(data)
    if len(data) < promised:
        raise _damaged(name, f"it is cut off after {len(data):,} of {promised:,} bytes")
    with _video_stream(io.BytesIO(data), data[:12], name) as stream:
        _check_size(name, stream.frames, 0)
        with room_for_pixels(_HELD_FRAMES * stream.width * stream.height):
            yield stream


@contextmanager
def _video_stream(file: BinaryIO, head: bytes, name: str) -> Iterator[Any]:
    av = require("av", "video")
    # Left to guess, FFmpeg also accepts playlists, which name other files and addresses.
    kind = "mov" if head[4:8] == b"ftyp" else "avi" if head[8:] == b"AVI " else "matroska"
    with (
        _damage_named(name, (av.FFmpegError, OSError)),
        av.open(file, "r", format=kind, metadata_errors="replace") as container,
    ):
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise MediaError(f"{name} has no video track that can be read. Save it as H.264 MP4.")
        _check_size(name, 1, stream.width * stream.height)
        # Without `explode`, the decoder hides damage, and the judge would blame the model for it.
        stream.codec_context.options = {
            "err_detect": "explode",
            "max_pixels": f"{MAX_FRAME_PIXELS}",
        }
        yield stream


def _mp4_bytes(data: bytes) -> int:
    """Where the last box of pictures or of their index ends, by the sizes in the headers."""
    at = promised = 0
    while at + 16 <= len(data):
        size, box, long_size = struct.unpack_from(">I4sQ", data, at)
        size = long_size if size == 1 else size
        if size < 8 or not box.isalnum():  # Open-ended, or a camera's own trailer.
            break
        at += size
        promised = at if box in (b"mdat", b"moov", b"moof") else promised
    return promised


def _matroska_bytes(data: bytes) -> int:
    """Where the segment after the header ends. A live recording states no size."""
    at = 0
    for _ in ("header", "segment"):
        at += 4  # Its ID. Then comes its size, whose leading zeros count its further bytes.
        width = 9 - int.from_bytes(data[at : at + 1]).bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(data[at : at + width]) & unknown
        if size == unknown:
            return 0
        at += width + size
    return at


def _timeline(stream: Any, name: str) -> _Timeline:
    """Read every packet's time, without decoding."""
    starts, keyframes, end = [], [], 0
    for packet in stream.container.demux(stream):
        if packet.pts is None:
            continue
        if packet.is_corrupt:
            raise _damaged(name, "it is cut off")
        if packet.is_keyframe:
            keyframes.append(packet.pts)
        if not packet.is_discard:  # Trimming without re-encoding leaves hidden frames behind.
            starts.append(packet.pts)
            end = max(end, packet.pts + (packet.duration or 0))
            _check_size(name, len(starts), 0)
    if not starts:
        raise _damaged(name, "it has no frames")
    return _Timeline(sorted(starts), sorted(keyframes), end)


def _as_displayed(frame: Any, stream: Any, name: str, side: int = 0) -> Image.Image:
    """Square the pixels, and turn or mirror the frame as the file asks."""
    width = max(1, math.ceil(frame.width * (stream.sample_aspect_ratio or 1)))
    _check_size(name, 1, width * frame.height)
    options = {"width": side or width, "height": side or frame.height}
    if frame.colorspace in _WIDER_COLOURS:
        # Before version 17, PyAV reads the frame's colour space only if another is asked for.
        options["dst_colorspace"] = "ITU601"
    # The converter that PyAV keeps for each thread hangs any later fork, as of a data loader.
    convert = require("av", "video").video.reformatter.VideoReformatter().reformat
    if any(component.is_alpha for component in frame.format.components):
        image = normalise(Image.fromarray(convert(frame, format="rgba", **options).to_ndarray()))
    else:
        image = convert(frame, format="rgb24", **options).to_image()
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return image
    x_from_x, y_from_x, _, x_from_y, y_from_y = struct.unpack_from("5i", bytes(matrix))
    across, down = x_from_x, y_from_y
    if abs(y_from_x) > abs(x_from_x):
        image, across, down = image.transpose(Image.Transpose.TRANSPOSE), x_from_y, y_from_x
    image = ImageOps.mirror(image) if across < 0 else image
    return ImageOps.flip(image) if down < 0 else image


def _check_size(name: str, length: int, pixels: int) -> None:
    if length > MAX_FRAMES:
        raise MediaError(f"{name} has more than {MAX_FRAMES:,} frames. Shorten it.")
    if pixels > MAX_FRAME_PIXELS:
        raise MediaError(f"{name} has more than {MAX_FRAME_PIXELS:,} pixels a frame. Shrink it.")


@contextmanager
def _damage_named(name: str, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except MediaError:
        raise
    except errors as error:
        raise _damaged(name, getattr(error, "strerror", None) or error) from None


def _damaged(name: str, cause: object) -> MediaError:
    return MediaError(f"{name} is damaged ({cause}). Replace or remove it.")
