"""Normalise answers and compute soft accuracy as the VQA benchmarks do, quirks included."""

import re
from collections.abc import Sequence

from vev_assets.scoring.memo import remembered

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_MOST_STOPS = 32  # The official scorer removes no more full stops than this.
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_CONTRACTIONS = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd
    he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've mustn't must've
    needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've
    somebody'll somebody's someone'd someone'd've someone'll someone's something'd something'd've something'll
    that's there'd there'd've there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've
    weren't what'll what're what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll
    why're why's won't would've wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've
"""
# A contraction that lacks one apostrophe gets it back. The official table has the last pair the wrong way round.
_WORDS = {
    **{
        word[:at] + word[at + 1 :]: word
        for word in _CONTRACTIONS.split()
        for at, char in enumerate(word)
        if char == "'"
    },
    **{word: str(number) for number, word in enumerate(_NUMBERS)},
    "none": "0",
    "somebody'd": "somebodyd",
}


@remembered
def normalise(text: str) -> str:
    text = re.sub(r"[\n\t]", " ", re.sub(r"[,?]", "", text.lower()).replace("'s", " 's")).strip()
    text = text.translate({ord(mark): "" if f"{mark} " in text or f" {mark}" in text else " " for mark in _MARKS})
    words = re.sub(r"\.(?!\d)", "", text, count=_MOST_STOPS).split()
    return " ".join(_WORDS.get(word, word) for word in words if word not in ("a", "an", "the"))


def soft_accuracy(reply: str, answers: Sequence[str]) -> float:
    """Each annotator is left out in turn, and three matches among the others earn full marks."""
    prediction = normalise(reply)
    agrees = [normalise(answer) == prediction for answer in answers]
    return sum(min(3, sum(agrees) - left_out) for left_out in agrees) / (3 * len(agrees))
