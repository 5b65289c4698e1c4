"""`arena best`: the best of some files, or the best sample of each prompt in a folder."""

from dataclasses import replace
from typing import Any

from arena.core.content import Task
from arena.core.errors import InputError, listed
from arena.core.options import public
from arena.core.tasks import wait_for
from arena.core.writing import check_replaceable
from arena.jobs.best import samples
from arena.jobs.best.candidates import Entrants
from arena.jobs.best.contest import open_batch
from arena.jobs.best.options import BestOptions
from arena.jobs.best.results import Selection, Selections
from arena.jobs.best.tables import write_tables
from arena.jobs.best.tournaments import select_each
from arena.judges.referee import Referee


@public(BestOptions, "*files")
def best(options: BestOptions) -> Selection[Any] | Selections:
    """Pick the best of some files, or the best sample of each prompt in one folder.

    In a folder, a prompt with a failed call gets no pick, and the others go on.
    """
    check_replaceable(options.out, options.pairs)  # Before the calls are paid for.
    if not samples.holds_many(options):
        made = wait_for(_select([samples.read_files(options)], options, "raise"))
        notes = (*made[0].notes, *_knockout_notes(made, options.top))
        return replace(made[0], notes=notes)

    dataset = samples.read_folder(options)
    every = samples.group_samples(dataset, options)
    made = wait_for(_select(every, options, "skip", dataset.task))
    notes_of_all = []
    if dataset.problems:
        notes_of_all.append(f"Left out: {listed(dataset.problems, 3, ' ')}")
    if unknown := sum(len(each.outputs) for each in every) - sum(len(each.order) for each in made):
        notes_of_all.append(f"{unknown:,} samples are left out, since the judge cannot score them.")
    if tied := sum(each.tied for each in made if not each.failed):
        notes_of_all.append(
            f"On {tied:,} of {len(made):,} prompts, the judge found another candidate as good, "
            "and a lot chose the best."
        )
    made.notes = (*notes_of_all, *_knockout_notes(made, options.top), *made.notes)
    return made


async def _select(
    every: list[Entrants], options: BestOptions, on_failure: str, task: Task | None = None
) -> Selections:
    shown = [(entrants.prompt, entrants.outputs) for entrants in every]
    async with open_batch(options, shown, on_failure, task=task, keep=False) as batch:
        if on_failure == "skip":
            every = _covered(every, batch.referee)
        made = await select_each(batch, every, options)
    write_tables(every, made, options.out, options.pairs)
    return made


def _covered(every: list[Entrants], referee: Referee) -> list[Entrants]:
    """Without the samples that the judge has nothing on, as a table of scores may not."""
    named = []
    for each in every:
        named += [
            (each.candidates[n], each.prompt, output) for n, output in enumerate(each.outputs)
        ]
    left_out = referee.left_out(named)
    kept = []
    for each in every:
        known = [n for n, name in enumerate(each.candidates) if name not in left_out]
        if known:
            names, outputs = [each.candidates[n] for n in known], [each.outputs[n] for n in known]
            kept.append(each._replace(candidates=names, outputs=outputs))
    if not kept:
        missing = listed(sorted(left_out), 5)
        raise InputError(f"{referee.judge.name} has nothing on any sample: {missing}.")
    return kept


def _knockout_notes(made: Selections, top: int) -> list[str]:
    if any(each.settings["method"] == "knockout" and top < len(each.order) - 1 for each in made):
        return [f"A knockout only estimates the order below place {top}; --top settles more."]
    return []
