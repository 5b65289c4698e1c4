import json

import pytest
from PIL import Image, ImageDraw, ImageFont

SHIRTS = ("red", "blue", "green")


@pytest.fixture
def write_benchmark(tmp_path):
    """Writes questions in GRASP's layout, on drawn clips of three labelled people."""

    def write(count, clips):
        folder = tmp_path / "bench"
        (folder / "json").mkdir(parents=True)
        (folder / "video").mkdir()
        for clip in range(clips):
            first, *rest = (_frame(clip, step) for step in range(3))
            first.save(folder / f"video/clip{clip}.gif", save_all=True, append_images=rest)
        for number in range(count):
            clip, person = number % clips, number // clips % 3
            qa = {
                "category": "C1" if number % 2 else "T2",
                "question": f"Who wears {SHIRTS[(person + clip) % 3]}?",
                "options": [f"{letter}) Person {n}" for n, letter in enumerate("ABC")],
                "answer": "ABC"[person],
                "difficulty": "easy",
            }
            record = {"clip_file": f"clip{clip}.gif", "qa": qa}
            (folder / f"json/q{number}.json").write_text(json.dumps(record))
        return folder

    return write


def _frame(clip, step):
    image = Image.new("RGB", (384, 256), "white")
    draw = ImageDraw.Draw(image)
    for person in range(3):
        x, y = 64 + 128 * person, 70 + 4 * step + clip
        draw.text((x, 24), f"Person {person}", "black", ImageFont.load_default(26), "mm")
        draw.ellipse((x - 22, y - 22, x + 22, y + 22), "tan")
        draw.rectangle((x - 36, y + 24, x + 36, y + 140), SHIRTS[(person + clip) % 3])
    return image
