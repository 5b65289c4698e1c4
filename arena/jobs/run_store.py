"""What a run writes to the database besides its verdicts: its edition, findings and ending."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from arena.core.findings import NOTE, Finding
from arena.core.hashing import digest_json
from arena.core.output_table import OutputTable
from arena.core.signatures import SIGNATURES
from arena.jobs.checks import check_outputs
from arena.jobs.run_board import Target
from arena.jobs.run_options import RunOptions
from arena.jobs.run_setup import Lineup
from arena.matchmaking.interface import Stop
from arena.storage.artifacts import LOCAL, load_artifacts, save_artifacts
from arena.storage.boards import Edition, add_edition
from arena.storage.database import writing
from arena.storage.findings import store_findings
from arena.storage.runs import Run, carry_runs, finish_run, start_run
from arena.storage.versions import store_edition

_CHECKED = f"{LOCAL}editions checked with {SIGNATURES}"
_FOLLOWED = Stop("complete", "It was judged on the same matches as the run's last rubric.")


def store_drop(target: Target) -> Edition:
    """Taking models off a board needs no judge: the others' battles stand."""
    last, findings = target.last, check_outputs(target.dataset, target.db)
    assert last
    models = {model: last.models[model] for model in target.dataset.models}
    with writing(target.db) as connection:
        edition = add_edition(
            connection, last.board, last.origin, last.prompts, models, last.judge, last.criteria
        )
        if edition != last:
            carry_runs(connection, last, edition)
            store_findings(connection, findings, edition)
    return edition


def store_start(target: Target, lineup: Lineup, max_cost: float | None, *, keep: bool) -> list[Run]:
    """A run for each referee. With `keep` off, they are rolled back."""
    options, judges = lineup.options, [referee.judge for referee in lineup.referees]
    # Several rubrics are peers. One rubric's criteria are shown beside it.
    peers = len(getattr(options.judge, "rubrics", ())) > 1
    if target.last and target.last.criteria.keys() == {judge.rubric for judge in judges}:
        peers = True
    criteria = {judge.rubric: judge.fingerprint for judge in (judges if peers else judges[:-1])}
    folders = target.given.folders if target.given else {}
    stated = _about_judges(lineup)  # Now too, for a run that is interrupted.
    with writing(target.db, keep=keep) as connection:
        edition = store_edition(
            connection,
            target.board,
            target.origin,
            target.dataset,
            judges[-1].fingerprint,
            criteria,
            kept=target.kept,
            folders={model: str(folder) for model, folder in folders.items()},
        )
        for fingerprint, findings in stated.items():
            store_findings(connection, _faults(findings), edition, fingerprint)
        return [
            start_run(
                connection,
                edition,
                judge,
                lineup.roster,
                source=options.source,
                settings=_settings(options, max_cost),
                adding=options.continues,
                assigned=lineup.assigned,
            )
            for judge in judges
        ]


def store_finish(
    target: Target, lineup: Lineup, runs: Sequence[Run], stop: Stop, models: list[str] | None
) -> None:
    """`models` are those that the run dealt with.

    The outputs are checked last, when the judge has decoded most of them anyway.
    """
    edition = runs[-1].ranking.edition
    _check_once(target, edition)
    stated = _about_judges(lineup)
    prompts: set[str] | None = None
    if stop.reason == "blind":
        prompts = set()
        blind = Finding("blind_judge", None, len(lineup.roster), stop.message, True)
        stated[runs[-1].ranking.fingerprint].append(blind)
    elif lineup.options.shard:
        prompts = lineup.roster.where(lineup.assigned).distinct("prompt_id")
    with writing(target.db) as connection:
        for each in runs:
            judge = each.ranking.fingerprint
            store_findings(connection, _faults(stated[judge]), edition, judge)
            notes = [said.message for said in stated[judge] if said.kind == NOTE]
            ending, own = (stop, models) if each is runs[-1] else (_FOLLOWED, None)
            finish_run(connection, each, asdict(ending), tuple(notes), prompts=prompts, models=own)


def _check_once(target: Target, edition: Edition) -> None:
    """An edition never changes, so its findings stand once all of its files have been read."""
    key = digest_json([edition.label, edition.prompts, edition.models])
    if load_artifacts(target.db, _CHECKED, [key]):
        return
    findings = check_outputs(target.dataset, target.db)
    with writing(target.db) as connection:
        store_findings(connection, findings, edition)
    has_inputs = all(prompt.is_readable for prompt in target.dataset.prompts)
    if has_inputs and OutputTable.of(target.dataset.outputs).readable.all():
        save_artifacts(target.db, _CHECKED, {key: b""})


def _settings(options: RunOptions, max_cost: float | None) -> dict[str, Any]:
    """Those that format 1 lacked are left out unless set, so that its runs are still recognised."""
    always = ("schedule", "budget", "precision", "top", "baseline", "votes", "seed")
    settings = {name: getattr(options, name) for name in always}
    later = {"cluster": options.cluster, "shard": options.shard_name, "max_cost": max_cost}
    later["same_seed"] = options.same_seed or None
    return settings | {name: value for name, value in later.items() if value is not None}


def _about_judges(lineup: Lineup) -> dict[str, list[Finding]]:
    judges = (referee.judge for referee in lineup.referees)
    return {judge.fingerprint: list(judge.findings(lineup.roster.dataset)) for judge in judges}


def _faults(stated: list[Finding]) -> list[Finding]:
    return [finding for finding in stated if finding.kind != NOTE]
