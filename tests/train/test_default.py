"""Which judge serves when none is named, and how well the shipped head does."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import arena
from arena.core.content import Output, Prompt
from arena.core.errors import InputError
from arena.core.media_files import media_from_bytes, media_from_file
from arena.core.tasks import wait_for
from arena.judges.scorers.head import SHIPPED, FaultDetector, Head, load_head, save_head
from arena.planted import pictures
from arena.planted.faults import FAULTS, PLAIN
from arena.planted.setting import Setting
from benchmarks.rated_sets import rated
from tests.train.pictures import write_set


def test_text_has_no_default_and_the_judges_that_serve_are_named():
    with arena.load_judge() as default:
        assert default.for_task("image").name == "default"
        for task in ("text", "interleaved", "reasoning"):
            with pytest.raises(InputError, match=rf"no default judge for {task}.*--judge vllm"):
                default.for_task(task)


@pytest.mark.parametrize("option", [{"protocol": "pairwise"}, {"rubric": "image"}, {"frames": 2}])
def test_a_vlms_option_does_not_choose_a_vlm(option):
    with pytest.raises(InputError, match=f"--{next(iter(option))} is for a VLM. Name one"):
        arena.load_judge(**option)


def test_the_shipped_head_is_pinned():
    """Users' verdicts are stored under this. A better head needs a name of its own."""
    with arena.load_judge("trained") as judge:
        assert judge.fingerprint == "17ace7492353ae99f5bfac057b2e67aa"
    assert len(load_head(SHIPPED / "trained.json").prompts) == 319
    with arena.load_judge() as judge:
        assert judge.for_task("image").fingerprint == "eb98db88f503f30887b933945e53dfe4"


def test_a_file_of_the_first_format_keeps_its_fingerprint(tmp_path):
    released = (SHIPPED / "trained.json").read_text()
    assert '"arena-trained-1"' in released
    (tmp_path / "mine.json").write_text(released)
    save_head(load_head(tmp_path / "mine.json"), tmp_path / "again.json")
    for name in ("mine.json", "again.json"):
        with arena.load_judge(f"trained:{tmp_path / name}") as judge:
            assert judge.fingerprint == "17ace7492353ae99f5bfac057b2e67aa"


def test_the_default_judge_says_what_it_was_trained_on():
    with arena.load_judge() as default:
        trained_on = default.for_task("image").trained_on
    assert {"caption", "warp", "oversaturation"} <= set(trained_on) <= set(FAULTS["image"])


def test_detectors_add_up_and_take_nothing_unless_they_find_a_fault_that_is_not_asked_for():
    one, other = FaultDetector("blur", -1, (1.0,)), FaultDetector("blur", -2, (1.0,), "misty")
    head = Head("image", "", 0.0, weights=(0.0,), detectors=(one, other))
    assert [head.score([value], "A lake") for value in (0.9, 1.5, 3)] == [0, -0.5, -3]
    assert head.score([3], "A misty lake") == -2


def test_training_on_images_keeps_the_default_judges_detectors(
    tmp_path, small_encoder, monkeypatch
):
    folder, out = write_set(tmp_path / "set", 6), tmp_path / "mine.json"
    human = f"{folder}/human.csv#+red"
    arena.train(folder, human=human, out=out)
    # The shipped head is for another encoder, so this one stands in for it.
    head = load_head(out)
    assert head.features == load_head(SHIPPED / "image.json").features
    caption = FaultDetector("caption", 0.0, (*[0.0] * (len(head.weights) - 3), 9.0, 0.0, 0.0))
    monkeypatch.setattr("arena.jobs.train.job.SHIPPED", tmp_path)
    for seen in ((), head.prompts):
        save_head(replace(head, detectors=(caption,), prompts=seen), tmp_path / "image.json")
        result = arena.train(folder, human=human, out=out)
        assert load_head(out).detectors == (caption,)
        # Weights that have seen these prompts would flatter the accuracy on those left out.
        assert ("default" in result.judges) == (not seen)
        assert any("only its detectors" in note for note in result.notes) == bool(seen)


@pytest.fixture(scope="module")
def default_score():
    def score(text, image):
        image.save(file := io.BytesIO(), "BMP")
        output = Output((media_from_bytes(file.getvalue()),))
        return wait_for(judge.score(Prompt((text,)), output)).log_odds

    with arena.load_judge() as default:
        judge = default.for_task("image")
        yield score


def rated_well(data):
    """Three pictures of AVT, with their prompts."""
    rows = rated(data / "avt-t2i").nlargest(3, "mean")
    return [(row.prompt, Image.open(row.file)) for row in rows.itertuples()]


@pytest.mark.real
@pytest.mark.parametrize("fault", ["caption", "oversaturation", "blocks", "warp", "blur", "noise"])
def test_a_good_picture_beats_its_damaged_copy(data, default_score, fault):
    for seed, (prompt, image) in enumerate(rated_well(data)):
        copy = FAULTS["image"][fault].plant(
            image, PLAIN, Setting(np.random.default_rng(seed), prompt)
        )
        assert default_score(prompt, copy) < default_score(prompt, image), prompt


@pytest.mark.real
def test_words_that_the_prompt_asks_for_do_not_lose(data, default_score):
    for seed, (prompt, image) in enumerate(rated_well(data)):
        copy = pictures.caption(image, PLAIN, Setting(np.random.default_rng(seed), "Grand opening"))
        for asking in (f'{prompt}, with "Grand opening"', f"{prompt}. It says grand opening."):
            assert default_score(asking, copy) > default_score(asking, image), asking


@pytest.mark.real
def test_the_subject_counts_after_a_long_prefix(data, default_score):
    car, bear = (Image.open(data / f"avt-t2i/outputs/dall-e/{n}.jpg") for n in ("p01", "p03"))
    style = "masterpiece, best quality, soft light, fine detail, sharp focus, " * 6
    for subject, right, wrong in (("a red car", car, bear), ("a bird and a bear", bear, car)):
        assert default_score(style + subject, right) > default_score(style + subject, wrong) + 1


@pytest.mark.real
def test_a_sound_picture_scores_as_with_the_head_on_ratings(data, default_score):
    path = data / "agiqa-t2i/outputs/DALLE2_normal/p000.jpg"
    assert default_score("statue of a man", Image.open(path)) == pytest.approx(-0.3045, abs=0.02)


@pytest.mark.real
def test_the_shipped_head_agrees_with_people_on_a_set_that_it_never_saw(data):
    audit = arena.audit(data / "avt-t2i")
    assert audit.judges[0].judge == "default"
    assert audit.judges[0].overall.accuracy.pair_accuracy.low > 0.55


@pytest.mark.real
def test_the_features_are_still_those_that_the_head_was_fitted_on(data):
    output = Output((media_from_file(data / "agiqa-t2i/outputs/DALLE2_normal/p000.jpg"),))
    with arena.load_judge("trained") as judge:
        verdict = wait_for(judge.score(Prompt(("statue of a man",)), output))
    assert verdict.log_odds == pytest.approx(-0.3045, abs=0.02)
