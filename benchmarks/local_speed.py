"""The in-process judge beside one plain forward pass a call, on a round robin of 8 models.

    python -m benchmarks.local_speed [--model NAME] [--rubric NAME] [--device D] [--plain CALLS]

One prompt, 8 pictures, 56 calls. The plain side costs the same for every call, so by default it
makes only some of them, evenly spread. Loading and one warm-up call are left out on both sides.
"""

import argparse
import itertools
import time

import numpy as np
from PIL import Image

from arena.core.content import Output, Prompt
from arena.core.images import encode
from arena.core.media_files import media_from_bytes
from arena.jobs.demo.scenes import SCENES
from arena.judges.backends.local.model import LocalModel
from arena.judges.vlm import embedded
from arena.judges.vlm.chat import Question
from arena.judges.vlm.judge import show
from arena.judges.vlm.rubric import load_rubric


def questions(rubric_name: str) -> tuple[Question, list[Question]]:
    """A warm-up that shares no picture with the rest, and both orders of every match."""
    rubric = load_rubric(rubric_name)
    form = rubric.form("pairwise")

    def output(image: Image.Image) -> Output:
        return Output((media_from_bytes(encode(image, rubric.max_side).jpeg),))

    def question(first: Output, second: Output) -> Question:
        parts = form.fill(Prompt(("A sailboat on a blue sea",)), {"first": first, "second": second})
        return Question(show(parts, max_side=rubric.max_side, frames=1), form.prefill, form.labels)

    outputs = [output(draw(True).finish()) for _, draw in SCENES.values()]
    blank = output(Image.new("RGB", (512, 512), "grey"))
    matches = itertools.combinations(outputs, 2)
    return question(blank, blank), [q for a, b in matches for q in (question(a, b), question(b, a))]


def timed(model: LocalModel, warm_up: Question, asked: list[Question]):
    """Each match's margin, and the CPU and wall seconds of a call."""
    model.answer(warm_up)
    cpu, wall = time.process_time(), time.perf_counter()
    log_odds = [np.subtract(*model.answer(question).logprobs.values()) for question in asked]
    seconds = np.array([time.process_time() - cpu, time.perf_counter() - wall]) / len(asked)
    model.close()
    return np.subtract(log_odds[::2], log_odds[1::2]) / 2, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=embedded.MODEL)
    parser.add_argument("--rubric", default="small-image")
    parser.add_argument("--device")
    parser.add_argument("--plain", type=int, default=8, choices=range(2, 57, 2), metavar="CALLS")
    args = parser.parse_args()
    warm_up, every = questions(args.rubric)
    sample = np.linspace(0, len(every) // 2 - 1, args.plain // 2).round().astype(int)
    some = [every[2 * match + order] for match in sample for order in (0, 1)]

    fast, ours = timed(LocalModel(args.model, args.device), warm_up, every)
    plain, theirs = timed(LocalModel(args.model, args.device, reuse=False), warm_up, some)
    for name, calls, (cpu, wall) in (("plain", some, theirs), ("arena", every, ours)):
        print(f"{name}: {len(calls)} calls, {cpu:.3f} CPU s and {wall:.3f} wall s a call")
    print("{:.1f} times faster in CPU time, {:.1f} in wall time".format(*theirs / ours))
    print(
        f"Margins differ by {np.abs(fast[sample] - plain).max():.1e} at most; "
        f"the largest margin is {np.abs(plain).max():.2f}."
    )


if __name__ == "__main__":
    main()
