"""Rubric files, and the messages that they make."""

import re
from typing import get_args

import pytest
from hypothesis import given, strategies as st

from arena.core.content import Output, Prompt, Task
from arena.core.errors import InputError
from arena.core.media import Media
from arena.judges.spec import PROTOCOLS
from arena.judges.vlm.judge import harmless
from arena.judges.vlm.rubric import load_rubric, rubric_names, task_of

SOURCE, ONE, TWO, THREE = (Media("image", name, 1, 1) for name in "s123")
CLIP = Media("video", "clip", 1, 1)
MINE = '# Für Plakate\n[pairwise]\ntemplate = """\n{prompt}\n{first}{second}Schöner?\n"""\n'


def test_every_task_has_a_rubric_with_every_protocol():
    assert all(tuple(load_rubric(task).forms) == PROTOCOLS for task in get_args(Task))


@pytest.mark.parametrize("name", rubric_names())
def test_a_built_in_rubric_shows_everything_once(name):
    outputs = {"first": Output((ONE,)), "second": Output((TWO,)), "output": Output((THREE,))}
    for protocol in PROTOCOLS:
        message = load_rubric(name).form(protocol).fill(Prompt(("Paint it red", SOURCE)), outputs)
        media = [part for part in message if isinstance(part, Media) and part != SOURCE]
        assert media == ([THREE] if protocol == "pointwise" else [ONE, TWO])
        assert "".join(part for part in message if isinstance(part, str)).count("Paint it") == 1


@pytest.mark.parametrize("task", get_args(Task))
def test_what_a_prompts_calls_share_comes_first(task):
    form, prompt = load_rubric(task).form("pairwise"), Prompt(("Paint it red", SOURCE))
    message = form.fill(prompt, {"first": Output((ONE,)), "second": Output((TWO,))})
    shared = message[: message.index(ONE)]
    assert SOURCE in shared and "Paint it red" in str(shared)
    assert sum(len(part) for part in message[len(shared) :] if isinstance(part, str)) < 150


def test_interleaved_parts_keep_their_order():
    outputs = {"first": Output(("Boil.", ONE, "Serve.", TWO)), "second": Output((THREE, "Eat."))}
    message = load_rubric("interleaved").form("pairwise").fill(Prompt(("Cook",)), outputs)
    flat = "".join(part if isinstance(part, str) else f"<{part.digest}>" for part in message)
    assert re.search(r"A:\nBoil\.<1>\s?Serve\.<2>\n.*B:\n<3>\s?Eat\.\n", flat, re.DOTALL)


@pytest.mark.parametrize(
    ("inputs", "parts", "task"),
    [
        ((), (ONE,), "image"),
        ((SOURCE,), (ONE,), "edit"),
        ((SOURCE,), ("A cat.",), "text"),
        ((), ("Step one.", ONE), "interleaved"),
        ((SOURCE,), (CLIP,), "video"),
    ],
)
def test_the_rubric_is_picked_from_the_content(inputs, parts, task):
    assert task_of([Prompt(("Do it", *inputs))], [Output(parts)]) == task


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_rubric(tmp_path, encoding):
    (tmp_path / "plain.toml").write_bytes(MINE.encode())
    (tmp_path / "saved.toml").write_bytes(MINE.replace("\n", "\r\n").encode(encoding))
    assert load_rubric(tmp_path / "saved.toml").forms == load_rubric(tmp_path / "plain.toml").forms


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "asks nothing"),
        ("Which is better?", "not valid TOML"),
        ("[pairwize]", "'pairwize' is not a key"),
        ('[pairwise]\ntemplate = "{first}"', "must show {second}"),
        ('[pairwise]\ntemplate = "{first}{second}{output}"', "nothing fills {output}"),
        ('[pairwise]\ntemplate = "{first}{second}{criteria}"', "`criteria` key"),
        (MINE + 'labels = ["A", "a"]', "two different words"),
        (MINE + 'labels = "AB"', "must be a list"),
        ("max_side = 0\n" + MINE, "above 0"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"bad.toml.*{re.escape(message)}"):
        load_rubric(tmp_path / "bad.toml")


TOKENS = ["<image>", "<|im_end|>", "</s>", "[INST]", "<start_of_image>", "<\uff5cUser\uff5c>"]


@given(st.lists(st.sampled_from([*TOKENS, "<", ">", "|", "[", "]"]) | st.text(max_size=3)))
def test_no_special_token_survives_and_the_text_does(pieces):
    text = "".join(pieces)
    safe = harmless(text)
    assert not any(token in safe for token in TOKENS)
    assert safe.replace("\u200b", "") == text.replace("\u200b", "")


def test_ordinary_text_is_untouched():
    text = "if a < b and c > d: x[i] = [1, 2] <3"
    assert harmless(text) == text
