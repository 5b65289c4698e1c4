"""The tables of each format. A released format never changes; add the next one.

There are no indexes: reads are scans and joins, and an index would have to be loaded and written
again at each of the short connections. The one writer of a table keeps its rows unique.
"""

from typing import NamedTuple


class Column(NamedTuple):
    """`default` is its value in older rows, as SQL."""

    table: str
    name: str
    kind: str
    default: str = "NULL"


class Format(NamedTuple):
    """What a format changes. A table that it `replaces` is read as `old_NAME` to fill its own."""

    tables: str = ""
    columns: tuple[Column, ...] = ()
    replaces: tuple[str, ...] = ()


_V1 = """
CREATE TABLE arena_format (version INTEGER NOT NULL);

-- Evidence, never deleted. `judge` is a fingerprint; `prompt`, `first` and `second` are hashes.
CREATE TABLE judges (judge TEXT NOT NULL, name TEXT NOT NULL, settings TEXT NOT NULL,
    pointwise BOOLEAN NOT NULL);
CREATE TABLE verdicts (judge TEXT NOT NULL, prompt TEXT NOT NULL, first TEXT NOT NULL,
    second TEXT NOT NULL, vote INTEGER NOT NULL, log_odds DOUBLE NOT NULL, soft BOOLEAN NOT NULL,
    reply TEXT NOT NULL, prompt_tokens INTEGER NOT NULL, completion_tokens INTEGER NOT NULL,
    seconds DOUBLE NOT NULL, created TIMESTAMP NOT NULL);
CREATE TABLE failures (judge TEXT NOT NULL, prompt TEXT NOT NULL, first TEXT NOT NULL,
    second TEXT NOT NULL, vote INTEGER NOT NULL, cause TEXT NOT NULL, reply TEXT NOT NULL,
    created TIMESTAMP NOT NULL);
CREATE TABLE human_votes (id TEXT NOT NULL, voter TEXT NOT NULL, prompt_id TEXT NOT NULL,
    a TEXT NOT NULL, b TEXT NOT NULL, prompt TEXT NOT NULL, a_digest TEXT NOT NULL,
    b_digest TEXT NOT NULL, label TEXT NOT NULL, a_first BOOLEAN NOT NULL,
    undone BOOLEAN NOT NULL, created TIMESTAMP NOT NULL);
-- Costly results other than verdicts, such as reconstructed bodies, by who made them and from what.
CREATE TABLE artifacts (maker TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,
    created TIMESTAMP NOT NULL);

-- Each judge's arena: the names that its hashes go by, and the matches that were scheduled.
CREATE TABLE runs (run INTEGER NOT NULL, judge TEXT NOT NULL, source TEXT NOT NULL,
    settings TEXT NOT NULL, roster TEXT NOT NULL, votes INTEGER NOT NULL, stop TEXT,
    notes TEXT[], started TIMESTAMP NOT NULL, finished TIMESTAMP);
CREATE TABLE prompts (judge TEXT NOT NULL, prompt_id TEXT NOT NULL, prompt TEXT NOT NULL,
    text TEXT NOT NULL, parts TEXT NOT NULL, columns TEXT NOT NULL);
-- `key` is `digest`, plus whatever else this judge reads. `settled` names the settings of the
-- finished run that dealt with the output. An absent output is kept for its return.
CREATE TABLE outputs (judge TEXT NOT NULL, prompt_id TEXT NOT NULL, model TEXT NOT NULL,
    prompt TEXT NOT NULL, key TEXT NOT NULL, digest TEXT NOT NULL, parts TEXT NOT NULL,
    length INTEGER NOT NULL, resolution BIGINT NOT NULL, images INTEGER NOT NULL,
    present BOOLEAN NOT NULL, settled TEXT);
CREATE TABLE matches (judge TEXT NOT NULL, run INTEGER NOT NULL, prompt_id TEXT NOT NULL,
    a TEXT NOT NULL, b TEXT NOT NULL, prompt TEXT NOT NULL, a_key TEXT NOT NULL,
    b_key TEXT NOT NULL);

-- Where each image and video lies, and what saves reading it again.
CREATE TABLE files (path TEXT NOT NULL, stamp TEXT NOT NULL, digest TEXT NOT NULL,
    kind TEXT NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL);
"""

_ADDED_IN_V2 = (
    # A lone sample has no name.
    Column("outputs", "sample", "TEXT", "''"),
    Column("matches", "sample_a", "TEXT", "''"),
    Column("matches", "sample_b", "TEXT", "''"),
    # Dollars, at the price of the day. Null where no price was known.
    Column("verdicts", "cost", "DOUBLE"),
    Column("failures", "cost", "DOUBLE"),
    Column("failures", "prompt_tokens", "INTEGER", "0"),
    Column("failures", "completion_tokens", "INTEGER", "0"),
    Column("runs", "criteria", "TEXT", "'{}'"),
)

_V3 = """
-- An edition never changes. It names a version of the prompts and one of each model's outputs. A
-- version is a hash of the rows, so that editions and boards share what they have in common.
-- `origin` is where the outputs were read. `judge` is null before any has judged, and `criteria`
-- is JSON: by name, the fingerprints of the rubrics and criteria that judge beside it.
CREATE TABLE editions (board TEXT NOT NULL, edition INTEGER NOT NULL, origin TEXT NOT NULL,
    prompts TEXT NOT NULL, judge TEXT, criteria TEXT NOT NULL, created TIMESTAMP NOT NULL);
-- `folder` is where a model that took its name from a folder lay.
CREATE TABLE members (board TEXT NOT NULL, edition INTEGER NOT NULL, model TEXT NOT NULL,
    version TEXT NOT NULL, folder TEXT);
CREATE TABLE prompts (version TEXT NOT NULL, prompt_id TEXT NOT NULL, prompt TEXT NOT NULL,
    text TEXT NOT NULL, parts TEXT NOT NULL, columns TEXT NOT NULL);
-- Every expected output. `state` is sound, missing or damaged, and only a sound one has content.
-- A model has no row for a prompt that it was not asked.
CREATE TABLE outputs (version TEXT NOT NULL, prompt_id TEXT NOT NULL, sample TEXT NOT NULL,
    prompt TEXT NOT NULL, state TEXT NOT NULL, cause TEXT, digest TEXT, parts TEXT,
    length INTEGER, resolution BIGINT, images INTEGER);

-- One judge's work on an edition. `roster` is a hash of all that it read of the outputs, and
-- `open_prompts` counts those that no finished run had dealt with when this one ended.
CREATE TABLE runs (run INTEGER NOT NULL, board TEXT NOT NULL, edition INTEGER NOT NULL,
    judge TEXT NOT NULL, source TEXT NOT NULL, settings TEXT NOT NULL, roster TEXT NOT NULL,
    votes INTEGER NOT NULL, stop TEXT, notes TEXT[], open_prompts INTEGER,
    started TIMESTAMP NOT NULL, finished TIMESTAMP);
-- A verdict is stored under its outputs' digests, unless the judge reads more than their content:
-- then under these keys. An empty one marks an output that the judge cannot score.
CREATE TABLE keys (roster TEXT NOT NULL, prompt_id TEXT NOT NULL, model TEXT NOT NULL,
    sample TEXT NOT NULL, key TEXT NOT NULL);
-- The outputs that need no more matches from a run with these settings.
CREATE TABLE settled (board TEXT NOT NULL, judge TEXT NOT NULL, prompt_id TEXT NOT NULL,
    model TEXT NOT NULL, sample TEXT NOT NULL, prompt TEXT NOT NULL, key TEXT NOT NULL,
    settings TEXT NOT NULL);

-- With no judge, it is about outputs. With no board, it is about a judge wherever that judges.
CREATE TABLE findings (board TEXT, edition INTEGER, judge TEXT, kind TEXT NOT NULL, model TEXT,
    count INTEGER NOT NULL, message TEXT NOT NULL, undermines BOOLEAN NOT NULL,
    outputs TEXT NOT NULL, details TEXT NOT NULL, created TIMESTAMP NOT NULL);
-- A judge's trial on one damaged copy, as JSON, among the outputs whose hash is `audited`.
CREATE TABLE planted (judge TEXT NOT NULL, audited TEXT NOT NULL, fault TEXT NOT NULL,
    result TEXT NOT NULL, created TIMESTAMP NOT NULL);
-- A study's plan, as JSON, and what each rater is shown. `first` and `second` are digests.
CREATE TABLE studies (study TEXT NOT NULL, board TEXT NOT NULL, edition INTEGER NOT NULL,
    plan TEXT NOT NULL, created TIMESTAMP NOT NULL);
CREATE TABLE tasks (study TEXT NOT NULL, task TEXT NOT NULL, rater TEXT NOT NULL,
    place INTEGER NOT NULL, question TEXT NOT NULL, prompt TEXT NOT NULL, first TEXT NOT NULL,
    second TEXT NOT NULL, details TEXT NOT NULL);
"""
_ADDED_IN_V3 = (
    Column("human_votes", "seconds", "DOUBLE"),
    Column("human_votes", "study", "TEXT"),
    Column("human_votes", "task", "TEXT"),
    Column("human_votes", "question", "TEXT"),
)

FORMATS = {
    1: Format(_V1),
    2: Format(columns=_ADDED_IN_V2),
    3: Format(_V3, _ADDED_IN_V3, replaces=("runs", "prompts", "outputs")),
}
LATEST = max(FORMATS)
