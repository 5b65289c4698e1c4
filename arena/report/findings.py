"""What the report and the viewer say about one body of evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from arena.agreement.sources import RatedSource
from arena.core.errors import InputError
from arena.core.evidence import Evidence
from arena.jobs.leaderboard import rank
from arena.ranking.naming import Aliases
from arena.ranking.results import Leaderboard
from arena.report.charts import Matrix, matrix_of
from arena.report.references import (
    Agreement,
    Reference,
    agreement,
    agreement_on_matches,
    short_name,
    stored_references,
)
from arena.storage.human_votes import load_human_votes

_MOST_COLUMNS = 3
_MOST_CATEGORIES = 30


@dataclass(frozen=True, eq=False)
class ReportOptions:
    """What was asked for. See `arena.leaderboard` for the options that it has too."""

    against: Sequence[Reference] = ()
    aliases: Aliases = ()
    by: str | None = None
    judge: str | None = None
    ties: str = "margin"
    cluster: str | None = None
    anchor: str | None = None
    control: Sequence[str] = ()
    human: pd.DataFrame | None = None

    def rank(self, evidence: Evidence, by: str | None) -> Leaderboard:
        return rank(
            evidence,
            by=by,
            anchor=self.anchor,
            cluster=self.cluster,
            control=self.control,
            human=self.human,
        )


@dataclass(frozen=True, eq=False)
class People:
    """The votes cast in the viewer. With too few for a corrected `board`, `notes` says so."""

    votes: int
    voters: int
    agreement: Agreement
    board: Leaderboard | None
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Findings:
    """`categories` is by column, then by value. `rated` is kept to compare new votes with."""

    evidence: Evidence
    board: Leaderboard
    matrix: Matrix | None
    categories: Mapping[str, Mapping[str, Leaderboard]]
    rated: RatedSource
    others: Sequence[Agreement]
    people: People | None = None

    @property
    def agreements(self) -> list[Agreement]:
        return [*([self.people.agreement] if self.people else []), *self.others]

    @property
    def references(self) -> list[Reference]:
        return [found.reference for found in self.agreements]

    @property
    def settings(self) -> dict[str, Mapping[str, Any]]:
        """All that went into the board, under headings."""
        run = dict(self.board.settings)
        judge = {"name": run.pop("judge", None), "fingerprint": run.pop("fingerprint", None)}
        judge |= run.pop("judge_settings", {})
        run.pop("pointwise", None)
        run["source"] = short_name(run.get("source", self.evidence.name))
        return {"Evidence": run, "Ratings": self.board.method, "Judge": judge}


def find(evidence: Evidence, options: ReportOptions, db: Path | None) -> Findings:
    """With `db`, the database that the evidence is from, its scores and votes are used too."""
    columns = [options.by] if options.by else _category_columns(evidence)
    split = {column: options.rank(evidence, column) for column in columns}
    board = split[columns[0]] if columns else options.rank(evidence, None)
    categories = {column: each.categories for column, each in split.items() if each.categories}
    references = list(options.against)
    if db is not None:
        taken = {evidence.settings["judge"], *(reference.name for reference in references)}
        stored = stored_references(db, evidence.settings["fingerprint"])
        references += [reference for reference in stored if reference.name not in taken]
    rated = RatedSource.of(replace(evidence, name=short_name(evidence.name)))
    others = [agreement(rated, each, options.aliases) for each in references if board.models]
    findings = Findings(evidence, board, matrix_of(board), categories, rated, others)
    return findings if db is None else with_votes(findings, db, options)


def with_votes(findings: Findings, db: Path, options: ReportOptions) -> Findings:
    """The same findings, with the human votes that the database holds now."""
    evidence = findings.evidence
    votes = load_human_votes(db, evidence.settings["fingerprint"])
    if votes.empty or not findings.board.models:
        return replace(findings, people=None)
    reference = Reference("human votes", Evidence("human votes", battles=votes))
    try:
        board = replace(options, human=votes, control=()).rank(evidence, None)
        notes = [note for note in board.notes if note not in findings.board.notes]
    except InputError as lacking:
        board, notes = None, [str(lacking)]
    agreed = agreement_on_matches(findings.rated, reference)
    return replace(
        findings, people=People(len(votes), votes["voter"].nunique(), agreed, board, notes)
    )


def _category_columns(evidence: Evidence) -> list[str]:
    """The prompts' columns that look like categories: a few values, each shared by several."""
    table = evidence.prompts
    if table is None:
        return []
    most = min(_MOST_CATEGORIES, len(table) / 2)
    counts = {name: table[name].dropna().astype(str).nunique() for name in table.columns}
    return [name for name, count in counts.items() if 2 <= count <= most][:_MOST_COLUMNS]
