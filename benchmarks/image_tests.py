"""Test the default judge of images on faults and pictures on which nothing was fitted or chosen.

    python -m benchmarks.image_tests $ARENA_TEST_DATA [--cache FOLDER] [--fonts FOLDER]

Each fault has two or more forms, none of which is in `image_faults` or in `arena.planted`. The
fonts are Debian's fonts-liberation, -crosextra-caladea, -cantarell, -vollkorn, -hack, -inconsolata
and -bebas-neue, which the reader never saw.
"""

import argparse
import io
import textwrap
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage

from arena.agreement.estimates import mean_estimate
from arena.judges.scorers.head import SHIPPED, load_head
from arena.planted.setting import unrelated
from arena.report.audits import with_interval
from benchmarks.image_faults import displaced, of_array, saved
from benchmarks.image_head import CACHE, cached_features, opened, ratings_head, scores_of
from benchmarks.rated_sets import SETS, kept_out, rated

FONTS = (
    *("LiberationSans-Regular.ttf", "LiberationSans-Bold.ttf", "LiberationSerif-Regular.ttf"),
    *("LiberationMono-Bold.ttf", "Caladea-Italic.ttf", "Cantarell-Regular.otf"),
    *("Vollkorn-Bold.ttf", "Hack-Regular.ttf", "Inconsolata.otf", "BebasNeue-Regular.otf"),
)
WORDS = ("GRAND OPENING", "Summer Sale", "hello world", "WELCOME", "Good morning, friends", "Paris")


def blur(image, rng):
    """A streak at a slant, or the fine waves taken out."""
    pixels = np.float32(image)
    if rng.random() < 0.5:
        slope = rng.uniform(0.3, 1)
        shifts = [(step, round(step * slope)) for step in range(-9, 10)]
        return of_array(sum(np.roll(pixels, shift, (0, 1)) for shift in shifts) / len(shifts))
    pitch = np.hypot(fft.fftfreq(image.height)[:, None], fft.rfftfreq(image.width))
    passed = 1 / (1 + (pitch / rng.uniform(0.025, 0.05)) ** 4)
    waves = fft.rfft2(pixels, axes=(0, 1)) * passed[..., None]
    return of_array(fft.irfft2(waves, pixels.shape[:2], axes=(0, 1)))


def noise(image, rng):
    """With heavy tails, in proportion to the light, or as pixels of random colours."""
    pixels = np.float32(image)
    match rng.integers(3):
        case 0:
            return of_array(pixels + rng.laplace(0, rng.uniform(15, 30), pixels.shape))
        case 1:
            return of_array((pixels + 20) * rng.gamma(12, 1 / 12, pixels.shape) - 20)
    hit = rng.random((*pixels.shape[:2], 1)) < rng.uniform(0.06, 0.15)
    return of_array(np.where(hit, rng.integers(256, size=pixels.shape), pixels))


def blocks(image, rng):
    """A JPEG with one coarse step for every wave, or a poor one that is cropped and saved again."""
    if rng.random() < 0.5:
        image.save(file := io.BytesIO(), "JPEG", qtables=[[int(rng.integers(130, 220))] * 64] * 2)
        return Image.open(file).convert("RGB")
    return saved(saved(image, rng.uniform(4, 9)).crop((3, 5, *image.size)), 12).resize(image.size)


def oversaturation(image, rng):
    """The colour differences amplified, or each colour's purity bent upwards."""
    hue, purity, value = image.convert("HSV").split()
    if np.mean(purity) < 25:
        return None
    if rng.random() < 0.5:
        bent = purity.point(lambda level: round(255 * (1 - (1 - level / 255) ** 5)))
        return Image.merge("HSV", (hue, bent, value)).convert("RGB")
    grey, *differences = image.convert("YCbCr").split()
    gain = rng.uniform(2.5, 4)
    vivid = [of_array(128 + gain * (np.float32(each) - 128)) for each in differences]
    return Image.merge("YCbCr", (grey, *vivid)).convert("RGB")


def warp(image, rng):
    """Rings as on water, bulges and dents, or rows that wander."""
    y, x = np.indices((image.height, image.width), np.float32)
    side = min(image.size)
    match rng.integers(3):
        case 0:
            y, x = y - side * rng.uniform(0.3, 0.7), x - side * rng.uniform(0.3, 0.7)
            radius = np.hypot(y, x) + 1
            push = 0.02 * side * np.sin(radius / (0.025 * side)) / radius
            return displaced(image, y * push, x * push)
        case 1:
            down = across = 0
            for top, left in rng.uniform(0.1, 0.9, (14, 2)) * side:
                nearness = np.exp(-((y - top) ** 2 + (x - left) ** 2) / (0.13 * side) ** 2)
                push = rng.choice([-0.8, 1.2]) * nearness
                down, across = down + (y - top) * push, across + (x - left) * push
            return displaced(image, down, across)
    wander = ndimage.gaussian_filter1d(rng.normal(size=image.height), 0.02 * side)
    return displaced(image, 0, (0.025 * side * wander / wander.std())[:, None])


def written(image, text, fonts, rng, sizes=(13, 16, 20, 26, 34, 44)):
    """Set by matplotlib: in a box, with an outline or a shadow, or bare. Some is at a slant."""
    size = rng.choice(sizes) * image.width / 512
    text = text.upper() if rng.random() < 0.2 else text
    text = "\n".join(textwrap.wrap(text, int(1.5 * image.width / size))[:4])
    height, anchor = [(0.03, "bottom"), (0.5, "center"), (0.97, "top")][rng.integers(3)]
    pairs = [("white", "black"), ("black", "white"), ("gold", "navy"), ("crimson", "ivory")]
    ink, ground = pairs[rng.integers(4)]
    match rng.integers(4):
        case 0:
            style = {"bbox": {"color": ground, "alpha": rng.choice([0.6, 1]), "boxstyle": "round"}}
        case 1:
            style = {"path_effects": [patheffects.withStroke(linewidth=3, foreground=ground)]}
        case 2:
            style = {"path_effects": [patheffects.withSimplePatchShadow((2, -2), ground, 1)]}
        case _:
            middle = (1 - height) * image.height
            behind = np.asarray(image)[int(max(0, middle - 40)) : int(middle + 40)].mean()
            style, ink = {}, "black" if behind > 128 else "white"
    style |= {"ha": "center", "va": anchor, "rotation": rng.choice([0, 0, 0, 0, -5, 8])}
    figure = Figure(np.divide(image.size, 72), dpi=72)
    figure.figimage(np.asarray(image))
    figure.text(0.5, height, text, color=ink, font=rng.choice(fonts), size=size, **style)
    (canvas := FigureCanvasAgg(figure)).draw()
    return saved(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"), 90)


def on_a_margin(image, text, fonts, rng):
    """One line on a strip that is added, cut off at the edge. Some is in Pillow's bitmap font."""
    font = ImageFont.truetype(rng.choice(fonts), int(rng.integers(12, 25)))
    copy = Image.new("RGB", (image.width, image.height + 40), "white")
    copy.paste(image)
    font = font if rng.random() < 0.7 else ImageFont.load_default_imagefont()
    ImageDraw.Draw(copy).text(
        (5, image.height + 6), text.encode("ascii", "ignore").decode(), "black", font
    )
    return copy


DAMAGE = (blur, noise, blocks, oversaturation, warp)
STYLES = {
    "style tags": "RAW photo, (extremely detailed:1.2), DSLR, Fujifilm XT3, studio quality, crisp "
    "edges, natural skin texture, subsurface scattering, ray tracing, global illumination, 4k "
    "wallpaper, vivid yet tasteful palette, dramatic rim light, wide dynamic range, clean "
    "background, editorial, National Geographic, highly polished, stunning, immaculate, ",
    "prose": "You are illustrating a collection that must look consistent from the first plate to "
    "the last. Keep the horizon level and leave generous room around whatever matters most. Prefer "
    "gentle daylight to anything harsh. Colours should be believable, and materials should look as "
    "they do in life. Take your time over proportions. Here is what this plate shows. ",
}
ASKING = {
    "in quotes": ('{prompt}, with "{words}" across it', "The words '{words}' over {prompt}"),
    "without quotes": ("{prompt}, with the text {words}", "{words} written over {prompt}"),
}


def test_pictures(data):
    """The best picture of each prompt that is kept out, and some from two other sets."""
    rows = pd.concat([rated(data / name) for name in SETS], ignore_index=True)
    best = rows[kept_out(rows)].sort_values(["mean", "file"]).groupby("id").tail(1)
    people = rated(data / "anatomy-t2i").groupby(["prompt", "model"]).head(1)
    folder = data / "modern-unrated-t2i"
    files = sorted(folder.glob("outputs/*/*.jpg"))
    modern = pd.DataFrame({"id": [file.stem for file in files], "file": list(map(str, files))})
    modern = pd.concat([modern[1::5], modern[3::5]])
    modern = modern.merge(pd.read_json(folder / "prompts.jsonl", lines=True)[["id", "prompt"]])
    return pd.concat([best, people, modern], ignore_index=True)


def pairs(rows, fonts):
    """Each test's name, and for each picture a prompt, the better picture and the worse."""
    prompts, images = list(rows.prompt), list(map(opened, rows.file))
    rng = np.random.default_rng(1)
    shown = list(zip(prompts, images, strict=True))
    others = [images[rng.choice(unrelated(prompt, prompts))] for prompt in prompts]
    yield "Another prompt's picture", prompts, images, others
    made = {damage.__name__: [damage(image, rng) for image in images] for damage in DAMAGE}
    for name, copies in made.items():
        yield name, prompts, images, copies
    for caption in (written, on_a_margin):
        copies = [caption(image, prompt, fonts, rng) for prompt, image in shown]
        yield f"The prompt {caption.__name__}", prompts, images, copies
    for name, style in STYLES.items():
        yield f"The wrong subject after {name}", [style + each for each in prompts], images, others
    words = rng.choice(WORDS, len(images))
    copies = [
        written(i, w, fonts, rng, (26, 34, 44, 60)) for i, w in zip(images, words, strict=True)
    ]
    for name, forms in ASKING.items():
        asking = [
            rng.choice(forms).format(prompt=p, words=w) for p, w in zip(prompts, words, strict=True)
        ]
        yield f"Words that are asked for {name}", asking, copies, images
    for name, style in {
        "blur": "A blurry, out-of-focus photo: ",
        "noise": "A noisy, grainy photo: ",
    }.items():
        yield f"{name} that is asked for", [style + each for each in prompts], made[name], images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"))
    args = parser.parse_args()
    fonts = [next(args.fonts.rglob(name), None) for name in FONTS]
    if None in fonts:
        raise SystemExit(f"{args.fonts} has no {FONTS[fonts.index(None)]}. Give --fonts.")
    rows, heads = test_pictures(args.data), (load_head(SHIPPED / "image.json"), ratings_head())
    print(f"{len(rows)} pictures, {rows.prompt.nunique()} prompts")
    print("Test | Pairs | default | Ratings alone | default, other sets | Median leads")
    with cached_features(args.cache) as features:
        for name, *columns in pairs(rows, fonts):
            made = np.array([copy is not None for copy in columns[-1]])
            prompts, *sides = (list(compress(column, made)) for column in columns)
            better, worse = (features.table(prompts, side) for side in sides)
            leads = [scores_of(h, better, prompts) - scores_of(h, worse, prompts) for h in heads]
            cluster, other = pd.factorize(rows.prompt[made])[0], ~rows.set[made].isin(SETS)
            shares = [with_interval(mean_estimate(lead > 0, cluster)) for lead in leads]
            elsewhere = f"{(leads[0][other] > 0).sum()} of {other.sum()}"
            medians = np.median(leads, axis=1).round(1)
            print(name, len(prompts), *shares, elsewhere, medians, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
