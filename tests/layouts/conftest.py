import io

import pytest
from PIL import Image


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
