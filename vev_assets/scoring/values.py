"""Read numbers, dates and truth values, which a spreadsheet spells anew when it saves a table."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from vev_assets.core.items import NO, YES
from vev_assets.scoring.memo import remembered

DECIMAL_COMMA = re.compile(r"-?(\d+,(\d\d?|\d{4,})|(0|\d{4,}),\d{3})")  # 1,200 does not match.
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")

_PLAIN = re.compile(r"-?(\d+(\.\d+)?|\.\d+)([eE][-+]?\d{1,3})?")
_YES_NO = {"yes": YES, "true": YES, "no": NO, "false": NO}
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d %Y", "%B %d %Y"),
)
_MAY_BE_A_DATE = re.compile(r"(?=.*\d{4}) ?\w+(?:[-/.\s]+\w+){2}", re.DOTALL)  # Trying each format is slow.
_DAY_0 = date(1899, 12, 30)
_LONGEST = 100


def yes_or_no(text: str) -> str | None:
    return _YES_NO.get(text.casefold().rstrip("."))


def number(text: str) -> Decimal | None:
    """Parse a text that is one number and no more."""
    if len(text) > _LONGEST:
        return None
    if DECIMAL_COMMA.fullmatch(text):
        return Decimal(text.replace(",", "."))
    return Decimal(text.replace(",", "")) if THOUSANDS.fullmatch(text) or _PLAIN.fullmatch(text) else None


@remembered
def dates(text: str) -> tuple[date, ...]:
    """Return every date that a whole text may mean: 03/04/2024 has two readings."""
    readings, bare = list[date](), text.replace(",", "").rstrip(".")
    for form in _DATE_FORMATS if len(text) <= _LONGEST and _MAY_BE_A_DATE.fullmatch(bare) else ():
        with suppress(ValueError):
            readings.append(datetime.strptime(bare, form).date())
    return tuple(dict.fromkeys(readings))


def is_same_date(first: str, second: str) -> bool:
    """Compare two dates, either of which may be a spreadsheet's count of days."""
    readings = dates(first), dates(second)
    if all(readings):
        return readings[0] == readings[1]
    return any(str((day - _DAY_0).days) in (first, second) for day in readings[0] or readings[1])


def value(text: str) -> object:
    """Return the truth value, dates or number that a text spells, or None."""
    return yes_or_no(text) or dates(text) or number(text)
