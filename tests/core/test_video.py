import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from arena.core import video
from arena.core.errors import InputError, MediaError
from arena.core.media_files import media_from_bytes, media_from_file

CODECS = {"mp4": "libx264", "webm": "libvpx-vp9"}


def grey_frames(count):
    return [Image.new("RGB", (48, 32), (4 * n,) * 3) for n in range(count)]


def noise_frames(count):
    pixels = np.random.default_rng(0).integers(0, 256, (count, 32, 48, 3), np.uint8)
    return [Image.fromarray(frame) for frame in pixels]


def write(
    path, frames, *, prepare=lambda stream: None, duration=100, sound_seconds=0, options=None
):
    kind = path.suffix[1:]
    if kind not in CODECS:
        frames[0].save(
            path, save_all=True, append_images=frames[1:], duration=duration, lossless=True
        )
        return path
    av = pytest.importorskip("av")
    if options is None:
        options = {"movflags": "faststart"} if kind == "mp4" else {}
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(CODECS[kind], rate=10, options={"crf": "8", "g": "12"})
        stream.width, stream.height = frames[0].size
        prepare(stream)
        if sound_seconds:
            sound = container.add_stream("aac", rate=8000, layout="mono")
            silence = np.zeros((1, 8000 * sound_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate = 8000
            container.mux([*sound.encode(samples), *sound.encode()])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return path


def numbers(path, count):
    shown = video.frames(media_from_file(path), count, 64)
    return [round(picture.decode().getpixel((5, 5))[0] / 4) for picture in shown]


@pytest.mark.parametrize("kind", ["mp4", "webm", "gif", "webp", "png"])
def test_frames_are_spread_evenly_in_time(tmp_path, kind):
    path = write(tmp_path / f"clip.{kind}", grey_frames(60))
    media = media_from_file(path)
    assert (media.kind, media.width, media.height) == ("video", 48, 32)
    assert video.duration(media) == pytest.approx(6)
    assert numbers(path, 4) == [7, 22, 37, 52]
    assert numbers(path, 1) == [30]
    assert numbers(path, 100) == list(range(60))
    assert video.frames(media, 2, 24)[0].decode().size == (24, 16)


def test_a_frame_that_is_held_weighs_by_its_time(tmp_path):
    path = write(tmp_path / "held.gif", grey_frames(5), duration=[100, 100, 100, 100, 1200])
    assert numbers(path, 4) == [2, 4, 4, 4]


def test_a_gif_needs_no_pyav_and_an_mp4_names_the_extra(tmp_path, monkeypatch):
    gif, mp4 = (write(tmp_path / f"clip.{kind}", grey_frames(3)) for kind in ("gif", "mp4"))
    monkeypatch.setitem(sys.modules, "av", None)
    assert numbers(gif, 3) == [0, 1, 2]
    with pytest.raises(InputError, match=r"pairwise-arena\[video\]"):
        media_from_file(mp4)


def test_a_transparent_animation_is_flattened_on_white(tmp_path):
    frames = [Image.new("RGBA", (16, 16), (255, 0, 0, 0)) for _ in range(2)]
    frames[1].putpixel((15, 15), (0, 0, 0, 255))
    shown = video.frames(media_from_file(write(tmp_path / "clear.png", frames)), 2, 64)
    assert [picture.decode().getpixel((0, 0)) for picture in shown] == [(255, 255, 255)] * 2


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_phones_video_is_turned_upright(tmp_path, degrees, mirrored):
    frame = Image.new("RGB", (48, 32))
    frame.paste("white", (0, 0, 16, 16))
    path = write(
        tmp_path / "phone.mp4",
        [frame] * 2,
        prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    expected = frame.rotate(degrees, expand=True)
    expected = expected.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else expected
    media = media_from_file(path)
    assert (media.width, media.height) == expected.size
    shown = video.frames(media, 1, 64)[0].decode()
    assert np.abs(np.asarray(shown, float) - np.asarray(expected)).mean() < 3


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert media_from_file(write(tmp_path / "dvd.mp4", grey_frames(2), prepare=widen)).width == 96


def test_sound_that_outlasts_the_pictures_is_no_damage(tmp_path):
    assert numbers(write(tmp_path / "talk.mp4", grey_frames(10), sound_seconds=3), 2) == [2, 7]


@pytest.mark.parametrize("kept", [0.02, 0.6, 0.95])
@pytest.mark.parametrize("kind", ["mp4", "webm", "gif"])
def test_a_file_that_is_cut_off_is_named(tmp_path, kind, kept):
    data = write(tmp_path / f"whole.{kind}", noise_frames(30)).read_bytes()
    with pytest.raises(MediaError, match=f"cut.{kind}"):
        video.inspect_video(data[: int(len(data) * kept)], f"cut.{kind}")


def test_a_damaged_frame_is_not_painted_over(tmp_path):
    data = bytearray(write(tmp_path / "whole.mp4", noise_frames(30)).read_bytes())
    data[len(data) // 4 : len(data) // 4 + 3000] = bytes(3000)
    with pytest.raises(MediaError, match="damaged"):
        video.frames(media_from_bytes(bytes(data)), 30, 64)


@pytest.mark.parametrize(
    ("kind", "limit", "advice"),
    [
        ("mp4", "MAX_FRAMES", "Shorten"),
        ("webm", "MAX_FRAMES", "Shorten"),
        ("gif", "MAX_FRAMES", "Shorten"),
        ("mp4", "MAX_FRAME_PIXELS", "Shrink"),
        ("gif", "MAX_ANIMATION_PIXELS", "MP4"),
    ],
)
def test_limits_are_stated(tmp_path, monkeypatch, kind, limit, advice):
    data = write(tmp_path / f"big.{kind}", grey_frames(12)).read_bytes()
    monkeypatch.setattr(video, limit, 11)
    with pytest.raises(MediaError, match=f"big has more than 11 .*{advice}"):
        video.inspect_video(data, "big")


def test_frames_are_decoded_once(tmp_path):
    path = write(tmp_path / "clip.gif", grey_frames(7))
    media = media_from_file(path)
    shown = video.frames(media, 3, 64)
    path.unlink()
    assert video.frames(media, 3, 64) is shown


def test_published_gifs_give_distinct_frames(data):
    for path in sorted((data / "fetv-video/outputs").glob("*/v002.gif")):
        media = media_from_file(path)
        assert len({picture.digest for picture in video.frames(media, 4, 128)}) == 4


@pytest.mark.parametrize(
    ("kind", "options"),
    [("mp4", {}), ("mp4", {"movflags": "frag_keyframe+empty_moov"}), ("webm", {"live": "1"})],
)
def test_recordings_without_an_index_in_front_are_whole(tmp_path, kind, options):
    path = write(tmp_path / f"recorded.{kind}", grey_frames(60), options=options)
    assert numbers(path, 4) == [7, 22, 37, 52]


def test_a_cameras_trailer_is_no_damage(tmp_path):
    path = write(tmp_path / "phone.mp4", grey_frames(10))
    path.write_bytes(path.read_bytes() + b"\xff\xff\x00\x00SEFT and what else the maker adds")
    assert numbers(path, 2) == [2, 7]


def encoded(path, frames, codec="libx264", pixels="yuv420p", title=None, **options):
    av = pytest.importorskip("av")
    with av.open(str(path), "w", metadata_encoding="latin-1") as container:
        stream = container.add_stream(codec, rate=10, options=options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        container.metadata.update({"title": title} if title else {})
        for frame in frames:
            kind = "rgba" if frame.shape[2] == 4 else "rgb24"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, kind)))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("count", [1, 3, 4, 8, 60])
def test_an_open_gop_is_no_damage(tmp_path, count):
    frames = [np.asarray(frame) for frame in grey_frames(60)]
    settings = {"x264-params": "keyint=7:open-gop=1:bframes=3:b-adapt=0:scenecut=0", "crf": "8"}
    path = encoded(tmp_path / "open.mp4", frames, **settings)
    assert numbers(path, count) == [int((k + 0.5) * 60 / count) for k in range(count)]


def test_a_tag_need_not_be_utf8(tmp_path):
    frames = [np.asarray(frame) for frame in grey_frames(4)]
    path = encoded(tmp_path / "tagged.mp4", frames, title="caf\u00e9", crf="8")
    assert b"caf\xe9" in path.read_bytes()
    assert numbers(path, 2) == [1, 3]


def test_bt709_keeps_its_colours(tmp_path):
    av = pytest.importorskip("av")
    planes = np.repeat(np.uint8([63] * 32 + [102] * 8 + [240] * 8)[:, None], 48, axis=1)
    with av.open(str(path := tmp_path / "red.mp4"), "w") as container:
        options = {"x264-params": "colormatrix=bt709", "crf": "4"}
        stream = container.add_stream("libx264", rate=10, options=options)
        stream.width, stream.height = 48, 32
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    shown = video.frames(media_from_file(path), 1, 64)[0].decode()
    assert shown.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=4)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"), [("a.webm", "libvpx-vp9", "yuva420p"), ("a.mov", "qtrle", "argb")]
)
def test_a_transparent_video_is_flattened_on_white(tmp_path, name, codec, pixels):
    frame = np.zeros((32, 48, 4), np.uint8)
    frame[:, 24:] = (0, 0, 255, 255)
    media = media_from_file(encoded(tmp_path / name, [frame] * 9, codec, pixels, g="2"))
    for picture in video.frames(media, 2, 64):
        assert picture.decode().getpixel((4, 4)) == pytest.approx((255, 255, 255), abs=6)
        assert picture.decode().getpixel((40, 4)) == pytest.approx((0, 0, 255), abs=6)


@pytest.mark.parametrize("kind", ["mp4", "gif", "avi"])
def test_playing_gives_every_frame_or_those_at_given_times(tmp_path, kind):
    def played(seconds=None):
        return [
            (round(t, 3), round(i.getpixel((5, 5))[0] / 4)) for t, i in video.play(path, seconds)
        ]

    path = tmp_path / f"clip.{kind}"
    if kind == "avi":
        encoded(path, [np.asarray(frame) for frame in grey_frames(20)], "ffv1", "bgr0")
    else:
        write(path, grey_frames(20))
    assert played() == [(n / 10, n) for n in range(20)]
    assert played([0, 0.3, 0.35, 1.95, 2.0]) == [(0, 0), (0.3, 3), (0.35, 3), (1.95, 19)]


def test_a_process_can_fork_after_a_thread_has_read_a_video(tmp_path):
    path = write(tmp_path / "clip.mp4", [Image.new("RGB", (640, 480))] * 3)
    script = """
import os, signal, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from arena.core import video

pool = ThreadPoolExecutor()
pool.submit(list, video.play(Path(sys.argv[1]))).result()
if not (child := os.fork()):
    os._exit(0)
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm(20)
sys.exit(os.waitpid(child, 0)[1])
"""
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 0
