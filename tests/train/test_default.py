"""Which judge serves when none is named, and how well the shipped head does."""

import pytest

import arena
from arena.core.content import Output, Prompt
from arena.core.errors import InputError
from arena.core.media_files import media_from_file
from arena.core.tasks import wait_for
from arena.judges.scorers.head import SHIPPED, load_head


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
