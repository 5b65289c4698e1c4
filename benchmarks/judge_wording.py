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

from arena.core.content import Output, Prompt
from arena.core.media_files import media_from_file
from arena.core.tasks import wait_for
from arena.judges.backends.local.chat import LocalChat
from arena.judges.spec import JudgeSpec
from arena.judges.vlm import embedded
from arena.judges.vlm.judge import vlm_judge
from arena.judges.vlm.rubric import Form, Rubric
from benchmarks.rated_sets import rated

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
    rows = rated(parser.parse_args().folder)
    # By id and not by place, so that a copy with more prompts has the same tuning set.
    rows = rows[rows.id.str[1:].astype(int) % 4 == 1]
    with closing(LocalChat(embedded.MODEL)) as chat:
        judges = {
            name: vlm_judge(chat, Rubric(name, {"pointwise": form}, 512), None, JudgeSpec())
            for name, form in WORDINGS.items()
        }
        for row, name in itertools.product(list(rows.itertuples()), judges):
            asked = Prompt((row.prompt,)), Output((media_from_file(row.file),))
            rows.loc[row.Index, name] = wait_for(judges[name].score(*asked)).log_odds
    pairs = rows.merge(rows, on="id", suffixes=("", "_b")).query(
        "model < model_b and mean != mean_b"
    )
    people = (pairs["mean"] - pairs.mean_b).to_numpy()
    print(f"{rows.id.nunique()} tuning prompts, {len(pairs)} pairs")
    for name in WORDINGS:
        margins = (pairs[name] - pairs[f"{name}_b"]).to_numpy()
        # Through the origin, since which output of a pair is called `a` means nothing.
        correlation = margins @ people / np.linalg.norm(margins) / np.linalg.norm(people)
        agreed = np.mean(np.sign(margins) == np.sign(people))
        print(f"{name:14} correlation {correlation:.2f}, ordered as people did {agreed:.0%}")


if __name__ == "__main__":
    main()
