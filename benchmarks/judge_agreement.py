"""The judges that run on a CPU, against four sets of images that people rated.

    python -m benchmarks.judge_agreement $ARENA_TEST_DATA [--cache FOLDER] [--vlm SET=PROMPTS]...

The shipped heads were fitted on AGIQA and TIFA, so on those they are refitted without the prompts
that they are scored on. SmolVLM is slow, and judges only the given number of random prompts of a
set. Features and verdicts are kept in the cache. The time of an image is measured without it.
"""

import argparse
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from arena.agreement.audit import gap
from arena.agreement.estimates import pair_accuracy, spearman
from arena.agreement.learning import learn
from arena.core.content import Output, Prompt
from arena.core.media_files import media_from_file
from arena.core.tasks import map_concurrently, wait_for
from arena.jobs.options import TrainOptions
from arena.jobs.train.examples import Signals, gather_features
from arena.jobs.train.fit import design_of
from arena.jobs.train.job import load_examples
from arena.judges.runner import Runner
from arena.judges.scorers.features import ENCODER
from arena.judges.scorers.head import SHIPPED, load_head
from benchmarks import image_head
from benchmarks.image_head import ratings_head, scores_of
from benchmarks.rated_sets import SETS, kept_out, rated

ALL_SETS = (*SETS, "avt-t2i", "anatomy-t2i")
VERDICTS = "verdicts.duckdb"
CLIP = f"clip:{ENCODER}"
# The versions and settings of one generator. Stable Diffusion 1.x is in both training sets.
FAMILY = {r"_(normal|lowstep|lowcorr|highcorr)$": "", r"stable_diffusion_v1_\d": "sd1.5"}


def scores(judge, rows, db):
    async def ask():
        async with Runner(judge, db=db, keep=db is None) as runner:
            referee = await runner.referee("image")

            async def score(row):
                output = Output((media_from_file(row.file),))
                return (await referee.verdicts(Prompt((row.prompt,)), output))[0].log_odds

            return await map_concurrently(score, list(rows.itertuples()), 256)

    return pd.Series(wait_for(ask()), rows.index)


def seconds(judge, rows):
    """CPU seconds an image, once the first has loaded the model."""
    scores(judge, rows[:1], None)
    started = time.process_time()
    scores(judge, rows[1:], None)
    return (time.process_time() - started) / (len(rows) - 1)


def left_out(rows, features, generators):
    """Scores from fits without their prompt. Then pairs' margins without their generator too."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs, human = Path(scratch) / "outputs.csv", Path(scratch) / "ratings.csv"
        rows[["id", "prompt", "model", "file"]].to_csv(outputs, index=False)
        rows[["id", "model", "mean"]].to_csv(human, index=False)
        request = TrainOptions(outputs=outputs, human=str(human), db=features.folder / VERDICTS)
        _, examples, _ = load_examples(request)
    signals = Signals()
    wait_for(gather_features(features, examples, signals, lambda *_: None))
    choices, margins, table = design_of(examples, signals)
    place = {(row.id, row.model): row.Index for row in rows.itertuples()}
    a, b = np.array([[place[e.prompt.id, o.model] for o in (e.a, e.b)] for e in examples]).T

    def fitted(kept):
        chosen = replace(choices, weight=choices.weight * kept)
        return learn(chosen, margins, table * signals.basis[1]).held_out

    # Every pair of a prompt is there, so an output's margins give its score less a constant.
    lead = fitted(True)
    leads = pd.Series(np.r_[lead, -lead]).groupby(np.r_[a, b])
    own = leads.sum() / (leads.size() + 1)
    unseen = []
    for family in rows.family.unique() if generators else ():
        plays = (rows.family[a].to_numpy() == family) | (rows.family[b].to_numpy() == family)
        unseen.append(pd.DataFrame({"a": a, "b": b, "lead": fitted(~plays)})[plays])
    return own, pd.concat(unseen) if unseen else None


def by_detectors(rows, table, examples):
    """What the default judge adds to a score, with detectors that never saw the prompt."""
    added = scores_of(load_head(SHIPPED / "image.json"), table, rows.prompt)
    for fold in np.array_split(np.random.default_rng(0).permutation(examples.id.unique()), 3):
        part = rows.id.isin(fold) & rows.set.isin(SETS)
        head = image_head.fitted(examples[~examples.id.isin(fold)])
        added[part] = scores_of(head, table[part], rows.prompt[part])
    return added - scores_of(ratings_head(), table, rows.prompt)


def gain(rows):
    pairs = pairs_of(rows, ["id"]).query("mean != mean_b")
    leads = ((pairs[j] - pairs[f"{j}_b"]).to_numpy() for j in ("default", "trained", "mean"))
    return accuracy_gap(*leads, pairs.prompt)


def pairs_of(rows, by):
    """Every two outputs that agree in the columns `by`."""
    both = rows.reset_index().merge(rows.reset_index(), on=by, suffixes=("", "_b"))
    return both[both["index"] < both.index_b]


def accuracy(ours, people, prompts):
    if not (found := pair_accuracy(ours, people, prompts)):
        return "-"
    return f"{100 * found.value:.1f} ({100 * found.low:.0f} to {100 * found.high:.0f})"


def accuracy_gap(one, other, people, prompts):
    """How much more often `one` orders a pair as people do than `other` does."""
    right = ((1 + np.sign(lead * people)) / 2 for lead in (one, other))
    found = gap(*right, pd.factorize(prompts)[0])
    return "{:+.1f} points ({:+.1f} to {:+.1f})".format(*(100 * end for end in found[:3]))


def best_of_n(rows, by):
    """How far the pick's rating is above a random one's, as a share of the best possible gain."""
    groups = rows.groupby(by)
    middle = groups["mean"].transform("mean")
    picked = rows.score == groups.score.transform("max")
    gained = (rows["mean"] - middle)[picked].groupby(rows.prompt).mean()
    possible = (groups["mean"].transform("max") - middle).mean()
    half = stats.t.ppf(0.975, len(gained) - 1) * gained.sem()
    low, value, high = 100 * (gained.mean() + np.array([-half, 0, half])) / possible
    return f"{value:.0f} ({low:.0f} to {high:.0f})"


def line(name, rows, cost):
    across = pairs_of(rows, ["id"])
    sampled = rows.set.iloc[0] == "anatomy-t2i"
    within = pairs_of(rows, ["prompt", "model" if sampled else "family"])
    centred = rows[["score", "mean"]] - rows.groupby("id")[["score", "mean"]].transform("mean")
    models = spearman(*centred.groupby(rows.model).mean().T.to_numpy())
    cells = [
        *(rows.set.iloc[0], name, rows.prompt.nunique(), cost),
        *(accuracy(p.score - p.score_b, p["mean"] - p.mean_b, p.prompt) for p in (across, within)),
        f"{models.value:.2f} of {models.n}",
        best_of_n(rows, ["prompt", "model"] if sampled else ["id"]),
    ]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def blended(rows):
    """Whether adding half a standard deviation of SmolVLM's score to the head's helps."""
    pairs = pairs_of(rows.dropna(subset="local"), ["id"]).query("mean != mean_b")
    head, vlm = ((pairs[j] - pairs[f"{j}_b"]).to_numpy() for j in ("trained", "local"))
    people = (pairs["mean"] - pairs.mean_b).to_numpy()
    both = head + 0.5 * vlm * head.std() / vlm.std()
    return accuracy_gap(both, head, people, pairs.prompt)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=image_head.CACHE)
    parser.add_argument("--vlm", action="append", default=[], metavar="SET=PROMPTS")
    parser.add_argument("--quick", action="store_true", help="no timing, no generators left out")
    args = parser.parse_args()
    rows = pd.concat((rated(args.data.resolve() / name) for name in ALL_SETS), ignore_index=True)
    rows["family"] = rows.model.replace(FAMILY, regex=True)
    fitted_on = rows.set.isin(SETS)
    with image_head.cached_features(args.cache) as features:
        table = features.table(rows.prompt, rows.file)
        own, unseen = left_out(rows[fitted_on], features, not args.quick)
        examples = image_head.training_examples(features, args.data.resolve())
    rows["trained"] = scores_of(ratings_head(), table, rows.prompt)
    rows.loc[own.index, "trained"] = own
    rows["default"] = rows.trained + by_detectors(rows, table, examples)
    rows[CLIP] = table[:, image_head.COSINE]
    rows["local"] = np.nan
    for name, count in (each.split("=") for each in args.vlm):
        ids = sorted(rows.id[rows.set == name].unique())
        random.Random(0).shuffle(ids)
        some = (rows.set == name) & rows.id.isin(ids[: int(count)])
        rows.loc[some, "local"] = scores("local", rows[some], args.cache / VERDICTS)
    # The mean rating of its generator on the other prompts.
    same, own_prompt = rows.groupby(["set", "model"]), rows.groupby(["set", "model", "prompt"])
    total, count = (
        same["mean"].transform(f) - own_prompt["mean"].transform(f) for f in ("sum", "size")
    )
    rows["generator names alone"] = total / count

    timed = {"default": 17, "trained": 17, **({"local": 4} if args.vlm else {})}
    tifa = rows[rows.set == "tifa-t2i"]
    cost = {} if args.quick else {j: f"{seconds(j, tifa[:n]):.2f}" for j, n in timed.items()}
    print("| Set | Judge | Prompts | CPU s an image | Pairs, % | Same generator, % ", end="")
    print("| Models' rank correlation | Best-of-N gain, % |\n" + "|---" * 8 + "|")
    for _, part in rows.groupby("set", sort=False):
        for judge in ("default", "trained", CLIP, "local", "generator names alone"):
            if part[judge].notna().any():
                line(
                    judge,
                    part.assign(score=part[judge]).dropna(subset="score"),
                    cost.get(judge, ""),
                )
    for name, part in rows.groupby("set", sort=False):
        print(f"{name}: default over trained, {gain(part)}.")
        if name in SETS:
            print(f"{name}, prompts on which nothing was chosen: {gain(part[kept_out(part)])}.")
        if part.local.notna().any():
            print(f"{name}: SmolVLM adds {blended(part)} to the head.")
    for name, part in () if unseen is None else unseen.groupby(rows.set[unseen.a].to_numpy()):
        people = rows["mean"][part.a].to_numpy() - rows["mean"][part.b].to_numpy()
        print(f"{name}, generator left out: {accuracy(part.lead, people, rows.prompt[part.a])}")


if __name__ == "__main__":
    main()
