"""`clip:` on tiny dual encoders with random weights."""

import asyncio

import pytest
from PIL import Image

import arena
from arena.core.content import Output, Prompt
from arena.core.errors import InputError, JudgeError, MediaError, VerdictError
from arena.core.media_files import media_from_file
from tests.tiny_models import ENCODER_TOKENS, noise
from tests.train.pictures import write_set


def picture(folder, seed):
    noise(seed).save(folder / f"{seed}.png")
    return Output((media_from_file(folder / f"{seed}.png"),))


def scores(judge, asked):
    async def all_at_once():
        work = (judge.score(Prompt((text,)), output) for text, output in asked)
        return await asyncio.gather(*work, return_exceptions=True)

    return asyncio.run(all_at_once())


@pytest.mark.parametrize("architecture", ["clip", "siglip"])
def test_scores_are_the_models_own_logits(tiny, tmp_path, architecture, encoded):
    import transformers

    texts, outputs = ["A Cat", "a much longer text"], [picture(tmp_path, n) for n in range(6)]
    with arena.load_judge(f"clip:{tiny(architecture)}") as judge:
        ours = scores(judge, [(text, output) for text in texts for output in outputs])

    model = transformers.AutoModel.from_pretrained(tiny(architecture))
    processor = transformers.AutoProcessor.from_pretrained(tiny(architecture))
    expected = []
    for text in texts:
        siglip = {"text": text.lower(), "padding": "max_length", "max_length": ENCODER_TOKENS}
        options = siglip if architecture == "siglip" else {"text": text}
        images = [Image.open(output.media[0].path) for output in outputs]
        logits = model(**processor(images=images, return_tensors="pt", **options)).logits_per_text
        expected += (logits[0] - getattr(model, "logit_bias", 0)).tolist()
    assert max(expected) - min(expected) > 0.02
    assert [verdict.log_odds for verdict in ours] == pytest.approx(expected, abs=1e-4)
    assert [sum(map(len, encoded[kind])) for kind in ("images", "texts")] == [6, 2]
    assert len(encoded["images"]) < 6, "they wait while the model loads, and then go together"


def test_a_cut_prompt_is_noted_also_when_no_call_is_made(tiny, tmp_path):
    outputs = write_set(tmp_path / "set", 3, text="{}" + "w" * ENCODER_TOKENS)
    for calls in (9, 0):
        board = arena.run(outputs, judge=f"clip:{tiny('clip')}")
        assert board.calls == calls
        assert any("3 of 3 prompts are longer" in each.message for each in board.findings)
    fitting = write_set(tmp_path / "fits", 3, text="{}" + "w" * (ENCODER_TOKENS - 1))
    assert "longer" not in str(arena.run(fitting, judge=f"clip:{tiny('clip')}").findings)


def test_a_changed_file_fails_alone_in_its_batch(tiny, tmp_path):
    outputs = [picture(tmp_path, n) for n in range(3)]
    noise(9).save(outputs[1].media[0].path)
    with arena.load_judge(f"clip:{tiny('clip')}") as judge:
        said = scores(judge, [("?", output) for output in outputs])
    assert [type(each) for each in said] == [arena.Verdict, MediaError, arena.Verdict]


@pytest.mark.parametrize("task", ["text", "video", "edit", "interleaved"])
@pytest.mark.parametrize("name", ["clip:any/model", "trained", "python:tests.train.pictures:red"])
def test_other_content_is_refused_before_a_model_loads(name, task):
    with arena.load_judge(name) as judge, pytest.raises(InputError, match=r"Use a VLM|cannot see"):
        judge.for_task(task)


def test_a_part_of_the_content_is_never_scored_as_the_whole(tmp_path):
    image = picture(tmp_path, 0).parts
    with arena.load_judge("clip:any/model") as judge:
        for prompt, output in [(("?",), image * 2), (("?",), (*image, "Hi")), (image, image)]:
            with pytest.raises(VerdictError, match="Use a VLM"):
                asyncio.run(judge.score(Prompt(prompt), Output(output)))


def test_a_model_of_another_kind_is_named(tiny, tmp_path):
    with pytest.raises(JudgeError, match="not an image-text dual encoder"):
        arena.run(write_set(tmp_path / "set", 2), judge=f"clip:{tiny('smolvlm')}")


def test_a_panel_of_scorers_pays_once_for_each_output(tiny, tmp_path):
    names = [f"clip:{tiny('clip')}", f"clip:{tiny('siglip')}", "python:tests.train.pictures:red"]
    with arena.load_judge(names, panel=True) as panel:
        board = arena.run(write_set(tmp_path / "set", 4), judge=panel, schedule="round-robin")
    assert (board.battles, board.failed, board.calls) == (12, 0, 3 * 12)
