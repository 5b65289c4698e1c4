"""Choosing the embedded judge's pointwise wording, on the tuning prompts alone.

    python -m benchmarks.judge_wording AVT_FOLDER

The winner is the wording whose margins correlate best with people's. On so few pairs that is a
steadier guide than the share ordered as people did.
"""

import argparse
import itertools
from contextlib import closing
from pathlib import Path

import numpy as np

from arena.core.tasks import wait_for
from arena.judges.backends.local.chat import LocalChat
from arena.judges.spec import JudgeSpec
from arena.judges.vlm import embedded
from arena.judges.vlm.judge import vlm_judge
from arena.judges.vlm.rubric import Form, Rubric
from benchmarks.rated_images import RatedImages

YES = ("Yes", "No")
WORDINGS = {
    "high-quality": Form(
        '{output}Is this a high-quality image that shows "{prompt}"? Answer yes or no.', YES
    ),
    "sharp": Form('{output}Is this a sharp, clear picture of "{prompt}"? Answer yes or no.', YES),
    "realistic": Form(
        '{output}Is this a realistic, beautiful picture of "{prompt}"? Answer yes or no.', YES
    ),
    "shows": Form('{output}Does this image show "{prompt}"? Answer yes or no.', YES),
    "good-or-bad": Form(
        '{output}This image was made for the prompt "{prompt}". Is it a good or a bad image?',
        ("good", "bad"),
        "It is a",
    ),
    "rate": Form(
        '{output}This image should show "{prompt}". How would you rate it?',
        ("good", "poor"),
        "The quality of the image is",
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rated = RatedImages(parser.parse_args().folder)
    scores = {}
    with closing(LocalChat(embedded.MODEL)) as chat:
        judges = {
            name: vlm_judge(chat, Rubric(name, {"pointwise": form}, 512), None, JudgeSpec())
            for name, form in WORDINGS.items()
        }
        for prompt in rated.tuning:
            for output, name in itertools.product(rated.outputs(prompt), judges):
                verdict = wait_for(judges[name].score(prompt, output))
                scores[name, prompt.id, output.model] = verdict.log_odds
    pairs = [(p.id, a.model, b.model) for p in rated.tuning for a, b in rated.pairs(p)]
    people = np.array([rated.gap(*pair) for pair in pairs])
    print(f"{len(rated.tuning)} tuning prompts, {len(pairs)} pairs")
    for name in WORDINGS:
        margins = np.array([scores[name, p, a] - scores[name, p, b] for p, a, b in pairs])
        # Through the origin, since which output of a pair is called `a` means nothing.
        correlation = margins @ people / np.linalg.norm(margins) / np.linalg.norm(people)
        agreed = np.mean(np.sign(margins) == np.sign(people))
        print(f"{name:14} correlation {correlation:.2f}, ordered as people did {agreed:.0%}")


if __name__ == "__main__":
    main()
