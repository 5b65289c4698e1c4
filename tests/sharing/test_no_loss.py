"""No command destroys a file that arena did not write, or that has changed since."""

import pytest

import arena
from arena.core.writing import replacing
from arena.suites.grasp.mine import mine
from tests.grasp.planted import tracks


@pytest.mark.parametrize(
    "words",
    [
        "export --out battles.csv",
        "export --out bundle.zip",
        "report --out table.md",
        "compare arena.duckdb arena.duckdb --plot plot.svg",
    ],
)
def test_own_output_is_replaced_until_somebody_changes_it(run, command, tmp_path, words):
    run()
    out = tmp_path / words.split()[-1]
    assert command(*words.split()).returncode == 0
    run(schedule="round-robin")
    assert command(*words.split()).returncode == 0
    out.write_bytes(changed := out.read_bytes() + b"a")
    refused = command(*words.split())
    assert refused.returncode == 2 and "move or delete it" in " ".join(refused.stderr.split())
    assert out.read_bytes() == changed and not list(tmp_path.glob(".*"))


def test_an_export_leaves_the_prompts_alone(run, folder, db, tmp_path):
    run()
    before = (folder / "prompts.jsonl").read_text()
    (tmp_path / "link.jsonl").symlink_to(folder / "prompts.jsonl")
    for out in (folder / "prompts.jsonl", tmp_path / "link.jsonl"):
        with pytest.raises(arena.InputError, match="would be lost"):
            arena.export(db, out)
    assert (folder / "prompts.jsonl").read_text() == before


@pytest.mark.parametrize(
    "words",
    [
        "best set --out mine.csv",
        "best set --pairs mine.csv",
        "audit set --human human.csv --out mine.json",
        "audit set --human human.csv --hard mine.json",
        "train set --human human.csv --out mine.json",
    ],
)
def test_the_refusal_comes_before_the_judge_is_opened(folder, command, tree, words):
    root = tree({"mine.csv": "work", "mine.json": "work", "human.csv": "id,model,score\n"})
    refused = command(*words.split(), "--judge", "python:absent.py:score")
    assert refused.returncode == 2 and "would be lost" in refused.stderr
    assert (root / words.split()[-1]).read_text() == "work"


def test_a_file_that_is_saved_meanwhile_is_kept_and_an_empty_one_is_not(tmp_path):
    path = tmp_path / "notes.md"
    with pytest.raises(arena.InputError, match="would be lost"), replacing(path) as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"
    path.write_text("")
    with replacing(path) as draft:
        draft.write_text("ours")
    assert path.read_text() == "ours"


def test_mining_again_keeps_a_corrected_question(tmp_path):
    tracks(10).to_csv(source := tmp_path / "tracks.csv", index=False)
    mine(source, out := tmp_path / "out")
    question = min(out.glob("json/*.json"))
    question.write_text("corrected")
    with pytest.raises(arena.InputError, match="would be lost"):
        mine(source, out)
    assert question.read_text() == "corrected"
