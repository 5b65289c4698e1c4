"""What the report and the viewer say about one body of evidence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from arena.agreement.sources import RatedSource
from arena.core.errors import InputError
from arena.core.evidence import Evidence
from arena.core.findings import Finding
from arena.inputs.aliases import read_aliases
from arena.inputs.reading import Reading
from arena.jobs.leaderboard import rank
from arena.jobs.options import RatingRules
from arena.jobs.shown import ShownModels
from arena.jobs.votes import human_votes, read_people
from arena.ranking.naming import Aliases
from arena.ranking.profiles import Deviation, profiles
from arena.ranking.results import Leaderboard
from arena.report.board import tables_of
from arena.report.charts import Matrix, matrix_of
from arena.report.curve import Curve, evident_curve
from arena.report.options import PageOptions
from arena.report.references import (
    Agreement,
    Reference,
    agreement,
    agreement_on_matches,
    read_references,
    short_name,
    stored_references,
)
from arena.storage.boards import Ranking
from arena.storage.catalogue import load_ranking
from arena.storage.human_votes import load_human_votes

_MOST_COLUMNS = 3
_MOST_CATEGORIES = 30


@dataclass(frozen=True, eq=False)
class AnalysisPlan:
    """A page's options, with the files that they name read. `human` is `rating.human`."""

    rating: RatingRules = field(default_factory=RatingRules)
    against: Sequence[Reference] = ()
    aliases: Aliases = ()
    human: Evidence | None = None
    shown: ShownModels = field(default_factory=ShownModels)

    @classmethod
    def read(cls, options: PageOptions, reading: Reading) -> Self:
        rating = options.rating
        with rating.weighted(reading).shared() as reading:
            against = read_references(options.against, reading)
            human = None if rating.human is None else read_people(rating.human, reading)
        return cls(rating, against, read_aliases(options.aliases or {}), human)


@dataclass(frozen=True, eq=False)
class People:
    """The votes cast in the viewer. With too few for a corrected `board`, `problem` says so."""

    votes: int
    voters: int
    agreement: Agreement
    board: Leaderboard | None
    problem: str


class Absent(NamedTuple):
    """An expected output that is not there. `state` is missing, damaged or unasked."""

    prompt: str
    model: str
    sample: str
    state: str


class Analysis:
    """The board is fitted at once, and the rest when a page first needs it.

    With `db`, the database that the evidence is from, its scores and votes are used too.
    """

    def __init__(self, evidence: Evidence, plan: AnalysisPlan, db: Path | None) -> None:
        self.db, self._plan, self.shown = db, plan, plan.shown
        # Other sources are joined by the stored names.
        self._stored, self.evidence = evidence, self.shown.evidence(evidence)
        self.rules, self.human = self.shown.rules(plan.rating), None
        if plan.human:
            self.human = self.shown.table(human_votes(plan.human, evidence), "a", "b")
        self.board = self._rank(self.evidence, self.rules, self.human)
        self.columns = [self.rules.by] if self.rules.by else _category_columns(evidence)

    def _rank(
        self, evidence: Evidence, rules: RatingRules, human: pd.DataFrame | None
    ) -> Leaderboard:
        return self.shown.rows(rank(evidence, rules, human))

    def with_new_votes(self) -> "Analysis":
        fresh = copy(self)
        vars(fresh).pop("people", None)
        return fresh

    @cached_property
    def ranking(self) -> Ranking:
        """The very edition and judge that the evidence is of, whatever has been run since."""
        assert self.db is not None and self.evidence.edition is not None
        name, number = self.evidence.edition
        return load_ranking(self.db, f"{name}:{number}", self.evidence.settings["fingerprint"])

    @cached_property
    def findings(self) -> list[Finding]:
        """The board's, then those that only the judge of a criterion has."""
        return [finding for table in tables_of(self.board) for finding in table.findings]

    @cached_property
    def marks(self) -> Mapping[tuple[str, str | None, str], Sequence[str]]:
        """By prompt id, model and sample, the kinds of the findings about an output."""
        marks = defaultdict(list)
        for finding in self.board.findings:
            for prompt_id, sample in finding.outputs:
                marks[prompt_id, finding.model, sample].append(finding.kind)
        return dict(marks)

    def absent(self, column: str, value: str) -> list[Absent]:
        """The expected outputs of one `prompt` or one `model` that are not there."""
        absent = self.evidence.absent
        if absent is None:
            return []
        own = absent[absent[column] == value].reindex(columns=Absent._fields, fill_value="")
        return [Absent(*row) for row in own.itertuples(index=False)]

    @cached_property
    def matrix(self) -> Matrix | None:
        return matrix_of(self.board)

    @cached_property
    def curve(self) -> Curve | None:
        return evident_curve(self.board)

    @cached_property
    def categories(self) -> dict[str, Mapping[str, Leaderboard]]:
        """By column, then by value."""
        overall = replace(self.evidence, criteria={})
        if self.rules.by:
            boards = {self.rules.by: self.board}
        else:
            boards = {
                column: self._rank(overall, replace(self.rules, by=column), self.human)
                for column in self.columns
            }
        return {column: board.categories for column, board in boards.items() if board.categories}

    @cached_property
    def deviations(self) -> Mapping[str, Sequence[Deviation]]:
        """By model, how far each criterion and category lies from what its rating predicts."""
        if not self.board.battles:
            return {}
        return profiles(self.evidence, by=self.columns, cluster=self.rules.cluster)

    @cached_property
    def others(self) -> list[Agreement]:
        if not self.board.models:
            return []
        references = list(self._plan.against)
        if self.db is not None:
            taken = {self.evidence.settings["judge"], *(each.name for each in references)}
            stored = stored_references(self.db, self.ranking)
            references += [each for each in stored if each.name not in taken]
        return [self._agreement(each) for each in references]

    def _agreement(self, reference: Reference) -> Agreement:
        aliases = self._plan.aliases
        try:
            reference = reference.on(self._stored, aliases)
        except InputError as error:  # A board can change while the viewer shows it.
            return Agreement(
                Reference(reference.name, Evidence(reference.name)), notes=[str(error)]
            )
        return self._renamed(agreement(self._rated, reference, aliases))

    def _renamed(self, found: Agreement) -> Agreement:
        evidence = self.shown.evidence(found.reference.evidence)
        places = [(self.shown.name(model), ours, theirs) for model, ours, theirs in found.places]
        reference = Reference(found.reference.name, evidence)
        notes = list(map(self.shown.note, found.notes))
        return replace(found, reference=reference, places=places, notes=notes)

    @cached_property
    def people(self) -> People | None:
        if self.db is None or not self.board.models:
            return None
        votes = load_human_votes(self.db, self.ranking.edition.label)
        if votes.empty:
            return None
        overall = replace(self.evidence, criteria={})
        try:
            rules = replace(self.rules, by=None, control=())
            board = self._rank(overall, rules, self.shown.table(votes, "a", "b"))
            problem = ""
        except InputError as lacking:
            board, problem = None, str(lacking)
        reference = Reference("human votes", Evidence("human votes", battles=votes))
        agreed = self._renamed(agreement_on_matches(self._rated, reference))
        return People(len(votes), votes["voter"].nunique(), agreed, board, problem)

    @cached_property
    def _rated(self) -> RatedSource:
        return RatedSource.of(replace(self._stored, name=short_name(self.evidence.name)))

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


def _category_columns(evidence: Evidence) -> list[str]:
    """The prompts' columns that look like categories: a few values, each shared by several."""
    table = evidence.prompts
    if table is None:
        return []
    most = min(_MOST_CATEGORIES, len(table) / 2)
    counts = {name: table[name].dropna().astype(str).nunique() for name in table.columns}
    return [name for name, count in counts.items() if 2 <= count <= most][:_MOST_COLUMNS]
