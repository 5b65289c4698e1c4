"""Before a run's first call: read the outputs, settle the judges, and check everything."""

import asyncio
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from arena.core.content import Dataset, Output, Prompt, Task
from arena.core.errors import InputError, listed
from arena.formats.layouts.registry import load_dataset
from arena.jobs.run_request import RunRequest
from arena.judges.interface import BaseJudge
from arena.judges.referee import Referee
from arena.judges.runner import Runner
from arena.judges.vlm.rubric import task_of
from arena.matchmaking.interface import Mask
from arena.matchmaking.schedules import check_goal
from arena.ranking.cells import column_named, text_codes
from arena.ranking.design import Ints
from arena.storage.battles import Arena, load_arenas
from arena.storage.files import load_file_index, load_stored_dataset, save_file_index
from arena.storage.runs import Roster

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Lineup:
    """The outputs and judges of a run. The arrays are those of `matchmaking.Field`.

    referees: one for each rubric and criterion. The last one's results steer the schedule.
    given: what this run was pointed at. Under `--add` the others are only opponents.
    """

    roster: Roster
    referees: list[Referee]
    given: Dataset
    playable: Mask
    assigned: Mask
    content: Ints
    cluster: Ints


async def arena_to_join(request: RunRequest) -> tuple[Arena, Task]:
    """For `--add`: the latest arena that this run's judge has ranked, and its task."""
    found = await asyncio.to_thread(load_arenas, request.db)
    if not found:
        raise InputError(f"{request.db} has no arena to add to. Check --db, or drop --add.")
    async with Runner(request.judge, db=request.db, votes=request.rules.votes) as runner:
        judge = await runner.judge()
        for arena in found:
            for task, fingerprint in _fingerprints(judge, arena.judge_settings):
                if fingerprint == arena.fingerprint:
                    return arena, task
    raise InputError(
        f"--add needs the arena's own judge, {listed([arena.label for arena in found], 3, ' or ')}"
        f", and this is {judge.name} or has other options. Give that --judge; "
        f"`arena status {request.db} --json` shows its settings."
    )


async def line_up(
    request: RunRequest, runner: Runner, joined: tuple[Arena, Task] | None, *, keep: bool
) -> Lineup:
    """`joined` is `arena_to_join`'s. With `keep` off, nothing is written."""
    given, dataset = await asyncio.to_thread(_read, request, joined and joined[0], keep)
    if joined:
        arena, task = joined
        referees = await runner.referees(task, like=arena.judge_settings)
        if lapsed := arena.criteria.keys() - {referee.judge.rubric for referee in referees}:
            log.warning(
                "This run leaves out %s. Repeat it with the arena's --criteria or --rubric to "
                "judge the new outputs by those too.",
                listed(sorted(lapsed)),
            )
    else:
        task = _task_of(dataset)
        referees = await runner.referees(task)
        judges = await runner.judge(), referees[-1].judge
        await asyncio.to_thread(_refuse_a_change_of_task, request, *judges, dataset, task)
    for referee in referees:
        dataset = _scorable(dataset, referee)
    roster, rules = Roster(dataset), request.rules
    check_goal(rules.schedule, rules.goal(dataset.models), len(dataset.models))
    playable = _playable(roster, referees) if joined else np.ones(len(roster.names), dtype=bool)
    _check_opponents(roster, playable, given.models, adding=bool(joined))
    content = np.asarray(pd.factorize(pd.Series([prompt.digest for prompt in dataset.prompts]))[0])
    cluster = _clusters(dataset.prompts, rules.cluster, content)
    number, count = rules.part
    # Ids that repeat one prompt share a shard, since they may share verdicts.
    assigned = content[roster.prompt] % count == number - 1
    return Lineup(roster, referees, given, playable, assigned, content, cluster)


def _read(request: RunRequest, arena: Arena | None, keep: bool) -> tuple[Dataset, Dataset]:
    """The outputs that were given, and all those of the run."""
    files = load_file_index(request.db)
    stored = arena and load_stored_dataset(request.db, arena.fingerprint, files)
    given = load_dataset(
        request.outputs,
        request.prompts,
        layout=request.layout,
        columns=request.columns,
        files=files,
        stored=stored.prompts if stored else (),
    )
    if given.problems:
        log.warning("Left out:\n  %s", listed(given.problems, 50, "\n  "))
    dataset = _added(stored, given) if stored else given
    if keep:
        save_file_index(request.db, files)
    return given, dataset


def _added(stored: Dataset, given: Dataset) -> Dataset:
    """A model that is given again takes the place of all its earlier outputs."""
    prompts = {prompt.id: prompt for prompt in stored.prompts}
    for prompt in given.prompts:
        old = prompts.get(prompt.id, prompt)
        if old.digest != prompt.digest:
            raise InputError(
                f"The prompt {prompt.id} is {prompt.text[:80]!r} here, but the arena's has other "
                f"text or inputs: {old.text[:80]!r}. Use the arena's prompts, or another id."
            )
        prompts[prompt.id] = replace(prompt, columns={**prompt.columns, **old.columns})
    again = {name: out for name, out in stored.outputs.items() if name[1] in given.models}
    if changed := sorted(
        {name[1] for name, out in again.items() if given.outputs.get(name) != out}
    ):
        log.warning("These outputs replace the arena's earlier ones of: %s.", listed(changed))
    kept = {name: output for name, output in stored.outputs.items() if name not in again}
    models = tuple(sorted({*stored.models, *given.models}))
    return Dataset(tuple(prompts.values()), models, kept | dict(given.outputs))


def _task_of(dataset: Dataset) -> Task:
    return dataset.task or task_of(dataset.prompts, dataset.outputs.values())


def _fingerprints(
    judge: BaseJudge, like: Mapping[str, Any] | None = None
) -> Iterator[tuple[Task, str]]:
    for task in get_args(Task):
        with suppress(InputError):  # The judge does not take this kind of content.
            yield task, judge.by_rubric(task, like)[-1].fingerprint


def _refuse_a_change_of_task(
    request: RunRequest, judge: BaseJudge, narrowed: BaseJudge, dataset: Dataset, task: Task
) -> None:
    """One odd prompt or output can change the rubric that is picked, and with it every verdict."""
    found = {arena.fingerprint: arena for arena in load_arenas(request.db)}
    if not found or narrowed.fingerprint in found:
        return
    for earlier, fingerprint in _fingerprints(judge):
        if (arena := found.get(fingerprint)) is None:
            continue
        stored = load_stored_dataset(request.db, fingerprint)
        if _task_of(stored) == earlier and not _contents(stored).isdisjoint(_contents(dataset)):
            same = f"--rubric {arena.rubric}" if arena.rubric else "that --judge by its name"
            raise InputError(
                f"These outputs now read as the task {task!r}, but {arena.name} judged them as "
                f"{earlier!r}, so all would be judged again. Give {same} to keep the stored "
                f"verdicts, or --rubric {task} to judge afresh."
            )


def _contents(dataset: Dataset) -> set[tuple[str, str]]:
    prompts = {prompt.id: prompt.text for prompt in dataset.prompts}
    return {(prompts[name[0]], output.digest) for name, output in dataset.outputs.items()}


def _scorable(dataset: Dataset, referee: Referee) -> Dataset:
    prompts = {prompt.id: prompt for prompt in dataset.prompts}
    outputs = ((name, prompts[name[0]], output) for name, output in dataset.outputs.items())
    unknown = referee.left_out(outputs, lambda n: "/".join(filter(None, (n[1], n[0], n[2]))))
    if not unknown:
        return dataset
    kept = {name: output for name, output in dataset.outputs.items() if name not in unknown}
    return replace(dataset, outputs=kept)


def _playable(roster: Roster, referees: list[Referee]) -> Mask:
    """An output whose files are gone can still play if its scores are stored."""

    def can_play(prompt: Prompt, output: Output) -> bool:
        return all(media.path or media.data for media in (*prompt.media, *output.media)) or all(
            referee.judge.pointwise and not referee.unpaid(prompt, output) for referee in referees
        )

    playable = np.array(list(map(can_play, roster.prompts, roster.outputs)), dtype=bool)
    if gone := sorted({roster.names[place][1] for place in np.flatnonzero(~playable)}):
        log.info(
            "The files of %s outputs or their prompts are gone, so they play no new match: %s.",
            *(f"{np.count_nonzero(~playable):,}", listed(gone)),
        )
    return playable


def _check_opponents(
    roster: Roster, playable: Mask, models: Collection[str], *, adding: bool
) -> None:
    dataset = roster.dataset
    present = np.zeros((len(dataset.prompts), len(dataset.models)), dtype=bool)
    present[roster.prompt[playable], roster.model[playable]] = True
    if (present[present.sum(axis=1) > 1] & [model in models for model in dataset.models]).any():
        return
    raise InputError(
        "The new outputs have no opponent: the arena has no output on their prompts whose files "
        "can still be read. Name an older model's folder too, as NAME=FOLDER."
        if adding
        else "No prompt has usable outputs from two models, so there is nothing to compare. "
        "Check that the models' files are named by the same prompt ids."
    )


def _clusters(prompts: tuple[Prompt, ...], column: str | None, contents: Ints) -> Ints:
    """A number for each prompt: that of its value in `column`, or else that of its content."""
    if column is None or column == "prompt":
        return contents
    table = pd.DataFrame([dict(prompt.columns) for prompt in prompts], range(len(prompts)))
    if (found := column_named(table, column)) is None:
        raise InputError(
            f"--cluster is {column!r}, but the prompts have no such column. They have: "
            f"{listed(list(table), 30) or 'none'}."
        )
    codes, values = text_codes(table[found])
    if not values:
        raise InputError(f"The column {column!r} is blank. Fill it in, or name another.")
    return np.where(codes >= 0, codes, len(values) + contents)
