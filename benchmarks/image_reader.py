"""Fit the network that reads letters for the default judge of images.

    python -m benchmarks.image_reader $ARENA_TEST_DATA [--fonts FOLDER] [--steps N] [--out FILE]

It learns from lines of text that are drawn on parts of AGIQA's pictures. The fonts are Debian's
fonts-urw-base35, -open-sans, -lato, -roboto-unhinted, -cabin, -comic-neue, -league-spartan and
-quicksand, and matplotlib's DejaVu. The audit's font and those of the tests are not among them.
"""

import argparse
import re
from collections import deque
from functools import cache
from pathlib import Path
from string import ascii_lowercase

import matplotlib as mpl
import numpy as np
import torch
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage
from torch import nn

from arena.judges.scorers.reader import STRIDES, SYMBOLS, WEIGHTS
from benchmarks.image_faults import between, saved
from benchmarks.rated_sets import kept_out, rated

FAMILIES = (
    *("DejaVuSans[.-]", "DejaVuSansMono", "DejaVuSerif[.-]", "NimbusSans-", "NimbusSansNarrow"),
    *("NimbusRoman", "NimbusMono", "C059", "P052", "URWBookman", "URWGothic", "OpenSans", "Lato"),
    *("Roboto", "Cabin", "ComicNeue", "LeagueSpartan", "Quicksand"),
)
SIZE = (160, 56)
CHANNELS, KERNELS = (3, 16, 32, 64, 64, 64, 96), (4, 3, 4, 3, 3, 1)
BATCH = 12
UNCOUNTED = 255


def fonts_of(folder):
    """For each family, its files. The slanted and the thinnest count less often than the rest."""
    files = sorted([*folder.rglob("*.[ot]tf"), *Path(mpl.get_data_path()).rglob("*.ttf")])
    families = []
    for family in FAMILIES:
        own = [file for file in files if re.match(family, file.name)]
        if not own:
            raise SystemExit(f"{folder} has no font {family}. Install it, or give --fonts.")
        usual = [file for file in own if not re.search("Ita|Obl|Thin|Hair|Light", file.name)]
        families.append(own + 3 * usual)
    return families


@cache
def font_at(file, size):
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


@cache
def advance(font, letter):
    return font.getlength(letter)


def some_text(words, rng):
    """Real words and random ones, so that every letter is met."""
    drawn = [words[n] for n in rng.integers(len(words), size=7)]
    for place in rng.integers(7, size=3):
        drawn[place] = "".join(ascii_lowercase[n] for n in rng.integers(26, size=4))
    drawn[rng.integers(7)] += rng.choice([*",.:'-!", " 12", " 80"])
    case = (str, str, str, str.upper, str.upper, str.title)[rng.integers(6)]
    return case(" ".join(drawn))


def lines(families, words, rng):
    """A mask of letters, and a map with each letter's number at its middle."""
    family, fine = families[rng.integers(len(families))], int(rng.choice([1, 1, 2]))
    size = round(between(rng, 9, 26) * fine)
    font = font_at(family[rng.integers(len(family))], size)
    mask, labels = (Image.new("L", (SIZE[0] * fine, SIZE[1] * fine)) for _ in range(2))
    ink, marks = ImageDraw.Draw(mask), ImageDraw.Draw(labels)
    step = size * rng.choice([1.1, 1.25, 1.5, 2.2])
    for base in np.arange(size * rng.uniform(0.9, 1.5), mask.height, step).round():
        text, left = some_text(words, rng), int(rng.integers(-3, 20))
        ends = np.cumsum([0, *(advance(font, letter) for letter in text)])
        text = text[: np.searchsorted(ends, mask.width - left)]
        ends = left + ends[: len(text) + 1] * font.getlength(text) / ends[len(text)]
        ink.text((left, base), text, 255, font, anchor="ls")
        middle, reach = base - 0.3 * size, max(2.5 * fine, 0.17 * size)
        # Just above and below the middle of a line, any answer will do.
        marks.rectangle((left, middle - 1.8 * reach, ends[-1], middle + 1.8 * reach), UNCOUNTED)
        marks.rectangle((left, middle - reach, ends[-1], middle + reach), 0)
        for letter, start, end in zip(text.lower(), ends, ends[1:], strict=False):
            centre, half = (start + end - 1) / 2, max(0.6 * fine, 0.25 * (end - start))
            box = round(centre - half), middle - reach, round(centre + half), middle + reach
            marks.rectangle(box, max(0, SYMBOLS.find(letter)))
    squeeze, shear, turn = 1.0, 0.0, 0.0
    if rng.random() < 0.4:
        squeeze, shear, turn = between(rng, 0.8, 1.45), rng.normal(0, 0.08), rng.normal(0, 0.08)
    slant = squeeze, shear, 0, turn, 1, -turn * mask.width / 2
    mask = mask.transform(mask.size, Image.Transform.AFFINE, slant, Image.Resampling.BILINEAR)
    labels = labels.transform(labels.size, Image.Transform.AFFINE, slant)
    return mask.reduce(fine), np.asarray(labels)[2 * fine :: 4 * fine, fine :: 2 * fine]


def painted(mask, picture, rng):
    """Bare, outlined, shadowed or on a bar, in any colour that can be told from what is behind."""

    def colour(against):
        while True:
            drawn = rng.choice([[255] * 3, [0] * 3, 255 * rng.integers(2, size=3)])
            drawn = rng.integers(256, size=3) if rng.random() < 0.3 else drawn
            if np.abs(drawn - against).max() > 80:
                return tuple(drawn.tolist())

    left, top = rng.integers(np.subtract(picture.size, SIZE) + 1)
    image = picture.crop((left, top, left + SIZE[0], top + SIZE[1]))
    style = rng.choice(["bare", "bare", "bar", "outline", "shadow"])
    if style == "bar":
        image = Image.blend(image, Image.new("RGB", SIZE, colour(-999)), rng.choice([0.4, 0.7, 1]))
    behind = np.asarray(image).mean(axis=(0, 1))
    if style in ("outline", "shadow"):
        behind = colour(-999)
        if style == "outline":
            edge = Image.fromarray(ndimage.maximum_filter(mask, rng.choice([3, 3, 5])))
        else:
            edge = ImageChops.offset(mask, int(rng.integers(1, 3)))
        image.paste(behind, mask=edge)
    opacity = rng.choice([1, 1, 1, rng.uniform(0.5, 1)])
    image.paste(colour(np.array(behind)), mask=mask.point((np.arange(256) * opacity).astype(int)))
    if rng.random() < 0.1:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.8)))
    return saved(image, rng.uniform(60, 95)) if rng.random() < 0.4 else image


def network():
    layers = []
    for before, after, kernel, stride in zip(
        CHANNELS, CHANNELS[1:], KERNELS, STRIDES, strict=False
    ):
        convolution = nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    layers.append(nn.Conv2d(CHANNELS[-1], 2 * len(SYMBOLS), 1))
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def fit(net, batches, steps):
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, steps, pct_start=0.1)
    worth = torch.tensor([0.3] + [1.0] * len(ascii_lowercase))
    right = []
    for step in range(1, steps + 1):
        images, labels = (torch.from_numpy(np.array(each)) for each in zip(*batches(), strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            maps = net((images / 64 - 2).permute(0, 3, 1, 2))
        logits, labels = maps.permute(0, 2, 3, 1).reshape(-1, len(SYMBOLS)), labels.flatten().long()
        optimiser.zero_grad()
        nn.functional.cross_entropy(
            logits.float(), labels, worth, ignore_index=UNCOUNTED
        ).backward()
        optimiser.step()
        schedule.step()
        letters = (labels > 0) & (labels != UNCOUNTED)
        right.append((logits[letters].argmax(1) == labels[letters]).float().mean())
        if step % 100 == 0:
            print(f"Step {step}: {np.mean(right[-100:]):.1%} of letters' cells", flush=True)


def save(net, out):
    """As `reader` takes it, with each normalisation folded into its convolution."""
    *hidden, last = net.eval()
    fused = map(nn.utils.fuse_conv_bn_eval, hidden[::3], hidden[1::3])
    arrays = [
        part for each in (*fused, last) for part in (each.weight.permute(2, 3, 1, 0), each.bias)
    ]
    np.savez(out, *(each.detach().half().contiguous().numpy() for each in arrays))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"))
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    rng, families = np.random.default_rng(0), fonts_of(args.fonts)
    torch.manual_seed(0)
    rows = rated(args.data / "agiqa-t2i")
    rows = rows[~kept_out(rows) & (rows["mean"] > 2.7)]
    words = re.findall("[a-z]+", " ".join(rows.prompt.unique()))
    pictures = [
        Image.open(file).convert("RGB").resize((side, side))
        for file, side in zip(rows.file[::2], rng.choice([512, 256, 160], len(rows)), strict=False)
    ]

    # Drawing letters is slow, so each mask is painted a few times.
    recent = deque((lines(families, words, rng) for _ in range(600)), 600)

    def batch():
        recent.extend(lines(families, words, rng) for _ in range(BATCH // 4))
        for place in rng.integers(len(pictures), size=BATCH):
            mask, labels = recent[rng.integers(len(recent))]
            yield np.asarray(painted(mask, pictures[place], rng)), labels

    net = network()
    fit(net, batch, args.steps)
    save(net, args.out)


if __name__ == "__main__":
    main()
