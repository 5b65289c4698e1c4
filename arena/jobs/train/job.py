"""One training: read people's choices, gather the features, fit, and write the files."""

import asyncio
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from arena.core.content import Task
from arena.core.errors import InputError, JudgeError, listed
from arena.core.options import public
from arena.core.secrets import unsigned
from arena.core.tasks import wait_for
from arena.core.writing import check_replaceable
from arena.inputs.tables import split_table
from arena.jobs.audit.benchmarks import load_pairs
from arena.jobs.audit.live import ask, checked_matches
from arena.jobs.options import TrainOptions
from arena.jobs.train import dataset as datasets
from arena.jobs.train.examples import Example, Signals, gather_features, margins_of
from arena.jobs.train.fit import LEAST_PROMPTS, Training, fit
from arena.judges.runner import Runner
from arena.judges.scorers import features
from arena.judges.scorers.head import SHIPPED, Head, Member, load_head, save_head, short_hash
from arena.judges.spec import flag_of
from arena.storage.database import sole_run
from arena.storage.files import load_file_index, save_file_index

# These say where a judge runs or what it may cost, which is for each user of the file to choose.
_UNRECORDED = ("device", "ray", "price", "max_cost")


@public(TrainOptions, "outputs")
def train(options: TrainOptions) -> Training:
    """Fit a judge to people's ratings or votes and write it to `out`, as `arena train` does.

    Each `judge` adds its margins as a feature. Raises InputError for bad input, and JudgeError if
    a judge or the encoder cannot go on.
    """
    return wait_for(_train(options))


async def _train(options: TrainOptions) -> Training:
    _check(options)
    task, examples, notes = await asyncio.to_thread(load_examples, options)
    written: tuple[str, ...] = ()
    if options.dataset:
        written = await asyncio.to_thread(
            datasets.write, examples, task, options.spec, options.dataset, options.seed
        )
    if options.out is None:
        return Training.of(examples, notes=(*notes, *written))
    with sole_run(options.db):
        signals = await _read_outputs(options, task, examples)
        members, calls = await _ask_judges(options, task, examples, signals)
    head, result = await asyncio.to_thread(fit, examples, signals, task, members, options.seed)
    spec = options.spec
    human = Path(options.human).name if isinstance(options.human, str) else None
    recorded = [name for name in spec.given() if members and name not in _UNRECORDED]
    head = replace(
        head,
        options={name: getattr(spec, name) for name in recorded},
        fitted_on={"outputs": options.outputs.resolve().name, "human": human, **head.fitted_on},
    )
    await asyncio.to_thread(save_head, head, options.out)
    notes = [*result.notes, *signals.notes, *notes, *written]
    return replace(result, out=str(options.out), calls=calls, notes=tuple(dict.fromkeys(notes)))


def _check(options: TrainOptions) -> None:
    spec, out = options.spec, options.out
    if out is None and (options.dataset is None or spec.judges):
        raise InputError("Name the file to write the trained judge to, with --out.")
    if len(spec.rubrics) > 1:
        raise InputError(
            "Training takes one --rubric. To weigh several, make a judge file of each."
        )
    usable = {"device", "ray", *(datasets.OPTIONS if options.dataset else ())}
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
    read = [options.outputs, options.db, options.prompts, options.human]
    read += [name.partition(":")[2] or name for name in spec.judges]
    paths = {split_table(str(path))[0].resolve() for path in read if isinstance(path, str | Path)}
    if out is not None and out.resolve() in paths:
        raise InputError(f"{out} is one of the inputs. Name another file with --out.")
    check_replaceable(out)


def load_examples(options: TrainOptions) -> tuple[Task, list[Example], list[str]]:
    """The task, the pairs on which people chose, and notes on how they were read."""
    files = load_file_index(options.db)
    pairs, notes = load_pairs(options.outputs, options, files)
    if not (pairs := [pair for pair in pairs if pair.chosen is not None]):
        raise InputError(f"No pair of {options.outputs} has a winner. Fill in people's choices.")
    matches, problems = checked_matches(pairs, files, options.outputs)
    if len(matches) > 1:
        raise InputError(
            f"{options.outputs} mixes the tasks {listed(list(matches))}. Train on one at a time."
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
    if options.out:
        save_file_index(options.db, files)
    return task, examples, notes


async def _read_outputs(options: TrainOptions, task: Task, examples: list[Example]) -> Signals:
    """Where no features serve, the judges are all that is weighed."""
    signals, name = Signals(), features.FOR_TASK.get(task)
    from_media = task == "video" and any(each.prompt.media for each in examples)
    if name is None or from_media:
        if options.spec.judges:
            return signals
        kind = "clips made from input media" if from_media else task
        raise InputError(
            f"A head reads images, edits and clips made from text, and these outputs are {kind}. "
            "Name the judges to weigh with --judge, or write a data set for a VLM with --dataset."
        )
    spec = replace(options.spec, db=options.db)
    reader = features.open_features(name, features.ENCODER, spec, task)
    with closing(reader.encoder):
        await gather_features(reader, examples, signals, options.progress)
    if (path := SHIPPED / f"{task}.json").exists():
        default = load_head(path)
        if (default.features, default.encoder) == (name, signals.encoder):
            _build_on(default, examples, signals)
    return signals


def _build_on(default: Head, examples: list[Example], signals: Signals) -> None:
    if set(default.prompts).isdisjoint(short_hash(each.prompt) for each in examples):
        directions, units = signals.basis
        signals.basis = np.vstack([directions, default.weights], dtype=np.float32), units
        signals.default = default
        return
    # With its weights, the prompts that the fit leaves out would not be new to it.
    signals.default = replace(default, weights=())
    signals.notes.append(
        "The default judge was fitted on some of these prompts, so only its detectors of faults "
        "are kept."
    )


async def _ask_judges(
    options: TrainOptions, task: Task, examples: list[Example], signals: Signals
) -> tuple[list[Member], int]:
    """Adds each judge's margins to `signals`. Returns the judges, and the calls that it took."""
    spec = options.spec
    if not spec.judges:
        return [], 0
    matches = {task: {each.pair.id: each.checked for each in examples}}
    async with Runner(replace(spec, panel=len(spec.judges) > 1), db=options.db) as runner:
        whole = await asyncio.to_thread((await runner.judge()).for_task, task)
        answers = await ask(runner, matches, options.progress)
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
