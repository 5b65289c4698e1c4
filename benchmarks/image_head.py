"""Rebuild the default judge of images, and measure it on faults and pictures that it never saw.

    python -m benchmarks.image_head $ARENA_TEST_DATA [--cache FOLDER] [--out FILE]

It is the head of `default_head`, less a detector for each fault. The detectors learn from damaged
copies of TIFA's and AGIQA's pictures. Only the first run encodes: the cache keeps the features.
"""

import argparse
import io
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from scipy.optimize import minimize
from scipy.special import expit

from arena.agreement.audit import gap
from arena.agreement.estimates import mean_estimate
from arena.agreement.learning import Choices, graded, learn
from arena.core.content import Output, Prompt
from arena.core.media_files import media_from_bytes
from arena.core.tasks import map_concurrently, wait_for
from arena.judges.scorers import grain
from arena.judges.scorers.features import ENCODER, open_features
from arena.judges.scorers.head import SHIPPED, FaultDetector, load_head, save_head
from arena.judges.spec import JudgeSpec
from arena.planted.faults import FAULTS, PLAIN
from arena.planted.setting import Setting, unrelated
from benchmarks import image_faults as faults
from benchmarks.default_head import SETS, rated

FEATURES = "image-2-grain"
EMBEDDING, SPREAD, GRAIN = np.r_[2:770], np.r_[2306:3842], np.r_[3842:3939]
COPIES = {"warp": 196, "caption": 196, "words": 98, "harmless": 98, "oversaturation": 120}
GRAIN_COPIES = {"blur": 200, "noise": 200, "blocks": 200, "noisy_blur": 100}
AGIQA_STEP = 4  # One prompt in so many is encoded.
MORE_COSINE = 8  # Beside the detectors, following the prompt must weigh more to count as much.
MISMATCH_COSINE, MISMATCH_SLOPE = 0.105, 70
_QUOTE = r"(?:[\"\u201c\u00ab\u300c\u300e]|(?<!\w)['\u2018](?=\w))"
_QUOTED = r"[^\"'\u201d\u2019\u00bb\u300d\u300f]"
_WANTED = r"(?<!\bno )(?<!without )\b"
# Whole lines of text are in place here: a long quotation, two short ones, or a page of some kind.
ASKS_FOR_TEXT = (
    rf"{_QUOTE}{_QUOTED}{{24}}|{_QUOTE}{_QUOTED}+\W{_QUOTED}+{_QUOTE}{_QUOTED}+|{_WANTED}"
    r"(caption|subtitle|meme|quot(e|ation)|typograph|infographic|diagram|chart\b|menu|poster"
    r"|flyer|advert|comic strip|(book|album|magazine) cover|page\b|document\b|newspaper"
    r"|screenshot|label+ed|paragraph|sentence|poem|slogan|headline)|文字|海报|字幕"
)
ASKS_FOR_WORDS = (
    rf"{ASKS_FOR_TEXT}|{_QUOTE}|写着|字样|{_WANTED}"
    r"(texts?|words?|writ\w+|letter\w*|says?|saying|reads|spell\w*|signs?|signage|titled?|logos?"
    r"|fonts?|labels?|banners?|billboards?|graffiti|inscri\w+|engraved|printed|calligraphy|comic)\b"
)
AVT_PICTURES = 32
WORDS = "open welcome hello sale"
STYLES = (
    "masterpiece, best quality, ultra detailed, 8k uhd, sharp focus, professional photograph, "
    "cinematic lighting, soft shadows, volumetric light, rich colours, high dynamic range, "
    "intricate details, award winning, trending on artstation, octane render, unreal engine, depth "
    "of field, bokeh, film look, shot on a 35mm lens, perfect composition, rule of thirds, ",
    "Please render the following in a careful and polished manner with balanced natural light and "
    "a restrained palette so that every surface shows its fine texture and the framing feels calm "
    "and deliberate as it would in a well edited magazine feature while avoiding clutter and "
    "distracting elements and keeping the main subject clear and in focus at all times with "
    "nothing cropped or hidden from the viewer who should see at once ",
)


class Recipe(NamedTuple):
    """The columns that a detector reads and their penalty, and then its log-odds' gain and shift.

    A higher shift catches more, and costs more agreement with people.
    """

    columns: np.ndarray
    penalty: float
    gain: float
    shift: float


BY_GRAIN = Recipe(GRAIN[:-15], 0.003, 1, -1)
BY_COLOUR = Recipe(np.r_[EMBEDDING, SPREAD, GRAIN[-15:]], 0.05, 1.5, -0.7)
BY_SHAPE = Recipe(np.r_[EMBEDDING, SPREAD], 0.1, 2, -2.2)
BY_LETTERS = Recipe(np.r_[EMBEDDING, SPREAD], 0.1, 2, -0.7)


class Tables:
    """Features of pairs of a prompt and a picture, kept by name."""

    def __init__(self, folder, reader):
        self.folder, self.reader = folder, reader

    def of(self, name, items, *, encoded=True):
        if not (path := self.folder / f"{name}.npy").exists():
            if encoded:
                table = wait_for(map_concurrently(self._features, list(items), 16))
            else:
                table = [np.r_[np.zeros(GRAIN[0]), grain.statistics(each)] for _, each in items]
            np.save(path, np.float32(table))
        return np.load(path)

    async def _features(self, item):
        prompt, image = item
        image.save(file := io.BytesIO(), "BMP")
        output = Output((media_from_bytes(file.getvalue()),))
        return await self.reader.of("The head", Prompt((prompt,)), output)


def pictures(rows):
    return ((row.prompt, Image.open(row.file).convert("RGB")) for row in rows.itertuples())


def training_copies(name, count, sound):
    for number in range(count):
        rng = np.random.default_rng([number, *name.encode()])
        ((prompt, image),) = pictures(sound.iloc[[rng.integers(len(sound))]])
        if copy := faults.for_training(getattr(faults, name), image, prompt, rng):
            yield prompt, copy


def detector(fault, damaged, others, recipe, unless=""):
    """A logistic fit on some columns, with both classes weighing the same."""
    columns, penalty, gain, shift = recipe
    table = np.concatenate([damaged, others])[:, columns]
    mean, spread = table.mean(axis=0), table.std(axis=0) + 1e-6
    table = (table - mean) / spread
    sides = [len(damaged), len(others)]
    sign, weight = np.repeat([1, -1], sides), np.repeat(1 / np.array(sides), sides)

    def loss(fit):
        margin = sign * (table @ np.float32(fit[1:]) + fit[0])
        pull = -weight * sign * expit(-margin)
        gradient = np.r_[pull.sum(), np.float32(pull) @ table + penalty * fit[1:]]
        return weight @ np.logaddexp(0, -margin) + penalty * fit[1:] @ fit[1:] / 2, gradient

    fit = minimize(loss, np.zeros(len(columns) + 1), jac=True, method="L-BFGS-B").x * gain
    weights = np.zeros(damaged.shape[1])
    weights[columns] = [float(f"{each:.4g}") for each in fit[1:] / spread]
    bias = round(fit[0] - weights[columns] @ mean + shift, 4)
    return FaultDetector(fault, bias, tuple(each or 0 for each in weights.tolist()), unless)


def penalties(head, table, prompts):
    """A column for each detector."""
    applies = [[each.applies(prompt) for each in head.detectors] for prompt in prompts]
    weights = np.array([each.weights for each in head.detectors]).reshape(-1, table.shape[1])
    return np.logaddexp(0, table @ weights.T + [each.bias for each in head.detectors]) * applies


def lost(head, table, prompts):
    """What a score has lost beside that of the head on ratings, up to a constant."""
    return penalties(head, table, prompts).sum(axis=1) - MORE_COSINE * table[:, 0]


def scores(head, table, prompts):
    return table @ head.weights + head.bias - penalties(head, table, prompts).sum(axis=1)


def fitted(rated_table, is_sound, copies):
    """The whole head. Copies with words count as sound for every detector but their own."""
    clean = [rated_table[is_sound], copies["harmless"]]
    with_words = np.concatenate([*clean, copies["words"], copies["caption"]])
    no_words = np.concatenate([rated_table, copies["harmless"], copies["warp"]])
    any_words = np.concatenate([copies["caption"], copies["words"]])
    few_words = np.concatenate([no_words, *[copies["words"]] * 5])
    noisy = np.concatenate([copies["noise"], copies["noisy_blur"]])
    detectors = [
        detector("blur", copies["blur"], with_words, BY_GRAIN),
        detector("blur", copies["noisy_blur"], with_words, BY_GRAIN),
        detector("noise", noisy, with_words, BY_GRAIN),
        detector("blocks", copies["blocks"], with_words, BY_GRAIN),
        detector("oversaturation", copies["oversaturation"], with_words, BY_COLOUR),
        detector("warp", copies["warp"], with_words, BY_SHAPE),
        detector("caption", any_words, no_words, BY_LETTERS, ASKS_FOR_WORDS),
        detector("caption", copies["caption"], few_words, BY_LETTERS, ASKS_FOR_TEXT),
    ]
    on_cosine = (-MISMATCH_SLOPE, *[0] * (rated_table.shape[1] - 1))
    detectors.append(FaultDetector("wrong_prompt", MISMATCH_SLOPE * MISMATCH_COSINE, on_cosine))
    head = load_head(SHIPPED / "trained.json")
    return replace(
        head,
        features=FEATURES,
        faults=tuple(dict.fromkeys(each.fault for each in detectors)),
        bias=round(head.bias - MORE_COSINE * 0.155, 4),
        weights=(head.weights[0] + MORE_COSINE, *head.weights[1:], *[0] * len(GRAIN)),
        detectors=tuple(detectors),
    )


def kept_out(data):
    """The better half of AVT's pictures, and two in five of the modern set's."""
    modern = data / "modern-unrated-t2i"
    prompts = pd.read_json(modern / "prompts.jsonl", lines=True)[["id", "prompt"]]
    files = sorted(modern.glob("outputs/*/*.jpg"))
    found = pd.DataFrame({"id": [file.stem for file in files], "file": list(map(str, files))})
    parts = [found[start::5].merge(prompts) for start in (0, 2)]
    return pd.concat(
        [rated(data / "avt-t2i").nlargest(AVT_PICTURES, "mean"), *parts], ignore_index=True
    )


def test_copies(name, rows):
    """Where `arena.planted` and `KEPT_OUT` both have the fault, they take turns."""
    for number, (prompt, image) in enumerate(pictures(rows)):
        rng = np.random.default_rng([number, *name.encode()])
        if name == "words":
            yield prompt, faults.words(image, WORDS, np.random.default_rng(number))
        elif number % 2 and name in faults.KEPT_OUT:
            yield prompt, faults.KEPT_OUT[name](image, prompt, rng) or image
        else:
            yield prompt, FAULTS["image"][name].damage(image, PLAIN, Setting(rng, prompt)) or image


def asking_for_words(rows):
    """With prompts that ask for the very words that `test_copies` writes."""
    drawn = (faults.some_words(WORDS, np.random.default_rng(n)) for n in range(len(rows)))
    return rows.assign(
        prompt=[f'The words "{w}". {p}' for w, p in zip(drawn, rows.prompt, strict=True)]
    )


def swapped(rows):
    """Each prompt, with the picture of one that is unrelated to it."""
    rng, prompts = np.random.default_rng(0), list(rows.prompt)
    return rows.assign(file=[rows.file.iloc[rng.choice(unrelated(p, prompts))] for p in prompts])


def percent(found):
    return f"{100 * found.value:.1f} ({100 * found.low:.1f} to {100 * found.high:.1f})"


def print_faults(heads, tables, rows):
    def leads(name, original, copy, part=rows):
        """For each head, how far the original is ahead. A copy that is no other is left out."""
        one, other = tables.of(*original), tables.of(name, copy)
        prompts = list(part.prompt)
        same = (one[:, GRAIN] == other[:, GRAIN]).all(axis=1)
        found = [(scores(h, one, prompts) - scores(h, other, prompts))[~same] for h in heads]
        return found, pd.factorize(part.prompt[~same])[0]

    def caught(name, found, prompts):
        shares = (percent(mean_estimate(lead > 0, prompts)) for lead in found)
        print(name, len(prompts), *shares, f"median lead {np.median(found[0]):.1f}", sep=" | ")

    whole, few = ("kept-out", pictures(rows)), rows[::3]
    print("Fault | Pairs | default, % | trained, %")
    caught("wrong_prompt", *leads("test-wrong_prompt", whole, pictures(swapped(rows))))
    for name in faults.KEPT_OUT:
        caught(name, *leads(f"test-{name}", whole, test_copies(name, rows)))
    found, prompts = leads("test-caption", whole, test_copies("caption", rows))
    unasked = np.array([heads[0].detectors[-2].applies(prompt) for prompt in rows.prompt])
    caught(
        "caption, if no lines of text are asked for", [f[unasked] for f in found], prompts[unasked]
    )
    for number, style in enumerate(STYLES):
        right = rows[:AVT_PICTURES].assign(prompt=style + rows.prompt[:AVT_PICTURES])
        wrong = right.assign(file=swapped(rows).file)
        found, prompts = leads(
            f"wrong-{number}", (f"right-{number}", pictures(right)), pictures(wrong), right
        )
        caught(f"wrong subject after style {number + 1}", found[:1], prompts)
    for name in ("recompressed", "trimmed", "brightened"):
        found, _ = leads(f"test-{name}", ("few", pictures(few)), test_copies(name, few), few)
        print(
            name, len(found[0]), *(f"moves {np.abs(lead).mean():.2f}" for lead in found), sep=" | "
        )
    asking = asking_for_words(few)
    found, prompts = leads(
        "test-words", ("few-asking", pictures(asking)), test_copies("words", asking), asking
    )
    caught("words that are asked for win", [-lead for lead in found], prompts)


def pairs_of(rows):
    both = rows.reset_index(drop=True).reset_index()
    both = both.merge(both, on=["set", "id"]).query("index_x < index_y and mean_x != mean_y")
    gaps = (both.mean_x - both.mean_y).to_numpy()
    return both.index_x.to_numpy(), both.index_y.to_numpy(), gaps, pd.factorize(both.id)[0]


def refitted_leads(rows, table, basis):
    """Each pair's lead by a head that was fitted on the ratings of other prompts."""
    a, b, gaps, prompt = pairs_of(rows)
    is_agiqa = rows.set.to_numpy()[a] == SETS[0]
    worth = len(rows) / (prompt.max() + 1) / np.bincount(prompt)[prompt]
    weight = np.where(is_agiqa, AGIQA_STEP, 1) * worth
    choices = Choices(a, b, graded(gaps), np.float64(gaps > 0), weight, prompt)
    along = table[:, : GRAIN[0]] @ basis[0].T
    return learn(choices, along[a] - along[b], table[:, : GRAIN[0]] * basis[1]).held_out


def print_agreement(rows, before, taken_off):
    a, b, gaps, prompt = pairs_of(rows)
    after = before - taken_off[a] + taken_off[b]
    for name in rows.set.unique():
        own = rows.set.to_numpy()[a] == name
        new, old = ((lead * gaps > 0)[own] * 1.0 for lead in (after, before))
        shares = [mean_estimate(each, prompt[own]) for each in (new, old)]
        print(
            name,
            len(set(prompt[own])),
            *map(percent, [*shares, gap(new, old, prompt[own])]),
            sep=" | ",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("image-features"))
    parser.add_argument("--out", type=Path, default=SHIPPED / "image.json")
    args = parser.parse_args()
    args.cache.mkdir(exist_ok=True)
    reader = open_features(FEATURES, ENCODER, JudgeSpec(db=args.cache / "encoded.duckdb"), "image")
    with closing(reader.encoder):
        rebuild(args.data, Tables(args.cache, reader), args.out)


def rebuild(data, tables, out):
    rows = pd.concat([rated(data / name) for name in SETS], ignore_index=True)
    is_tifa = rows.set == SETS[1]
    is_sound = is_tifa | (rows["mean"] > 2.7)
    copies = {
        name: tables.of(name, training_copies(name, count, rows[is_sound]), encoded=name in COPIES)
        for name, count in (COPIES | GRAIN_COPIES).items()
    }
    used = is_tifa | rows.id.isin(sorted(rows.id[~is_tifa].unique())[::AGIQA_STEP])
    rows, is_sound = rows[used], is_sound[used].to_numpy()
    table = tables.of("rated", pictures(rows))
    head = fitted(table, is_sound, copies)
    out.unlink(missing_ok=True)  # arena replaces only what it wrote on this machine.
    save_head(head, out)
    earlier = replace(
        head, weights=(head.weights[0] - MORE_COSINE, *head.weights[1:]), detectors=()
    )
    print_faults([head, earlier], tables, kept_out(data))

    print("Set | Prompts | default, % | trained, % | Gain")
    fold, taken_off = pd.factorize(rows.id)[0] % 4, np.zeros(len(rows))
    for part in (fold == number for number in range(4)):
        without = fitted(table[~part], is_sound[~part], copies)
        taken_off[part] = lost(without, table[part], rows.prompt[part])
    basis = wait_for(tables.reader.basis(table[:, : GRAIN[0]]))
    print_agreement(rows, refitted_leads(rows, table, basis), taken_off)
    avt = rated(data / "avt-t2i")
    table, (a, b, _, _) = tables.of("avt", pictures(avt)), pairs_of(avt)
    score = table @ earlier.weights
    print_agreement(avt, score[a] - score[b], lost(head, table, avt.prompt))


if __name__ == "__main__":
    main()
