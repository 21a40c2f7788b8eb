"""Find the words after which a model puts its probability on the candidates.

Some models open every reply with "Answer:", so that their first token says nothing about the options. The probes
here are fixed and have no gold answers: only the share of probability on the candidates is read.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from PIL import Image, ImageDraw

from vev_assets.core.images import ImageRef, encode_png
from vev_assets.core.items import NO, YES, Kind, label_options
from vev_assets.core.requests import Request
from vev_assets.prompts.questions import build_request, choice_prompt, yes_no_prompt

CUES = ("", "Answer:", "The answer is", "**")
WORKING_SHARE = 0.8
_PROBE_SIDE = 448


@dataclass(frozen=True)
class Cue:
    text: str
    reason: str
    probe_share: float | None = None


def choose_cue(share_with: Callable[[str], float], baseline_cue: str | None = None) -> Cue:
    """Return the first cue that works, trying the baseline's, none, and the built-in ones. Else return the best."""
    shares = {}
    for text in dict.fromkeys(CUES if baseline_cue is None else (baseline_cue, *CUES)):
        shares[text] = share_with(text)
        if shares[text] >= WORKING_SHARE:
            return Cue(text, "the baseline's" if text == baseline_cue else "probed", shares[text])
    best = max(shares, key=shares.__getitem__)
    return Cue(best, "none works; the best probed", shares[best])


def probes(kind: Kind, cue: str, store: Callable[[bytes], ImageRef]) -> list[Request]:
    house, bars = store(_house()), store(_bars())
    if kind is Kind.NOUL:
        questions = [(house, "Is there a building in the picture?"), (bars, "Is the left bar the tallest one?")]
        asked = [(image, yes_no_prompt(question), [YES, NO]) for image, question in questions]
    else:
        choices = [
            (house, "What does the picture show?", ["A boat", "A house", "A dog", "A guitar"]),
            (bars, "Which bar is the tallest?", ["The left one", "The middle one", "The right one"]),
        ]
        asked = [
            (image, choice_prompt(question, label_options(texts)), list(label_options(texts)))
            for image, question, texts in choices
        ]
    return [build_request(text, [image], labels, cue=cue, max_side=_PROBE_SIDE) for image, text, labels in asked]


@cache
def _house() -> bytes:
    image = Image.new("RGB", (256, 256), "skyblue")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 200, 256, 256), "forestgreen")
    draw.rectangle((68, 120, 188, 215), "wheat")
    draw.polygon([(52, 120), (128, 52), (204, 120)], "firebrick")
    draw.rectangle((116, 165, 142, 215), "saddlebrown")
    return encode_png(image)


@cache
def _bars() -> bytes:
    image = Image.new("RGB", (256, 256), "white")
    draw = ImageDraw.Draw(image)
    for left, top in ((40, 150), (105, 100), (170, 40)):
        draw.rectangle((left, top, left + 45, 225), "steelblue")
    draw.line((20, 225, 236, 225), "black", 2)
    return encode_png(image)
