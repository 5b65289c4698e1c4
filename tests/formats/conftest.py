import io
import json

import pytest
from PIL import Image

from arena.formats.sources import read_evidence


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def png():
    """Bytes of an image whose width tells it apart."""

    def make(width=8, kind="PNG"):
        buffer = io.BytesIO()
        Image.new("RGB", (width, 8), "teal").save(buffer, kind)
        return buffer.getvalue()

    return make


@pytest.fixture
def tree(tmp_path, png):
    """Write files under `tmp_path`: text, bytes, or an image of the given width."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, int):
                content = png(content)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write


@pytest.fixture
def read(tree):
    """The evidence in CSV text, or in a value saved as JSON. Keywords are `--columns`."""

    def evidence(content, selector="", name="t.csv", **columns):
        if not isinstance(content, str | bytes):
            content, name = json.dumps(content), "t.json"
        return read_evidence(tree({name: content}) / name, selector[1:] or None, columns=columns)

    return evidence
