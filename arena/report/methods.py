"""How a result was made, as paragraphs for a paper. They hold only what the evidence shows."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import arena
from arena.core.errors import InputError, listed
from arena.jobs.study.results import study_paragraphs
from arena.ranking.results import Leaderboard
from arena.report.analysis import Analysis
from arena.report.board import counted, edition_of, for_print, method, table_of
from arena.report.references import short_name
from arena.report.wins import WinTable
from arena.storage.judges import stored_judges
from arena.storage.planted import load_planted

_SCHEDULES = {
    "adaptive": "An adaptive schedule chose the matches",
    "round-robin": "The schedule was a round robin on each prompt",
    "ring": "On each prompt the models met in a ring",
    "swiss": "On each prompt the models met in Swiss rounds",
    "knockout": "On each prompt the models met in a knockout",
    "baseline": "The models met one baseline",
    "imported": "The matches were imported from another tool",
}
_WINS = (
    "For a win rate, each battle goes to the side that was preferred, and a tie counts half. Where "
    "it comes from two models' own battles, its interval is Clopper and Pearson's, extended to "
    "clusters of battles."
)
_LIMITS = {
    "budget": "a budget of {:,} calls",
    "precision": "a goal of {:g} points' precision",
    "top": "the goal of finding the best {}",
    "seed": "seed {}",
}


def methods(analysis: Analysis, wins: WinTable | None = None) -> list[str]:
    board, db = for_print(analysis.board), analysis.db
    if not board.battles:
        raise InputError("--methods needs battles. Give a database, votes or scores.")
    battles, *fit = method(board)
    table = table_of(board)
    paragraphs = [
        [_compared(analysis), *_judge(analysis), battles, *_schedule(board), *_counts(board)],
        [*fit, *table.remarks[1:]],
    ]
    if wins:
        paragraphs[1].append(_WINS)
    if db is not None:
        paragraphs.append(list(_audit(db, board)))
        paragraphs += [[study] for study in study_paragraphs(db, analysis.ranking.edition.label)]
        paragraphs.append(list(_people(analysis)))
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _compared(analysis: Analysis) -> str:
    board, evidence = analysis.board, analysis.evidence
    models = len(board.models) + len(board.unrated) + board.method.get("not_shown", 0)
    what = counted(models, "model")
    judged = evidence.scores if evidence.battles is None else evidence.battles
    if judged is not None and "prompt" in judged:
        what += f" on {counted(judged['prompt'].nunique(), 'prompt')}"
    if evidence.outputs is not None and "sample" in evidence.outputs:
        most = evidence.outputs.groupby(["prompt", "model"], observed=True).size().max()
        what += f", with up to {counted(most, 'sample')} of a model for each"
    source = f"board {edition_of(board)}" if board.board else short_name(evidence.name)
    return f"We compared {what} ({source}), and analysed the result with arena {arena.__version__}."


def _judge(analysis: Analysis) -> Iterator[str]:
    board, db = analysis.board, analysis.db
    if db is None:
        return
    settings, name = board.settings["judge_settings"], board.settings["judge"]
    yield f"The judge was {name}, with the fingerprint {board.settings['fingerprint'][:12]}."
    if members := settings.get("panel"):
        stored = stored_judges(db)
        known = [stored[member] for member in members if member in stored]
        yield f"It was a panel of {len(members)}."
        for member in known:
            yield from _build(member)
    else:
        yield from _build(settings)
    if (rubric := analysis.ranking.rubric) and "protocol" in settings:
        yield f"It followed the rubric {rubric}, under the {settings['protocol']} protocol."
    if board.criteria:
        yield f"These were also judged, each on its own: {listed(list(board.criteria), 30)}."


def _build(settings: Mapping[str, Any]) -> Iterator[str]:
    """A judge with no model, such as a table of scores, has no revision to state."""
    model, build = settings.get("model"), settings.get("build", {})
    if revision := build.get("revision"):
        yield f"The revision of {model or 'its model'} was {revision}."
    elif model:
        yield f"The revision of {model} was not recorded."


def _schedule(board: Leaderboard) -> Iterator[str]:
    settings = board.settings
    if schedule := _SCHEDULES.get(settings.get("schedule", "")):
        if settings.get("baseline"):
            schedule += f", {settings['baseline']}"
        limits = [text.format(settings[k]) for k, text in _LIMITS.items() if settings.get(k)]
        yield f"{schedule}, with {' and '.join(limits)}." if limits else f"{schedule}."
    if settings.get("same_seed"):
        yield "Only samples with the same seed met."
    if (votes := settings.get("votes") or 1) > 1:
        yield f"Each verdict was sampled {votes:,} times."


def _counts(board: Leaderboard) -> Iterator[str]:
    health = board.health
    verdicts = f", from {counted(health.verdicts, 'verdict')}" if health else ""
    yield f"The ratings rest on {counted(board.battles, 'battle')}{verdicts}."
    if health and health.consistency is not None and health.first_rate is not None:
        yield (
            f"The two orders agreed in {health.consistency:.0%} of the battles, and the first "
            f"position got {health.first_rate:.0%} of the verdicts."
        )


def _audit(db: Path, board: Leaderboard) -> Iterator[str]:
    if faults := load_planted(db, board.settings["fingerprint"]):
        caught = (f"{t.fault.replace('_', ' ')} {t.caught:.0%} of {t.pairs:,}" for t in faults)
        yield (
            "We audited the judge on pairs of an output and a copy with a planted fault. With a "
            f"tie counting half, it preferred the original as follows: {', '.join(caught)}."
        )
    if trained := [each.fault.replace("_", " ") for each in faults if each.trained_on]:
        yield f"It had been trained on faults of these kinds: {', '.join(trained)}."


def _people(analysis: Analysis) -> Iterator[str]:
    if people := analysis.people:
        voters = counted(people.voters, "person", "people")
        yield f"We set the judge against {counted(people.votes, 'vote')} by {voters}."
        if agreed := people.agreement.accuracy:
            yield (
                f"It chose the same winner in {agreed.value:.0%} of {agreed.n:,} matches "
                f"(95% interval {agreed.low:.0%} to {agreed.high:.0%})."
            )
