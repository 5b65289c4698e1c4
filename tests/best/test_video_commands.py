import json
import shutil

import pytest
from PIL import Image

from tests.core.test_video import write
from tests.fake_server import FakeServer


def fade(start):
    return [Image.new("RGB", (48, 32), (start + n,) * 3) for n in range(12)]


def test_mp4_webm_and_gif_as_outputs_and_as_an_input(command, tmp_path):
    clips = {"dark/1.mp4": 20, "mid/1.gif": 110, "light/1.webm": 200}
    for name, level in clips.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        write(tmp_path / "in" / name, fade(level))
    write(tmp_path / "source.mp4", fade(60))
    row = {"id": 1, "prompt": "Brighten it", "input_video": "../source.mp4"}
    (tmp_path / "in/prompts.jsonl").write_text(json.dumps(row))
    with FakeServer() as server:
        # The fake server looks at the last two pictures, so each video gives it one.
        shared = "--judge", server.url, "--json", "--frames"
        board = json.loads(command("run", "in", "--schedule", "round-robin", *shared, 1).stdout)
        assert [row["model"] for row in board["models"]] == ["light", "mid", "dark"]
        best = "best", *(f"in/{name}" for name in clips), "--prompt", "x", "--input", "source.mp4"
        assert json.loads(command(*best, *shared, 1).stdout)["best"] == "in/light/1.webm"
        assert all("Video A" in call.text and len(call.images) == 3 for call in server.calls)
        command(*best, *shared, 5)
        assert len(set(server.calls[-1].images)) == 15
        refused = command(*best, *shared, 5000)
    assert refused.returncode == 2 and "from 1 to 1,024" in refused.stderr


@pytest.mark.real
def test_a_real_vlm_ranks_published_videos(command, data, tmp_path):
    models = ("cogvideo", "zeroscope")
    for model in models:
        (tmp_path / "in" / model).mkdir(parents=True)
        shutil.copy(data / f"fetv-video/outputs/{model}/v002.gif", tmp_path / "in" / model)
    shared = "--prompts", data / "fetv-video/prompts.jsonl", "--frames", 2, "--json"
    shared += "--judge", "local:HuggingFaceTB/SmolVLM-256M-Instruct", "--db", "v.duckdb"
    board = json.loads(command("run", "in", *shared).stdout)
    assert (board["battles"], board["failed"], board["calls"]) == (1, 0, 2)
    assert board["models"][0]["rating"] > board["models"][1]["rating"]
    [pick] = json.loads(command("best", "in", *shared).stdout)["picks"]
    assert pick["calls"] == 0 and board["models"][0]["model"] in pick["best"]
