import base64
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from arena.core import video
from arena.core.convert import to_output, to_prompt
from arena.core.errors import InputError
from arena.core.images import load_image

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 14, 3), np.uint8)
IMAGE = Image.fromarray(PIXELS)
CLIP = np.random.default_rng(1).integers(0, 256, (6, 10, 14, 3), np.uint8)


def pixels(value, **options):
    [media] = to_output(value, **options).media
    return np.asarray(load_image(media))


@pytest.mark.parametrize(
    "value",
    [
        IMAGE,
        IMAGE.convert("RGBA"),
        [IMAGE],
        PIXELS,
        PIXELS[None],
        PIXELS.transpose(2, 0, 1),
        PIXELS.transpose(2, 0, 1)[None] / 255,
        PIXELS.astype(np.int64),
        PIXELS.astype(np.uint16) * 257,
    ],
)
def test_every_layout_and_range_gives_the_same_image(value):
    assert np.array_equal(pixels(value), PIXELS)
    assert to_output(value).digest == to_output(IMAGE).digest


@pytest.mark.parametrize(("black", "white"), [(-1, 1), (0, 255), (0, 1), (-0.5, 0.5)])
def test_a_stated_range_reaches_every_array_but_one_of_bytes(black, white):
    array, told = PIXELS / 255 * (white - black) + black, {"value_range": (black, white)}
    block = [{"role": "user", "content": [{"type": "image", "image": array}]}]
    for value in (array, (array,), block, PIXELS):
        assert to_output(value, **told).digest == to_output(IMAGE).digest
    assert to_output([array] * 2, **told).digest == to_output([IMAGE] * 2).digest
    assert to_prompt(["x", array], **told).media == to_output(IMAGE).media


@pytest.mark.parametrize(
    "array",
    [PIXELS / 127.5 - 1, PIXELS * 1.0, PIXELS / 255 * 1.2 - 0.2, np.full((8, 8, 3), -0.1)],
    ids=["-1 to 1", "0 to 255", "bright in -1 to 1", "grey in -1 to 1"],
)
def test_another_range_is_refused(array):
    with pytest.raises(InputError, match=r"read as 0 to 1.*value_range=\(-1, 1\)"):
        to_output(array)


def test_a_wrongly_stated_range_is_refused():
    with pytest.raises(InputError, match="read as 0 to 255"):
        to_output(PIXELS / 255, value_range=(0, 255))


@pytest.mark.parametrize(
    "shape", [(3, 1, 8, 8), (1, 3, 1, 8, 8), (3, 3, 8, 8), (3, 4, 8, 8), (3, 8, 3)]
)
def test_an_order_that_could_mean_two_things_is_refused(shape):
    with pytest.raises(InputError, match=r"could be \w+ or \w+"):
        to_output(np.zeros(shape))


@pytest.mark.parametrize("length", [3, 4])
def test_a_clip_as_long_as_a_pixel_has_channels(length):
    clip = CLIP[:length]
    wanted = to_output([Image.fromarray(frame) for frame in clip]).digest
    assert to_output(clip).digest == to_output(list(clip.transpose(0, 3, 1, 2))).digest == wanted
    assert to_output(list(clip[..., 0])).media[0].kind == "video"
    if length == 4:
        assert to_output(clip.transpose(0, 3, 1, 2)).digest == wanted


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("planes", [False, True])
def test_an_rgb_tiff_of_floats_is_read(tmp_path, kind, planes):
    array = (PIXELS.transpose(2, 0, 1) if planes else PIXELS) / 255
    tifffile.imwrite(
        path := tmp_path / "a.tif", array.astype(kind), photometric="rgb", compression="zlib"
    )
    assert np.array_equal(pixels(path), PIXELS)
    for length in (6, 40, -20):
        with pytest.raises(InputError, match="Replace or remove it"):
            to_output(path.read_bytes()[:length])


def test_an_animated_avif_is_a_video(tmp_path):
    first, *rest = (Image.new("RGB", (32, 32), (level,) * 3) for level in (0, 120, 240))
    first.save(tmp_path / "a.avif", save_all=True, append_images=rest, duration=200)
    first.save(tmp_path / "still.avif")
    [clip] = to_output(tmp_path / "a.avif").media
    levels = [frame.decode().getpixel((9, 9))[0] for frame in video.frames(clip, 8, 64)]
    assert (clip.kind, video.duration(clip)) == ("video", 0.6)
    assert levels == pytest.approx([0, 120, 240], abs=3)
    assert to_output(tmp_path / "still.avif").media[0].kind == "image"


def test_tensors_may_need_gradients_and_have_low_precision():
    torch = pytest.importorskip("torch")
    tensor = (torch.tensor(PIXELS).permute(2, 0, 1) / 255).requires_grad_()
    assert np.array_equal(pixels(tensor), PIXELS)
    assert np.abs(pixels(tensor.bfloat16()).astype(int) - PIXELS).max() <= 1


def test_grey_arrays_and_overshoot():
    assert pixels(np.full((5, 6), 0.2)).shape == (5, 6, 3)
    assert pixels(np.tile([-0.1, 0.2, 1.1], (5, 2)))[0, :3, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.linspace(-4, 4, 256).reshape(4, 8, 8), "latents"),
        (np.full((8, 8, 3), np.nan), "NaN"),
        (np.array([[50256, 17, 9]]), "token ids"),
        (np.array([5, 17, 9]), "token ids"),
        (np.zeros((8, 8, 5)), "channels"),
        (np.zeros((2, 6, 8, 8, 3)), "channels"),
        (np.zeros((0, 8, 3)), "no image"),
        (b"plain words", "not a readable image"),
        (None, "NoneType"),
        ({"caption": "x"}, "caption"),
        ([IMAGE, IMAGE.resize((3, 3))], "tuple"),
        ([{"type": "image"}], "empty image block"),
        ("http://127.0.0.1/cat.png", "fetches none"),
    ],
)
def test_what_is_no_output_is_refused_by_name(value, cause):
    with pytest.raises(InputError, match=f"Candidate 3.*{cause}"):
        to_output(value, "Candidate 3")


@pytest.mark.parametrize(
    "value",
    [
        CLIP,
        CLIP[None],
        CLIP.transpose(0, 3, 1, 2) / 255,
        CLIP.transpose(3, 0, 1, 2),
        list(CLIP),
        [Image.fromarray(frame) for frame in CLIP],
    ],
)
def test_every_layout_gives_the_same_video(value):
    [media] = to_output(value).media
    assert (media.kind, media.width, media.height) == ("video", 14, 10)
    assert media == to_output(CLIP).media[0]
    assert len(video.frames(media, 8, 64)) == 6


def test_an_opened_gif_is_a_video_and_is_left_as_it_was(tmp_path):
    IMAGE.save(tmp_path / "a.gif", save_all=True, append_images=[IMAGE.rotate(180)], duration=300)
    with Image.open(tmp_path / "a.gif") as gif:
        assert video.duration(to_output(gif).media[0]) == 0.6
        assert gif.tell() == 0


def test_a_tuple_of_images_is_several_images():
    assert [media.kind for media in to_output((IMAGE, IMAGE)).media] == ["image", "image"]


def test_paths_bytes_and_data_urls_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    IMAGE.save("my cat.PNG")
    data = Path("my cat.PNG").read_bytes()
    url = "data:image/png;base64," + base64.b64encode(data).decode()
    forms = ["my cat.PNG", Path("my cat.PNG"), data, url, {"bytes": data, "path": None}]
    assert all(np.array_equal(pixels(form), PIXELS) for form in forms)
    assert to_output("my cat.PNG", paths=False).parts == ("my cat.PNG",)
    assert to_prompt("my cat.PNG").parts == ("my cat.PNG",)
    assert to_prompt(["Make it red", "my cat.PNG"]).media[0].width == 14


@pytest.mark.parametrize("text", ["", "Save it as cat.png", "notes.txt", "x" * 5000, "a\nb.png"])
def test_words_stay_words(text):
    assert to_output(text).parts == (text,)


@pytest.mark.parametrize("path", ["gone.png", "my samples/gone.mp4"])
def test_a_missing_file_is_never_judged_by_its_name(path):
    with pytest.raises(InputError, match="cannot be read"):
        to_output(path)


def test_chat_messages_keep_their_order_and_their_images():
    blocks = [{"type": "image", "image": IMAGE, "text": None}, {"type": "text", "text": "Who?"}]
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": blocks}]
    image = to_output(IMAGE).media[0]
    assert to_prompt(chat).parts == ("system:", "Be brief.", "user:", image, "Who?")
    assert to_output([{"role": "assistant", "content": "cat.png"}]).parts == ("cat.png",)
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "zoom"}]}
    assert "zoom" in to_output(call).text


def test_a_transformers_pipeline_gives_its_reply():
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert to_output({"generated_text": chat}).text == "Hello"
    assert to_output([{"generated_text": "Hello"}]).text == "Hello"
