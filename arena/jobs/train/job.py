"""One training: read people's choices, gather the features, fit, and write the files."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from arena.core.content import Task
from arena.core.errors import InputError, JudgeError, listed
from arena.core.secrets import unsigned
from arena.core.tasks import wait_for
from arena.core.writing import check_replaceable
from arena.inputs.choices import Columns
from arena.inputs.sources import split_reference
from arena.jobs.audit.benchmarks import load_pairs
from arena.jobs.audit.live import ask, checked_matches
from arena.jobs.train import dataset as datasets
from arena.jobs.train.examples import Example, Signals, gather_features, margins_of
from arena.jobs.train.fit import LEAST_PROMPTS, Training, fit
from arena.judges.runner import Runner
from arena.judges.scorers import features
from arena.judges.scorers.head import Member, save_head
from arena.judges.spec import JudgeSpec, flag_of, names_in
from arena.storage.database import sole_run
from arena.storage.files import load_file_index, save_file_index

Progress = Callable[[int, int], None]
StrPath = str | PathLike[str]

_IMAGE_TASKS = ("image", "edit", "anatomy")
# These say where a judge runs or what it may cost, which is for each user of the file to choose.
_UNRECORDED = ("device", "ray", "price", "max_cost")


@dataclass(frozen=True)
class TrainRequest:
    """The options of `arena train`. Each of `spec.judges` is a feature."""

    outputs: Path
    human: str | None
    out: Path | None
    dataset: Path | None
    spec: JudgeSpec
    prompts: Path | None
    layout: str | None
    columns: Columns
    seed: int
    db: Path
    board: str | None = None


def train(
    outputs: StrPath,
    *,
    human: StrPath | None = None,
    out: StrPath | None = None,
    judge: str | Sequence[str] | None = None,
    dataset: StrPath | None = None,
    prompts: StrPath | None = None,
    layout: str | None = None,
    columns: Columns = None,
    seed: int = 0,
    db: StrPath = "arena.duckdb",
    board: str | None = None,
    **options: Any,
) -> Training:
    """Fit a judge to people's ratings or votes and write it to `out`, as `arena train` does.

    Each `judge` adds its margins as a feature, and `options` are those of `load_judge`. `dataset`
    is a folder for the same pairs as a TRL data set. Raises InputError for bad input, and
    JudgeError if a judge or the encoder cannot go on.
    """
    if names_in(judge) is None:
        raise InputError(
            "A trained judge records its judges by name, so give names, not objects. A function "
            "is python:FILE:NAME."
        )
    request = TrainRequest(
        Path(outputs),
        None if human is None else str(human),
        None if out is None else Path(out),
        None if dataset is None else Path(dataset),
        JudgeSpec.of(judge, **options),
        None if prompts is None else Path(prompts),
        layout,
        columns,
        seed,
        Path(db),
        board,
    )
    return wait_for(execute(request))


async def execute(request: TrainRequest, progress: Progress = lambda *_: None) -> Training:
    _check(request)
    task, examples, notes = await asyncio.to_thread(load_examples, request)
    written: tuple[str, ...] = ()
    if request.dataset:
        written = await asyncio.to_thread(
            datasets.write, examples, task, request.spec, request.dataset, request.seed
        )
    if request.out is None:
        return Training.of(examples, notes=(*notes, *written))
    if task not in _IMAGE_TASKS and not request.spec.judges:
        raise InputError(
            f"A head reads still images, and these outputs are {task}. Name the judges to weigh "
            "with --judge, or write a data set for a VLM with --dataset."
        )
    signals = Signals()
    with sole_run(request.db):
        if task in _IMAGE_TASKS:
            spec = replace(request.spec, db=request.db)
            reader = features.Features(features.ENCODER, spec)
            with closing(reader.encoder):
                await gather_features(reader, examples, task, signals, progress)
        members, calls = await _ask_judges(request, task, examples, signals, progress)
    head, result = await asyncio.to_thread(fit, examples, signals, task, members, request.seed)
    spec, human = request.spec, request.human and Path(request.human).name
    recorded = [name for name in spec.given() if members and name not in _UNRECORDED]
    head = replace(
        head,
        options={name: getattr(spec, name) for name in recorded},
        fitted_on={"outputs": request.outputs.resolve().name, "human": human, **head.fitted_on},
    )
    await asyncio.to_thread(save_head, head, request.out)
    notes = [*result.notes, *signals.notes, *notes, *written]
    return replace(result, out=str(request.out), calls=calls, notes=tuple(dict.fromkeys(notes)))


def _check(request: TrainRequest) -> None:
    spec, out = request.spec, request.out
    if out is None and (request.dataset is None or spec.judges):
        raise InputError("Name the file to write the trained judge to, with --out.")
    if spec.criteria or len(spec.rubrics) > 1:
        raise InputError(
            "Training takes one --rubric. To weigh several, make a judge file of each."
        )
    if spec.panel:
        raise InputError("Training gives each --judge a weight of its own. Drop --panel.")
    usable = {"device", "ray", *(datasets.OPTIONS if request.dataset else ())}
    if not spec.judges and (unread := [name for name in spec.given() if name not in usable]):
        raise InputError(f"{flag_of(unread[0])} is a judge's option. Add its --judge.")
    for name in spec.judges:
        if name.lower().startswith("http") and (urlsplit(name).query or "@" in name):
            raise InputError(
                "A judge's URL is written into the trained file, and this one may hold a key. Put "
                "the URL in a judge file, and name that."
            )
    body = json.loads(spec.extra_body or "{}")
    if unsigned(body) != body:
        raise InputError(
            "--extra-body is written into the trained file, and this one holds a key. Put it in "
            "a judge file, and name that."
        )
    read = [request.outputs, request.db, request.prompts, request.human]
    read += [name.partition(":")[2] or name for name in spec.judges]
    paths = {split_reference(str(path))[0].resolve() for path in read if path}
    if out is not None and out.resolve() in paths:
        raise InputError(f"{out} is one of the inputs. Name another file with --out.")
    check_replaceable(out)


def load_examples(request: TrainRequest) -> tuple[Task, list[Example], list[str]]:
    """The task, the pairs on which people chose, and notes on how they were read."""
    files = load_file_index(request.db)
    pairs, notes = load_pairs(
        request.outputs,
        human=request.human,
        prompts=request.prompts,
        files=files,
        layout=request.layout,
        columns=request.columns,
        db=request.db,
        board=request.board,
    )
    if not (pairs := [pair for pair in pairs if pair.chosen is not None]):
        raise InputError(f"No pair of {request.outputs} has a winner. Fill in people's choices.")
    matches, problems = checked_matches(pairs, files, request.outputs)
    if len(matches) > 1:
        raise InputError(
            f"{request.outputs} mixes the tasks {listed(list(matches))}. Train on one at a time."
        )
    if problems:
        notes.append(f"Left out: {listed(problems, 5, ' ')}")
    ((task, checked),) = matches.items()
    examples = [Example(pair, *checked[pair.id]) for pair in pairs if pair.id in checked]
    if (found := len({each.prompt.digest for each in examples if each.decided})) < LEAST_PROMPTS:
        raise InputError(
            f"People chose a winner on only {found} different prompt(s). Training needs "
            f"{LEAST_PROMPTS} or more, since it is tested on prompts that it has not seen."
        )
    if request.out:
        save_file_index(request.db, files)
    return task, examples, notes


async def _ask_judges(
    request: TrainRequest, task: Task, examples: list[Example], signals: Signals, progress: Progress
) -> tuple[list[Member], int]:
    """Adds each judge's margins to `signals`. Returns the judges, and the calls that it took."""
    spec = request.spec
    if not spec.judges:
        return [], 0
    matches = {task: {each.pair.id: each.checked for each in examples}}
    async with Runner(replace(spec, panel=len(spec.judges) > 1), db=request.db) as runner:
        whole = await asyncio.to_thread((await runner.judge()).for_task, task)
        answers = await ask(runner, matches, progress)
    if answers.unasked:
        raise JudgeError(
            f"--max-cost is spent, with {len(answers.unasked):,} pairs still to judge. The "
            "verdicts are kept: run again to go on."
        )
    signals.notes += answers.notes
    judges = whole.members if len(spec.judges) > 1 else (whole,)
    pointwise = all(judge.pointwise for judge in judges)
    for opinion in answers.opinions[-1]:
        if not any(all(each.forward + each.reverse) for each in opinion.judgements.values()):
            cause = runner.last_failure or "It has nothing on these outputs."
            raise JudgeError(f"{opinion.judge} gave no verdict. {cause}")
        signals.judges.append((opinion.judge, margins_of(opinion, examples, scores=pointwise)))
    signals.failure = runner.last_failure or signals.failure
    named = zip(spec.judges, judges, strict=True)
    return [Member(name, judge.fingerprint, 0.0) for name, judge in named], runner.calls
