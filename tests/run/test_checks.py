"""Broken outputs, through `arena run --json` and the gate."""

import json
import shutil

import pytest
from cachetools import LRUCache
from PIL import Image

from arena.core import images, video
from arena.core.media import Media
from tests.core.pictures import blinking, pan, scene
from tests.core.test_video import write
from tests.fake_server import FakeServer

PROMPTS = range(6)
BLACK = Image.new("RGB", (128, 128))


@pytest.fixture
def server():
    with FakeServer() as server:
        yield server


@pytest.fixture
def put(tmp_path):
    """Write a picture or a list of frames for each prompt. Prompts get any `sources` there are."""

    def put(pattern, make):
        for number in PROMPTS:
            path, made = tmp_path / "set" / pattern.format(number), make(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path, made) if isinstance(made, list) else made.save(path)
        rows = [{"id": str(number), "prompt": f"Scene {number}"} for number in PROMPTS]
        if (tmp_path / "set/sources").exists():
            rows = [{**row, "input_images": [f"sources/{row['id']}.png"]} for row in rows]
        (tmp_path / "set/prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))

    return put


@pytest.fixture
def run(command, server):
    def run(*arguments):
        flags = "--judge", server.url, "--schedule", "round-robin", "--json"
        done = command("run", *(arguments or ["set"]), *flags)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def gate(command):
    flags = "--baseline", "base", "--candidate", "new", "--tolerance", 5000
    return lambda: command("leaderboard", *flags).returncode


def found(board):
    return {(each["model"], each["kind"]): each["count"] for each in board["findings"]}


def test_sound_outputs_have_no_finding_and_pass(put, run, gate):
    put("outputs/base/{}.png", lambda n: scene(0, n))
    put("outputs/new/{}.jpg", lambda n: scene(1, n))
    assert (found(run()), gate()) == ({}, 0)


@pytest.mark.parametrize(("blank", "code"), [(1, 0), (4, 3)])
def test_many_blank_pictures_stop_the_gate_and_a_stray_one_does_not(put, run, gate, blank, code):
    put("outputs/base/{}.png", lambda n: scene(0, n))
    put("outputs/new/{}.webp", lambda n: BLACK if n < blank else scene(1, n))
    board = run()
    assert (found(board), gate()) == ({("new", "blank"): blank}, code)
    assert board["findings"][0]["outputs"] == [[str(n), ""] for n in range(blank)]


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_a_checkpoint_that_equals_its_base_is_identical(put, run, gate, suffix):
    put("outputs/base/{}.png", scene)
    put(f"outputs/new/{{}}.{suffix}", scene)
    board = run()
    assert (found(board), gate()) == ({("base", "identical"): 6, ("new", "identical"): 6}, 3)
    others = {each["model"]: each["details"]["model"] for each in board["findings"]}
    assert others == {"new": "base", "base": "new"}
    assert "times as many" not in json.dumps(board)


@pytest.mark.parametrize(("suffix", "side"), [("png", 128), ("jpg", 128), ("webp", 200)])
def test_an_editor_that_returns_its_source_is_unchanged(put, run, gate, suffix, side):
    def edited(number):
        image = scene(number)
        image.paste("black", (60, 60, 68, 68))
        return image

    put("sources/{}.png", scene)
    put("outputs/base/{}.jpg", edited)
    put(f"outputs/new/{{}}.{suffix}", lambda n: scene(n).resize((side, side)))
    assert (found(run()), gate()) == ({("new", "unchanged"): 6}, 3)


def test_seeds_that_give_one_picture_are_repeated(put, run, gate):
    for seed, suffix in enumerate(["png", "png", "jpg", "webp"]):
        put(f"outputs/base/{{}}/{seed}.png", lambda n, seed=seed: scene(0, n, seed + 1))
        put(f"outputs/new/{{}}/{seed}.{suffix}", lambda n: scene(1, n))
    board = run("set", "--layout", "{model}/{id}/{sample}.*")
    assert (found(board), gate()) == ({("new", "repeated"): 24}, 3)


def test_a_text_model_that_equals_its_base_is_identical(put, run, gate, tmp_path):
    put("unused/{}.png", scene)
    for model in ("base", "new"):
        (folder := tmp_path / "set/outputs" / model).mkdir(parents=True)
        for number in PROMPTS:
            (folder / f"{number}.txt").write_text(f"Answer {number}")
    assert (found(run()), gate()) == ({("base", "identical"): 6, ("new", "identical"): 6}, 3)


@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_a_clip_that_never_moves_is_frozen(put, run, gate, suffix):
    put(f"outputs/base/{{}}.{suffix}", pan)
    put(f"outputs/new/{{}}.{suffix}", lambda n: pan(n)[:1] * 16)
    assert (found(run()), gate()) == ({("new", "frozen"): 6}, 3)


def test_flicker_is_shown_to_the_judge_and_only_misled_verdicts_are_asked_again(
    put, run, gate, server, monkeypatch
):
    put("outputs/base/{}.png", pan)
    put("outputs/new/{}.png", lambda n: blinking(pan(n)))
    put("outputs/other/{}.png", lambda n: pan(n, 1))
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(video, "flicker", lambda media: b"")
        assert run()["calls"] == 3 * 2 * 6
    misled = [call for call in server.calls if call.images[:8] == call.images[8:] != []]
    assert len(misled) == 2 * 6

    server.calls.clear()
    board = run()
    assert (found(board), gate(), board["calls"]) == ({("new", "flicker"): 6}, 3, 2 * 2 * 6)
    assert all(call.images[:8] != call.images[8:] for call in server.calls if call.images)


@pytest.mark.parametrize(("suffix", "make"), [("png", scene), ("jpg", scene), ("gif", pan)])
def test_no_stored_file_is_read_again_even_if_it_is_gone(
    put, run, tmp_path, monkeypatch, suffix, make
):
    put(f"outputs/base/{{}}.{suffix}", make)
    put(f"outputs/other/{{}}.{suffix}", lambda n: make(n, 1))
    run()
    read, original = [], Media.read
    monkeypatch.setattr(Media, "read", lambda media: read.append(media.path) or original(media))
    monkeypatch.setattr(video, "_flicker", LRUCache(100))  # As in a new process.
    assert (run()["calls"], read) == (0, [])

    shutil.rmtree(tmp_path / "set/outputs/base")
    put("later/new/{}.webp", make)
    board = run("set/later/new", "--add")
    assert found(board) == {("base", "identical"): 6, ("new", "identical"): 6}
    assert not any("base" in path for path in read)


def test_the_checks_decode_no_picture_that_the_run_decodes(put, run, monkeypatch):
    images.picture.cache_clear()
    put("outputs/base/{}.png", lambda n: BLACK)
    put("outputs/new/{}.jpg", scene)
    monkeypatch.setattr("arena.jobs.checks.signature_of", pytest.fail)
    assert found(run()) == {("base", "blank"): 6}


def test_models_that_are_added_one_by_one_have_the_findings_of_one_run(put, run, tmp_path):
    put("outputs/base/{}.png", scene)
    put("outputs/other/{}.png", lambda n: scene(n, 1))
    assert found(run()) == {}
    put("later/copy/{}.jpg", lambda n: scene(n) if n < 2 else scene(n, 2))
    put("later/stuck/{}.webp", lambda n: scene(0, 3) if n < 3 else BLACK if n < 4 else scene(n, 4))
    run("set/later/copy", "--add")
    added = run("set/later/stuck", "--add")
    for model in ("copy", "stuck"):
        (tmp_path / "set/later" / model).rename(tmp_path / "set/outputs" / model)
    assert added["findings"] == run("set", "--db", "anew.duckdb")["findings"]
    assert found(added) == {
        ("base", "identical"): 2,
        ("copy", "identical"): 2,
        ("stuck", "blank"): 1,
        ("stuck", "repeated"): 3,
    }
