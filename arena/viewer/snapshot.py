"""All that the pages show of one edition under one judge, shared until the database changes."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from cachetools import LRUCache

from arena.core.output_table import Mask
from arena.report.analysis import Analysis, AnalysisPlan
from arena.storage.battles import load_evidence
from arena.storage.boards import Edition, Ranking
from arena.storage.browse import (
    Revision,
    load_choice,
    load_failed_matches,
    load_revision,
    search_replies,
)
from arena.storage.contents import Catalog, StoredOutput
from arena.storage.database import exists
from arena.suites import SUITES
from arena.suites.suite import Overlay
from arena.viewer.match_list import Filter, MatchList, ReferenceOpinion

# Up to this many battles, a page waits for a search of the replies.
_QUICK_SEARCH = 50_000
_searcher = ThreadPoolExecutor(1)


@dataclass(eq=False)
class Snapshot:
    """The battles are read at once, and the rest when a page first needs it.

    boards: by name, the editions of each board in the database, the latest first.
    rankings: those of the board or edition that was asked for, of which `ranking` is shown.
    """

    db: Path
    revision: Revision
    boards: dict[str, list[Edition]]
    rankings: list[Ranking]
    ranking: Ranking
    analysis: Analysis
    _searches: LRUCache[str, Future[Mask]] = field(default_factory=lambda: LRUCache(16))
    _searching: threading.Lock = field(default_factory=threading.Lock)

    @property
    def latest(self) -> Edition:
        """Of the board that is shown."""
        return self.boards[self.ranking.edition.board][0]

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.db, self.ranking)

    @cached_property
    def matches(self) -> MatchList:
        evidence = self.analysis.evidence
        assert evidence.battles is not None
        failed = load_failed_matches(self.db, self.ranking) if evidence.failed else pd.DataFrame()
        return MatchList(evidence.battles, failed, self.catalog)

    @cached_property
    def overlay(self) -> Overlay | None:
        for suite in SUITES:
            if found := suite.stored_overlay(self.db):
                return found
        return None

    @cached_property
    def opinions(self) -> list[ReferenceOpinion]:
        return list(filter(None, map(self.matches.opinion, self.analysis.references)))

    @cached_property
    def filters(self) -> dict[str, Filter]:
        """By their name in a URL."""
        against = {f"against-{each.reference.name}": each.opposed for each in self.opinions}
        return self.matches.filters(self.analysis.board, self.ranking.pointwise) | against

    def shares_by_criterion(self, a: StoredOutput, b: StoredOutput) -> dict[str, float]:
        """The part of their battle that `a` took, by each criterion that has judged it."""
        found = {}
        for name, evidence in self.analysis.evidence.criteria.items():
            battles = evidence.battles
            assert battles is not None
            for battle in battles[battles["prompt"] == a.prompt_id].to_dict("records"):
                sides = [(battle[side], battle.get(f"sample_{side}", "")) for side in "ab"]
                shares = dict(zip(sides, (battle["share"], 1 - battle["share"]), strict=True))
                if shares.keys() == {(a.model, a.sample), (b.model, b.sample)}:
                    found[name] = shares[a.model, a.sample]
        return found

    def prompts_with(self, words: str) -> Mask:
        """The prompts whose id, text and columns hold all of `words` between them."""
        found = np.ones(len(self.catalog.prompts), dtype=bool)
        for word in words.lower().split():
            found &= self.catalog.wording.str.contains(word, regex=False).to_numpy(dtype=bool)
        return found

    def matches_saying(self, phrase: str) -> Mask | None:
        """The matches with `phrase` in a reply, or None while a long search is still going."""
        with self._searching:
            search = self._searches.get(phrase)
            if search is None:
                search = self._searches[phrase] = _searcher.submit(self._search, phrase)
        if not wait([search], None if self.matches.judged <= _QUICK_SEARCH else 0.05).done:
            return None
        if search.exception():
            with self._searching:
                self._searches.pop(phrase, None)
        return search.result()

    def _search(self, phrase: str) -> Mask:
        return self.matches.among(search_replies(self.db, self.ranking, phrase))


def take_snapshot(db: Path, plan: AnalysisPlan, last: Snapshot | None) -> Snapshot | None:
    """None until there is a run. What the `last` snapshot holds that is still true is reused.

    Where the plan names no board, it is the one of the last snapshot, whatever has run since.
    """
    revision, editions = load_revision(db) if exists(db) else (None, [])
    board = plan.rating.board
    if board is None and last and any(each.board == last.latest.board for each in editions):
        board = last.latest.board
    # A study makes editions that no judge has ranked. An unknown name is an error further on.
    named = [each for each in editions if board in (each.board, each.label)]
    judged = [each for each in named or editions if each.judge]
    if revision is None or not judged:
        return None
    if last and last.revision == revision:
        return last
    if last and last.revision._replace(votes=revision.votes) == revision:
        fresh = replace(last, revision=revision, analysis=last.analysis.with_new_votes())
        kept = ["catalog", "matches", "overlay"]
    else:
        boards: dict[str, list[Edition]] = {}
        for edition in editions:
            boards.setdefault(edition.board, []).append(edition)
        if named and not named[0].judge:
            board = judged[0].label
        ranking, rankings = load_choice(db, board, plan.rating.judge)
        shown = ranking.edition.label
        evidence = load_evidence(db, board=shown, judge=ranking.fingerprint, ties=plan.rating.ties)
        boards.setdefault(ranking.edition.board, [ranking.edition])  # If made since the revision.
        fresh = Snapshot(db, revision, boards, rankings, ranking, Analysis(evidence, plan, db))
        is_same = last and (last.revision.content, last.ranking) == (revision.content, ranking)
        kept = ["catalog"] if is_same else []
    if last:
        vars(fresh).update({name: vars(last)[name] for name in kept if name in vars(last)})
        # What pages have needed is worked out now, behind them, so that they do not wait again.
        for old, new in ((last, fresh), (last.analysis, fresh.analysis)):
            for name in list(vars(old)):
                getattr(new, name)
    return fresh
