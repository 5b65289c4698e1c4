"""Rebuild the default judges of edits and of video, and print their figures.

    python -m benchmarks.motion_heads $ARENA_TEST_DATA [--db FILE] [--out FOLDER] [--task TASK]
    python -m benchmarks.motion_heads $ARENA_TEST_DATA --time

A head is fitted on people's ratings, and on `arena.planted`'s faults in half of the sessions or
prompts. It is tested on `motion_faults`, in the other half. Each figure comes from a fit that left
out the ratings of that session or prompt. Embeddings are kept in the database.
"""

import argparse
import asyncio
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import arena
from arena.agreement.estimates import Estimate, mean_estimate, pair_accuracy, spearman
from arena.agreement.learning import graded, widened
from arena.core import video
from arena.core.content import Output, Prompt, Task
from arena.core.images import load_image
from arena.core.media_files import FileIndex
from arena.core.tasks import map_concurrently, wait_for
from arena.judges.scorers.features import ENCODER, FOR_TASK, open_features
from arena.judges.scorers.head import SHIPPED, FaultDetector, Head, save_head, short_hash
from arena.judges.spec import JudgeSpec
from arena.planted.faults import FAULTS, PLAIN
from arena.planted.setting import Setting
from arena.ranking.design import Floats
from benchmarks.motion_faults import CLIP_FAULTS, EDIT_FAULTS, Pictures, as_jpeg, as_mp4

SETS: dict[Task, str] = {"video": "fetv-t2v", "edit": "magicbrush-edit"}
UNRATED = ("motionedit-unrated", "pnp-edit-unrated")
TRAINED_ON = {
    "edit": (
        "wrong_prompt", "source_returned", "wrong_change", "unasked_change", "outside_damage",
        "blur", "noise",
    ),
    "video": ("wrong_prompt", "frozen", "shuffled", "flicker"),
}  # fmt: skip
ORIGINALS = {"edit": (20, 32), "video": (12, 24)}  # That get faults, to train on and to test on.
LESS_IS_BETTER = ("area", "disorder", "unsteadiness")
FOLDS = 5
QUIET = -6.0  # A detector's bias, which lets half a sign pass.
LEAST_PENALTY = 4.0
TIED = 0.9  # The share of sound editors' pairs that the measures alone must tie.


class Case(NamedTuple):
    """A copy has the name of its `fault`, and the place of its `original` among the cases."""

    prompt: Prompt
    output: Output
    group: int
    rating: float = np.nan
    fault: str = ""
    original: int = -1


def load(folder: Path) -> list[Case]:
    """A group is a session or, without those, a prompt."""
    files, cases = FileIndex(), []
    human = pd.read_csv(folder / "human.csv") if (folder / "human.csv").exists() else None
    rated = {} if human is None else human.set_index(["id", "model"]).to_dict("index")
    for number, line in enumerate((folder / "prompts.jsonl").read_text().splitlines()):
        row = json.loads(line)
        sources = [files.media(folder / name) for name in row.get("input_images", ())]
        prompt = Prompt((*sources, row["prompt"]), row["id"])
        for path in sorted(folder.glob(f"outputs/*/{prompt.id}.*")):
            known = rated.get((prompt.id, path.parent.name), {})
            output = Output((files.media(path),), path.parent.name)
            group = known.get("session", number)
            cases.append(Case(prompt, output, group, known.get("mean", np.nan)))
    return cases


def copies(task: Task, cases: Sequence[Case], *, test: bool) -> Iterator[Case]:
    """Of outputs in the odd groups to test on, and else in the even ones. Edits are well rated."""
    rng = np.random.default_rng(test)
    half = [place for place, case in enumerate(cases) if case.group % 2 == test]
    good = [place for place in half if task == "video" or cases[place].rating >= 7]
    for place in rng.permutation(good)[: ORIGINALS[task][test]]:
        case = cases[place]
        other = cases[rng.choice([each for each in half if cases[each].group != case.group])]
        own, theirs = _pixels(case), _pixels(other)
        source = load_image(case.prompt.media[0]) if task == "edit" else None
        if not test:
            setting = Setting(rng, case.prompt.text, theirs, source)
            made = {f: FAULTS[task][f].plant(own, PLAIN, setting) for f in TRAINED_ON[task]}
        elif source:
            made = {f: make(Pictures(own, source, theirs), rng) for f, make in EDIT_FAULTS.items()}
        else:
            made = {f: make(own, theirs, rng) for f, make in CLIP_FAULTS.items()}
        for fault, copy in made.items():
            if copy:
                saved = as_jpeg(copy) if source else as_mp4(copy)
                output = other.output if copy is theirs else Output((saved,))
                yield Case(case.prompt, output, case.group, fault=fault, original=place)


def _pixels(case: Case) -> Any:
    media = case.output.media[0]
    if media.kind == "image":
        return load_image(media)
    return [frame for _, frame in video.play(Path(str(media.path)))]


class Study:
    """The cases of one task, their features, and the heads that can be fitted on them."""

    def __init__(self, task: Task, data: Path, db: Path) -> None:
        self.task, self.rated = task, load(data / SETS[task])
        self.planted = list(copies(task, self.rated, test=False))
        self.tests = list(copies(task, self.rated, test=True))
        self.unrated = {name: load(data / name) for name in UNRATED if task == "edit"}
        self.reader: Any = open_features(FOR_TASK[task], ENCODER, JudgeSpec(db=db), task)
        self.features: dict[tuple[str, str], Floats] = {}

    async def read(self) -> None:
        async def one(case: Case) -> None:
            found = await self.reader.of("The head", case.prompt, case.output)
            self.features[case.prompt.digest, case.output.digest] = found

        unrated = [case for cases in self.unrated.values() for case in cases]
        with closing(self.reader.encoder):
            await map_concurrently(one, [*self.rated, *unrated, *self.planted, *self.tests], 16)

    def table(self, cases: Sequence[Case]) -> Floats:
        return np.array([self.features[case.prompt.digest, case.output.digest] for case in cases])

    def scores(self, head: Head, cases: Sequence[Case]) -> Floats:
        rows = zip(self.table(cases), cases, strict=True)
        return np.array([head.score(row, case.prompt.text) for row, case in rows])

    def fit(self, rated: Sequence[Case]) -> Head:
        """First the measures' weights, then the tie, and then how much each sign costs."""
        count, table = len(self.reader.measures), self.table(rated)
        # Each edit has its own prompt, so there all pairs count.
        a, b = pairs_of(rated, everywhere=self.task == "edit")
        ratings = np.array([case.rating for case in rated])
        originals = self.table([self.rated[case.original] for case in self.planted])
        damaged = self.table(self.planted)
        wrong = np.array([case.fault.startswith("wrong") for case in self.planted])
        gaps = np.vstack([table[a] - table[b], (originals - damaged)[wrong]])[:, :count]
        target = np.r_[graded(ratings[a] - ratings[b]), np.ones(wrong.sum())]
        worth = np.r_[np.full(len(a), len(rated) / len(a)), np.ones(wrong.sum())]
        weights = np.zeros(table.shape[1])
        weights[:count] = logistic(gaps, target, worth, self.reader.measures)
        tie = 0.0
        if sound := self.unrated.get(UNRATED[0]):
            one, other = pairs_of(sound)
            scores = self.table(sound) @ weights
            tie = float(np.quantile(np.abs(scores[one] - scores[other]), TIED))
        signs = slice(count, count + len(self.reader.signs))
        lead = (originals - damaged) @ weights - tie
        costs = np.zeros((len(self.reader.signs), len(weights)))
        costs[:, signs] = np.diag(sign_costs(originals[:, signs], damaged[:, signs], lead, tie))
        asked_for = {name: fault.unless for name, fault in FAULTS[self.task].items()}
        return Head(
            task=self.task,
            encoder=ENCODER,
            bias=round(float(-np.mean(table @ weights)), 4),
            features=FOR_TASK[self.task],
            faults=TRAINED_ON[self.task],
            tie=round(tie, 4),
            prompts=tuple(sorted({short_hash(case.prompt) for case in rated})),
            weights=tuple(weights.round(4).tolist()),
            detectors=tuple(
                FaultDetector(name, QUIET, tuple(row.round(4).tolist()), asked_for.get(name, ""))
                for name, row in zip(self.reader.signs, costs, strict=True)
            ),
        )


def pairs_of(cases: Sequence[Case], *, everywhere: bool = False) -> Any:
    every = combinations(range(len(cases)), 2)
    return np.array([(a, b) for a, b in every if everywhere or cases[a].group == cases[b].group]).T


def logistic(gaps: Floats, target: Floats, worth: Floats, names: Sequence[str]) -> Floats:
    """With a ridge penalty of 2 on gaps of unit size, and no weight against its measure's sense.

    Such a weight could only be recognising a generator.
    """
    units = np.sqrt(worth @ gaps**2 / worth.sum())

    def loss(weights: Floats) -> float:
        odds = gaps @ (weights / units)
        return float(worth @ (np.logaddexp(0, odds) - target * odds) + weights @ weights)

    bounds = [(None, 0) if name in LESS_IS_BETTER else (0, None) for name in names]
    return np.asarray(minimize(loss, np.zeros(len(units)), bounds=bounds).x / units)


def sign_costs(originals: Floats, damaged: Floats, lead: Floats, tie: float) -> Floats:
    """The least weights with which the originals win. A plain sign always decides a match."""
    least = np.full(originals.shape[1], LEAST_PENALTY + tie - QUIET)

    def loss(costs: Floats) -> float:
        one, other = (np.logaddexp(0, each * costs + QUIET).sum(1) for each in (originals, damaged))
        return float(
            np.logaddexp(0, one - other - lead).sum() + 0.01 * np.sum((costs - least) ** 2)
        )

    return np.asarray(minimize(loss, least, bounds=[(each, None) for each in least]).x)


def report(study: Study, shipped: Head) -> None:
    groups = sorted({case.group for case in study.rated})
    fold = {group: place % FOLDS for place, group in enumerate(groups)}
    heads = [study.fit([c for c in study.rated if fold[c.group] != out]) for out in range(FOLDS)]

    def held_out(cases: Sequence[Case]) -> Floats:
        return np.array([study.scores(heads[fold[case.group]], [case])[0] for case in cases])

    scores, ratings = held_out(study.rated), np.array([case.rating for case in study.rated])
    if study.task == "edit":
        show("Spearman across the edits", spearman(scores, ratings))
    else:
        a, b = pairs_of(study.rated)
        prompts = [study.rated[place].group for place in a]
        agreement = pair_accuracy(scores[a] - scores[b], ratings[a] - ratings[b], prompts)
        show("Pairs ordered as people did", agreement and widened(agreement))
    for fault in dict.fromkeys(case.fault for case in study.tests):
        cases = [case for case in study.tests if case.fault == fault]
        lead = scores[[case.original for case in cases]] - held_out(cases)
        ties = np.array([heads[fold[case.group]].tie for case in cases])
        credit = (1 + np.sign(lead) * (np.abs(lead) > ties)) / 2
        show(f"The original wins: {fault}", mean_estimate(credit, [c.group for c in cases]))
        print(f"    Its lead: mean {lead.mean():.2f}, mean size {np.abs(lead).mean():.2f}")
    for name, cases in study.unrated.items():
        (one, other), scores = pairs_of(cases), study.scores(shipped, cases)
        tied = np.abs(scores[one] - scores[other]) <= shipped.tie
        show(f"Pairs tied in {name}", mean_estimate(tied, [cases[place].group for place in one]))
        harm = study.table(cases) @ shipped.weights + shipped.bias - scores
        print(f"    Taken for a fault: {np.sum(harm > shipped.tie)} of {len(cases)} outputs")


def time_the_default(data: Path) -> None:
    """With no stored embedding. The first output loads the model, and does not count."""
    for task, name in SETS.items():
        cases = load(data / name)[:5]
        if task == "video":
            frames = [frame.resize((832, 480)) for frame in _pixels(cases[0])]
            cases.append(cases[0]._replace(output=Output((as_mp4((frames * 6)[:81]),))))
        with arena.load_judge() as default:
            judge, seconds = default.for_task(task), []
            for case in cases:
                started = time.process_time()
                wait_for(judge.score(case.prompt, case.output))
                seconds.append(time.process_time() - started)
        print(f"{task}: {np.mean(seconds[1:5]):.2f} CPU seconds an output", flush=True)
        if task == "video":
            print(f"    {seconds[5]:.2f} for 81 frames of 832 x 480", flush=True)


def show(what: str, found: Estimate | None) -> None:
    assert found
    print(f"{what}: {found.value:.3f} ({found.low:.3f} to {found.high:.3f}) of {found.n}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--db", type=Path, default=Path("rated.duckdb"))
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--task", nargs="+", choices=list(SETS), default=list(SETS))
    parser.add_argument("--time", action="store_true", help="Only time the shipped judges.")
    args = parser.parse_args()
    if args.time:
        time_the_default(args.data.resolve())
        return
    for task in args.task:
        study = Study(task, args.data.resolve(), args.db)
        asyncio.run(study.read())
        head = study.fit(study.rated)
        report(study, head)
        record = {"outputs": SETS[task], "rated": len(study.rated), "planted": len(study.planted)}
        save_head(replace(head, fitted_on=record), args.out / f"{task}.json")


if __name__ == "__main__":
    main()
