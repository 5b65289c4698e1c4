"""A ranking's prompts, outputs and files, for pages that show a few of them at a time."""

import json
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from arena.core.content import Part
from arena.core.media import Media
from arena.core.media_files import FileEntry
from arena.core.output_table import Rows, places_in
from arena.storage.boards import Ranking, show_ranking
from arena.storage.database import reading
from arena.storage.sql import Connection, read_frame, read_table
from arena.storage.standing import Numbering
from arena.storage.versions import parts_from

# The outputs whose content is held. A board with no more is read at once, and never again.
_MOST_HELD = 20_000


class StoredPrompt(NamedTuple):
    id: str
    digest: str
    text: str
    parts: tuple[Part, ...]
    columns: dict[str, Any]

    @property
    def media(self) -> tuple[Media, ...]:
        return _media(self.parts)


class StoredOutput(NamedTuple):
    """`key` is what the judge's verdicts are stored under. Its media have no path yet."""

    prompt_id: str
    model: str
    sample: str
    key: str
    digest: str
    parts: tuple[Part, ...]

    @property
    def media(self) -> tuple[Media, ...]:
        return _media(self.parts)


OfPrompt = dict[tuple[str, str], StoredOutput]


class Catalog:
    """The outputs are numbered rows, whose content is read when it is asked for.

    For each row, `prompt_of` and `model_of` index `prompts` and `models`, and `content` is a
    number that stands for the content of the output and its prompt. `names` renames some models.
    """

    def __init__(self, db: Path, ranking: Ranking, names: Mapping[str, str] | None = None) -> None:
        self._db, self._ranking, self._names = db, ranking, names or {}
        with reading(db) as connection:
            show_ranking(connection, ranking)
            self.prompts = read_frame(connection, "FROM live_prompts").set_index("prompt_id")
            outputs = read_table(
                connection,
                "SELECT prompt_id, model, sample, hash(prompt || digest) AS content FROM live",
            )
        stored = outputs["model"].unique()
        renamed = pd.Series([self._names.get(name, name) for name in stored.to_pylist()], dtype=str)
        order, self.models = pd.factorize(renamed, sort=True)
        self.model_of = order[places_in(outputs["model"], stored)].astype(np.int32)
        self.prompt_of = places_in(outputs["prompt_id"], pa.array(self.prompts.index)).astype(
            np.int32
        )
        self._samples = outputs["sample"].combine_chunks().dictionary_encode()
        models = pa.array(self.models, pa.string()).take(self.model_of)
        self._numbering = Numbering(outputs.drop_columns("model").append_column("model", models))
        self.content = self._numbering.hashes
        self._outputs: dict[str, OfPrompt] = {}
        self._files: dict[str, list[FileEntry]] = {}
        self._lock = threading.Lock()
        if len(outputs) <= _MOST_HELD:
            self.fetch(self.prompts.index)

    @cached_property
    def wording(self) -> pd.Series:
        """Each prompt's id, text and column values in lower case, to search in."""
        rows = self.prompts[["text", "columns"]].itertuples()
        texts = (" ".join(map(str, (*row[:2], *json.loads(row[2]).values()))) for row in rows)
        return pd.Series([text.lower() for text in texts], dtype=str)

    def prompt(self, prompt_id: str) -> StoredPrompt:
        digest, text, parts, columns = self.prompts.loc[prompt_id]
        return StoredPrompt(prompt_id, digest, text, parts_from(parts), json.loads(columns))

    def output(self, row: int) -> StoredOutput:
        outputs = self.outputs(self.prompts.index[self.prompt_of[row]])
        return outputs[self.models[self.model_of[row]], self._samples[row].as_py()]

    def outputs(self, prompt_id: str) -> OfPrompt:
        """This prompt's outputs, by model and sample."""
        return self.fetch([prompt_id]).get(prompt_id, {})

    def rows(self, table: pd.DataFrame, model: str = "model", sample: str = "sample") -> Rows:
        """The output that each row of `table` names by `prompt` and these two columns, else -1."""
        columns = table["prompt"], table[model], table.get(sample, pd.Series("", table.index, str))
        return self._numbering.rows(*(pa.array(each.astype(str), pa.string()) for each in columns))

    def files(self, digest: str) -> list[FileEntry]:
        """Every file that had this content when a run last looked."""
        if (found := self._files.get(digest)) is not None:
            return found
        with reading(self._db) as connection:
            return _files(connection, [digest])[digest]

    def fetch(self, prompt_ids: Iterable[str]) -> Mapping[str, OfPrompt]:
        """Read these prompts' outputs in one go, which costs little more than reading one."""
        wanted = {each for each in prompt_ids if each in self.prompts.index}
        if wanted <= (held := self._outputs).keys():
            return held
        with self._lock, reading(self._db) as connection:
            if sum(map(len, self._outputs.values())) > _MOST_HELD:
                self._outputs, self._files = {}, {}
            found = self._read(connection, list(wanted - self._outputs.keys()))
            inputs = map(parts_from, self.prompts.loc[list(found), "parts"])
            made = (output.parts for own in found.values() for output in own.values())
            digests = {media.digest for parts in (*inputs, *made) for media in _media(parts)}
            self._files |= _files(connection, list(digests))
            self._outputs |= found
            return self._outputs

    def _read(self, connection: Connection, prompt_ids: list[str]) -> dict[str, OfPrompt]:
        show_ranking(connection, self._ranking)
        rows = connection.execute(
            """SELECT prompt_id, model, sample, key, digest, parts FROM live
            WHERE prompt_id IN (SELECT unnest(?::TEXT[])) ORDER BY 1, 2, length(sample), 3""",
            [prompt_ids],
        ).fetchall()
        found: dict[str, OfPrompt] = {prompt_id: {} for prompt_id in prompt_ids}
        for prompt_id, stored, sample, key, digest, parts in rows:
            model = self._names.get(stored, stored)
            output = StoredOutput(prompt_id, model, sample, key, digest, parts_from(parts))
            found[prompt_id][model, sample] = output
        return found


def _files(connection: Connection, digests: list[str]) -> dict[str, list[FileEntry]]:
    connection.register("wanted", pa.table({"digest": pa.array(digests, pa.string())}))
    rows = connection.execute(
        """SELECT stamp, kind, digest, width, height, path FROM files
        WHERE digest IN (FROM wanted) ORDER BY path"""
    ).fetchall()
    found: dict[str, list[FileEntry]] = {digest: [] for digest in digests}
    for stamp, *described in rows:
        media = Media(*described)
        found[media.digest].append(FileEntry(stamp, media))
    return found


def _media(parts: tuple[Part, ...]) -> tuple[Media, ...]:
    return tuple(part for part in parts if isinstance(part, Media))
