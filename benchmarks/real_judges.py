"""Real judges' stored verdicts beside people's, through `compare` and `leaderboard --human`.

    ARENA_TEST_DATA=FOLDER python -m benchmarks.real_judges

For `--human`, the whole set is the population and its human votes give the true ratings. Each trial
draws as many prompts from it, with replacement, and one vote on each of a random few matches. The
saving is 1 less the ratio of the squared errors with and without the judge, on the same votes.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import arena
from arena.jobs.leaderboard import rank
from benchmarks.voters import errors, evidence

TASKS = {"Text-Guided_IG": "text to image", "Text-Guided_IE": "editing"}
_SHARES = {"model_a": 1.0, "model_b": 0.0, "tie": 0.5, "tie (bothbad)": 0.5}


def imagenhub(data):
    """The raters' and the judges' overall scores."""
    tables = (pd.read_csv(data / f"judge-viescore/{name}.csv.gz") for name in ("human", "judges"))
    names = {"id": "prompt", "overall": "score"}
    return [table.rename(columns=names).dropna(subset="score") for table in tables]


def chatbot_arena(data):
    """A row per battle, with a's share of the win from the voter and from each judge."""
    table = pd.read_csv(data / "judge-chatbot-arena/votes.csv.gz")
    shares = table.iloc[:, 4:].apply(lambda column: column.map(_SHARES))
    return shares.assign(prompt=table["question_id"], a=table["model_a"], b=table["model_b"])


def matches_of(scores, *keys):
    """Every two outputs of a prompt, with the gap in score and the higher one's win."""
    pairs = scores.merge(scores, on=["prompt", *keys], suffixes=("_a", "_b"))
    pairs = pairs[pairs["model_a"] < pairs["model_b"]].rename(
        columns={"model_a": "a", "model_b": "b"}
    )
    margin = pairs["score_a"] - pairs["score_b"]
    return pairs[["prompt", "a", "b"]].assign(share=0.5 + np.sign(margin) / 2, margin=margin)


def agreement(judge, people):
    columns = ["prompt", "model", "score"]
    return arena.compare(judge[columns], people[columns])[0]


def correction(judged, people, votes, trials):
    """Coverage with `--human` and without, the saving, and the saving that the board reports.

    `people` has the `judged` matches' human votes, equally many for each.
    """
    table = judged.merge(people, on=["prompt", "a", "b"], suffixes=("", "_human"))
    table = table.astype({"a": "category", "b": "category"})
    human = table[["prompt", "a", "b"]].assign(share=table["share_human"])
    truth = pd.Series({row.model: row.rating for row in rank(evidence(human)).models})
    of_prompt = list(table.groupby("prompt").indices.values())
    rng, found = np.random.default_rng(0), []
    for _ in range(trials):
        drawn = [of_prompt[n] for n in rng.integers(len(of_prompt), size=len(of_prompt))]
        ids = np.repeat(np.arange(len(drawn)), list(map(len, drawn))).astype(str)
        world = (
            table.iloc[np.concatenate(drawn)].assign(prompt=ids).sample(frac=1, random_state=rng)
        )
        world = world.drop_duplicates(["prompt", "a", "b"])
        cast = world[:votes].assign(share=world["share_human"][:votes].to_numpy())
        boards = rank(evidence(world), human=cast), rank(evidence(cast)), rank(evidence(world))
        (error, covered), (alone, _), (_, plain) = (errors(board, truth) for board in boards)
        worth = boards[0].correction.worth
        found.append([*map(np.mean, (covered, plain, error**2, alone**2)), worth])
    covered, plain, error, alone, worth = np.mean(found, axis=0)
    return covered, plain, 1 - error / alone, 1 - votes / worth


def shown(value, interval, form=".2f"):
    return f"{value:{form}} ({interval[0]:{form}} to {interval[1]:{form}})"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials, data = parser.parse_args().trials, Path(os.environ["ARENA_TEST_DATA"])
    (people, judges), chats = imagenhub(data), chatbot_arena(data)
    writers = [name for name in chats.columns if name not in ("human", "prompt", "a", "b")]

    def log(column):
        return chats[["prompt", "a", "b"]].assign(share=chats[column]).dropna()

    print("ImagenHub: Spearman and pair accuracy, on text to image, editing, and all tasks' mean")
    for name, scores in judges.groupby("judge"):
        found = {t: agreement(s, people[people["task"] == t]) for t, s in scores.groupby("task")}
        cells = [f"{found[t].spearman:.2f} | {found[t].pair_accuracy:.0%}" for t in TASKS]
        spearman = np.mean([each.spearman or 0.0 for each in found.values()])
        accuracy = np.mean([each.pair_accuracy for each in found.values()])
        row(name, *cells, f"{spearman:.2f} | {accuracy:.0%}", str(len(found)))
    print("Chatbot Arena: models, Spearman, pair accuracy")
    for name in writers:
        (each,) = arena.compare(log(name), log("human"))
        accuracy = shown(each.pair_accuracy, each.pair_accuracy_interval, ".1%")
        row(name, str(each.n), shown(each.spearman, each.spearman_interval), accuracy)

    print("--human: votes, covered, covered by the judge alone, votes saved, saving reported")
    for name in writers:
        figures = correction(log(name), log("human"), 1500, trials // 2)
        row(f"Chatbot Arena, {name}", "1,500", *(f"{x:.1%}" for x in figures))
    for task, label in TASKS.items():
        votes = matches_of(people[people["task"] == task], "rater").drop(columns="margin")
        for name in ("gpt4o_0shot", "gemini_0shot"):
            judged = matches_of(judges[(judges["task"] == task) & (judges["judge"] == name)])
            figures = correction(judged, votes, 300, trials)
            row(f"ImagenHub {label}, {name}", "300", *(f"{x:.1%}" for x in figures))


if __name__ == "__main__":
    main()
