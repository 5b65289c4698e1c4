import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from arena.core import video
from arena.core.checks import find_faults
from arena.core.content import Dataset, Output, Prompt
from arena.core.media_files import media_from_bytes, media_from_file, signature_of
from arena.core.signatures import Signature, group_equal
from tests.core.pictures import blinking, pan, scene
from tests.core.test_video import write


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return media_from_bytes(buffer.getvalue())


def same(one, other):
    return group_equal([signature_of(one), signature_of(other)])[1] == 0


def faults(models, prompts=None):
    """`models` holds each model's outputs: one for each prompt, or a list of samples."""
    outputs = {
        (str(number), model, str(sample)): Output((part,), model, str(sample))
        for model, made in models.items()
        for number, samples in enumerate(made)
        for sample, part in enumerate(samples if isinstance(samples, list) else [samples])
    }
    prompts = prompts or [f"Prompt {n}" for n in range(max(map(len, models.values())))]
    asked = tuple(Prompt((part,), str(number)) for number, part in enumerate(prompts))
    media = [each for content in (*asked, *outputs.values()) for each in content.media]
    found = find_faults(
        Dataset(asked, tuple(models), outputs), {each.digest: signature_of(each) for each in media}
    )
    return {(each.model, each.kind): (each.count, each.undermines) for each in found}


@pytest.mark.parametrize("side", [64, 200, 512])
@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_a_copy_is_the_same_however_it_is_saved(side, kind):
    image = scene(side, side=side)
    for size in (image.size, (side * 3 // 4,) * 2, (side + 37, side * 2)):
        assert same(saved(image), saved(image.resize(size), kind)), size


def test_a_turned_jpeg_is_the_same_as_its_upright_copy():
    image, exif = scene(1, side=512).crop((0, 0, 501, 303)), Image.Exif()
    exif[0x0112] = 6
    turned = saved(image.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    assert same(saved(image), turned)


def dotted(image):
    image = image.copy()
    image.paste(
        ImageOps.invert(image.crop((200, 200, 216, 216))).point(lambda v: v // 4), (200, 200)
    )
    return image


@pytest.mark.parametrize(
    "edit",
    [
        dotted,
        ImageOps.mirror,
        lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
        lambda image: ImageEnhance.Color(image).enhance(0.8),
        lambda image: ImageEnhance.Brightness(image).enhance(1.03),
    ],
)
def test_a_small_edit_is_not_the_same(edit):
    image = scene(2, side=512)
    assert not same(saved(image), saved(edit(image), "JPEG"))


@pytest.mark.parametrize("side", [256, 512])
def test_a_light_denoiser_changes_the_picture(side):
    clean = scene(2, side=side)
    noise = np.random.default_rng(0).normal(0, 10, (side, side, 3))
    grainy = Image.fromarray((np.asarray(clean) + noise).clip(0, 255).astype(np.uint8))
    source = saved(grainy)
    models = {"denoiser": [saved(clean, "JPEG")], "idle": [saved(grainy, "JPEG")]}
    assert faults(models, [source]) == {("idle", "unchanged"): (1, True)}


@pytest.mark.parametrize("colour", ["black", "white", "#8a7b66"])
@pytest.mark.parametrize("size", [(1, 1), (300, 7), (515, 515)])
def test_one_colour_is_blank(colour, size):
    for kind in ("PNG", "JPEG", "WEBP"):
        assert signature_of(saved(Image.new("RGB", size, colour), kind)).blank


def test_a_sparse_drawing_a_night_scene_and_noise_are_not_blank():
    drawing = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(drawing).line((90, 100, 130, 120), "black")
    noise = np.random.default_rng(0).integers(64, 192, (1024, 1024, 3), np.uint8)
    for image in (drawing, scene(3).point(lambda v: v // 12), Image.fromarray(noise)):
        assert not signature_of(saved(image, "BMP")).blank


def test_a_stray_fault_is_named_and_a_common_one_undermines():
    black = saved(Image.new("RGB", (64, 64)))
    stray = [black, *(saved(scene(1, n)) for n in range(11))]
    assert faults(
        {"stray": stray, "broken": [black] * 8 + [saved(scene(2, n)) for n in range(4)]}
    ) == {
        ("stray", "blank"): (1, False),
        ("broken", "blank"): (8, True),
    }


def test_one_picture_for_every_prompt_is_repeated_unless_the_prompts_are_one():
    pictures = [saved(scene(1), "JPEG", quality=quality) for quality in (70, 80, 90)]
    assert faults({"a": pictures}) == {("a", "repeated"): (3, True)}
    assert faults({"a": pictures}, ["A cat"] * 3) == {}


def test_editors_that_return_the_source_are_unchanged_and_nothing_else():
    sources = [saved(scene(n)) for n in range(2)]
    twice = [[source, source] for source in sources]
    assert faults({"a": twice, "b": sources}, sources) == {
        ("a", "unchanged"): (4, True),
        ("b", "unchanged"): (2, True),
    }


def test_short_answers_may_agree_but_not_on_everything():
    assert faults({"a": [[letter] * 2 for letter in "ABBA"], "b": list("ABBC")}) == {}
    assert faults({"a": list("ABBA"), "b": list("ABBA"), "c": ["I cannot help."] * 4}) == {
        ("a", "identical"): (4, True),
        ("b", "identical"): (4, True),
        ("c", "repeated"): (4, True),
    }


def test_texts_are_checked_whatever_their_spacing():
    essay = "A long answer. " * 20
    models = {"a": [" \n", "Prompt 1\n", [essay, f" {essay}"]], "b": ["x", "y", essay.strip()]}
    assert {name: count for name, (count, _) in faults(models).items()} == {
        ("a", "blank"): 1,
        ("a", "unchanged"): 1,
        ("a", "repeated"): 2,
        ("a", "identical"): 2,
        ("b", "identical"): 1,
    }


@pytest.mark.parametrize("kind", ["mp4", "gif"])
def test_what_is_wrong_with_a_clip(tmp_path, kind):
    def told(frames):
        clip = signature_of(media_from_file(write(tmp_path / f"clip.{kind}", frames)))
        assert Signature.from_bytes(clip.to_bytes()) == clip
        return [fault for fault in ("blank", "frozen", "flickers") if getattr(clip, fault)]

    frames = pan(1)
    dark = [frame.point(lambda v: v // 6) for frame in frames]
    assert told(frames) == told(frames[:8] + dark[8:]) == []
    assert told([ImageEnhance.Brightness(f).enhance(n / 16) for n, f in enumerate(frames)]) == []
    assert (
        told(blinking(frames)) == told(blinking(frames, 4)) == told(blinking(dark)) == ["flickers"]
    )
    if kind == "mp4":  # Pillow saves equal frames as one, which makes an image.
        assert told(frames[:1] * 16) == ["frozen"]


@pytest.mark.parametrize("length", [9, 16, 32])
@pytest.mark.parametrize("count", [1, 4, 8])
def test_the_frames_of_a_clip_that_flickers_include_a_black_one(tmp_path, length, count):
    clip = media_from_file(write(tmp_path / "clip.png", blinking(pan(1, length=length))))
    shown = video.frames(clip, count, 64, video.flicker(clip))
    assert len(shown) == count
    assert shown[0].decode().getbbox() is None
    assert count == 1 or any(picture.decode().getbbox() for picture in shown)
