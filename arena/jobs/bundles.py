"""Bundles: a board as one zip file that others can import.

    arena.json          the format, and the size and hash of every other member
    tables/NAME.parquet the database's tables
    media/HASH.SUFFIX   the images and videos

A bundle comes from a stranger. Nothing in it is run, and no name in it is used as a path unless it
has one of these forms.
"""

import json
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from arena.core.errors import InputError, MediaError, listed
from arena.core.hashing import digest_bytes, digest_json
from arena.core.media import MAX_FILE_BYTES, MEDIA_SUFFIXES, read_file
from arena.core.media_files import FileIndex
from arena.core.writing import drafting, replacing
from arena.storage.merge import upgrade
from arena.storage.schema import LATEST
from arena.storage.sharing import BUNDLED, unload_shared

_INDEX = "arena.json"
_MAX_INDEX_BYTES = 256 << 20
_MEDIA = re.compile(rf"media/[0-9a-f]{{32}}({'|'.join(map(re.escape, sorted(MEDIA_SUFFIXES)))})?")
# The tables of a bundle, by its format.
_TABLES = {
    2: ("judges", "verdicts", "failures", "human_votes", "runs", "prompts", "outputs", "matches"),
    3: BUNDLED,
}
# What zipfile, JSON and Parquet raise for a file that is not what it claims to be.
_DAMAGE = (
    BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, TypeError, ValueError,
    AttributeError, pa.ArrowException,
)  # fmt: skip


def write_bundle(
    db: Path, out: Path, judge: str | None, board: str | None
) -> tuple[int, tuple[str, ...]]:
    """Returns the number of verdicts, and notes."""
    members, lost = {}, []
    with tempfile.TemporaryDirectory() as folder:
        shared = unload_shared(db, Path(folder), board, judge)
        with replacing(out) as draft, ZipFile(draft, "w") as bundle:

            def add(name: str, data: bytes) -> None:
                bundle.writestr(name, data)
                members[name] = {"size": len(data), "hash": digest_bytes(data)}

            for table in sorted(Path(folder).iterdir()):
                add(f"tables/{table.name}", read_file(str(table)))
            for digest, paths in sorted(shared.media.items()):
                if found := _unchanged(digest, paths):
                    add(*found)
                else:
                    lost.append(paths[0] if paths else "an image that was given in memory")
            index = {"format": LATEST, "judges": shared.judges, "members": members}
            bundle.writestr(_INDEX, json.dumps(index, indent=1))
    notes = [f"It holds {shared.edition}, as ranked by {listed(shared.judges)}."]
    if lost:
        notes.append(
            f"{len(lost):,} images or videos are gone or changed, and are left out: "
            f"{listed(lost, 3)}. Their battles count, but no new model can be judged against them."
        )
    return shared.verdicts, tuple(notes)


@contextmanager
def unpacked(path: Path, tables: Path, media: Path) -> Iterator[None]:
    """Check a bundle, and put its tables and its media in these folders.

    If that or the block fails, the media that it added is removed again.
    """
    added: list[Path] = []
    try:
        try:
            _unpack(path, tables, media, added)
        except MediaError as error:
            raise _refused(path, error) from None
        except InputError:
            raise
        except _DAMAGE as error:
            raise _refused(path, f"{type(error).__name__}: {error}") from None
        except OSError as error:
            raise InputError(f"{path} cannot be unpacked: {error}. Check the disk.") from None
        yield
    except BaseException:
        for file in added:
            file.unlink(missing_ok=True)
        with suppress(OSError):
            media.rmdir()
        raise


def _unchanged(digest: str, paths: list[str]) -> tuple[str, bytes] | None:
    """The member's name and bytes, from the first file that still has this hash."""
    for path in paths:
        with suppress(MediaError):
            if digest_bytes(data := read_file(path)) == digest:
                suffix = Path(path).suffix.lower()
                return f"media/{digest}{suffix if suffix in MEDIA_SUFFIXES else ''}", data
    return None


def _unpack(path: Path, tables: Path, media: Path, added: list[Path]) -> None:
    files = FileIndex()
    with ZipFile(path) as bundle:
        written_in, members = _members(bundle, path, media)
        for name, (size, digest) in members.items():
            is_table = name.startswith("tables/")
            with bundle.open(name) as member:
                data = member.read(size + 1)
            target = (tables if is_table else media) / name.partition("/")[2]
            named = is_table or target.name.startswith(digest)
            if len(data) != size or digest_bytes(data) != digest or not named:
                raise _refused(path, f"{name} does not have its stated size and hash")
            if not is_table and not target.exists():
                added.append(target)
            with drafting(target) as draft:
                draft.write_bytes(data)
            if not is_table:
                files.media(target)
    if written_in < LATEST:
        upgrade(path, tables, written_in)
    _check_hashes(path, tables)
    pq.write_table(files.fresh_rows(), tables / "files.parquet")


def _members(bundle: ZipFile, path: Path, media: Path) -> tuple[int, dict[str, tuple[int, str]]]:
    """The format, and each member's size and hash, once all are known to be acceptable."""
    sizes = {item.filename: item.file_size for item in bundle.infolist() if not item.is_dir()}
    if sizes.pop(_INDEX, _MAX_INDEX_BYTES) >= _MAX_INDEX_BYTES:
        raise InputError(
            f"{path} is no bundle from `arena export`. If it holds a GenArena arena, unpack it and "
            "name the folder."
        )
    if any(item.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for item in bundle.infolist()):
        raise _refused(path, "it is compressed in a way that sets no bound on memory")
    index = json.loads(bundle.read(_INDEX))
    if index["format"] > LATEST:
        raise InputError(f"{path} is from a newer arena. Upgrade arena.")
    members = {name: (int(of["size"]), str(of["hash"])) for name, of in index["members"].items()}
    tables = {f"tables/{table}.parquet" for table in _TABLES[index["format"]]}
    for name in sorted({*sizes, *members, *tables}):
        if name not in tables and not _MEDIA.fullmatch(name):
            raise _refused(path, f"{name!r} does not belong in a bundle")
        if name not in members or sizes.get(name) != members[name][0]:
            raise _refused(path, f"{name} is missing, or does not have its stated size")
        if sizes[name] > MAX_FILE_BYTES:
            raise _refused(path, f"{name} has more than {MAX_FILE_BYTES:,} bytes")
    if (total := sum(sizes.values())) > shutil.disk_usage(media.parent).free:
        raise InputError(
            f"{path} needs {total:,} bytes in {media}. Make room, or give another --db."
        )
    return index["format"], members


def _check_hashes(path: Path, tables: Path) -> None:
    """Verdicts go by these hashes, so each must be that of the content which is shown with it."""
    for table, column in (("prompts", "prompt"), ("outputs", "digest")):
        with pq.ParquetFile(tables / f"{table}.parquet") as file:
            for batch in file.iter_batches(1000, columns=["prompt_id", column, "parts"]):
                for row in batch.to_pylist():
                    parts = json.loads(row["parts"] or "[]")
                    named = [p if isinstance(p, str) else [p["digest"]] for p in parts]
                    # A damaged output has no parts, nor has a prompt that format 2 lost.
                    if parts and digest_json(named) != row[column]:
                        raise _refused(path, f"the {table} of {row['prompt_id']} were altered")


def _refused(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged, so nothing was imported: {cause}. Ask for a new copy.")
