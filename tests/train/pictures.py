"""Made-up sets in which people prefer the redder picture."""

import json

import numpy as np
import pandas as pd
from PIL import Image

MODELS = ("x", "y", "z")


def write_set(folder, prompts=20, seed=0, text="picture number {}"):
    """Outputs, and human.csv with each one's `red` and `blue`. No model is better than another."""
    rng = np.random.default_rng(seed)
    rows = []
    for number in range(prompts):
        for model in MODELS:
            red, blue = (int(level) for level in rng.choice(256, 2, replace=False))
            file = folder / "outputs" / model / f"p{number}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (32, 32), (red, 100, blue)).save(file)
            rows.append({"id": f"p{number}", "model": model, "red": red, "blue": blue})
    lines = (json.dumps({"id": f"p{n}", "prompt": text.format(n)}) for n in range(prompts))
    (folder / "prompts.jsonl").write_text("\n".join(lines))
    pd.DataFrame(rows).to_csv(folder / "human.csv", index=False)
    return folder


def red(prompt, image):
    return image.getpixel((0, 0))[0]
