"""The whole of a prompt counts, however little of it the encoder reads at once."""

from contextlib import closing

import pytest
from hypothesis import given, strategies as st

import arena
from arena.core.content import Output, Prompt
from arena.core.media_files import media_from_file
from arena.core.tasks import wait_for
from arena.judges.scorers.features import open_features
from arena.judges.scorers.long_text import pieces
from arena.judges.spec import JudgeSpec
from tests.train.pictures import write_set


@given(st.text("ab ,.\n猫。", max_size=600))
def test_the_pieces_are_short_and_hold_the_whole_text(text):
    found = pieces(text)
    assert all(len(piece.encode()) <= 120 for piece in found)
    assert "".join("".join(found).split()) == "".join(text.split())


def test_a_text_is_split_between_sentences_before_words():
    first, second = "A long way " * 4 + "off.", "A red fox, " * 8 + "asleep."
    assert pieces(f"{first} {second}") == [first, second]


@pytest.mark.parametrize(("name", "reads_the_end"), [("image-1", False), ("image-2", True)])
def test_only_the_first_set_of_features_cuts_a_prompt(tmp_path, tiny, name, reads_the_end):
    output = Output((media_from_file(write_set(tmp_path, 1) / "outputs/x/p0.png"),))
    prompts = [Prompt(("in a fine style, " * 30 + end,)) for end in ("picture", "number 7")]
    reader = open_features(name, tiny("siglip"), JudgeSpec(), "image")
    with closing(reader.encoder):
        one, other = (wait_for(reader.of("A head", prompt, output))[0] for prompt in prompts)
    assert (one != other) == reads_the_end
    assert bool(reader.findings(prompts)) != reads_the_end


def test_a_dry_run_gives_the_time_of_a_judge_in_process(tmp_path, tiny, encoded, command):
    folder = write_set(tmp_path / "set", 4)
    for judge in (f"clip:{tiny('siglip')}", f"local:{tiny('smolvlm')}"):
        assert 0 < arena.dry_run(folder, judge=judge).seconds < 60
    shown = command("run", folder, "--judge", judge, "--dry-run").stdout
    assert "CPU that takes about 0:00:" in shown
    assert encoded == {"images": [], "texts": []}
    assert arena.dry_run(folder, judge=f"scores:{folder}/human.csv#+red").seconds is None
