"""A voting sheet as format 2's `export --sample` wrote it, which people may still have."""

import pandas as pd

from arena.ranking.seen import seen_hash
from arena.storage.battles import load_evidence
from arena.storage.catalogue import load_boards
from arena.storage.files import load_file_index, load_stored_dataset


def blank_sheet(db, size):
    dataset = load_stored_dataset(db, load_boards(db)[0], load_file_index(db))
    prompts, rows = {prompt.id: prompt for prompt in dataset.prompts}, []
    for battle in load_evidence(db).battles.sample(size, random_state=0).to_dict("records"):
        prompt = prompts[battle["prompt"]]
        row = {"prompt": prompt.id, "text": prompt.text, "winner": ""}
        for side in "ab":
            output = dataset.outputs[prompt.id, battle[side], ""]
            row[f"output_{side}"] = output.text or output.media[0].path
            row[f"model_{side}"] = output.model
            row[f"seen_{side}"] = seen_hash(prompt.digest, output.digest)
        rows.append(row)
    return pd.DataFrame(rows)
