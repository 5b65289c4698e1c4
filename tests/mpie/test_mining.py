"""Mining samples from clips of drawn people, whose moments of contact are known."""

import json
import tracemalloc
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image, ImageDraw

import arena
from arena.suites.mpie.mining.frames import scan
from arena.suites.mpie.mining.job import mine
from arena.suites.mpie.mining.targets import survey
from tests.fake_server import FakeServer, completion
from tests.fakes import FakeJudge

SHIRTS = (220, 30, 30), (30, 30, 220)


def frame(*lefts, wall="white", tall=150, feet=(190, 190)):
    image = Image.new("RGB", (400, 200), wall)
    for shirt, left, foot in zip(SHIRTS, lefts, feet, strict=False):
        ImageDraw.Draw(image).rectangle((left, foot - tall, left + 60, foot), shirt)
    return image


def look(image, before, now):
    """Finds the drawn people by colour. Each is 60 pixels wide, also when partly hidden."""
    boxes = []
    for shirt in SHIRTS:
        rows, columns = np.nonzero((np.abs(np.asarray(image, int) - shirt) < 30).all(-1))
        if len(rows):
            boxes.append((columns.min(), rows.min(), columns.min() + 60, rows.max()))
    return {"boxes": np.array(boxes, float), "keypoints": np.zeros((len(boxes), 17, 3)), "flow": 0}


def meeting(**drawn):
    """Apart, closest at 3 s, and apart again."""
    gaps = np.interp(np.arange(25) / 4, (0, 3, 6), (280, 25, 280))
    return [frame(170 - gap / 2, 170 + gap / 2, **drawn) for gap in gaps]


def clip(path, frames):
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=250)
    return path


def mined(tmp_path, *clips, judge=None):
    videos = [clip(tmp_path / f"Clip {n}.gif", frames) for n, frames in enumerate(clips)]
    with patch("arena.judges.backends.process.worker.Worker.ask", staticmethod(look)):
        return mine(videos, tmp_path / "pack", judge=judge)


def manifest(tmp_path):
    return list(map(json.loads, (tmp_path / "pack/manifest.jsonl").read_text().splitlines()))


def test_the_moment_of_contact_becomes_a_pack_that_run_and_mesh_read(tmp_path):
    assert mined(tmp_path, meeting()).samples == 1
    (row,) = manifest(tmp_path)
    assert row["seconds"] == pytest.approx(3, abs=0.3)
    pack = tmp_path / "pack"
    for name, shirt in zip(row["ref_relpaths"], SHIRTS, strict=True):
        pixels = np.asarray(Image.open(pack / name)).astype(int)
        seen = [(np.abs(pixels - each) < 30).all(-1).any() for each in SHIRTS]
        assert seen == [each == shirt for each in SHIRTS]
    assert Image.open(pack / "review/clip-0.png").width > 800

    for model, shade in (("light", 200), ("dark", 50)):
        (pack / "outputs" / model).mkdir()
        stem = pack / "outputs" / model / row["sample_id"]
        Image.new("RGB", (32, 32), (shade,) * 3).save(f"{stem}.png")
        np.savez(f"{stem}.npz", vertices=[])
    board = arena.run(pack, judge=FakeJudge(), db=tmp_path / "a.duckdb")
    assert [each.model for each in board.models] == ["light", "dark"]
    first = arena.mesh(pack, bodies=pack / "outputs", db=tmp_path / "a.duckdb").records[0]
    assert (first["contact_intent"], first["measurements"]["n_expected"]) == ("required", 2)
    with pytest.raises(arena.InputError, match="holds a pack already"):
        mined(tmp_path, meeting())


@pytest.mark.parametrize(
    ("frames", "why"),
    [
        ([frame(10 * step) for step in range(8)], "no frame shows two people"),
        ([frame(20 + 9 * step, 300 - 9 * step) for step in range(8)], "no two of them touch"),
        (meeting(tall=135, feet=(140, 195)), "no two of them touch"),  # One passes behind.
        (meeting()[::3], "no two of them touch"),  # They only cross paths.
        (meeting(feet=(140, 140)), "no two of them touch"),  # Their heads are out of the frame.
        (meeting(tall=100), "128 pixels tall"),
        ([frame(100 + step, 130 + step) for step in range(8)], "never both seen apart"),
    ],
)
def test_a_video_without_a_sample_says_why(tmp_path, frames, why):
    found = mined(tmp_path, frames)
    assert found.samples == 0 and why in found.notes[0]
    assert not (tmp_path / "pack/manifest.jsonl").exists()


def test_portraits_are_found_again_after_a_cut():
    apart = [frame(20 + step, 300) for step in range(4)]
    together = [frame(150 - step, 190, wall="darkgreen") for step in range(4)]
    footage = survey(scan(((n / 4, image) for n, image in enumerate(apart + together)), look))
    (target,) = footage.targets()
    assert footage.cuts == [1.0] and target.seconds >= 1
    assert [portrait.box[0] < 100 for portrait in target.portraits] == [True, False]


def test_no_portrait_is_taken_where_someone_has_just_vanished():
    frames = [frame(150, 165), frame(150, tall=160), frame(150, tall=160)]
    footage = survey(scan(((n / 4, image) for n, image in enumerate(frames)), look))
    assert not footage.portraits


def test_each_meeting_is_one_target():
    frames = meeting() * 3
    footage = survey(scan(((n / 4, image) for n, image in enumerate(frames)), look))
    times = [target.seconds for target in footage.targets()]
    assert [later - earlier for earlier, later in pairwise(times)] == pytest.approx([6.25] * 2, 0.1)


def test_memory_does_not_grow_with_the_frames():
    frames, seen = meeting(), look(frame(150, 190), None, None)

    def held(count):
        video = ((n / 4, frames[n % 25].copy()) for n in range(count))
        tracemalloc.start()
        survey(scan(video, lambda **request: seen))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert (held(120) - held(20)) / 100 < 0.05 * 400 * 200 * 3


@pytest.mark.parametrize(
    ("reply", "kept"),
    [("They hug tightly. The wall is white.", True), ("I cannot see any image.", False)],
)
def test_a_vlm_writes_the_instruction_and_a_refusal_is_none(tmp_path, reply, kept):
    with FakeServer(script=lambda call: completion(reply)) as server:
        found = mined(tmp_path, meeting(), judge=server.url)
    (row,) = manifest(tmp_path)
    assert (len(found.failures), "written_by" in row) == (not kept, kept)
    assert row["prompt"].endswith("physical contact." + " They hug tightly." * kept)


def test_a_file_that_is_no_video_is_refused_before_any_work(command, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    done = command("mine", "mpie", "notes.mp4", "--out", "pack")
    assert done.returncode == 2 and "notes.mp4" in done.stderr
    assert not (tmp_path / "pack").exists()
