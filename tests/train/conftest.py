import numpy as np
import pytest

from arena.judges.backends.encoder import EncoderModel
from arena.judges.scorers import features, probes
from tests.local.conftest import tiny  # noqa: F401
from tests.tiny_models import VIT


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def small_encoder(tiny, monkeypatch):  # noqa: F811
    """Heads are trained on a tiny SigLIP with random weights."""
    monkeypatch.setattr(features, "ENCODER", tiny("siglip"))
    monkeypatch.setattr(probes, "shipped", lambda: np.eye(VIT["hidden_size"], len(probes.FAULTS)))


@pytest.fixture
def encoded(monkeypatch):
    """The batches that reach the model, of `images` and of `texts`."""
    batches = {"images": [], "texts": []}
    for method, seen in batches.items():
        original = getattr(EncoderModel, method)

        def spy(self, batch, original=original, seen=seen):
            seen.append(batch)
            return original(self, batch)

        monkeypatch.setattr(EncoderModel, method, spy)
    return batches
