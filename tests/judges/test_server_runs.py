"""Whole runs against a server that misbehaves."""

import base64
import io
import json
import math
import re
import threading
import time

import duckdb
import pytest
from aiohttp import web
from PIL import Image

import arena
from arena.judges.backends.server import retry
from arena.storage.status import load_status
from tests.fake_server import FakeServer, completion, error
from tests.fakes import ratings, write_outputs
from tests.judges.serving import hang

CALLS = 4 * 3 * 2


@pytest.fixture
def folder(tmp_path):
    return write_outputs(tmp_path / "set", prompts=4)


@pytest.fixture
def run(folder, tmp_path):
    def start(judge, db="arena.duckdb", **options):
        return arena.run(folder, judge=judge, db=tmp_path / db, schedule="round-robin", **options)

    return start


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    home = tmp_path_factory.mktemp("clean")
    with FakeServer() as server:
        folder = write_outputs(home / "set", prompts=4)
        board = arena.run(folder, judge=server.url, db=home / "db", schedule="round-robin")
    assert list(ratings(board)) == ["good", "fair", "poor"]
    return pytest.approx(ratings(board))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(retry, "PATIENCE", 0.3)


def failures(tmp_path):
    return load_status(tmp_path / "arena.duckdb").judges[0].failures


def test_a_run_from_the_command_line_and_a_free_repeat(cli, run, folder, clean):
    with FakeServer() as server:
        done = cli("run", folder, "--judge", server.url, "--schedule", "round-robin", "--json")
        first, again = json.loads(done.stdout), run(server.url)
    assert {row["model"]: row["rating"] for row in first["models"]} == clean == ratings(again)
    assert (done.returncode, first["calls"], again.calls, server.count) == (0, CALLS, 0, CALLS)


@pytest.mark.parametrize("status", [429, 500])
def test_eight_bad_seconds_are_waited_out(run, clean, status):
    times = []

    def script(call):
        times.append(call.time)
        if call.time - times[0] < 8:
            return error(429, "Slow down.", Retry_After=2) if status == 429 else error(500, "Oops.")
        return None

    with FakeServer(script=script) as server:
        board = run(server.url)
    assert (board.failed, board.calls, ratings(board)) == (0, CALLS, clean)
    if status == 429:
        assert times[1] - times[0] >= 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("key", "Incorrect API key provided"),
        ("path", "404"),
        ("model", "The model `other` does not exist.*It serves fake-vlm"),
        ("off", "cannot be reached"),
    ],
)
def test_a_wrong_server_stops_the_run_with_its_own_words(run, fault, message):
    with FakeServer(key="right" if fault == "key" else None) as server:
        if fault == "off":
            server.stop()
        with pytest.raises(arena.JudgeError, match=message):
            run(server.url + "/wrong" * (fault == "path"), model={"model": "other"}.get(fault))
    assert server.count == 0


@pytest.mark.parametrize("status", [401, 404])
def test_a_refusal_at_the_first_call_is_not_retried(run, status):
    with FakeServer(script=lambda call: error(status, "Go away.")) as server:
        with pytest.raises(arena.JudgeError, match="Go away"):
            run(server.url)
        assert server.count <= CALLS


def test_the_next_run_judges_exactly_what_an_outage_left(run, clean, impatient):
    with FakeServer(
        script=lambda call: error(503, "Down.") if call.number >= 9 else None
    ) as server:
        with pytest.raises(arena.JudgeError, match="Down"):
            run(server.url)
        server.script, server.count = None, 0
        board = run(server.url)
    assert (board.calls, server.count, ratings(board)) == (CALLS - 9, CALLS - 9, clean)


def test_stored_verdicts_serve_while_a_named_server_is_off(run, clean):
    with FakeServer() as server:
        run(server.url)
    board = run(server.url, model="fake-vlm")
    assert (board.calls, ratings(board)) == (0, clean)


BAD_REPLIES = {
    "refusal": lambda: completion("I'm sorry, I can't help with that."),
    "empty": lambda: completion(""),
    "html": lambda: web.Response(text="<html>A problem occurred</html>", content_type="text/html"),
    "html as the reply": lambda: completion("<html><b>A</b></html>"),
    "endless json": lambda: completion('{"winner":' + " " * 2000, finish="length"),
    "n/a": lambda: completion("N/A"),
    "neither label": lambda: completion("I", {"I": -0.1, "Sorry": -3.0}, "length"),
    "not a number": lambda: completion("A", {"A": math.nan, "B": -1.0}),
    "no choices": lambda: web.json_response({"choices": []}),
}


def test_a_bad_reply_is_a_counted_failure_and_is_retried(run, folder, tmp_path):
    bad = list(BAD_REPLIES.values())
    write_outputs(folder, prompts=len(bad) + 1)

    def script(call):
        scene = int(re.search(r"scene (\d+)", call.text)[1])
        return bad[scene - 1]() if scene else None

    with FakeServer(script=script) as server:
        board = run(server.url)
        assert (board.battles, board.failed) == (3, 3 * len(bad))
        assert load_status(tmp_path / "arena.duckdb").judges[0].failed_calls == 6 * len(bad)
        server.script = None
        board = run(server.url)
    assert (board.calls, board.failed) == (6 * len(bad), 0)


def test_a_good_order_is_kept_when_the_other_fails(run, clean):
    with FakeServer(script=lambda call: completion("No.") if call.number == 5 else None) as server:
        board = run(server.url)
        assert (board.battles, board.failed) == (11, 1)
        board = run(server.url)
    assert (board.calls, ratings(board)) == (1, clean)


def test_image_b_is_b(run):
    def script(call):
        said = json.loads(server.answer(call).body)["choices"][0]["message"]["content"]
        return completion(f"Image {said}")

    with FakeServer(script=script) as server:
        assert list(ratings(run(server.url))) == ["good", "fair", "poor"]


def test_a_draw_is_no_win_for_a(run):
    with FakeServer(script=lambda call: completion(("equal", "Draw")[call.number % 2])) as server:
        board = run(server.url)
    assert board.health.first_rate == 0.5
    assert list(ratings(board).values()) == pytest.approx([1000] * 3)


def test_one_label_alone_gives_a_bounded_margin(run):
    def script(call):
        said = json.loads(server.answer(call).body)["choices"][0]["message"]["content"]
        return completion(said, {said: 0.0})

    with FakeServer(script=script) as server:
        found = ratings(run(server.url))
    assert list(found) == ["good", "fair", "poor"]
    assert all(map(math.isfinite, found.values()))


def test_a_limit_of_one_image_names_the_flag_and_the_number(run):
    with FakeServer(max_images=1) as server, pytest.raises(arena.JudgeError) as raised:
        run(server.url)
    assert """--limit-mm-per-prompt '{"image": 2}'""" in str(raised.value)


def test_special_tokens_in_a_prompt_stay_text(run, folder, clean):
    rows = [{"id": f"p{n}", "prompt": f"<image> {n} <|im_end|> {{second}}"} for n in range(4)]
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with FakeServer() as server:
        assert ratings(run(server.url)) == clean
    for call in server.calls:
        assert "<image>" not in call.text and "<|im_end|>" not in call.text
        assert "<|im_end|> {second}" in call.text.replace("\u200b", "")
        kinds = [part["type"] for part in call.body["messages"][0]["content"]]
        assert kinds == ["text", "image_url", "text", "image_url", "text"]


def test_the_server_gets_images_upright_flat_and_capped(run, folder):
    turned, exif = Image.new("RGB", (24, 16)), Image.Exif()
    exif[0x0112] = 6
    for model in ("good", "fair", "poor"):
        (folder / f"outputs/{model}/p0.png").unlink()
    turned.save(folder / "outputs/good/p0.jpg", exif=exif)
    Image.new("RGBA", (8, 8), (255, 0, 0, 0)).save(folder / "outputs/fair/p0.png")
    Image.new("L", (2048, 64)).save(folder / "outputs/poor/p0.png")
    with FakeServer() as server:
        run(server.url)
    sent = {image for call in server.calls if "scene 0" in call.text for image in call.images}
    seen = {image.size: image for image in (Image.open(io.BytesIO(data)) for data in sent)}
    assert set(seen) == {(16, 24), (8, 8), (1024, 32)}
    assert seen[8, 8].getpixel((4, 4)) == (255, 255, 255)


def test_another_model_or_rubric_is_judged_again_and_another_address_is_not(run, tmp_path):
    rubric = tmp_path / "mine.toml"
    with FakeServer() as one, FakeServer() as same, FakeServer("other") as other:
        assert [run(server.url).calls for server in (one, same, other)] == [CALLS, 0, CALLS]
        for question in ("Better?", "Best?"):
            rubric.write_text(f'[pairwise]\ntemplate = "{{prompt}}{{first}}{{second}}{question}"')
            assert run(one.url, rubric=rubric).calls == CALLS
        same.cards = [{"id": "fake-vlm", "root": "/checkpoints/step-2000", "owned_by": "vllm"}]
        assert run(same.url).calls == CALLS


def test_a_restart_costs_nothing_but_time(run, clean):
    def restart():
        server.stop()
        time.sleep(0.5)
        server.start()

    restarting = threading.Thread(target=restart)

    def script(call):
        if call.number == 10:
            restarting.start()
            return hang(call)
        return None

    with FakeServer(script=script) as server, arena.load_judge(server.url, concurrency=2) as judge:
        board = run(judge)
        restarting.join()
    assert (board.failed, board.calls, ratings(board)) == (0, CALLS, clean)


def test_a_server_that_hangs_ends_the_run_and_keeps_its_verdicts(run, clean, impatient):
    with FakeServer(script=lambda call: hang(call) if call.number >= 6 else None) as server:
        with (
            arena.load_judge(server.url, timeout=1.5) as judge,
            pytest.raises(arena.JudgeError, match=r"no reply in 1\.5 s"),
        ):
            run(judge)
        server.script = None
        board = run(server.url)
    assert (board.calls, ratings(board)) == (CALLS - 6, clean)


def test_no_key_is_shown_or_stored(cli, folder, tmp_path):
    key, query = "sk-very/secret", "also-secret"

    def script(call):
        echo = f"{call.headers['Authorization']} {query}"
        replies = error(500, echo), error(400, f"Invalid image. {echo}"), completion(echo)
        return (*replies, web.Response(text=echo), None)[min(call.number, 4)]

    with FakeServer(key=key, script=script) as server:
        url = f"{server.url}?token={query}"
        said = [
            cli("run", folder, "--judge", url, "--key-env", "K", "--json", env={"K": key}),
            cli("run", folder, "--judge", url, "--key-env", "K", env={"K": "wrong-secret"}),
        ]
    assert [done.returncode for done in said] == [3, 3]
    assert json.loads(said[0].stdout)["failed"] > 0
    assert (said[1].stdout, "Bearer ***" in said[1].stderr) == ("", True)
    assert any("***" in failure.reply for failure in failures(tmp_path))
    stored = duckdb_text(tmp_path / "arena.duckdb")
    assert "secret" not in stored + "".join(done.stdout + done.stderr for done in said)


def test_a_secret_in_the_extra_body_is_sent_but_neither_shown_nor_stored(command, folder, tmp_path):
    body = {"api_key": "sk-first-secret", "gateway": {"pass": ["second-secret"]}, "seed": 4242}

    def script(call):
        return (
            error(400, f"Invalid image. {call.body['gateway']} sk-first-secret")
            if call.number == 1
            else None
        )

    with FakeServer(script=script) as server:
        said = [command("run", folder, "--judge", server.url, "--extra-body", json.dumps(body))]
    assert body.items() <= server.calls[0].body.items()
    said += [command(name, "--json") for name in ("leaderboard", "status")]
    command("report", "--out", "report.html")
    shown = "".join(done.stdout + done.stderr for done in said)
    assert "4242" in shown
    everything = (
        shown + (tmp_path / "report.html").read_text() + duckdb_text(tmp_path / "arena.duckdb")
    )
    assert "-secret" not in everything


def test_a_password_in_the_url_signs_in_and_is_not_stored(run, tmp_path):
    with FakeServer() as server:
        run(server.url.replace("//", "//me:top%40secret@"))
    signature = base64.b64encode(b"me:top@secret").decode()
    assert server.calls[0].headers["Authorization"] == f"Basic {signature}"
    assert "secret" not in duckdb_text(tmp_path / "arena.duckdb")


def duckdb_text(path):
    """Every value of every table: the file itself is compressed."""
    with duckdb.connect(path, read_only=True) as connection:
        tables = [name for (name,) in connection.execute("SHOW TABLES").fetchall()]
        found = [connection.execute(f"SELECT t::TEXT FROM {name} t").fetchall() for name in tables]
    assert "fake-vlm" in str(found)
    return str(found)
