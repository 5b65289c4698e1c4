import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.best.tiny import save_pipeline, save_policy
from tests.fake_server import FakeServer

EXAMPLES = Path(__file__).parents[2] / "examples"
VLM = "local:HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs a script in this process, which saves importing torch again. Gives its variables."""
    monkeypatch.chdir(tmp_path)

    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    return run


@pytest.mark.real
def test_the_diffusers_loop(example, tmp_path):
    shared = save_pipeline(tmp_path / "pipe"), "a cat", "--steps", 2
    made = example("diffusers_loop", *shared, "--samples", 2, "--judge", VLM)
    assert made["result"].calls == 2
    assert Image.open("best.png").tobytes() == made["result"].best.tobytes()
    with FakeServer() as server:
        streamed = example("diffusers_loop", *shared, "--patience", 2, "--judge", server.url)
        assert streamed["result"].calls == len(server.calls) >= 4
        for kind in ("np", "pt"):
            whole = made["pipe"](
                "a", num_images_per_prompt=3, num_inference_steps=1, output_type=kind
            )
            assert made["arena"].best_of("a", whole, judge=server.url).calls == 4


@pytest.mark.real
def test_the_grpo_reward_with_a_real_judge(example, tmp_path):
    made = example("grpo_reward", save_policy(tmp_path / "policy"), "--steps", 1, "--judge", VLM)
    step = made["trainer"].state.log_history[0]
    assert step["pairwise/calls"] > 0 == step["pairwise/failed"]
    assert step["rewards/pairwise/std"] > 0 and step["grad_norm"] > 0
