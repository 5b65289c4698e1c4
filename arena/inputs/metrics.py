"""What a score's name says: whether it is a metric at all, and which way it runs."""

import re

from arena.inputs.names import RANK, SCORE, key


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LOWER = _set(
    "fid sfid fvd kid cmmd lpips dists dreamsim niqe brisque piqe mse rmse mae wer cer perplexity "
    "ppl loss latency runtime error errors"
)
_HIGHER = _set(
    "clip clipscore clipsim pickscore hps hpsv imagereward vqascore aesthetic aesthetics ssim psnr "
    "dino bleu rouge bertscore accuracy acc quality alignment realism fidelity faithfulness reward "
    "helpfulness fluency coherence relevance"
)
_EITHER = _set("time seconds cost price length tokens width height steps")
# Words that leave a metric what it is. `neg_loss` and `lpips_diversity` run the other way.
_NEUTRAL = _set("mean avg average median rate score value val test eval coco k s ms sec alex vgg")
_SAYS = r"(?i){}|(?<![a-z])({})[\W_]*((is|the|are)[\W_]*)?(better|best)"
_SAYS_LOWER = re.compile(_SAYS.format(r"[↓⬇▼]|downarrow", "low|lower|lowest|less|smaller|fewer|1"))
_SAYS_HIGHER = re.compile(_SAYS.format(r"[↑⬆▲]|uparrow", "high|higher|highest|more|larger"))


def is_metric(name: str) -> bool:
    words = _words(name)
    return bool(words) and words <= _LOWER | _HIGHER | _EITHER


def is_rank(name: str) -> bool:
    return key(name) in RANK or "rank" in _words(name)


def direction(name: str, sign: str, caption: str = "") -> tuple[bool, str]:
    """Whether lower is better, and a note that says so.

    The user's `sign` (`-` or `+`) comes first, then what the name or else the table's caption says.
    """
    if sign or _SAYS_HIGHER.search(name):
        lower = sign == "-"
    elif (
        is_rank(name)
        or _SAYS_LOWER.search(name)
        or (_SAYS_LOWER.search(caption) and not _SAYS_HIGHER.search(caption))
    ):
        lower = True
    elif key(name) in SCORE or "winrate" in key(name):
        lower = False
    else:
        lower = bool(_words(name) & _LOWER) and _words(name) <= _LOWER | {"clip", "dino"}
        taken, other, sign = ("lower", "higher", "+") if lower else ("higher", "lower", "-")
        step = f"If {other} is, write FILE#{sign}{name}."
        return lower, f"In {name}, {taken} is taken to be better. {step}"
    return lower, f"In {name}, {'lower' if lower else 'higher'} is better."


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", name.lower())) - _NEUTRAL
