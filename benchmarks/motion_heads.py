"""Rebuild the default judges of edits and of video, and print their figures.

    python -m benchmarks.motion_heads $ARENA_TEST_DATA [--bfloat16] [--db FILE] [--out FOLDER]
    python -m benchmarks.motion_heads $ARENA_TEST_DATA --time

The heads are fitted on people's ratings, and tested on `motion_faults`, in sessions and prompts
that were kept out. The database keeps the embeddings. The edit head rests on the shipped probes:
after `edit_probes`, run this too.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import arena
from arena.agreement.estimates import Estimate, mean_estimate, pair_accuracy, spearman
from arena.agreement.learning import widened
from arena.core import video
from arena.core.content import Output
from arena.core.images import load_image
from arena.core.tasks import wait_for
from arena.judges.scorers.features import ENCODER, FOR_TASK, open_features
from arena.judges.scorers.head import SHIPPED, Head, save_head
from arena.judges.spec import JudgeSpec
from arena.ranking.design import Floats
from benchmarks import motion_fits as fits
from benchmarks.motion_cases import Case, Reader, another, load, pixels
from benchmarks.motion_faults import CLIP_FAULTS, EDIT_FAULTS, Pictures, as_jpeg, as_mp4
from benchmarks.rated_sets import in_bfloat16

CLIPS, EDITS = "fetv-t2v", "magicbrush-edit"
EDITORS, RESTYLES = "motionedit-unrated", "pnp-edit-unrated"
ORIGINALS = {CLIPS: 24, EDITS: 30, EDITORS: 18, RESTYLES: 6}  # That get the test faults.
WELL_RATED = 7
SIMULATED_PROMPTS = 300


def is_kept_out(case: Case) -> bool:
    return case.group % (3 if case.set == EDITS else 2) == 0


def rebuild_video(reader: Reader, data: Path) -> Head:
    rated = load(data / CLIPS)
    heads = heads_without_each_group(fits.video_head, reader, rated)
    a, b = fits.pairs_of(rated)
    found, ratings = scores(heads, reader, rated), np.array([case.rating for case in rated])
    prompts = [rated[place].group for place in a]
    agreement = pair_accuracy(found[a] - found[b], ratings[a] - ratings[b], prompts)
    show("Pairs ordered as people did", agreement and widened(agreement))
    show_faults(heads, reader, list(test_copies(list(filter(is_kept_out, rated)))))
    return fits.video_head(reader, rated)


def rebuild_edit(reader: Reader, data: Path) -> Head:
    sets = {name: load(data / name) for name in (EDITS, EDITORS, RESTYLES)}
    kept_out = {name: list(filter(is_kept_out, cases)) for name, cases in sets.items()}
    seen = {name: [c for c in cases if not is_kept_out(c)] for name, cases in sets.items()}

    def fitted(reader: Reader, rated: Sequence[Case]) -> Head:
        return fits.with_tie(fits.edit_head(reader, rated), reader, seen[EDITORS])

    rated, shipped = sets[EDITS], fitted(reader, sets[EDITS])
    heads = heads_without_each_group(fitted, reader, rated, folds=10)
    found, ratings = scores(heads, reader, rated), np.array([case.rating for case in rated])
    show("Spearman across the edits", spearman(found, ratings))
    out = np.array(list(map(is_kept_out, rated)))
    show("    in the sessions kept out", spearman(found[out], ratings[out]))
    tests = {name: list(test_copies(cases)) for name, cases in kept_out.items()}
    blind = fitted(reader, seen[EDITS])
    for name, cases in {**tests, "all three": [c for own in tests.values() for c in own]}.items():
        print(name)
        show_faults(lambda _: blind, reader, cases)
    for name in sets:
        show_alarms(shipped, reader, kept_out[name])
    for cases in (kept_out[EDITORS], sets[EDITORS]):
        show_ties(shipped, reader, cases)
    return shipped


def heads_without_each_group(
    fit: Callable[[Reader, Sequence[Case]], Head], reader: Reader, rated: list[Case], folds: int = 0
) -> Callable[[Case], Head]:
    """For a case, a head that did not see its group. Without `folds`, each group is one."""
    groups = sorted({case.group for case in rated})
    fold = {group: place % (folds or len(groups)) for place, group in enumerate(groups)}
    heads = {n: fit(reader, [c for c in rated if fold[c.group] != n]) for n in set(fold.values())}
    return lambda case: heads[fold[case.group]]


def scores(head_for: Callable[[Case], Head], reader: Reader, cases: Sequence[Case]) -> Floats:
    rows = zip(reader.table(cases), cases, strict=True)
    return np.array([head_for(case).score(row, case.prompt.text) for row, case in rows])


def test_copies(cases: Sequence[Case]) -> Iterator[Case]:
    rng = np.random.default_rng(2)
    good = [case for case in cases if case.set != EDITS or case.rating >= WELL_RATED]
    for place in rng.permutation(len(good))[: ORIGINALS[cases[0].set]]:
        case = good[place]
        other = another(case, cases, rng)
        own, theirs = pixels(case), pixels(other)
        if case.set == CLIPS:
            made = {f: as_mp4(make(own, theirs, rng)) for f, make in CLIP_FAULTS.items()}
        else:
            source, theirs_source = (load_image(c.prompt.media[0]) for c in (case, other))
            shown = Pictures(own, source, theirs, theirs_source)
            made = {f: as_jpeg(make(shown, rng)) for f, make in EDIT_FAULTS.items()}
        for fault, media in made.items():
            yield case._replace(output=Output((media,)), fault=fault, original=case)


def show_faults(head_for: Callable[[Case], Head], reader: Reader, copies: Sequence[Case]) -> None:
    for fault in dict.fromkeys(case.fault for case in copies):
        cases = [case for case in copies if case.fault == fault]
        lead = scores(head_for, reader, [case.original for case in cases])
        lead -= scores(head_for, reader, cases)
        won = np.sign(lead) * (np.abs(lead) > [head_for(case).tie for case in cases])
        credit = mean_estimate((1 + won) / 2, [case.prompt.digest for case in cases])
        counts = f"; {np.sum(won == 0)} tied, {np.sum(won < 0)} lost"
        show(f"    {fault}", credit, f"{counts}; mean gap {np.abs(lead).mean():.2f}")


def show_alarms(head: Head, reader: Reader, cases: Sequence[Case]) -> None:
    print(f"Taken for a fault, of {len(cases)} in {cases[0].set}:")
    for row, case in zip(reader.table(cases), cases, strict=True):
        costs = head.penalties(row, case.prompt.text)
        if sum(costs.values()) > head.tie:
            print(f"    {case.prompt.id}, {case.output.model}: {max(costs, key=costs.__getitem__)}")


def show_ties(head: Head, reader: Reader, cases: Sequence[Case]) -> None:
    """Then, simulated, the ratings on the same prompts drawn again and again: see `fit.QUIRK`."""
    (a, b), found = fits.pairs_of(cases), scores(lambda _: head, reader, cases)
    gaps, names = found[a] - found[b], np.array([case.output.model for case in cases])
    prompts = np.array([case.prompt.id for case in cases])[a]
    show(f"Pairs tied, within {head.tie}", mean_estimate(np.abs(gaps) <= head.tie, prompts))
    winner = np.select([gaps > head.tie, gaps < -head.tie], ["model_a", "model_b"], "tie")
    votes = pd.DataFrame({"model_a": names[a], "model_b": names[b], "winner": winner})
    drawn = np.random.default_rng(0).choice(np.unique(prompts), SIMULATED_PROMPTS)
    many = pd.concat(votes[prompts == id_].assign(prompt=f"p{n}") for n, id_ in enumerate(drawn))
    for row in arena.leaderboard(many).models:
        print(f"    {row.model}: {row.rating:.0f}")


def time_the_default(data: Path) -> None:
    """With no stored embedding. The first output loads the model, and does not count."""
    clips = load(data / CLIPS)[::4]
    film = [frame for _, frame in video.play(data / "people-video/tango.mp4")]

    def filmed(case: Case, size: tuple[int, int], length: int) -> list[Case]:
        frames = [frame.resize(size) for frame in film]
        return [case._replace(output=Output((as_mp4((frames + frames[::-1])[:length]),)))]

    timed: list[tuple[Any, str, list[Case]]] = [
        ("edit", "Loading", load(data / EDITS)[:1]),
        ("edit", "An edit", load(data / EDITS)[10:50:10]),
        ("video", "Loading", clips[:1]),
        ("video", "A clip of FETV", clips[1:5]),
        ("video", "81 frames of 832 x 480", filmed(clips[5], (832, 480), 81)),
        ("video", "121 frames of 1280 x 720", filmed(clips[6], (1280, 720), 121)),
    ]
    with arena.load_judge() as default:
        for task, name, cases in timed:
            started = time.process_time()
            for case in cases:
                wait_for(default.for_task(task).score(case.prompt, case.output))
            print(f"{name}: {(time.process_time() - started) / len(cases):.2f} CPU seconds")


def show(what: str, found: Estimate | None, more: str = "") -> None:
    assert found
    print(f"{what}: {found.value:.3f} ({found.low:.3f} to {found.high:.3f}) of {found.n}{more}")


def main() -> None:
    rebuilds: dict[Any, Any] = {"video": rebuild_video, "edit": rebuild_edit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--db", type=Path, default=Path("rated.duckdb"))
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--task", nargs="+", choices=list(rebuilds), default=list(rebuilds))
    parser.add_argument("--bfloat16", action="store_true", help="Encode faster, in its own --db.")
    parser.add_argument("--time", action="store_true", help="Only time the shipped judges.")
    args = parser.parse_args()
    if args.time:
        time_the_default(args.data.resolve())
        return
    for task in args.task:
        features = open_features(FOR_TASK[task], ENCODER, JudgeSpec(db=args.db), task)
        with in_bfloat16() if args.bfloat16 else nullcontext(), closing(features.encoder):
            head = rebuilds[task](Reader(features), args.data.resolve())
        file = args.out / f"{task}.json"
        file.unlink(missing_ok=True)  # arena replaces only what it wrote on this machine.
        save_head(head, file)


if __name__ == "__main__":
    main()
