"""Spell out the signs that are operators in mathematics, but would be dropped as punctuation from prose."""

import math
import re

from vev_assets.scoring.markup import BOX, group_end
from vev_assets.scoring.memo import remembered

_LARGEST = 50  # A larger number's factorial is not worked out.
_MOST_BOXES = 16
_DELIMITED = re.compile(r"\$\$[^$]{1,300}\$\$|\$[^$\n]{1,300}\$(?!\d)|\\[(\[].{1,300}?\\[)\]]", re.DOTALL)
_PROSE = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{2,} \d+!")
_WHOLE = re.compile(r"(?<![\w.,^])(\d{1,2}) ?!(?!!)")
_FACTORIAL = re.compile(r"(?<=[\d)}]) ?!+")
_PRIME = re.compile(r"(?<!['\d])(\d++)(?:'|′)+(?!s\b)")
_SIGN = re.compile("[!'′]")


def in_mathematics(text: str) -> str:
    """Return a text in whose boxes and formulas the factorials and primes are spelt out."""
    if not _SIGN.search(text):
        return text
    for box in reversed(list(BOX.finditer(text))[-_MOST_BOXES:]):
        if (end := group_end(text, box.end())) is not None:
            text = text[: box.end()] + spelt_out(text[box.end() : end]) + text[end:]
    return _DELIMITED.sub(lambda formula: spelt_out(formula[0]), text)


@remembered
def spelt_out(formula: str) -> str:
    """Return a formula with `4!` as `24`, `(n+1)!` as `(n+1) factorial`, and `4'` with a prime that is no quote."""
    if _PROSE.search(formula):
        return formula
    formula = _WHOLE.sub(lambda n: str(math.factorial(int(n[1]))) if int(n[1]) <= _LARGEST else n[0], formula)
    return _PRIME.sub(r"\1^{\\prime}", _FACTORIAL.sub(" factorial", formula))
