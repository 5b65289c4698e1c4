import json

import pytest

from arena.inputs.reading import Reading
from arena.inputs.sources import read_evidence


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def read(tree):
    """The evidence in CSV text, or in a value saved as JSON. Keywords are `--columns`."""

    def evidence(content, selector="", name="t.csv", **columns):
        if not isinstance(content, str | bytes):
            content, name = json.dumps(content), "t.json"
        return read_evidence(
            tree({name: content}) / name, selector[1:] or None, Reading.of(columns)
        )

    return evidence
