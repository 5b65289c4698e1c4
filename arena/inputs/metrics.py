"""Which way a score runs, where its name plainly says so."""

import re
from typing import Literal

Better = Literal["higher", "lower"]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_RANKS = _set("rank ranking position place")
_LOWER = _RANKS | _set(
    "fid sfid fvd kid cmmd lpips dists dreamsim niqe brisque piqe mse rmse mae wer cer perplexity "
    "ppl loss latency runtime error errors dist distance"
)
# What follows one of these names only its variant, as in `tifa_blip2`.
_METRICS = _set(
    "clipscore clipsim pickscore hps hpsv imagereward vqascore viescore tifa dsg geneval ssim psnr "
    "bleu rouge bertscore"
)
_HIGHER = _METRICS | _set(
    "elo mos win wins winrate accuracy acc correct pass passed success solved f precision recall "
    "reward quality alignment realism fidelity faithfulness helpfulness fluency coherence "
    "relevance consistency appeal aesthetic aesthetics anatomy interaction similarity sim matching"
)
# Alone these run upwards, but `toxicity_score` and `clip_distance` do not.
_PLAIN = _set("score scores rating ratings mean average avg overall value points stars clip dino")
# Words that leave a metric what it is.
_NEUTRAL = _set(
    "median total final rate percent pct val test eval evals metrics stats results answer is at "
    "human judge gpt arena lmarena anony full pointwise image text coco clean k s ms sec i t l b v "
    "alex vgg vit vitb vitl ub"
)
_TURNING = _set(
    "neg negative negated inv inverse inverted minus no non not low poor bad lack drop gap delta "
    "diff change reduction reciprocal std var variance attack"
)
_SAYS = r"(?i){}|(?<![a-z])({})[\W_]*((is|the|are)[\W_]*)?(better|best)"
_SAYS_LOWER = re.compile(_SAYS.format(r"[↓⬇▼]|downarrow", "low|lower|lowest|less|smaller|fewer|1"))
_SAYS_HIGHER = re.compile(_SAYS.format(r"[↑⬆▲]|uparrow", "high|higher|highest|more|larger"))


def stated_direction(text: str) -> Better | None:
    """What an arrow, or words such as `lower is better`, say in a header or a caption."""
    lower, higher = bool(_SAYS_LOWER.search(text)), bool(_SAYS_HIGHER.search(text))
    if lower == higher:
        return None
    return "lower" if lower else "higher"


def named_direction(name: str) -> Better | None:
    """The last telling word decides: `basic_elo` runs up, and `lpips_diversity` does not say."""
    words = _words(name)
    telling = [word for word in words if word not in _PLAIN]
    if not telling:
        return "higher" if words else None
    if _TURNING.intersection(telling):
        return None
    if telling[-1] in _LOWER:
        return "lower"
    if (telling[-1] in _HIGHER or telling[0] in _METRICS) and _LOWER.isdisjoint(telling):
        return "higher"
    return None


def is_rank(name: str) -> bool:
    return name == "#" or not _RANKS.isdisjoint(_words(name))


def _words(name: str) -> list[str]:
    known = _LOWER | _HIGHER | _PLAIN | _NEUTRAL
    words = []
    for word in re.findall(r"[^\W\d_]+", name):
        is_whole = word.lower() in known  # `PickScore` is one word, and `AestheticScore` two.
        words += [word] if is_whole else re.split(r"(?<=[a-z])(?=[A-Z])|(?=Score)", word)
    return [word.lower() for word in words if word and word.lower() not in _NEUTRAL]
