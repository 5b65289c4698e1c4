import numpy as np
import pandas as pd
import pytest

import arena
from arena import InputError
from tests.fakes import FakeJudge


def red(prompt, image):
    return image.getpixel((4, 4))[0]


def flat(*levels):
    return np.stack([np.full((3, 8, 8), level, np.float32) for level in levels])


def scores(images, **options):
    return arena.PairwiseReward(red, score=True, **options)(images, ["a wall"] * 2, None)[0]


def test_one_frame_of_a_video_decoder_is_not_three_grey_frames():
    assert scores(flat(0.2, 0.8)) == [51, 204]
    with pytest.raises(InputError, match="TCHW or CTHW"):
        scores(flat(0.2, 0.8)[:, :, None])


@pytest.mark.parametrize(
    ("low", "high", "slight"),
    [(0, 1, True), (-0.22, 1.28, True), (-0.27, 1.28, True), (-0.22, 2.2, False), (0, 4.5, False)],
)
def test_a_stray_pixel_never_moves_the_others(low, high, slight):
    images = flat(0.2, 0.2)
    images[1, 0, 0, :2] = low, high
    if slight:
        assert scores(images) == [51, 51]
    else:
        with pytest.raises(InputError, match="Sample 1 has values from"):
            scores(images)


FORMS = {
    "stack": lambda images, **told: arena.best_of("p", images, judge=red, **told).scores,
    "list": lambda images, **told: arena.best_of("p", list(images), judge=red, **told).scores,
    "batch": lambda images, **told: (
        arena.best_of_batch(["p"], [images], judge=red, **told)[0].scores
    ),
    "images": scores,
    "completions": lambda images, **told: arena.PairwiseReward(red, score=True, **told)(
        ["p"] * 2, images
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_bright_and_a_dark_image_in_another_range(form):
    images = flat(0.2, -0.6)
    assert list(FORMS[form](images, value_range=(-1, 1))) == [153, 51]
    with pytest.raises(InputError, match="value_range"):
        FORMS[form](images)


def test_the_range_holds_for_a_stream_its_source_and_references():
    bright, dark = flat(0.2, -0.6)
    told = {"value_range": (-1, 1)}
    for prompt in (["p", dark], {"prompt": "p", "source_image": dark}):
        assert arena.best_of_stream(prompt, [dark, bright], judge=FakeJudge(), **told).index == 1
    with pytest.raises(InputError, match=r"Candidate 1.*value_range"):
        arena.best_of_stream("p", [bright, dark], judge=red)
    reward = arena.PairwiseReward(FakeJudge(), references={"p": dark}, soft=False, **told)
    assert reward([bright], ["p"], None, [dark])[0] == [1]


def test_the_range_holds_for_a_dataframe_and_a_wrong_one_stops_the_run():
    bright, dark = flat(0.2, -0.6)
    rows = [
        {"id": id_, "prompt": f"Light {id_}", "model": model, "output": image}
        for id_ in "ab"
        for model, image in (("bright", bright), ("dark", dark))
    ]
    with pytest.raises(InputError, match=r"output of dark.*value_range"):
        arena.run(pd.DataFrame(rows), judge=FakeJudge(), db=None)
    edits, judge = pd.DataFrame([{**row, "input_image": -bright} for row in rows]), FakeJudge()
    board = arena.run(edits, judge=judge, db=None, value_range=(-1, 1))
    assert list(board.to_pandas().model) == ["bright", "dark"]


@pytest.mark.parametrize("value_range", [(1, 0), (0, 0), 1, "01", (0, 1, 2), (0, float("nan"))])
def test_what_is_no_range_is_named(value_range):
    with pytest.raises(InputError, match="value_range is"):
        arena.PairwiseReward(red, value_range=value_range)
