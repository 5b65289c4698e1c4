"""Sets of images that people rated, and a quicker way to encode them."""

from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pandas as pd

from arena.judges.backends.local import weights
from arena.judges.scorers.features import ENCODER

SETS = ("agiqa-t2i", "tifa-t2i")  # Those that the shipped heads were fitted on.


def rated(folder: Path, scale: str = "mean") -> pd.DataFrame:
    """A row for each image: its set, id, prompt, model, file and people's `mean` rating."""
    prompts = pd.read_json(folder / "prompts.jsonl", lines=True)[["id", "prompt"]]
    rows = pd.read_csv(folder / "human.csv").eval(f"mean = {scale}")
    rows = rows[["id", "model", "mean"]].merge(prompts)
    files = [str(folder / "outputs" / row.model / f"{row.id}.jpg") for row in rows.itertuples()]
    return rows.assign(set=folder.name, file=files)


def kept_out(rows: pd.DataFrame) -> pd.Series:
    """Every fourth prompt of each set, whose pictures teach no detector."""
    return rows.groupby("set").id.rank(method="dense") % 4 == 0


@contextmanager
def in_bfloat16():
    """The encoder takes a third of the time on a CPU that has it. Give it its own database."""
    load = weights.pretrained

    def widened(tower, inputs, output):
        output.pooler_output = output.pooler_output.float()
        output.hidden_states = [each.float() for each in output.hidden_states or ()]

    def pretrained(kind, checkpoint, device, dtype):
        if checkpoint.name != ENCODER:
            return load(kind, checkpoint, device, dtype)
        model = load(kind, checkpoint, device, "bfloat16")
        model.vision_model.register_forward_hook(widened)
        model.text_model.register_forward_hook(widened)
        model.logit_scale.data = model.logit_scale.float()
        return model

    with mock.patch.object(weights, "pretrained", pretrained):
        yield
