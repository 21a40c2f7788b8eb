"""Find numbers in a text, with their signs, scales and units, and say when two are the same."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from vev_assets.scoring import maths, units, values
from vev_assets.scoring.markup import bare_text
from vev_assets.scoring.memo import remembered
from vev_assets.scoring.numerals import SCALES, with_digits

_DECIMAL = (
    r"(?:[1-9]\d{0,2}(?:,\d{3})++(?!\d)(?:\.\d+)?|\d++(?:[.,]\d++)*+|(?<![\w.])\.\d++)(?:[eE][-+]?\d{1,3}(?!\d))?"
)
_TERM = re.compile(rf"{_DECIMAL}|\\(?:frac|sqrt|pi)(?![a-z])|[π√]|\b(?:sqrt(?=\()|pi\b)", re.ASCII)
_OPERATOR = r"[-+*/^×÷·:]|\\(?:times|cdot|div)|x(?= ?\d)"
_BETWEEN_TERMS = re.compile(rf"(?:[ (){{}}\[\]]|({_OPERATOR}))*")
_BEFORE = re.compile(r"(?:(?<![A-Za-z\d)}])[-+])?(?:[$€£¥] ?-?)?\(*-?$")
_SCALES = SCALES | {"k": 10**3, "M": 10**6, "B": 10**9, "bn": 10**9, "mn": 10**6, "lakh": 10**5, "crore": 10**7}
_SCALE = rf" ?(?i:{'|'.join(SCALES)}|[bm]n|lakh|crore)s?(?![a-z])|[kKMB](?![A-Za-z])"
_AFTER = re.compile(rf"(?:{_SCALE})?(?:[ -]?{units.PATTERN}|(?:st|nd|rd|th)\b)?")
_PARTS = re.compile(
    rf"(?P<sign>[-+]?)(?P<currency>[$€£¥]?) ?(?P<number>.+?)(?P<scale>{_SCALE})?"
    rf"(?:[ -]?(?P<unit>{units.PATTERN})|st|nd|rd|th)?"
)
_FRACTION = re.compile(r"(-?)(?:(\d+) +)?(?:([\d.]+) ?/ ?([\d.]+)|\\frac\{([\d.]+)\}\{([\d.]+)\})")
_IS_FORMULA = re.compile(r"[\\^+*×÷·π√]|sqrt|pi")
_AS_LATEX = {"π": r"\pi ", "pi": r"\pi ", "×": r"\times ", "x": r"\times ", "÷": r"\div ", "·": r"\cdot "}
_SYMBOL_BEFORE = re.compile(r"(?:[A-Za-z_]|\b[A-Za-z] ?[+*/^] ?|[_^]\{|[A-Za-z] ?\^)$")
_SYMBOL_AFTER = re.compile(r"[A-Za-z_]| ?[+*^] ?[A-Za-z]")


@dataclass(frozen=True)
class Quantity:
    value: Fraction
    unit: units.Unit | None = None
    places: int | None = None  # how many decimals it was written with; None for a fraction or a formula
    is_exact: bool = True  # false for an irrational value

    @property
    def decimal(self) -> str:
        """The value in digits, without its unit."""
        return format(Decimal(self.value.numerator) / self.value.denominator, "f")


def number_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield where each number or formula stands in a plain text, with its sign and unit. `A4` and `2x` hold none."""
    terms, first = list(_TERM.finditer(text)), 0
    for at, term in enumerate(terms):
        if at + 1 < len(terms) and _are_joined(text, term, terms[at + 1]):
            continue
        start, end, first = terms[first].start(), term.end(), at + 1
        before = _BEFORE.search(text, max(0, start - 8), start)
        start = before.start() if before else start
        unclosed = sum(text.count(pair[0], start, end) - text.count(pair[1], start, end) for pair in ("()", "{}"))
        while unclosed > 0 and text[start] == "(":
            start, unclosed = start + 1, unclosed - 1
        while unclosed > 0 and text[end : end + 1] in (")", "}"):
            end, unclosed = end + 1, unclosed - 1
        end = after.end() if (after := _AFTER.match(text, end)) else end
        if not (_SYMBOL_BEFORE.search(text, max(0, start - 5), start) or _SYMBOL_AFTER.match(text, end)):
            yield start, end


@remembered
def parse_quantity(text: str, *, evaluating: bool = True) -> Quantity | None:
    """Return the quantity that a whole text spells. Without `evaluating`, a formula is not worked out."""
    if len(text) > maths.LONGEST:
        return None
    text = with_digits(bare_text(text)).strip()
    if list(number_spans(text)) != [(0, len(text))] or not (parts := _PARTS.fullmatch(text)):
        return None
    unit, scale = units.parse_unit(parts["unit"] or parts["currency"]), (parts["scale"] or "").strip()
    factor = _SCALES.get(scale) or _SCALES.get(scale.lower().removesuffix("s"), 1)
    written = parts["sign"].strip("+") + parts["number"].strip()
    if (decimal := values.number(written)) is not None:
        return Quantity(Fraction(decimal) * factor, unit, max(0, -int(decimal.as_tuple().exponent)))
    if fraction := _FRACTION.fullmatch(written):
        above, below = (values.number(number) for number in fraction.groups()[2:] if number)
        if above is None or not below:
            return None
        value = int(fraction[2] or 0) + Fraction(above) / Fraction(below)
        return Quantity((-value if fraction[1] else value) * factor, unit)
    if evaluating and _IS_FORMULA.search(written) and (result := maths.evaluate(as_latex(written))):
        return Quantity(result[0] * factor, unit, is_exact=result[1])
    return None


def are_equal(first: Quantity, second: Quantity) -> bool:
    """Return whether two quantities are the same. A unit that only one of them names is taken to be meant by both."""
    if first.unit and second.unit and {first.unit, second.unit} != units.POUNDS:
        ratio = first.unit.size / second.unit.size
        return first.unit.dimension == second.unit.dimension and _have_one_value(first, second, ratio)
    if _have_one_value(first, second, Fraction(1)):
        return True
    share, other = (first, second) if first.unit == units.PERCENT else (second, first)
    return share.unit == units.PERCENT and _have_one_value(share, other, Fraction(1, 100))


def as_latex(formula: str) -> str:
    """Return a formula that is typed with `π`, `√2` or `sqrt(2)` in LaTeX's spelling."""
    formula = re.sub(r"(?:√|(?<!\\)sqrt) ?(?:\(([^()]*)\)|\{([^{}]*)\}|([\d.]+))", r"\\sqrt{\1\2\3}", formula)
    return re.sub(r"[π×÷·]|(?<![\\a-z])pi\b|(?<=\d) ?(x) ?(?=\d)", lambda sign: _AS_LATEX[sign[0].strip()], formula)


def _have_one_value(first: Quantity, second: Quantity, ratio: Fraction) -> bool:
    """A value whose decimals never end also equals its rounding to two or more places and figures."""
    for whole, rounded, value in ((first, second, first.value * ratio), (second, first, second.value / ratio)):
        if value == rounded.value or (not whole.is_exact and abs(value - rounded.value) <= abs(value) / 10**12):
            return True
        places, never_ends = rounded.places or 0, not whole.is_exact or 10**30 % whole.value.denominator != 0
        is_precise = places >= 2 and abs(rounded.value) * 10**places >= 10
        if never_ends and is_precise and round(value, places) == rounded.value:
            return True
    return False


def _are_joined(text: str, left: re.Match[str], right: re.Match[str]) -> bool:
    """Return whether two neighbouring terms belong to one formula, as in `2 + 3` but not in `2 (3)`."""
    gap = text[left.end() : right.start()]
    if len(gap) > 16 or not (between := _BETWEEN_TERMS.fullmatch(gap)) or gap.startswith(": "):
        return False
    is_mixed_number = not gap.strip() and re.match(r"\d+/\d", text[right.start() : right.end() + 2])
    are_digits = left[0][-1].isdigit() and right[0][-1].isdigit()
    return bool(between[1] or "{" in gap or is_mixed_number or not are_digits)
