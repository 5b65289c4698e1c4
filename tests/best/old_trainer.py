"""One process of a GRPO loop in an image trainer's environment, which has no arena.

A tiny GPT-2 draws 4 x 4 grey pictures, a token for each pixel. As in flow_grpo, every group is
shuffled over the processes, and the reward is called from a pool of threads.
"""

import importlib.util
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torch.distributed as dist
import transformers
from arena_client import Reward

LEVELS, SIDE, GROUP, STEPS = 8, 4, 8, 8
PROMPTS = ["a bright wall", "snow"]


def gathered(values):
    parts = [None] * dist.get_world_size()
    dist.all_gather_object(parts, values)
    return [value for part in parts for value in part]


def draw(model, asked):
    """Each picture's tokens, and their log-probability."""
    tokens = torch.tensor(asked)[:, None] + LEVELS
    with torch.no_grad():
        for _ in range(SIDE**2):
            chances = model(tokens).logits[:, -1, :LEVELS].softmax(-1)
            tokens = torch.cat([tokens, chances.multinomial(1)], 1)
    every = model(tokens).logits[:, :-1, :LEVELS].log_softmax(-1)
    return tokens[:, 1:], every.gather(2, tokens[:, 1:, None]).sum((1, 2))


def main(url, folder, rank):
    assert importlib.util.find_spec("arena") is None
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=LEVELS + len(PROMPTS), n_positions=32, n_embd=16, n_layer=1, n_head=2
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    torch.manual_seed(rank)
    reward_fn, pool, log = Reward(url, group_size=GROUP), ThreadPoolExecutor(8), []
    for step in range(STEPS):
        every = random.Random(step).sample([0, 1] * GROUP, 2 * GROUP)
        own = slice(rank * GROUP, (rank + 1) * GROUP)
        tokens, log_chances = draw(model, every[own])
        pixels = tokens.view(-1, 1, SIDE, SIDE).expand(-1, 3, -1, -1) / (LEVELS - 1)
        images = torch.nn.functional.interpolate(pixels, scale_factor=8).bfloat16()
        prompts = [PROMPTS[number] for number in every[own]]
        asked = pool.submit(reward_fn, images, prompts, [{}] * GROUP, only_strict=True)
        details, metrics = asked.result()

        rewards, groups = torch.tensor(gathered(details["avg"])), torch.tensor(every)
        advantages = torch.zeros_like(rewards)
        for number in range(len(PROMPTS)):
            group = rewards[groups == number]
            advantages[groups == number] = (group - group.mean()) / (group.std() + 1e-4)
        optimizer.zero_grad()
        (-advantages[own] * log_chances).mean().backward()
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)
        optimizer.step()
        shown = images[:, 0, ::8, ::8].float().tolist()
        log.append({"pixels": shown, "prompts": prompts, "rewards": details["avg"], **metrics})
    Path(folder, f"{rank}.json").write_text(json.dumps(log))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
