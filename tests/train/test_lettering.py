"""Lettering counts against a picture only where it repeats the prompt's description."""

import hashlib

import numpy as np
import pytest
from PIL import Image, ImageFilter

from arena.judges.scorers import grain, lettering, reader
from arena.planted import pictures
from arena.planted.setting import Setting

TURTLE = "A fisheye lens view of a turtle sitting in a forest"


def picture(size=(384, 256)):
    specks = np.random.default_rng(0).integers(256, size=(size[1], size[0], 3), dtype=np.uint8)
    return Image.fromarray(specks).filter(ImageFilter.GaussianBlur(1))


@pytest.mark.parametrize(
    ("prompt", "written", "is_caption", "is_asked_for"),
    [
        (TURTLE, TURTLE, True, False),
        (TURTLE, TURTLE[:36], True, False),
        ("A red car", "A RED CAR", True, False),
        ("Ein Bär läuft über die Straße", "Ein Bar lauft uber die Strasse", True, False),
        ("The dog's bowl by the cats' basket", "The dog's bowl by the cats' basket", True, False),
        ("A poster for a jazz festival", "A poster for a jazz festival", True, True),
        ("A shop with 'OPEN' in its window", "A shop with 'OPEN' in its window", True, True),
        (TURTLE, "Shop early for the best deals of the season", False, False),
        ("A police car", "POLICE", False, False),
        ("A shop with 'OPEN' in its window", "OPEN", False, True),
        ("A shop with 'OPEN' in its window", "SHUT", False, False),
        (
            "Eine Karte mit „Alles Gute zum Geburtstag, liebe Anna“",
            "Alles Gute zum Geburtstag, liebe Anna",
            False,
            True,
        ),
        (f'{TURTLE}, with the caption "{TURTLE}"', TURTLE, False, True),
        (
            "A cake that says many happy returns of the day",
            "Many happy returns of the day",
            False,
            True,
        ),
        ("Happy Birthday Anna written on a cake", "Happy Birthday Anna", False, True),
        ("A poster for a jazz festival", "JAZZ FESTIVAL. Tickets at the door", False, True),
        ("一只猫", "", False, False),
    ],
)
def test_a_caption_is_told_from_words_that_are_asked_for(prompt, written, is_caption, is_asked_for):
    assert lettering.caption(prompt, [written]) == is_caption
    assert lettering.asked_words(prompt, [written]) == is_asked_for


@pytest.mark.parametrize("strength", [0.25, 0.5, 1])
def test_the_reader_finds_a_caption_in_a_font_that_it_never_saw(strength):
    copy = pictures.caption(picture(), strength, Setting(np.random.default_rng(0), TURTLE))
    rows = reader.read(copy)
    assert lettering.caption(TURTLE, rows) == 1
    assert lettering.caption("Two cars on the street by night", rows) == 0
    assert lettering.caption(TURTLE, reader.read(picture())) == 0


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (41, 43), (3000, 200)])
def test_pictures_of_any_shape_are_measured(size):
    assert reader.read(Image.new("RGB", size)) == []
    found = grain.statistics(picture(size))
    assert np.isfinite(found).sum() == len(found) == grain.COUNT


def test_the_reader_is_pinned():
    """Trained judges rest on it, and no fingerprint holds it. Another needs new features."""
    assert hashlib.sha256(reader.WEIGHTS.read_bytes()).hexdigest()[:16] == "ca7e7033ee90c01c"
