"""Which judge serves when none is named, and how well the shipped head does."""

import pytest

import arena
from arena.core.content import Output, Prompt
from arena.core.media_files import media_from_file
from arena.core.tasks import wait_for
from arena.judges.backends.local.chat import LocalChat
from arena.judges.scorers.head import SHIPPED, load_head
from arena.judges.scorers.trained import HeadJudge
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Reply
from tests.train.pictures import write_set


@pytest.fixture
def asked(monkeypatch):
    """Which of the two models each call goes to. Neither is loaded."""
    calls = []

    async def vlm(self, question):
        calls.append("vlm")
        return Reply("Yes", {"Yes": -0.5, "No": -1 - len(calls) % 7})

    async def head(self, prompt, output):
        calls.append("head")
        return arena.Verdict(len(calls) % 7)

    monkeypatch.setattr(LocalChat, "ask", vlm)
    monkeypatch.setattr(HeadJudge, "score", head)
    return calls


def test_only_text_to_image_without_a_vlms_option_gets_the_head():
    with arena.load_judge() as default, arena.load_judge("local") as vlm:
        assert default.for_task("image").name == "trained"
        for task in ("edit", "video", "text", "anatomy", "interleaved", "reasoning"):
            assert default.for_task(task).fingerprint == vlm.for_task(task).fingerprint
    for options in ({"protocol": "pairwise"}, {"rubric": "image"}, {"max_side": 256}):
        with arena.load_judge(**options) as judge:
            assert judge.for_task("image").name.startswith(embedded.MODEL)


def test_a_new_arena_gets_the_head_and_no_warning_about_the_vlm(tmp_path, asked, caplog):
    arena.run(write_set(tmp_path / "set", 3), schedule="round-robin")
    assert asked == ["head"] * 9
    assert "SmolVLM" not in caplog.text


def test_the_shipped_head_is_pinned():
    """Users' verdicts are stored under this. A better head needs a name of its own."""
    with arena.load_judge("trained") as judge:
        assert judge.fingerprint == "17ace7492353ae99f5bfac057b2e67aa"
    assert len(load_head(SHIPPED).prompts) == 319


@pytest.mark.real
def test_the_shipped_head_agrees_with_people_on_a_set_that_it_never_saw(data):
    audit = arena.audit(data / "avt-t2i")
    assert audit.judges[0].judge == "trained"
    assert audit.judges[0].overall.accuracy.pair_accuracy.low > 0.55


@pytest.mark.real
def test_the_features_are_still_those_that_the_head_was_fitted_on(data):
    output = Output((media_from_file(data / "agiqa-t2i/outputs/DALLE2_normal/p000.jpg"),))
    with arena.load_judge("trained") as judge:
        verdict = wait_for(judge.score(Prompt(("statue of a man",)), output))
    assert verdict.log_odds == pytest.approx(-0.3045, abs=0.02)
