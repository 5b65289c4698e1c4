"""All that the pages show of one judge's arena, read once and shared until the database changes."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from arena.report.findings import Findings, ReportOptions, find, with_votes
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
from arena.viewer.match_index import Filter, Mask, MatchIndex, Opinion

# Up to this many battles, reading every reply takes no longer than a page may.
_QUICK_SEARCH = 50_000
_searcher = ThreadPoolExecutor(1)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`filters` is by name in a URL."""

    db: Path
    revision: Revision
    arenas: list[Arena]
    arena: Arena
    catalog: Catalog
    findings: Findings
    matches: MatchIndex
    opinions: list[Opinion]
    filters: dict[str, Filter]
    overlay: Overlay | None
    _searches: LRUCache[str, Future[Mask]] = field(default_factory=lambda: LRUCache(16))
    _searching: threading.Lock = field(default_factory=threading.Lock)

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
    same_content = [
        snapshot
        for snapshot in earlier
        if snapshot.arena.fingerprint == arena.fingerprint
        and snapshot.revision.content == revision.content
    ]
    for snapshot in same_content:
        if snapshot.revision == revision:
            return snapshot
        if snapshot.revision.battles == revision.battles:
            findings = with_votes(snapshot.findings, db, options)
            return _with_opinions(replace(snapshot, revision=revision, findings=findings))
    catalog = same_content[0].catalog if same_content else load_catalog(db, arena.fingerprint)
    evidence = load_evidence(db, judge=arena.fingerprint, ties=options.ties)
    assert evidence.battles is not None
    findings = find(evidence, options, db)
    failed = load_failed_matches(db, arena) if evidence.failed else evidence.battles[:0]
    matches = MatchIndex(evidence.battles, failed, catalog)
    filters = matches.filters(findings.board, arena.pointwise)
    overlay = stored_overlay(db, catalog.digests()) if revision.artifacts else None
    return _with_opinions(
        Snapshot(db, revision, arenas, arena, catalog, findings, matches, [], filters, overlay)
    )


def _with_opinions(snapshot: Snapshot) -> Snapshot:
    """Set each reference beside the matches. After a vote, only the votes' is worked out again."""
    known = {opinion.reference: opinion for opinion in snapshot.opinions}
    found = (
        known.get(each) or snapshot.matches.opinion(each) for each in snapshot.findings.references
    )
    opinions = [opinion for opinion in found if opinion]
    own = {name: each for name, each in snapshot.filters.items() if not name.startswith("against-")}
    against = {f"against-{opinion.reference.name}": opinion.opposed for opinion in opinions}
    return replace(snapshot, opinions=opinions, filters=own | against)
