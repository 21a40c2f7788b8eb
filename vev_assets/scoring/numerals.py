"""Turn numbers that are written in English or Chinese words into digits."""

import re
from contextlib import suppress

from text_to_num import alpha2digit

from vev_assets.scoring.memo import remembered

SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12, "dozen": 12}
SCALES |= {"万": 10**4, "亿": 10**8}

_PARTS = {"half": 2, "halve": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8}
_PARTS |= {"seventh": 7, "ninth": 9, "tenth": 10}
_DIGITS = {word: at for at, word in enumerate("a one two three four five six seven eight nine".split())}  # noqa: SIM905
_FRACTION = re.compile(rf"\b(?:(and )?({'|'.join(_DIGITS)})[ -]({'|'.join(_PARTS)})s?|half)\b", re.IGNORECASE)
_SCALE = "|".join(word for word in SCALES if word.isascii())
# "One" is a pronoun in "this one" and "one of them". A scale after digits stays, and so does an ordinal.
_NO_COUNT = re.compile(
    r"(\b(?:this|that|the|which|no|each|any|every|another|the \w+|a \w+) one\b(?! (?:hundred|thousand|million|point))"
    rf"|\bone(?: of| another| can| could| might| would| must|'s)\b|(?<=\d) ?(?:{_SCALE})\b|\b(?:first|second|third)\b)",
    re.IGNORECASE,
)
_HAS_NUMBER_WORD = re.compile(
    rf"\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twe|thir|fif|for|half|a |{_SCALE})",
    re.IGNORECASE,
)
_A_SCALE = re.compile(rf"\ba (?=(?:{_SCALE})\b)", re.IGNORECASE)
_NEGATIVE = re.compile(r"(?<![\d)] )(?:\b(?:minus|negative) |负)(?=[$\d])", re.IGNORECASE)
_HAN = "[零〇一二两三四五六七八九十百千万亿]{1,30}"
_CHINESE = re.compile(
    rf"(?<![\d第唯这那每])(?!(?<=是)一[个张幅]\w)({_HAN})(?:分之({_HAN}|\d+)|(点{_HAN}))?(?![共些定般样起直下致角边方群堆])"
)


@remembered
def with_digits(text: str) -> str:
    """Return the text with its number words as digits, so that `minus twenty two` becomes `-22`."""
    if _HAS_NUMBER_WORD.search(text):
        pieces = _NO_COUNT.split(_A_SCALE.sub("one ", _FRACTION.sub(_fraction, text)))
        pieces[::2] = (alpha2digit(piece, "en", 0) for piece in pieces[::2])
        text = "".join(pieces)
    if not text.isascii():
        text = _CHINESE.sub(_chinese, text)
    return _NEGATIVE.sub("-", text)


def _fraction(words: re.Match[str]) -> str:
    if not words[2]:
        return "1/2"
    return f"{max(1, _DIGITS[words[2].casefold()])}/{_PARTS[words[3].casefold()]}" if words[0].isascii() else words[0]


def _chinese(numeral: re.Match[str]) -> str:
    from cn2an import cn2an

    with suppress(ValueError, KeyError, IndexError):
        if not numeral[2]:
            return str(cn2an(numeral[0], "smart"))
        above = cn2an(numeral[2], "smart")
        return f"{above}%" if numeral[1] == "百" else f"{above}/{cn2an(numeral[1], 'smart')}"
    return numeral[0]
