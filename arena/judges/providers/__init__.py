"""Hosted services. Each is a file in this folder, whose name is its prefix in `--judge`."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from arena.core.errors import InputError


@dataclass(frozen=True)
class Provider:
    """The fields but `name` are the keys of its file.

    key_env, key_header: the variable that holds its key, and the header that takes it.
    example: a current model, for messages.
    features: what a request may hold, from `wire.FEATURES`. A model may still refuse one by name.
    url: its API. Empty where each account has its own.
    url_env: the variable that gives another address, to which `url_env_path` is added.
    thought_tokens: the room that every reply gets for thought which the service does not report.
    concurrency: the calls in flight, unless the user says otherwise.
    deployments: the user names the models, so a reply may name any.
    """

    name: str
    key_env: str
    example: str
    features: Sequence[str]
    url: str = ""
    url_env: str = ""
    url_env_path: str = ""
    key_header: str = "Authorization"
    thought_tokens: int = 0
    concurrency: int = 64
    deployments: bool = False

    def base_url(self) -> str:
        given = os.environ.get(self.url_env, "").strip()
        if not given and not self.url:
            raise InputError(f"{self.name}: judges need an address. Set {self.url_env}.")
        if not given:
            return self.url
        base, mark, query = given.partition("?")
        base = base.rstrip("/")
        if not base.endswith(("/v1", self.url_env_path)):
            base += self.url_env_path
        return base + mark + query


def read_providers(folder: Path) -> dict[str, Provider]:
    return {
        file.stem: Provider(file.stem, **tomllib.loads(file.read_text("utf-8")))
        for file in sorted(folder.glob("*.toml"))
    }


PROVIDERS = read_providers(Path(__file__).parent)
