"""How often the embedded judge orders two images as people did, for each protocol.

    python -m benchmarks.judge_agreement AVT_FOLDER [--keep FOLDER] [--protocol P]...

The held-out figure is the fair one: `benchmarks.judge_wording` never sees those prompts. Verdicts
are kept in FOLDER/avt-PROTOCOL.duckdb. A rationale is slow, so `reasoned` plays only a ring.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from arena.agreement.estimates import pair_accuracy
from arena.jobs import run as engine
from arena.judges.spec import PROTOCOLS
from arena.storage.battles import load_evidence
from benchmarks.rated_images import RatedImages


def shown(ours, people, prompts) -> str:
    found = pair_accuracy(ours, people, prompts)
    return f"{found.value:.1%} ({found.low:.0%} to {found.high:.0%}), {found.n} pairs"


def one_person(folder: Path, prompts: list[str]) -> str:
    """Each rater against the mean of the others, on the three scales that make up `mean`."""
    table = pd.read_csv(folder / "human.csv")
    scales = [
        table[f"{scale}_ratings"].str.split(expand=True).apply(pd.to_numeric, errors="coerce")
        for scale in ("prompt_matching", "realism", "appeal")
    ]
    own = (sum(scales) / 3).to_numpy()
    rated = np.isfinite(own).sum(axis=1, keepdims=True)
    others = (np.nansum(own, axis=1, keepdims=True) - own) / (rated - 1)
    ids = table.id.to_numpy()
    a, b = np.nonzero(np.triu(ids[:, None] == ids, 1) & np.isin(ids, prompts))
    gaps = (np.round(scores[a] - scores[b], 9).ravel() for scores in (own, others))
    return shown(*gaps, np.repeat(ids[a], own.shape[1]))


def battles(folder: Path, rated: RatedImages, protocol: str, db: Path) -> pd.DataFrame:
    slow = protocol == "reasoned"
    prompts = rated.held_out if slow else rated.prompts
    rows = [
        {"id": prompt.id, "prompt": prompt.text, "model": out.model, "file": out.media[0].path}
        for prompt in prompts
        for out in rated.outputs(prompt)
    ]
    board = engine.run(
        pd.DataFrame(rows) if slow else folder,
        judge="local",
        protocol=protocol,
        schedule="ring" if slow else "round-robin",
        db=db,
    )
    print(f"{protocol}: {board.calls} calls now, {board.failed} matches failed, {board.health}")
    played = load_evidence(db).battles
    return played.assign(people=[rated.gap(m.prompt, m.a, m.b) for m in played.itertuples()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--protocol", action="append", choices=PROTOCOLS)
    args = parser.parse_args()
    rated = RatedImages(args.folder)
    held_out = [prompt.id for prompt in rated.held_out]
    with tempfile.TemporaryDirectory() as scratch:
        for protocol in args.protocol or PROTOCOLS:
            db = Path(args.keep or scratch) / f"avt-{protocol}.duckdb"
            played = battles(args.folder, rated, protocol, db)
            split = np.where(played.prompt.isin(held_out), "held out", "tuning")
            for name, part in played.groupby(split):
                print(f"  {name}: {shown(part.share - 0.5, part.people, part.prompt)}")
    print(f"One person, held out: {one_person(args.folder, held_out)}")


if __name__ == "__main__":
    main()
