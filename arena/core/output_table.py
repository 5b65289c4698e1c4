"""Outputs as columns, so that a large board costs no Python object for each picture."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arena.core.content import Key, Output
from arena.core.hashing import digest_bytes
from arena.core.media import Media

Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]

NAMES = ("prompt_id", "model", "sample")
_TEXTS = (*NAMES, "digest", "file", "path")
_SCHEMA = pa.schema({**dict.fromkeys(_TEXTS, pa.string()), "width": "int32", "height": "int32"})
_BATCH = 10_000


class OutputTable(Mapping[Key, Output]):
    """A picture, which is an output of one still image in a file, is made when it is asked for.

    rows: each output's names and `digest`. A picture also has `file`, the hash of its bytes, its
        `width` and `height`, and its `path` if that is known.
    others: every other output, whole.
    """

    def __init__(self, rows: pa.Table, others: Mapping[Key, Output]) -> None:
        self.rows, self.others = rows.select(_SCHEMA.names).cast(_SCHEMA), others

    @classmethod
    def of(cls, outputs: Mapping[Key, Output]) -> Self:
        if isinstance(outputs, cls):
            return outputs
        rows: list[tuple[object, ...]] = []
        others = {}
        for key, output in outputs.items():
            if media := _picture_of(key, output):
                described = media.digest, media.path, media.width, media.height
                rows.append((*key, output.digest, *described))
            else:
                rows.append((*key, output.digest, None, None, 0, 0))
                others[key] = output
        columns = [[row[place] for row in rows] for place in range(len(_SCHEMA))]
        return cls(pa.table(columns, schema=_SCHEMA), others)

    @classmethod
    def of_pictures(cls, keys: Sequence[Key], files: pa.Table) -> Self:
        """`files` has a row of the index of files for each key."""
        columns = {name: [key[place] for key in keys] for place, name in enumerate(NAMES)}
        # What `Output` would give, without making one.
        columns["digest"] = [digest_bytes(f'[["{f}"]]'.encode()) for f in as_list(files["digest"])]
        columns |= {name: files[name] for name in ("path", "width", "height")}
        return cls(pa.table(columns | {"file": files["digest"]}), {})

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        rows = pa.concat_tables([_SCHEMA.empty_table(), *(table.rows for table in tables)])
        return cls(rows, {key: each for table in tables for key, each in table.others.items()})

    def take(self, chosen: Rows | Mask) -> Self:
        rows = self.rows.filter(chosen) if chosen.dtype == bool else self.rows.take(chosen)
        others = _keys(rows.filter(rows["file"].is_null()))
        return type(self)(rows, {key: self.others[key] for key in others})

    def at(self, row: int) -> tuple[Key, Output]:
        return self._item(*[column[row].as_py() for column in self._columns])

    def places(self, column: str, values: Iterable[str]) -> Rows:
        return places_in(self.rows[column], pa.array(values, pa.string()))

    def distinct(self, column: str) -> set[str]:
        return set(self.rows[column].unique().to_pylist())

    @property
    def is_picture(self) -> Mask:
        return np.asarray(self.rows["file"].is_valid(), bool)

    @property
    def readable(self) -> Mask:
        """Those whose images and videos are all at hand."""
        readable = np.array(self.rows["path"].is_valid(), bool)
        others = ~self.is_picture
        readable[others] = [output.is_readable for output in self.take(others).values()]
        return readable

    @cached_property
    def specimens(self) -> Self:
        """One picture for each prompt, and all the other outputs."""
        chosen, pictures = ~self.is_picture, np.flatnonzero(self.is_picture)
        prompts = self.rows["prompt_id"].take(pictures)
        chosen[pictures[places_in(prompts.unique(), prompts)]] = True
        return self.take(chosen)

    def __len__(self) -> int:
        return int(self.rows.num_rows)

    def __iter__(self) -> Iterator[Key]:
        for batch in self.rows.to_batches(_BATCH):
            yield from _keys(batch)

    def __contains__(self, key: object) -> bool:
        return key in self._row_of

    def __getitem__(self, key: Key) -> Output:
        return self.others.get(key) or self.at(self._row_of[key])[1]

    def items(self) -> ItemsView[Key, Output]:
        return _TableItems(self)

    def values(self) -> ValuesView[Output]:
        return _TableValues(self)

    @cached_property
    def _row_of(self) -> dict[Key, int]:
        return {key: row for row, key in enumerate(self)}

    @cached_property
    def _columns(self) -> list[pa.ChunkedArray]:
        return list(self.rows.drop_columns("digest").columns)

    def _item(
        self, id_: str, model: str, sample: str, file: str, path: str, width: int, height: int
    ) -> tuple[Key, Output]:
        key = id_, model, sample
        if file is None:
            return key, self.others[key]
        return key, Output((Media("image", file, width, height, path),), model, sample)


class _TableItems(ItemsView[Key, Output]):
    """Unlike Mapping's own, it looks no key up."""

    _mapping: OutputTable

    def __iter__(self) -> Iterator[tuple[Key, Output]]:
        for batch in self._mapping.rows.drop_columns("digest").to_batches(_BATCH):
            yield from map(self._mapping._item, *map(as_list, batch.columns))


class _TableValues(ValuesView[Output]):
    _mapping: OutputTable

    def __iter__(self) -> Iterator[Output]:
        return (output for _, output in self._mapping.items())


def places_in(values: Any, known: Any) -> Rows:
    """Of two columns of text: where each of `values` first stands in `known`, or -1."""
    return np.asarray(pc.index_in(values, known).fill_null(-1), np.int64)


def as_list(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Several times quicker than `to_pylist`."""
    return list(column.to_numpy(zero_copy_only=False).tolist())


def _keys(rows: pa.Table | pa.RecordBatch) -> Iterator[Key]:
    return zip(*(as_list(rows[name]) for name in NAMES), strict=True)


def _picture_of(key: Key, output: Output) -> Media | None:
    match output.parts:
        case [Media(kind="image", data=None) as media] if key[1:] == (output.model, output.sample):
            return media if (media.path or "").isprintable() else None  # Arrow takes only UTF-8.
    return None
