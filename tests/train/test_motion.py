"""The default judges of edits and of video, and training on top of them."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage

import arena
from arena.core.content import Output, Prompt
from arena.core.errors import InputError
from arena.core.media_files import media_from_file
from arena.core.tasks import wait_for
from arena.core.verdicts import Verdict, combine_scores
from arena.judges.scorers import changes, edit, movement
from arena.judges.scorers.head import FaultDetector, load_head, save_head
from benchmarks import motion_faults
from benchmarks.motion_faults import as_jpeg, as_mp4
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


def signs_of(source, result):
    found = edit._signs(changes.measure(source, result), cosine=0.03, likeness=0.5)
    return {name for name, sign in zip(edit.EditFeatures.signs, found, strict=True) if sign > 0.5}


SOURCE = scene(0)
EDITED = with_spot(SOURCE)
BOXED = EDITED.copy()
BOXED.paste(Image.new("RGB", (90, 70), "white"), (70, 50))
NOISY = np.asarray(EDITED) + np.random.default_rng(0).normal(0, 20, (256, 256, 3))


@pytest.mark.parametrize(
    ("result", "signs"),
    [
        (EDITED, set()),
        (EDITED.resize((640, 400), Image.Resampling.LANCZOS), set()),
        (EDITED.resize((96, 96), Image.Resampling.LANCZOS), set()),
        (ImageOps.colorize(SOURCE.convert("L"), "brown", "wheat"), set()),
        (SOURCE.resize((300, 300)), {"source_returned"}),
        (scene(1), {"wrong_prompt"}),
        (EDITED.filter(ImageFilter.GaussianBlur(3)), {"blur"}),
        (Image.fromarray(NOISY.clip(0, 255).astype(np.uint8)), {"noise"}),
        (BOXED, {"pasted_box"}),
        (with_spot(EDITED, (190, 190)), {"second_change"}),
    ],
)
def test_each_fault_of_an_edit_has_its_sign_and_a_sound_edit_none(result, signs):
    assert signs_of(SOURCE, result) == signs


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (40, 40)])
def test_flat_and_tiny_edits_are_measured(size):
    change = changes.measure(Image.new("RGB", size), Image.new("RGB", (9, 7), "white"))
    assert np.isfinite(change[1:]).all()


def test_the_source_that_was_edited_is_found_among_several():
    sources = [as_jpeg(image, 95) for image in (scene(1), SOURCE, scene(2))]
    source, change = edit._closest(sources, as_jpeg(EDITED, 95))
    assert source == sources[1]
    assert change.box[2] < 0.5


def panning(length=16):
    picture = np.asarray(scene(0))
    return np.array([picture[:128:4, start : start + 128 : 4] for start in range(length)])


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


def test_repeating_frames_for_a_higher_frame_rate_changes_nothing():
    assert movement.measure(panning().repeat(3, axis=0))[1:] == movement.measure(panning())[1:]


def test_only_the_gap_beyond_a_judges_tie_counts(tmp_path):
    class Red:
        pointwise, fingerprint, settings = True, "red", {"tie_within": 1.0}

        async def score(self, prompt, output):
            return Verdict(Image.open(output.media[0].path).getpixel((0, 0))[0] / 256)

    assert combine_scores([Verdict(0.0)], [Verdict(3.0)], 1.0).margin == -2
    folder = write_set(tmp_path / "set", 4)
    assert {row.rating for row in arena.run(folder, judge=Red()).models} == {1000}
    audit = arena.audit(folder, human=f"{folder}/human.csv#+red", judge=Red())
    assert audit.judges[0].overall.accuracy.pair_accuracy.value == 0.5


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
    frozen = FaultDetector("frozen", -6.0, tuple(12.0 * (n == 6) for n in range(len(head.weights))))
    save_head(replace(head, faults=("frozen",), detectors=(frozen,)), out)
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


@pytest.mark.real
def test_an_edit_beats_its_faults_and_the_board_names_another_judge(data, tmp_path):
    folder, rng = data / "magicbrush-edit", np.random.default_rng(0)
    files = ["outputs/dalle2-inpaint/sample_10546_1.jpg", "sources/sample_10546_1.jpg"]
    shown = motion_faults.Pictures(
        *(Image.open(folder / f) for f in [*files, "sources/sample_34_1.jpg"])
    )
    names = ("source returned", "unrelated picture", "pasted rectangle", "blur")
    made = {name: motion_faults.EDIT_FAULTS[name](shown, rng) for name in names}
    for name, image in {**made, "sound": shown.result}.items():
        (tmp_path / "set/outputs" / name).mkdir(parents=True)
        image.save(tmp_path / "set/outputs" / name / "p.png")
    shown.source.save(tmp_path / "set/source.png")
    row = {"id": "p", "prompt": "Add a turtle.", "input_images": ["source.png"]}
    (tmp_path / "set/prompts.jsonl").write_text(json.dumps(row))
    board = arena.run(tmp_path / "set")
    assert board.models[0].model == "sound"
    assert board.models[0].rating > board.models[1].rating + 100
    (finding,) = (each for each in board.to_dict()["findings"] if each["kind"] == "coarse_judge")
    assert "--judge vllm" in finding["message"]


@pytest.mark.real
def test_sound_editors_tie(data):
    folder = data / "motionedit-unrated"
    source = media_from_file(folder / "sources/open107.jpg")
    prompt = Prompt((source, "The man is drinking from the brown jug."))
    models = ("bagel", "flux-kontext", "motionnft")
    outputs = [Output((media_from_file(folder / f"outputs/{m}/open107.jpg"),)) for m in models]
    with arena.load_judge() as judge:
        said = [wait_for(judge.compare(prompt, *pair)) for pair in combinations(outputs, 2)]
    assert [verdict.log_odds for verdict in said] == [0, 0, 0]


@pytest.mark.real
def test_a_clip_beats_its_frozen_shuffled_and_flickering_copies(data):
    path, rng = data / "fetv-t2v/outputs/zeroscope/v002.mp4", np.random.default_rng(0)
    frames = [frame for _, frame in arena.core.video.play(path)]
    prompt, sound = Prompt(("people are dancing",)), Output((media_from_file(path),))
    with arena.load_judge() as judge:
        for fault in ("frozen", "shuffled", "flickering"):
            copy = Output((as_mp4(motion_faults.CLIP_FAULTS[fault](frames, [], rng)),))
            assert wait_for(judge.compare(prompt, sound, copy)).log_odds > 1
