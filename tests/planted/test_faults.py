import numpy as np
import pytest
from PIL import Image

from arena.planted.faults import FAULTS, PLAIN
from arena.planted.pictures import changed_share
from arena.planted.setting import Setting, unrelated


def picture(seed):
    colours = np.random.default_rng(seed).integers(40, 215, (12, 16, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize((128, 96), Image.NEAREST)


def edited():
    image = picture(0)
    image.paste("black", (8, 8, 40, 40))
    return image


def with_an_arm():
    image = picture(0)
    image.paste("navy", (48, 8, 80, 88))
    image.paste((224, 172, 140), (58, 16, 70, 80))
    return image


ORIGINALS = {
    "image": (with_an_arm(), picture(1).resize((50, 70))),
    "edit": (edited(), picture(1)),
    "video": ([picture(n) for n in range(12)], [picture(20), picture(21)]),
    "text": ("The first sentence is here. " * 6, "Another answer."),
}


def plant(kind, name, strength=PLAIN, prompt="a man with a red kite", original=None):
    own, other = ORIGINALS[kind]
    setting = Setting(np.random.default_rng(0), prompt, other, picture(0))
    return FAULTS[kind][name].plant(original or own, strength, setting)


@pytest.mark.parametrize(("kind", "name"), [(k, n) for k in FAULTS for n in FAULTS[k]])
def test_a_copy_is_seeded_differs_and_keeps_its_shape(kind, name):
    original = ORIGINALS[kind][0]
    for strength in FAULTS[kind][name].strengths.values():
        copy = plant(kind, name, strength)
        assert copy == plant(kind, name, strength)
        assert copy not in (None, original)
        if kind != "text":
            assert np.array(copy).shape == np.array(original).shape


@pytest.mark.parametrize("name", ["blur", "noise", "blocks", "oversaturation", "warp", "caption"])
def test_a_stronger_fault_changes_more(name):
    slight, plain = (changed_share(picture(0), plant("image", name, s), 25) for s in (0.25, PLAIN))
    assert slight < plain


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("caption", 'a shop with "OPEN" on its door'),
        ("caption", "a cake that says happy birthday"),
        ("blur", "an out of focus street"),
        ("blocks", "pixel art of a fox"),
    ],
)
def test_what_the_prompt_asks_for_is_no_fault(name, prompt):
    assert plant("image", name, prompt=prompt) is None
    assert plant("image", name, prompt="a fox's den and a dog's bone") is not None


def test_a_fault_that_changes_nothing_makes_no_pair():
    still = [picture(0).point(lambda level, n=n: level + n % 2) for n in range(12)]
    assert plant("video", "frozen", original=still) is None
    assert plant("video", "shuffled", original=still) is None
    assert plant("image", "blur", original=Image.new("RGB", (64, 64), "teal")) is None
    assert plant("edit", "source_returned", original=picture(0)) is None


def test_faults_of_people_need_people():
    arm = Image.new("RGB", (128, 128), "navy")
    arm.paste((224, 172, 140), (60, 30, 72, 100))
    for name in ("added_limb", "fused_bodies"):
        assert plant("image", name, prompt="a waving man", original=arm)
        assert plant("image", name, prompt="a baguette", original=arm) is None


def test_damage_outside_an_edit_leaves_the_edit():
    assert plant("edit", "outside_damage").crop((8, 8, 40, 40)) == edited().crop((8, 8, 40, 40))


@pytest.mark.parametrize("seed", range(6))
def test_damage_outside_an_edit_shows_on_a_smooth_background(seed):
    source = Image.linear_gradient("L").convert("RGB")
    result = source.copy()
    result.paste("red", (8, 8, 40, 40))
    setting = Setting(np.random.default_rng(seed), "add a red box", None, source)
    copy = FAULTS["edit"]["outside_damage"].plant(result, PLAIN, setting)
    assert changed_share(result, copy, 20) > 0.05


def test_another_prompt_has_other_content():
    style = "a detailed oil painting in warm evening light of "
    others = ["A red kite!", "two red kites", "a steam train", "a bowl of soup"]
    assert unrelated(style + "a red kite", [style + other for other in others]) == [2, 3]
