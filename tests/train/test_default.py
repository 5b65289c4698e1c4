"""Which judge serves when none is named, and how well the shipped head does."""

import io

import numpy as np
import pytest
from PIL import Image

import arena
from arena.core.content import Output, Prompt
from arena.core.errors import InputError
from arena.core.media_files import media_from_bytes, media_from_file
from arena.core.tasks import wait_for
from arena.judges.scorers.head import SHIPPED, load_head, save_head
from arena.planted.faults import FAULTS, PLAIN
from arena.planted.setting import Setting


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
        assert judge.for_task("image").fingerprint == "9ce15ff619c65f9f88b029e86e917b10"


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


@pytest.mark.parametrize(
    ("prompt", "any_words_cost", "lines_cost"),
    [
        ("A dog's bowl beside the cats' basket", True, True),
        ("A red car, no text, without captions", True, True),
        ("A shop with 'OPEN' in its window", False, True),
        ("A stop sign", False, True),
        ('A card: "Many happy returns of the day"', False, False),
        ("A labelled diagram of a lung", False, False),
    ],
)
def test_words_cost_nothing_where_the_prompt_asks_for_them(prompt, any_words_cost, lines_cost):
    captions = [d for d in load_head(SHIPPED / "image.json").detectors if d.fault == "caption"]
    assert [each.applies(prompt) for each in captions] == [any_words_cost, lines_cost]


@pytest.mark.real
def test_the_default_judge_sees_plain_faults_and_the_end_of_a_prompt(data):
    def score(text, image):
        image.save(file := io.BytesIO(), "PNG")
        output = Output((media_from_bytes(file.getvalue()),))
        return wait_for(judge.score(Prompt((text,)), output)).log_odds

    car, bear = (Image.open(data / f"avt-t2i/outputs/dall-e/{n}.jpg") for n in ("p01", "p03"))
    setting = Setting(np.random.default_rng(0), "A red colored car", other=bear)
    with arena.load_judge() as default:
        judge = default.for_task("image")
        sound = score(setting.prompt, car)
        for name in judge.trained_on:
            copy = FAULTS["image"][name].plant(car, PLAIN, setting)
            assert score(setting.prompt, copy) < sound, name
        style = "masterpiece, best quality, soft light, fine detail, sharp focus, " * 6
        assert score(f"{style}a red car", car) > score(f"{style}a red car", bear)
        assert score(f"{style}a bird and a bear", car) < score(f"{style}a bird and a bear", bear)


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
