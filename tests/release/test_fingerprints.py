"""Verdicts are stored under these. If one drifts, every user pays for theirs again."""

import arena
from tests.fake_server import FakeServer
from tests.release.pins import check

SMALL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
RUBRICS = ("anatomy", "edit", "image", "interleaved", "reasoning", "text", "video")
SMALL_RUBRICS = ("small-anatomy", "small-edit", "small-image", "small-text", "small-video")
PROTOCOLS = (None, "pairwise", "reasoned", "pointwise")
OWN_RUBRIC = """
criteria = "Is it red?"
max_side = 512
[pairwise]
template = "{criteria} {prompt} {first} {second}"
labels = ["One", "Two"]
prefill = "It is "
[reasoned]
template = "Think. {inputs} {prompt} {first} {second}"
max_tokens = 50
conclusion = "So: "
[pointwise]
template = "{criteria} {output}"
"""


def fingerprint(judge, **options):
    with arena.load_judge(judge, **options) as loaded:
        return loaded.fingerprint


def test_every_rubric_and_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.toml").write_text(OWN_RUBRIC)
    found = {
        f"{rubric} {protocol}": fingerprint("vllm:a/model", rubric=rubric, protocol=protocol)
        for rubric in (None, *RUBRICS, *SMALL_RUBRICS, "own.toml")
        for protocol in PROTOCOLS
    }
    check("rubrics", found)


def test_every_kind_of_judge(tmp_path):
    (tmp_path / "s.csv").write_text("id,model,clip,loss\n1,a,1,2\n1,b,2,1\n")
    clip, loss = f"scores:{tmp_path}/s.csv#clip", f"scores:{tmp_path}/s.csv#-loss"
    image = {"rubric": "image"}
    with FakeServer() as server, FakeServer() as renamed:
        renamed.cards = [{"id": "judge", "root": "a/model", "owned_by": "vllm"}]
        judges = {
            "server": (server.url, image),
            "server, any task": (server.url, {}),
            "server, renamed weights": (renamed.url, image),
            "server, sizes": (server.url, image | {"max_side": 448, "frames": 4}),
            "server, temperature": (server.url, image | {"temperature": 1}),
            "server, speed options": (server.url, image | {"concurrency": 3, "timeout": 5}),
            "vllm, default model": ("vllm", image),
            "vllm, flags": ("vllm:a/model", image | {"vllm_args": "--dtype half -q fp8 -tp 2"}),
            "local": ("local:a/model", image),
            "local, small": (f"local:{SMALL}", {}),
            "local, small, pairwise": (f"local:{SMALL}", {"protocol": "pairwise"}),
            "local, small, one task": (f"local:{SMALL}", {"rubric": "small-image"}),
            "scores": (clip, {}),
            "scores, lower is better": (loss, {}),
            "grasp": ("grasp", {}),
            "panel of VLMs": ([server.url, renamed.url], image | {"panel": True}),
            "panel of scores": ([clip, loss], {"panel": True}),
            "mixed panel": ([server.url, clip], image | {"panel": True}),
        }
        check("judges", {name: fingerprint(j, **options) for name, (j, options) in judges.items()})


def test_content_hashes():
    image = arena.Media("image", "0123456789abcdef" * 2, 1, 1)
    found = {
        "prompt": arena.Prompt(("A café", image), id="7", columns={"category": "x"}).digest,
        "text": arena.Output(("one", "two"), model="m").digest,
        "image": arena.Output((image,)).digest,
    }
    check("hashes", found)
