"""Take typography, Markdown and LaTeX's decoration off a text, and leave its words and symbols."""

import re
import unicodedata

from vev_assets.scoring.memo import remembered

BOX = re.compile(r"\\{1,2}(?:boxed|fbox)\s?\{|\x08oxed\{")  # A JSON writer may have taken \b for a backspace.

_SUPERSCRIPT = re.compile("[⁰¹²³⁴-⁹⁻]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_ASCII = str.maketrans("‘’ʼ“”「」−–‐‑⁄、", '\'\'\'""""----/,', "\u200b\u200c\u200d\ufeff\ufe0f\r✅✔✓👉")
_SMILEY = re.compile(r"(?<=[\w.!*]) ?[\U0001f600-\U0001f64f👌👍🎉✨]{1,9}(?=\s*$)")
_LOOSE_MINUS = re.compile(r"([={] ?)- (?=\d)")
_DECORATION = re.compile(rf"{BOX.pattern}|\\(?:text|textbf|textit|textrm|mathrm|mathbf|mbox|underline)\s?\{{")
_BRACE = re.compile(r"[{}]")
_LONGEST_GROUP = 1000
_NOISE = re.compile(
    r"\*{2,}|(?<![\w)}])\*|\*(?![\w(\\ ])|(?<!\w)_+|(?<!_)_++(?!\w)|```\w*\n|`+|\\[()\[\]]|\$\$"
    r"|\\(?:left|right|displaystyle)\b|\\!|</?(?:b|i|u|p|em|strong|code)>"
    r"|^ {0,9}(?:#{1,6} |>(?![\d=])|•|[-*] (?![\d\\]))",
    re.MULTILINE,
)
_DOLLARS = re.compile(r"(?<!\\)\$([^$\n]{1,300})\$(?!\d)")
_SYMBOLS = {r"\%": "%", r"\$": "$", r"\,": " ", r"\;": " ", "\\ ": " ", "{,}": ",", r"\dfrac": r"\frac"}
_SYMBOLS |= {r"\tfrac": r"\frac", r"^{\circ}": "°", r"^\circ": "°", r"\degree": "°", r"\approx": "≈", "{~": "{"}
_SYMBOL = re.compile("|".join(map(re.escape, _SYMBOLS)))
_QUOTED = re.compile(r"""(["'])((?:(?!\1).)+)\1""", re.DOTALL)


@remembered
def normalise(text: str) -> str:
    """Return the text with typographic and full-width characters in their plain forms."""
    text = _LOOSE_MINUS.sub(r"\1-", text.replace("−", "-").rstrip())
    if text.isascii():
        return text.replace("\r", "").strip()
    text = _SMILEY.sub("", text)
    text = _SUPERSCRIPT.sub(lambda raised: f"^{{{raised[0]}}}", text)
    text = _VULGAR_FRACTION.sub(r" \g<0>", text).replace("—", " - ").replace("。", ". ")
    return unicodedata.normalize("NFKC", text).translate(_ASCII).strip()


@remembered
def plain(text: str) -> str:
    """Return a normalised text without emphasis, code marks, boxes or the delimiters of formulas."""
    if "\\" in text or "{" in text:
        text = _without_commands(_SYMBOL.sub(lambda symbol: _SYMBOLS[symbol[0]], text))
    return _DOLLARS.sub(r"\1", _NOISE.sub("", text)).strip()


def unquoted(text: str) -> str:
    """Return a plain text without the quotes round it and the stop after it."""
    text = text.strip().rstrip(".! ")
    return quoted[2].strip().rstrip(".! ") if (quoted := _QUOTED.fullmatch(text)) else text


def bare_text(text: str) -> str:
    """Return a raw text without its typography, its markup, the quotes round it and the stop after it."""
    return unquoted(plain(normalise(text)))


def group_end(text: str, start: int) -> int | None:
    """Return the place of the brace that closes a group whose contents begin at `start`."""
    depth = 1
    for brace in _BRACE.finditer(text, start, start + _LONGEST_GROUP):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.start()
    return None


def _without_commands(text: str) -> str:
    dropped = set[int]()
    for command in _DECORATION.finditer(text):
        if (end := group_end(text, command.end())) is not None:
            dropped.update(range(*command.span()), [end])
    return "".join(character for index, character in enumerate(text) if index not in dropped) if dropped else text
