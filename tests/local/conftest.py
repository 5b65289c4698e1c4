from functools import cache

import pytest

from tests.tiny_models import save_tiny_encoder, save_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny checkpoint. Tests that change it must copy it first."""
    pytest.importorskip("torch")
    pytest.importorskip("transformers")

    @cache
    def folder(architecture="smolvlm", dtype="float32"):
        if architecture in ("clip", "siglip"):
            return save_tiny_encoder(architecture, tmp_path_factory.mktemp(architecture))
        return save_tiny_model(architecture, tmp_path_factory.mktemp(architecture), dtype)

    return folder
