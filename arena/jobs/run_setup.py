"""Before a run's first call: settle the judges, and check that they have matches to play."""

import asyncio
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from arena.core.content import Dataset, Prompt, Task
from arena.core.errors import InputError, listed
from arena.core.output_table import OutputTable, as_list
from arena.jobs.run_board import Target, outputs_in_common
from arena.jobs.run_options import RunOptions
from arena.judges.identity import has_name_of
from arena.judges.interface import BaseJudge, Precedent
from arena.judges.referee import Referee
from arena.judges.runner import Runner
from arena.judges.vlm.rubric import task_of
from arena.matchmaking.interface import Goal, Mask
from arena.matchmaking.schedules import check_goal
from arena.ranking.cells import clusters_by, column_named, text_codes
from arena.ranking.design import Ints
from arena.storage.boards import Ranking
from arena.storage.files import load_stored_dataset
from arena.storage.judges import stored_judges
from arena.storage.runs import Roster

log = logging.getLogger(__name__)

_NO_OPPONENT = (
    "The outputs have no opponent: the board has no output on their prompts whose files can still "
    "be read. Name an older model's folder too, as NAME=FOLDER."
)
_NO_PAIR = (
    "No prompt has usable outputs from two models, so there is nothing to compare. Check that the "
    "models' files are named by the same prompt ids."
)


@dataclass(frozen=True, eq=False)
class Lineup:
    """The outputs and judges of a run. The arrays are those of `matchmaking.Field`.

    referees: one for each rubric and criterion. The last one's results steer the schedule.
    own: the models that this run is for. Under `--add` the others are only opponents.
    idle: why there is nothing to play, if models with no output left are the cause.
    """

    options: RunOptions
    roster: Roster
    referees: list[Referee]
    own: Collection[str]
    idle: str | None
    playable: Mask
    assigned: Mask
    content: Ints
    cluster: Ints
    seed: Ints | None


async def ranking_to_continue(options: RunOptions, target: Target) -> tuple[Ranking, Task] | None:
    """If the run builds on the board: its last ranking by this run's judge, and the task."""
    if not (options.continues and target.rankings):
        return None
    leading = [each for each in target.rankings if each.fingerprint == each.edition.judge]
    async with Runner(options.judge, db=target.db, votes=options.votes) as runner:
        judge = await runner.judge()
        for ranking in leading:
            like = await asyncio.to_thread(_precedent, options, target, ranking)
            if task := await runner.task_of(ranking.fingerprint, ranking.judge_settings, like):
                return ranking, task
    if options.names_a_judge and not options.add:
        return None
    raise InputError(
        f"This needs the board's own judge, {listed([each.label for each in leading], 3, ' or ')}"
        f", and this is {judge.name} or has other options. Give that --judge; `arena status "
        f"{target.db} --json` shows its settings. To replace it: arena run --board {target.board} "
        "--judge NEW"
    )


async def line_up(
    options: RunOptions, target: Target, runner: Runner, continued: tuple[Ranking, Task] | None
) -> Lineup:
    dataset = target.dataset
    referees = await _referees(options, target, runner, continued)
    outputs = OutputTable.of(dataset.outputs)
    empty = sorted(set(dataset.models) - outputs.distinct("model"))
    for referee in referees:
        outputs = _scorable(dataset.prompts, outputs, referee)
    scored = outputs.distinct("model")
    models = tuple(model for model in dataset.models if model in scored)
    dataset = replace(dataset, models=models, outputs=outputs)
    roster, own = Roster(dataset), (target.given or dataset).models
    playable = np.ones(len(roster), dtype=bool)
    if options.continues:
        known = {ranking.fingerprint for ranking in target.rankings}
        is_new = referees[-1].judge.fingerprint not in known
        playable = _playable(roster, referees, is_new=is_new)
        if continued and is_new:  # Its weights have changed.
            own = (*own, *dataset.models)
    idle = None
    if options.baseline not in empty and _has_opponents(roster, playable, own):
        check_goal(options.schedule, goal_of(options, dataset.models), len(dataset.models))
    elif set(empty).intersection([*own, options.baseline]):
        idle = f"No match was played, since nothing is left of {listed(empty)}."
    else:
        raise InputError(_NO_OPPONENT if options.continues else _NO_PAIR)
    content = np.asarray(pd.factorize(pd.Series([prompt.digest for prompt in dataset.prompts]))[0])
    cluster = _clusters(dataset.prompts, options.cluster, content)
    number, count = options.part
    # Ids that repeat one prompt share a shard, since they may share verdicts.
    assigned = content[roster.prompt] % count == number - 1
    seed = _seeds(roster) if options.same_seed and not idle else None
    return Lineup(options, roster, referees, own, idle, playable, assigned, content, cluster, seed)


def goal_of(options: RunOptions, models: tuple[str, ...], matches: int | None = None) -> Goal:
    if options.baseline is not None and options.baseline not in models:
        raise InputError(f"The baseline {options.baseline!r} is none of: {listed(models, 30)}.")
    baseline = None if options.baseline is None else models.index(options.baseline)
    return Goal(matches, options.precision, options.top, baseline, options.seed)


async def _referees(
    options: RunOptions, target: Target, runner: Runner, continued: tuple[Ranking, Task] | None
) -> list[Referee]:
    """Unless the options name others, they judge by the board's rubrics and criteria."""
    dataset = target.dataset
    last, task = continued or (next(iter(target.rankings), None), _task_of(dataset))
    like = None
    if last:
        suits = bool(continued) or await asyncio.to_thread(lambda: _suits(target, last, task))
        like = await asyncio.to_thread(_precedent, options, target, last) if suits else None
    referees = await runner.referees(task, like=like, shown=dataset)
    if not continued:
        await _refuse_a_change_of_task(target, runner, referees[-1].judge, task)
    if last and (lapsed := last.criteria.keys() - {each.judge.rubric for each in referees}):
        log.warning(
            "These leave the board, and stay in %s: %s.", last.edition.label, listed(sorted(lapsed))
        )
    return referees


def _suits(target: Target, ranking: Ranking, task: Task) -> bool:
    """Whether its rubric was meant for content of this kind."""
    if ranking.rubric.removeprefix("small-") in ("", task):
        return True
    return _task_of(load_stored_dataset(target.db, ranking.edition)) == task


def _precedent(options: RunOptions, target: Target, ranking: Ranking) -> Precedent | None:
    """None if no rubric was asked, or if a panel's members each had their own."""
    stored = stored_judges(target.db)

    def askers(fingerprint: str) -> list[dict[str, Any]]:
        members = stored.get(fingerprint, {}).get("panel", [fingerprint])
        return [stored[member] for member in members if "rubric" in stored.get(member, {})]

    whole = askers(ranking.fingerprint)
    criteria = {
        name: found[0]
        for name, fingerprint in ranking.criteria.items()
        if fingerprint != ranking.fingerprint and (found := askers(fingerprint))
    }
    if not (whole and (criteria or all(each["rubric"] == whole[0]["rubric"] for each in whole))):
        return None
    return Precedent(ranking.rubric or "stored", whole[0], criteria, exact=options.continues)


def _task_of(dataset: Dataset) -> Task:
    return dataset.task or task_of(
        dataset.prompts, OutputTable.of(dataset.outputs).specimens.values()
    )


async def _refuse_a_change_of_task(
    target: Target, runner: Runner, judge: BaseJudge, task: Task
) -> None:
    """One odd prompt or output can change the rubric that is picked, and with it every verdict."""
    if any(has_name_of(judge, each.fingerprint, each.judge_settings) for each in target.rankings):
        return
    for ranking in target.rankings:
        earlier = await runner.task_of(ranking.fingerprint, ranking.judge_settings)
        if earlier in (None, task):
            continue
        stored = await asyncio.to_thread(load_stored_dataset, target.db, ranking.edition)
        if _task_of(stored) == earlier and outputs_in_common(stored, target.dataset):
            same = f"--rubric {ranking.rubric}" if ranking.rubric else "that --judge by its name"
            raise InputError(
                f"These outputs now read as the task {task!r}, but {ranking.name} judged them as "
                f"{earlier!r}, so all would be judged again. Give {same} to keep the stored "
                f"verdicts, or --rubric {task} to judge afresh."
            )


def _scorable(prompts: tuple[Prompt, ...], outputs: OutputTable, referee: Referee) -> OutputTable:
    by_id = {prompt.id: prompt for prompt in prompts}
    asked = outputs.specimens if referee.judge.plain_on_pictures else outputs
    entrants = ((name, by_id[name[0]], output) for name, output in asked.items())
    unknown = referee.left_out(entrants, lambda n: "/".join(filter(None, (n[1], n[0], n[2]))))
    return outputs.take(np.array([name not in unknown for name in outputs])) if unknown else outputs


def _playable(roster: Roster, referees: list[Referee], *, is_new: bool) -> Mask:
    """An output whose files are gone can still play if its scores are stored."""
    playable = roster.readable
    if all(referee.judge.pointwise for referee in referees):
        for place in np.flatnonzero(~playable).tolist():
            playable[place] = not any(each.unpaid(*roster.entrant(place)) for each in referees)
    if gone := sorted(roster.where(~playable).distinct("model")):
        if is_new:
            raise InputError(
                f"{referees[-1].judge.name} is new to this board and must see every model, but "
                f"files of {listed(gone)} or of their prompts are gone. Put them back, run their "
                "new place, or take the models off the board with --drop MODEL."
            )
        log.info(
            "The files of %s outputs or their prompts are gone, so they play no new match: %s.",
            f"{np.count_nonzero(~playable):,}",
            listed(gone),
        )
    return playable


def _has_opponents(roster: Roster, playable: Mask, models: Collection[str]) -> bool:
    dataset = roster.dataset
    present = np.zeros((len(dataset.prompts), len(dataset.models)), dtype=bool)
    present[roster.prompt[playable], roster.model[playable]] = True
    own = np.array([model in models for model in dataset.models], dtype=bool)
    return bool(present[present.sum(axis=1) > 1][:, own].any())


def _seeds(roster: Roster) -> Ints:
    """A number for each output's sample name. 0042 and 42 are one seed."""
    samples = as_list(roster.column("sample"))
    names = pd.Series([re.sub(r"(?<!\d)0+(?=\d)", "", sample) for sample in samples])
    outputs = pd.DataFrame({"prompt": roster.prompt, "model": roster.model, "seed": names})
    if outputs.duplicated().any():
        prompt, model, sample = roster.name(int(outputs.duplicated().argmax()))
        raise InputError(f"{model} has the seed {sample} twice for {prompt}. Rename one file.")
    paired = set(outputs["model"][outputs.duplicated(["prompt", "seed"], keep=False)])
    for place, model in enumerate(roster.dataset.models):
        if place not in paired:
            own = listed(sorted(set(names[roster.model == place]) - {""}), 4) or "no names"
            raise InputError(
                f"--same-seed pairs samples by their names, and those of {model} ({own}) are no "
                "other model's. Name each sample by its seed, with --layout or a seed column, or "
                "drop --same-seed."
            )
    return np.asarray(pd.factorize(names)[0])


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
    return clusters_by(column, *text_codes(table[found]), contents)
