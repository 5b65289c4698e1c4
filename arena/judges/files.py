"""Judge files: a judge and its options in TOML. Rubric files are read the same way."""

import os
import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from arena.core.errors import InputError
from arena.inputs.files import read_text
from arena.judges.spec import OPTIONS, JudgeSpec, names_in, read_options

_MAX_BYTES = 1 << 20
_EXAMPLE = 'A judge file begins with a line such as: judge = "http://127.0.0.1:8000/v1"'


def read_toml(path: Path, example: str) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES:,} bytes. Is it the right file?")
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. {example}") from None


def read_judge_file(name: str, _: JudgeSpec | None = None) -> JudgeSpec:
    """The file's judge. Paths in it start from its folder."""
    path = Path(name).expanduser()
    if not os.path.isfile(path):
        raise InputError(f"There is no judge file {path}. Check the path.")
    table = {key.replace("-", "_"): value for key, value in read_toml(path, _EXAMPLE).items()}
    if table.keys() & {"key", "api_key"}:
        raise InputError(
            f"{path} holds a key, and a judge file is meant to be shared. Put the key in an "
            'environment variable, and name that in the file: key_env = "MY_KEY".'
        )
    if not (names := names_in(table.pop("judge", None))):
        raise InputError(f"{path} names no judge. {_EXAMPLE}. A rubric goes after --rubric.")
    if unknown := sorted(table.keys() - OPTIONS.keys()):
        raise InputError(f"{path}: {unknown[0]!r} is not a key here. Use: {', '.join(OPTIONS)}.")
    spec = JudgeSpec(
        tuple(_judge_beside(path, name) for name in names),
        **read_options(table, lambda option: f"{path}: {option}"),
    )
    rubrics = tuple(_beside(path, rubric) for rubric in spec.rubrics)
    return replace(spec, rubric=rubrics or None, python=spec.python and _beside(path, spec.python))


def _judge_beside(file: Path, name: str) -> str:
    """Such as `other.toml`, or the file in `scores:FILE#COLUMN` or `python:FILE:NAME`."""
    kind, path, rest = re.findall(r"(?s)^(\w+:)?([^#:]*)(.*)", name)[0]
    return f"{kind}{_beside(file, path)}{rest}" if "." in path and "//" not in name else name


def _beside(file: Path, name: str) -> str:
    found = os.path.join(file.parent, name)
    return found if os.path.exists(found) else name
