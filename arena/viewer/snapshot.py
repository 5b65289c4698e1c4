"""All that the pages show of one judge's arena, shared until the database changes."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from cachetools import LRUCache

from arena.report.analysis import Analysis, ReportOptions
from arena.report.registry import Overlay, stored_overlay
from arena.storage.battles import Arena, choose_arena, load_evidence
from arena.storage.browse import (
    Catalog,
    Revision,
    load_catalog,
    load_failed_matches,
    load_revision,
    search_replies,
)
from arena.storage.database import exists
from arena.viewer.match_list import Filter, Mask, MatchList, Opinion

# Up to this many battles, a page waits for a search of the replies.
_QUICK_SEARCH = 50_000
_searcher = ThreadPoolExecutor(1)


@dataclass(eq=False)
class Snapshot:
    """The battles are read at once, and the rest when a page first needs it."""

    db: Path
    revision: Revision
    arenas: list[Arena]
    arena: Arena
    analysis: Analysis
    _searches: LRUCache[str, Future[Mask]] = field(default_factory=lambda: LRUCache(16))
    _searching: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def catalog(self) -> Catalog:
        return load_catalog(self.db, self.arena.fingerprint)

    @cached_property
    def matches(self) -> MatchList:
        evidence = self.analysis.evidence
        assert evidence.battles is not None
        failed = load_failed_matches(self.db, self.arena) if evidence.failed else pd.DataFrame()
        return MatchList(evidence.battles, failed, self.catalog)

    @cached_property
    def overlay(self) -> Overlay | None:
        return stored_overlay(self.db, self.catalog.digests()) if self.revision.artifacts else None

    @cached_property
    def opinions(self) -> list[Opinion]:
        return list(filter(None, map(self.matches.opinion, self.analysis.references)))

    @cached_property
    def filters(self) -> dict[str, Filter]:
        """By their name in a URL."""
        against = {f"against-{each.reference.name}": each.opposed for each in self.opinions}
        return self.matches.filters(self.analysis.board, self.arena.pointwise) | against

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
        return self.matches.among(search_replies(self.db, self.arena, phrase))


def take_snapshot(
    db: Path, options: ReportOptions, judge: str | None, earlier: Sequence[Snapshot]
) -> Snapshot | None:
    """None until there is a run. What `earlier` snapshots hold that is still true is reused."""
    revision, arenas = load_revision(db) if exists(db) else (None, [])
    if revision is None or not arenas:
        return None
    arena = choose_arena(arenas, judge or options.judge, db)
    before = [each for each in earlier if each.arena.fingerprint == arena.fingerprint]
    for snapshot in before:
        if snapshot.revision == revision:
            return snapshot
    last = before[-1] if before else None
    if last and last.revision._replace(votes=revision.votes) == revision:
        fresh = replace(last, revision=revision, analysis=last.analysis.with_new_votes())
        kept = ["catalog", "matches", "overlay"]
    else:
        evidence = load_evidence(db, judge=arena.fingerprint, ties=options.ties)
        fresh = Snapshot(db, revision, arenas, arena, Analysis(evidence, options, db))
        kept = ["catalog"] if last and last.revision.content == revision.content else []
    if last:
        vars(fresh).update({name: vars(last)[name] for name in kept if name in vars(last)})
        # What pages have needed is worked out now, behind them, so that they do not wait again.
        for old, new in ((last, fresh), (last.analysis, fresh.analysis)):
            for name in list(vars(old)):
                getattr(new, name)
    return fresh
