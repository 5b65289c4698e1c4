"""Import a GenArena arena. Failed calls, which GenArena logs as ties, are stored as failures."""

import logging
from collections import Counter
from dataclasses import asdict
from itertools import product
from pathlib import Path

from arena.core.adding import added_to
from arena.core.content import Dataset, Output, Prompt
from arena.core.errors import InputError, VerdictError, listed
from arena.core.findings import Finding
from arena.core.hashing import digest_json
from arena.core.media_files import FileIndex
from arena.core.tasks import wait_for
from arena.core.verdicts import Verdict, VerdictKey
from arena.inputs.prompts import FaultsError
from arena.judges.interface import BaseJudge
from arena.judges.vlm.replies import read_text
from arena.matchmaking.interface import Stop
from arena.storage.board_merge import free_name
from arena.storage.catalogue import load_boards, load_editions
from arena.storage.database import sole_run, writing
from arena.storage.files import file_index, load_stored_dataset
from arena.storage.findings import store_findings
from arena.storage.ledger import PlayedMatch, StoredLedger, forget_verdicts
from arena.storage.merge import Imported
from arena.storage.runs import Roster, Run, finish_run, start_run
from arena.storage.versions import store_edition
from arena.suites.genarena import layout
from arena.suites.genarena.logs import (
    IMPLIED,
    LoggedBattle,
    LoggedCall,
    LoggedJudge,
    LoggedMatch,
    read_logs,
)

log = logging.getLogger(__name__)

Battles = dict[LoggedMatch, list[LoggedBattle]]


class _PastJudge(BaseJudge):
    """The judge of the logs. It is never called, and no live judge shares its fingerprint.

    mixed: its experiments that hold another judge's battles too.
    """

    def __init__(self, subset: str, logged: LoggedJudge, mixed: list[str]) -> None:
        self.mixed = mixed
        self.name = f"genarena:{subset}:{logged.model}"
        self.settings = {"judge": "genarena", "subset": subset, **logged._asdict()}

    def annotation(self, prompt: Prompt, output: Output) -> str:
        """GenArena keys a battle by names, so equal images may have different verdicts."""
        return f"{prompt.id} {output.model}"


def import_genarena(
    source: Path, db: Path, prompts: Path | None = None, board: str | None = None
) -> list[Imported] | None:
    """Each subset and judge gets a board of its own. None if `source` holds no log."""
    found = {subset: read_logs(subset) for subset in layout.subsets(source)}
    found = {subset: logs for subset, logs in found.items() if logs.battles}
    if not found:
        return None
    if prompts and len(found) > 1 and not all((prompts / s.name).is_dir() for s in found):
        raise InputError(
            f"--prompts must hold a folder for each subset: {listed([s.name for s in found])}. "
            "Give GenArena's data_dir, or import one subset at a time."
        )
    if board is not None and sum(len(logs.battles) for logs in found.values()) > 1:
        raise InputError(
            f"{source} has several subsets or judges, and --board names one board to receive. "
            "Leave it out, or name a subset that had one judge."
        )
    results = []
    with sole_run(db):
        with file_index(db) as files:
            contents = {subset: _contents(subset, prompts, files) for subset in found}
        for subset, logs in found.items():
            for logged, battles in logs.battles.items():
                judge = _PastJudge(subset.resolve().name, logged, logs.mixed.get(logged, []))
                notes = logs.notes.copy()
                if len(logs.battles) > 1:
                    notes.append(
                        "GenArena pooled the battles of several judges in this subset. Here each "
                        "has a board of its own."
                    )
                played = _played(contents[subset], battles, subset, notes)
                name = board or _board_for(db, judge, subset, played)
                results.append(wait_for(_store(db, name, judge, played, battles, subset, notes)))
    return results


def _board_for(db: Path, judge: _PastJudge, subset: Path, played: Dataset) -> str:
    """The board that these logs continue, here or moved from elsewhere; or else a new one."""
    boards = load_boards(db)
    for edition in boards:
        if edition.judge != judge.fingerprint or not edition.models.keys() <= set(played.models):
            continue
        stored = load_stored_dataset(db, edition).outputs
        is_moved = all(played.outputs.get(name) == output for name, output in stored.items())
        if is_moved or Path(edition.origin).resolve() == subset.resolve():
            return edition.board
    return free_name(f"genarena-{subset.resolve().name}", {edition.board for edition in boards})


def _contents(subset: Path, given: Path | None, files: FileIndex) -> Dataset:
    """The prompts and images, if they can be found: the logs are enough for a ranking."""
    source = layout.find_prompts(subset, given)
    if source is None:
        log.warning("The prompts of %s were not found. To see them, give --prompts.", subset)
        return Dataset((), (), {})
    prompts, faults = layout.read_prompts(source, files)
    if faults:
        raise FaultsError(faults)
    try:
        dataset = layout.read_models(subset, prompts, files, [])
    except FaultsError as error:
        log.warning("The images of %s are not imported. %s", subset, error)
        return Dataset(prompts, (), {})
    return Dataset(prompts, dataset.models, dataset.outputs)


def _played(contents: Dataset, battles: Battles, subset: Path, notes: list[str]) -> Dataset:
    """What the logs name, with a line of text in place of each missing prompt or image."""
    known = {prompt.id: prompt for prompt in contents.prompts}
    keys = sorted({(match.prompt, model, "") for match in battles for model in (match.a, match.b)})
    prompts = {
        index: known.get(index) or Prompt((f"(Prompt {index} was not imported.)",), index)
        for index, *_ in keys
    }
    # Verdicts go by content, so another arena's missing images must not look like this one's.
    stand_in = f"(This image of arena {digest_json(str(subset.resolve()))[:8]} was not imported.)"
    outputs = {key: contents.outputs.get(key) or Output((stand_in,), key[1]) for key in keys}
    if lacking := sum(key not in contents.outputs for key in keys):
        notes.append(f"{lacking:,} of {len(keys):,} images were not found. Their battles count.")
    models = tuple(sorted({model for _, model, _ in keys}))
    # An image that GenArena drew for no battle is not a missing one.
    for key in product(prompts, models, [""]):
        if key in contents.outputs:
            outputs[key] = contents.outputs[key]
    return Dataset(tuple(prompts.values()), models, outputs)


def _begin(
    db: Path, board: str, judge: _PastJudge, played: Dataset, subset: Path
) -> tuple[Roster, Run]:
    """Make the board's next edition. The models that it has and the logs lack stay on it."""
    dataset, origin = played, str(subset.resolve())
    last = next(iter(load_editions(db, board)), None)
    kept = [model for model in (last.models if last else ()) if model not in played.models]
    if last and kept:
        dataset, origin = added_to(load_stored_dataset(db, last), played), last.origin
    roster, settings = Roster(dataset), {"schedule": "imported"}
    with writing(db) as connection:
        edition = store_edition(connection, board, origin, dataset, judge.fingerprint, kept=kept)
        run = start_run(
            connection, edition, judge, roster, source=str(subset), settings=settings, adding=True
        )
    return roster, run


async def _store(
    db: Path,
    board: str,
    judge: _PastJudge,
    dataset: Dataset,
    battles: Battles,
    subset: Path,
    notes: list[str],
) -> Imported:
    roster, run = _begin(db, board, judge, dataset, subset)
    prompts = {prompt.id: prompt for prompt in dataset.prompts}
    stored = {(*roster.name(a)[:2], roster.name(b)[1]) for a, b in run.history.tolist()}
    counts: Counter[str] = Counter()
    disproved: list[VerdictKey] = []
    calls = {}
    for match, lines in battles.items():
        prompt = prompts[match.prompt]
        a = judge.key(prompt, dataset.outputs[match.prompt, match.a, ""])
        b = judge.key(prompt, dataset.outputs[match.prompt, match.b, ""])
        line = min(lines, key=_doubt)
        calls[match] = {
            VerdictKey(prompt.digest, a, b, 0): _verdict(line.forward),
            VerdictKey(prompt.digest, b, a, 0): _verdict(line.reverse),
        }
        counts.update(doubtful=line.doubtful, repeated=len(lines) - 1)
        if match in stored and _failures(line):
            disproved += calls[match]
    # An earlier import, without the audit log, may have taken these failures for ties.
    forget_verdicts(db, judge, disproved, reply_start=f"{IMPLIED} The battle log's winner is tie")
    async with StoredLedger(db, judge) as ledger:
        for match, results in calls.items():
            for key, result in results.items():
                if isinstance(result, VerdictError):
                    if not (ledger.get(key) or ledger.failed_before(key)):
                        ledger.fail(key, result)
                elif not ledger.get(key):
                    ledger.put(key, result)
                    counts["verdicts"] += 1
            if match not in stored:
                key = next(iter(results))
                played = PlayedMatch(
                    run.number, match.prompt, match.a, match.b, key.prompt, key.first, key.second
                )
                ledger.played(played)
            counts.update(new=match not in stored, failed=not all(map(ledger.get, results)))
    notes += _remarks(counts)
    stop = Stop("complete", "These battles were imported from GenArena.")
    edition, doubts = run.ranking.edition, _doubts(judge, counts["doubtful"])
    with writing(db) as connection:
        store_findings(connection, doubts, edition, judge.fingerprint)
        finish_run(connection, run, asdict(stop), tuple(notes))
    return Imported(
        judge=judge.name,
        models=len(edition.models),
        battles=len(battles) - counts["failed"],
        failed=counts["failed"],
        new=counts["new"],
        notes=(*notes, *(doubt.message for doubt in doubts)),
        new_verdicts=counts["verdicts"],
        board=board,
        edition=edition.number,
    )


def _doubt(line: LoggedBattle) -> tuple[bool, int]:
    """Of a match's several lines, a battle is best, then a failure, then a tie that may be one."""
    return line.doubtful, _failures(line)


def _failures(line: LoggedBattle) -> int:
    return sum(isinstance(_verdict(call), VerdictError) for call in (line.forward, line.reverse))


def _verdict(call: LoggedCall) -> Verdict | VerdictError:
    if call.failure:
        return VerdictError(call.failure, call.reply)
    try:
        return Verdict(float(read_text(call.choice)), soft=False, reply=call.reply)
    except VerdictError:
        return VerdictError(f"The judge's choice is {call.choice!r}: neither A nor B.", call.reply)


def _doubts(judge: _PastJudge, ties: int) -> list[Finding]:
    """What the logs cannot tell, and could change the ranking."""
    found = []
    if ties:
        message = f"{ties:,} of GenArena's ties have no reply on record, and may hide failed calls."
        found.append(Finding("doubtful_ties", None, ties, message, undermines=True))
    if judge.mixed:
        message = (
            f"GenArena also ran {listed(judge.mixed)} with other judge settings. Its logs do not "
            "say which battles those made, so they are mixed in."
        )
        found.append(Finding("mixed_judges", None, len(judge.mixed), message, undermines=True))
    return found


def _remarks(counts: Counter[str]) -> list[str]:
    remarks = {
        "failed": "Matches with a failed call, which GenArena scored and arena leaves out: {:,}.",
        "repeated": "Log lines that repeat a match, and are not counted again: {:,}.",
    }
    return [remark.format(counts[name]) for name, remark in remarks.items() if counts[name]]
