import io
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageCms

from arena.core import images, media
from arena.core.errors import MediaError
from arena.core.images import picture
from arena.core.media_files import FileIndex, media_from_bytes, media_from_file


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def seen(data, side=1024):
    return picture(media_from_bytes(data), side).decode()


def noise(kind):
    return saved(Image.frombytes("RGB", (64, 64), random.Random(0).randbytes(64 * 64 * 3)), kind)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_orientation_is_applied(kind):
    image = Image.new("RGB", (24, 16))
    image.paste((255, 255, 255), (0, 0, 12, 16))
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(image, kind, exif=exif)
    upright = seen(data)
    assert upright.size == (16, 24) == (media_from_bytes(data).width, media_from_bytes(data).height)
    assert upright.getpixel((8, 2))[0] > 240 > 15 > upright.getpixel((8, 21))[0]


def red_palette():
    image = Image.new("P", (8, 8), 0)
    image.putpalette([255, 0, 0])
    return saved(image, "PNG", transparency=0)


@pytest.mark.parametrize(
    "data",
    [
        saved(Image.new("RGBA", (8, 8), (255, 0, 0, 0)), "PNG"),
        saved(Image.new("LA", (8, 8), (0, 0)), "PNG"),
        saved(Image.new("RGB", (8, 8), (255, 0, 0)), "PNG", transparency=(255, 0, 0)),
        red_palette(),
    ],
    ids=["RGBA", "LA", "colour key", "palette"],
)
def test_transparency_is_flattened_on_white(data):
    assert seen(data).getpixel((4, 4)) == (255, 255, 255)


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ORANGE = Image.new("RGB", (8, 8), (200, 100, 50))


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (saved(Image.fromarray(np.full((8, 8), 32896, np.uint16)), "PNG"), (128, 128, 128)),
        (saved(Image.fromarray(np.full((8, 8), 0.5, np.float32)), "TIFF"), (128, 128, 128)),
        (saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (saved(Image.new("L", (8, 8), 77), "JPEG"), (77, 77, 77)),
        (saved(Image.new("1", (8, 8), 1), "PNG"), (255, 255, 255)),
        (saved(ORANGE, "WEBP", lossless=True), (200, 100, 50)),
        (saved(ORANGE, "GIF"), (200, 100, 50)),
        (saved(ORANGE, "PNG", icc_profile=SRGB), (200, 100, 50)),
        (saved(ORANGE, "JPEG", icc_profile=b"broken"), (200, 100, 50)),
    ],
    ids=["16-bit", "float", "CMYK", "grey", "1-bit", "WebP", "GIF", "profile", "broken profile"],
)
def test_an_image_looks_as_it_does_in_a_viewer(data, colour):
    assert seen(data).getpixel((4, 4)) == pytest.approx(colour, abs=3)


@pytest.mark.parametrize(
    ("kind", "black", "white"),
    [(np.float32, 0, 1), (np.float32, -1, 1), (np.float32, 0, 255), (np.float32, 0, 65535),
     (np.int32, 0, 255), (np.int32, 0, 65535)],
)  # fmt: skip
def test_a_tiff_that_states_no_range_keeps_its_greys(kind, black, white):
    ramp = np.repeat(np.linspace(black, white, 5), 80)[:, None].repeat(8, axis=1).astype(kind)
    shown = seen(saved(Image.fromarray(ramp), "TIFF"))
    greys = [shown.getpixel((4, 40 + 80 * step))[0] for step in range(5)]
    assert greys == pytest.approx([0, 64, 128, 191, 255], abs=2)


UNDER_A_CAP = """
import resource, sys
from concurrent.futures import ThreadPoolExecutor
from arena.core.images import picture
from arena.core.media_files import media_from_file

resource.setrlimit(resource.RLIMIT_AS, (3 << 29, 3 << 29))
with ThreadPoolExecutor(6) as pool:
    print(len(set(pool.map(lambda path: picture(media_from_file(path), 64), sys.argv[1:]))))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_the_largest_images_fit_under_a_memory_cap_in_any_number_of_threads(tmp_path):
    data = saved(Image.new("RGBA", (8900, 8900), (200, 0, 0, 128)), "PNG", compress_level=1)
    paths = [tmp_path / f"{number}.png" for number in range(4)]
    for number, path in enumerate(paths):
        path.write_bytes(data + bytes(number))  # Different hashes, so that each is decoded.
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True)
    assert done.stdout.strip() == b"1", done.stderr


def test_only_large_images_are_resized():
    assert seen(saved(Image.new("RGB", (400, 100)), "JPEG"), 100).size == (100, 25)
    assert seen(saved(Image.new("RGB", (40, 10)), "PNG"), 100).size == (40, 10)


def test_a_plain_jpeg_is_not_compressed_twice():
    assert picture(media_from_bytes(noise("JPEG")), 1024).jpeg == noise("JPEG")


def test_an_image_is_encoded_once(tmp_path):
    file = tmp_path / "x.png"
    file.write_bytes(saved(Image.new("RGB", (9, 7), (1, 2, 3)), "PNG"))
    handle = media_from_file(file)
    first = picture(handle, 1024)
    file.unlink()
    assert picture(handle, 1024) is first


@pytest.mark.parametrize(
    "data",
    [b"", b"<html>", *(noise(kind)[:-900] for kind in ("PNG", "JPEG", "WEBP", "GIF"))],
    ids=["empty", "text", "cut PNG", "cut JPEG", "cut WebP", "cut GIF"],
)
def test_a_damaged_file_is_named(tmp_path, data):
    (tmp_path / "bad.png").write_bytes(data)
    with pytest.raises(MediaError, match=r"bad\.png"):
        media_from_file(tmp_path / "bad.png")


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF"])
@pytest.mark.filterwarnings("ignore")
def test_scrambled_bytes_give_a_picture_or_a_named_error(kind):
    rng, refused = random.Random(1), 0
    for _ in range(60):
        data = bytearray(noise(kind))
        for _ in range(4):
            data[rng.randrange(60)] = rng.randrange(256)
        try:
            assert seen(bytes(data)).mode == "RGB"
        except MediaError:
            refused += 1
    assert refused


def test_limits_are_refused_by_name(tmp_path, monkeypatch):
    file = tmp_path / "big.png"
    file.write_bytes(noise("PNG"))
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(MediaError, match=r"big\.png has more than 1,000 pixels"):
        media_from_file(file)
    monkeypatch.setattr(media, "MAX_FILE_BYTES", 100)
    with pytest.raises(MediaError, match="the limit is 100"):
        media_from_file(file)


def test_the_index_sees_new_content_under_an_old_date(tmp_path):
    file = tmp_path / "x.bmp"
    Image.new("RGB", (4, 4), "red").save(file)
    index, before = FileIndex(), file.stat()
    red = index.media(file)
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # The clock of a file system is coarse.
        Image.new("RGB", (4, 4), "blue").save(file)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert index.media(file).digest != red.digest
    with pytest.raises(MediaError, match="changed"):
        red.read()
