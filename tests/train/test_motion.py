"""The default judges of edits and of video, and training on top of them."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage

import arena
from arena.core import video
from arena.core.content import Output, Prompt
from arena.core.errors import InputError
from arena.core.images import load_image
from arena.core.tasks import wait_for
from arena.core.verdicts import Verdict, combine_scores
from arena.judges.backends.encoder import Encoder
from arena.judges.scorers import changes, edit, movement, probes
from arena.judges.scorers.head import FaultDetector, load_head, save_head
from arena.judges.spec import JudgeSpec
from benchmarks.motion_cases import load, pixels
from benchmarks.motion_faults import CLIP_FAULTS, EDIT_FAULTS, Pictures, as_jpeg, as_mp4
from tests.tiny_models import VIT
from tests.train.pictures import write_set


def scene(seed, side=256):
    """Coloured shapes with sharp outlines."""
    field = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(3, side, side)), (0, 6, 6)
    )
    return Image.fromarray(np.where(field > 0, 190, 60).astype(np.uint8).transpose(1, 2, 0))


def with_spot(image, middle=(60, 60)):
    mask = np.hypot(*(np.indices(image.size).T - middle).T) < 30
    return Image.composite(Image.new("RGB", image.size), image, Image.fromarray(mask))


def signs_of(source, result, fit=0.05):
    """The regions are as the encoder might see a new subject that has this fit."""
    region = edit._Region(None, None, fit, fit_before=fit, likeness=0.5)
    found = edit._signs(changes.measure(*changes.framed(source, result)), region, [region])
    names = edit.EditFeatures.signs[: -len(probes.FAULTS)]
    return {name for name, sign in zip(names, found, strict=True) if sign > 0.5}


SOURCE = scene(0)
EDITED = with_spot(SOURCE)
MOSAIC = EDITED.reduce(7).resize(EDITED.size, Image.Resampling.NEAREST)
NOISY = np.asarray(EDITED) + np.random.default_rng(0).normal(0, 20, (256, 256, 3))


@pytest.mark.parametrize(
    ("result", "signs"),
    [
        (EDITED, set()),
        (EDITED.resize((640, 400), Image.Resampling.LANCZOS), set()),
        (EDITED.resize((96, 96), Image.Resampling.LANCZOS), set()),
        (ImageOps.pad(EDITED, (256, 400)), set()),
        (EDITED.crop((0, 32, 256, 224)), set()),
        (ImageOps.pad(SOURCE, (400, 256)), {"source_returned"}),
        (SOURCE.resize((300, 300)), {"source_returned"}),
        (scene(1), {"wrong_prompt"}),
        (EDITED.filter(ImageFilter.GaussianBlur(3)), {"blur"}),
        (Image.fromarray(NOISY.clip(0, 255).astype(np.uint8)), {"noise"}),
        (MOSAIC, {"blocks"}),
        (
            Image.composite(MOSAIC, EDITED, Image.fromarray(np.indices((256, 256))[0] > 170)),
            {"blocks"},
        ),
        (SOURCE.convert("L").convert("RGB"), {"recoloured"}),
        (ImageOps.mirror(SOURCE), {"wrong_prompt", "turned"}),
    ],
)
def test_each_fault_of_an_edit_has_its_sign_and_a_sound_edit_none(result, signs):
    assert signs_of(SOURCE, result) == signs


def test_a_change_that_does_not_fit_the_instruction_is_wrong():
    assert signs_of(SOURCE, EDITED, fit=0.0) == {"wrong_change"}


def test_a_probe_answers_for_an_area_and_not_for_a_lone_patch():
    answers = np.zeros((14, 14, 2))
    answers[9:12, 2:5, 0] = answers[6, 6, 1] = 1.8
    assert probes.strongest(answers.reshape(-1, 2)) == pytest.approx([1.8, 0.2])


@pytest.mark.parametrize(("fit", "sign"), [(0.0, 1), (0.1, 0)])
def test_a_picture_made_anew_as_asked_may_have_stranger_parts(fit, sign):
    whole = edit._Region(None, None, fit, fit_before=0, likeness=0.5)
    found = edit._probed(changes.measure(SOURCE, scene(1)), whole, np.full(14 * 14 * 3, 1.5))
    assert found == pytest.approx([sign] * 3)


def test_vectors_stored_with_other_probes_are_not_used(tiny, tmp_path):
    def answers(probe):
        spec = JudgeSpec(db=tmp_path / "vectors.duckdb")
        with closing(Encoder(tiny("siglip"), spec, (3, 8), probe)) as encoder:
            return wait_for(encoder.picture("the source", SOURCE.copy))[3 * len(probe) :]

    probe = np.eye(VIT["hidden_size"], 1, dtype=np.float32)
    first = answers(probe)
    assert len(first) == 16 and first.std() > 0
    assert answers(-probe) == pytest.approx(-first)


def test_a_second_change_is_a_region_of_its_own():
    assert len(changes.measure(SOURCE, EDITED).boxes) == 1
    boxes = changes.measure(SOURCE, with_spot(EDITED, (190, 190))).boxes
    assert sorted(left > 0.4 for left, *_ in boxes) == [False, True]


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (40, 40)])
def test_flat_and_tiny_edits_are_measured(size):
    change = changes.measure(
        *changes.framed(Image.new("RGB", size), Image.new("RGB", (9, 7), "white"))
    )
    assert np.isfinite(change[1:]).all()


def test_the_source_that_was_edited_is_found_among_several():
    sources = [as_jpeg(image, 95) for image in (scene(1), SOURCE, scene(2))]
    change, _ = edit._read(sources, as_jpeg(EDITED, 95))
    assert change.layout > 0.6
    assert change.boxes[0][2] < 0.5


def panning(length=16):
    picture = np.asarray(scene(0))
    return np.array([picture[:168:3, start : start + 168 : 3] for start in range(length)])


def test_a_clips_movement_shows_freezing_shuffling_and_flicker():
    clip = panning()
    sound = movement.measure(clip)
    assert sound.still == 0
    assert (
        sound.disorder
        < 0.4
        < 0.8
        < movement.measure(np.random.default_rng(0).permutation(clip)).disorder
    )
    assert movement.measure(clip[[3] * 16]).still == movement.measure(clip[:1]).still == 1
    fading, flashing = clip * np.linspace(1, 0.2, 16)[:, None, None, None], clip.copy()
    flashing[::2] //= 2
    assert movement.measure(fading).flicker < 2 < 20 < movement.measure(flashing).flicker


def test_smooth_motion_has_reach_and_shaking_has_jitter():
    smooth, shaking = (movement.measure(panning()[order]) for order in (range(16), [0, 3] * 8))
    assert smooth.jitter < 0.1 < 0.8 < shaking.jitter
    assert smooth.reach > movement.measure(panning()[:4]).reach > 0


def test_a_long_clip_is_read_in_a_bounded_number_of_small_frames():
    clip = as_mp4([Image.new("RGB", (64, 32), (n, n, n)) for n in range(0, 250, 5)])
    frames = video.thumbnails(clip, 5, 16)
    assert [frame.size for frame in frames] == [(16, 16)] * 5
    assert [f.getpixel((8, 8))[0] for f in frames] == pytest.approx(range(25, 250, 50), abs=4)


def test_repeating_frames_for_a_higher_frame_rate_changes_nothing():
    assert movement.measure(panning().repeat(3, axis=0))[1:] == movement.measure(panning())[1:]


def test_only_the_gap_beyond_a_judges_tie_counts(tmp_path):
    class Red:
        pointwise, fingerprint, settings = True, "red", {"tie_within": 1.0}

        async def score(self, prompt, output):
            return Verdict(load_image(output.media[0]).getpixel((0, 0))[0] / 256)

    assert combine_scores([Verdict(0.0)], [Verdict(3.0)], 1.0).margin == -2
    folder = write_set(tmp_path / "set", 4)
    assert {row.rating for row in arena.run(folder, judge=Red()).models} == {1000}
    audit = arena.audit(folder, human=f"{folder}/human.csv#+red", judge=Red())
    assert audit.judges[0].overall.accuracy.pair_accuracy.value == 0.5
    planted = arena.audit(folder, planted=True, limit=1, judge=Red()).planted
    assert {tally.caught for tally in planted} == {0.5}


def test_clips_made_from_media_stop_and_name_the_judges_that_serve():
    with arena.load_judge() as default:
        with pytest.raises(InputError, match=r"cannot see a prompt's input.*vllm"):
            default.for_task("video").check([Prompt((as_jpeg(SOURCE), "Pan left"))])
        with pytest.raises(InputError, match=r"prompt p1 has none.*vllm"):
            default.for_task("edit").check([Prompt(("A cat",), "p1")])


def write_rated(folder, task):
    """People prefer the larger spot, and the clip that is in order."""
    rows, lines = [], []
    for number in range(6):
        source = scene(number, 96)
        lines.append({"id": f"p{number}", "prompt": f"Number {number}"})
        for rating, model in enumerate("xy" if number % 2 else "yx"):
            (place := folder / "outputs" / model).mkdir(parents=True, exist_ok=True)
            rows.append({"id": f"p{number}", "model": model, "mean": rating})
            if task == "edit":
                source.save(folder / f"p{number}.png")
                lines[-1]["input_images"] = [f"p{number}.png"]
                with_spot(source, (48, 48) if rating else (0, 0)).save(place / f"p{number}.png")
            else:
                turns = range(6) if rating else (3, 0, 5, 1, 4, 2)
                frames = [source.rotate(2 * turn) for turn in turns]
                frames[0].save(place / f"p{number}.gif", save_all=True, append_images=frames[1:])
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, lines)))
    pd.DataFrame(rows).to_csv(folder / "human.csv", index=False)
    return folder


def test_training_keeps_the_default_judges_detectors(tmp_path, small_encoder, monkeypatch):
    folder, out = write_rated(tmp_path / "set", "video"), tmp_path / "video.json"
    arena.train(folder, out=out)
    # The shipped head is for another encoder, so this one stands in for it.
    head = load_head(out)
    frozen = FaultDetector("frozen", -6.0, tuple(12.0 * (n == 5) for n in range(len(head.weights))))
    save_head(replace(head, faults=("frozen",), detectors=(frozen,), prompts=()), out)
    monkeypatch.setattr("arena.jobs.train.job.SHIPPED", tmp_path)
    assert list(arena.train(folder, out=tmp_path / "mine.json").judges) == ["default"]
    assert load_head(tmp_path / "mine.json").detectors == (frozen,)


@pytest.mark.parametrize("task", ["edit", "video"])
def test_training_needs_no_other_judge(tmp_path, small_encoder, task):
    folder, out = write_rated(tmp_path / "set", task), tmp_path / "mine.json"
    assert arena.train(folder, out=out).accuracy > 0.8
    assert load_head(out).features == f"{task}-1"
    audit = arena.audit(folder, judge=f"trained:{out}")
    assert audit.judges[0].overall.accuracy.pair_accuracy.value == 1


@pytest.fixture(scope="module")
def default():
    with arena.load_judge() as judge:
        yield judge


def lead(judge, case, copy):
    return wait_for(judge.compare(case.prompt, case.output, Output((copy,)))).log_odds


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "id_"), [("magicbrush-edit", "sample_10546_1"), ("motionedit-unrated", "open027")]
)
def test_an_edit_beats_its_faults(data, default, name, id_):
    cases = load(data / name)
    case, other = next(each for each in cases if each.prompt.id == id_), cases[0]
    source, others_source = (load_image(each.prompt.media[0]) for each in (case, other))
    shown, rng = (
        Pictures(pixels(case), source, pixels(other), others_source),
        np.random.default_rng(0),
    )
    for fault in ("source returned", "unrelated picture", "pasted blot", "blur or noise"):
        assert lead(default, case, as_jpeg(EDIT_FAULTS[fault](shown, rng))) > 1, fault


@pytest.mark.real
def test_a_reply_names_a_pasted_blot(data, default):
    cases = load(data / "motionedit-unrated")
    case = next(each for each in cases if each.prompt.id == "open027")
    shown = Pictures(pixels(case), None, pixels(cases[0]), None)
    copy = Output((as_jpeg(EDIT_FAULTS["pasted blot"](shown, np.random.default_rng(1))),))
    judge = default.for_task("edit")
    sound, blotted = (wait_for(judge.score(case.prompt, each)) for each in (case.output, copy))
    assert "unasked_change" in blotted.reply and "unasked_change" not in sound.reply


@pytest.mark.real
def test_sound_editors_tie_and_the_board_names_another_judge(data, default, tmp_path):
    """One of them pads the picture with black bars, which the others do not."""
    folder = data / "motionedit-unrated"
    for model in ("flux-kontext", "motionnft"):
        (place := tmp_path / "set/outputs" / model).mkdir(parents=True)
        shutil.copy(folder / f"outputs/{model}/open170.jpg", place)
    shutil.copy(folder / "sources/open170.jpg", tmp_path / "set")
    row = {"id": "open170", "prompt": "Make the robot wave.", "input_images": ["open170.jpg"]}
    (tmp_path / "set/prompts.jsonl").write_text(json.dumps(row))
    board = arena.run(tmp_path / "set", judge=default)
    assert {row.rating for row in board.models} == {1000}
    (finding,) = (each for each in board.to_dict()["findings"] if each["kind"] == "coarse_judge")
    assert "--judge vllm" in finding["message"]


@pytest.mark.real
def test_a_clip_beats_its_frozen_shuffled_and_flickering_copies(data, default):
    for case in load(data / "fetv-t2v")[1:4:2]:  # One of them has a watermark.
        frames, rng = pixels(case), np.random.default_rng(0)
        for fault in ("frozen", "shuffled", "flickering"):
            assert lead(default, case, as_mp4(CLIP_FAULTS[fault](frames, [], rng))) > 1, fault
