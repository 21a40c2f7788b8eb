"""Read a choice, which a reply may name by its label or by its text."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from vev_assets.core.names import fold
from vev_assets.scoring import values
from vev_assets.scoring.factorials import spelt_out
from vev_assets.scoring.markup import bare_text, unquoted
from vev_assets.scoring.memo import remembered
from vev_assets.scoring.numerals import with_digits
from vev_assets.scoring.quantities import are_equal, number_spans, parse_quantity
from vev_assets.scoring.reader.answers import Question, UndecidedError
from vev_assets.scoring.reader.finder import LONGEST_SPAN, Finder, Mention
from vev_assets.scoring.reader.yes_no import YesNoFinder
from vev_assets.scoring.units import differ_by_case

_TOKEN = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+(?:'(?!s\b)[a-z]+)?|[+<>=%&#]")
_ARTICLES = ("a", "an", "the")
_LABEL_ALONE = re.compile(r"(?:(?:option|choice|letter|选项) ?)?[(\[【]?([A-Za-z]{1,3})[)\]】]?[.:]?", re.IGNORECASE)
# In prose a capital may name a point or a sample, so it is a label only after a word that leads up to a choice.
_LEADS_TO_LABEL = re.compile(
    r"(?:^|[\n:,./&(\[\"'选是为项择或和除非]|\b(?:options?|choices?|answer|letter|is|be|it's|that's|pick|choose|select|with|say"
    r"|or|and|not|nor|maybe|perhaps|possibly|probably|likely|either|so|thus|therefore|hence|but|than|out|leaves|matches"
    r"|to|between|definitely|clearly|only|think|for|on|guess|both|otherwise|actually)|- |->|→|=>) ?$",
    re.IGNORECASE,
)
# "A" and "I" are also words.
_IS_A_WORD = re.compile(
    r" (?!(?:is|because|since|as|and|or|nor|but|seems|looks|fits|matches|would|given|based)\b)[a-z\d]"
)
_OPENS_LINE = re.compile(r"^[ \d.]{0,6}(?:Option |Choice )?\(?([A-Z]{1,2})(?:[.):]| -|$).*", re.MULTILINE)
_LISTS_LABELS = re.compile(r"\b[A-Z](?:,|,? (?:and|or)) $")  # The bracket in "(B, C and D)" is not D's own.
_FORMULA = re.compile(r"\\[a-z]+\S*")
_NO_SUCH_OPTION = re.compile(r"\(?([A-Z])(?:\)|[.:](?: |$)|$)")


class Token(NamedTuple):
    key: str
    start: int
    end: int


class ChoiceFinder(Finder):
    is_closed = True

    def __init__(self, question: Question) -> None:
        super().__init__(question)
        self._options = {label: spelt_out(text) for label, text in question.options.items()}
        self._texts = _index(tuple(self._options.items()))
        meanings = {values.yes_or_no(text): label for label, text in question.options.items()}
        self._yes_no = meanings if len(self._options) == len(meanings) == 2 and None not in meanings else {}

    def prepare(self, text: str) -> str:
        return with_digits(text[:LONGEST_SPAN])

    def mentions(self, text: str) -> list[Mention]:
        tokens, mentions, at = _tokens(text), list[Mention](), 0
        while at < len(tokens):
            mention, at = self._mention_at(text, tokens, at)
            if mention:
                is_a_question = self._options[mention.value].endswith("?") and text.startswith("?", mention.end)
                mentions.append(mention._replace(end=mention.end + 1) if is_a_question else mention)
        return mentions

    def alone(self, span: str) -> str | None:
        bare = unquoted(span)
        if bare in self._options:
            return bare
        labels = self._texts.by_spelling.get(bare.replace(" ", ""), [])
        if len(labels) == 1 and not _is_label(bare.upper(), self._options):
            return labels[0]
        if (label := _LABEL_ALONE.fullmatch(bare)) and _is_label(label[1].upper(), self._options):
            return label[1].upper()
        is_labelled = stray_label(bare) in self._options  # "A. symmetric" is not "asymmetric".
        labels = self._with_units_of(bare, self._texts.by_letters.get(fold(bare), []))
        if len(labels) == 1 and not (is_labelled or re.search(r"\d|\?$", bare)):
            return labels[0]
        return super().alone(span) or self._by_value(bare)

    def opening(self, span: str) -> str | None:
        if (label := stray_label(span)) and label not in self._options and label != "I":
            raise UndecidedError
        return super().opening(span)

    def asserted(self, sentence: str) -> list[str]:
        if _FORMULA.fullmatch(sentence):  # An option's text may be only a part of it.
            return []
        answers = super().asserted(sentence)
        if self._yes_no and not answers:
            return [self._yes_no[answer] for answer in YesNoFinder(self.question).asserted(sentence)]
        return answers

    def foremost(self, sentence: str, mentions: Sequence[Mention]) -> Sequence[Mention]:
        """A label that is set off counts for more than an option's words in passing."""
        return super().foremost(sentence, [mention for mention in mentions if mention.is_delimited] or mentions)

    def without_lists(self, text: str) -> str:
        """An answer that stands alone at the top is no part of a list that follows it."""
        lines = [line for line in _OPENS_LINE.finditer(text) if line[1] in self._options][:100]
        if len({line[1] for line in lines}) < 2:
            return text
        are_alone = [bool(self.alone(line[0])) for line in lines]
        if lines[0].start() == 0 and are_alone[0] and not any(are_alone[1:]):
            lines = lines[1:]
        elif lines[-1].end() == len(text) and are_alone[-1] and _is_past_the_list(text, lines, are_alone):
            lines = lines[:-1]
        return f"{text[: lines[0].start()] or '...'}\n\n{text[lines[-1].end() :]}".strip()

    def _mention_at(self, text: str, tokens: Sequence[Token], at: int) -> tuple[Mention | None, int]:
        """Return the mention that starts at a token, and the next token to look at."""
        token, (labels, length) = tokens[at], self._text_at(text, tokens, at)
        label = text[token.start : token.end]
        before, after = text[max(0, token.start - 16) : token.start], text[token.end : token.end + 12]
        is_bracketed = before.endswith(("(", "[", "【")) and after.startswith((")", "]", "】"))
        if label.islower() and not before.strip(" (") and (is_bracketed or after.startswith((")", ". "))):
            label = label.upper()
        if _is_label(label, self._options) and not re.match(r"[.-]\w\b(?<!\d)|-\w", after):
            closes_a_list = after.startswith(")") and _LISTS_LABELS.search(before)
            is_delimited = is_bracketed or (after.startswith((")", ". ", ":", ".\n")) and not closes_a_list)
            for skipped in (1, 2):
                if at + skipped < len(tokens) and (skipped == 1 or tokens[at + 1].key in _ARTICLES):
                    named, more = self._text_at(text, tokens, at + skipped)
                    if label in named and (is_delimited or not _IS_A_WORD.match(after) or label not in "AI"):
                        last = tokens[at + skipped + more - 1]
                        return Mention(label, token.start, last.end, is_delimited=True), at + skipped + more
            is_word = label in "AI" and _IS_A_WORD.match(after) and not re.search(r"(?i)(option|choice) $", before)
            is_named = is_bracketed or _LEADS_TO_LABEL.search(before) or self._options[label] == label
            if is_named and not is_word and (length < 2 or is_delimited):
                return Mention(label, token.start, token.end, is_delimited), at + 1
        if len(labels) == 1 and not (length == 1 and _is_label(token.key.upper(), self._options)):
            return Mention(labels[0], token.start, tokens[at + length - 1].end), at + length
        return None, at + max(1, length)

    def _text_at(self, text: str, tokens: Sequence[Token], at: int) -> tuple[list[str], int]:
        """Return the options with the longest text that starts at a token, and how many tokens that has."""
        for length in self._texts.lengths.get(tokens[at].key, ()):
            run = tokens[at : at + length]
            labels = self._texts.by_tokens.get(tuple(token.key for token in run), [])
            if labels := self._with_units_of(text[run[0].start : run[-1].end], labels):
                is_determiner = length == 1 and tokens[at].key == "no" and re.match(r" \w", text[tokens[at].end :][:2])
                return ([], 0) if is_determiner else (labels, len(run))
        return [], 0

    def _by_value(self, span: str) -> str | None:
        """Return the one option that is the same quantity, as `0.5` is for `1/2`."""
        if not (self._texts.has_digits and (quantity := parse_quantity(span.rpartition("=")[2]))):
            return None
        offered = {label: parse_quantity(self._options[label]) for label in self._with_units_of(span, self._options)}
        labels = [label for label, other in offered.items() if other and are_equal(quantity, other)]
        return labels[0] if len(labels) == 1 else None

    def _with_units_of(self, span: str, labels: Iterable[str]) -> list[str]:
        """Return the labels but for those whose options have another unit by its case, as `5 mW` has for `5 MW`."""
        return [label for label in labels if not differ_by_case(span[:LONGEST_SPAN], self._options[label])]


def stray_label(span: str) -> str | None:
    """Return the capital that a span opens with as if it were a label, whether or not it is one."""
    label = _NO_SUCH_OPTION.match(span)
    return label[1] if label else None


class _Texts(NamedTuple):
    """Maps several spellings of the options' texts to their labels."""

    by_spelling: dict[str, list[str]]
    by_letters: dict[str, list[str]]
    by_tokens: dict[tuple[str, ...], list[str]]
    lengths: dict[str, list[int]]  # token counts by first token, longest first
    has_digits: bool


@lru_cache(maxsize=64)
def _index(options: tuple[tuple[str, str], ...]) -> _Texts:
    texts = _Texts({}, {}, {}, {}, any(re.search(r"\d", text) for _, text in options))
    for label, written in options:
        text = bare_text(written)
        texts.by_spelling.setdefault(text.replace(" ", "") or written, []).append(label)
        if not (keys := tuple(token.key for token in _tokens(with_digits(text[:LONGEST_SPAN])))):
            continue
        texts.by_letters.setdefault(fold(text), []).append(label)
        has_article = len(keys) > 1 and keys[0] in _ARTICLES and not re.match(r"A(?: and | or |\W\W)", text)
        for spelling in (keys, keys[1:]) if has_article else (keys,):
            texts.by_tokens.setdefault(spelling, []).append(label)
            texts.lengths[spelling[0]] = sorted({*texts.lengths.get(spelling[0], ()), len(spelling)}, reverse=True)
    for keys, labels in list(texts.by_tokens.items()):
        if len(keys) == 1 and (value := keys[0].partition(" in ")[0]) != keys[0]:  # A number may lack its unit.
            texts.by_tokens.setdefault((value,), []).extend(labels)
            texts.lengths.setdefault(value, [1])
    return texts


def _is_past_the_list(text: str, lines: Sequence[re.Match[str]], are_alone: Sequence[bool]) -> bool:
    """Return whether the last of the lines that open with a label is no entry of the list that the others make."""
    if len(lines) == 2 and are_alone[0]:
        return False
    is_apart = lines[-1][0] == lines[-1][1] and "\n\n" in text[lines[-2].end() : lines[-1].start()]
    return is_apart or lines[-1][1] <= lines[-2][1]


@remembered
def _tokens(text: str) -> tuple[Token, ...]:
    return tuple(_scan(text))


def _scan(text: str) -> Iterator[Token]:
    """Yield the words, and each number or formula as one token that is the same for `13` and `13.0`."""
    position = 0
    for start, end in (*number_spans(text), (len(text), len(text))):
        yield from (Token(word[0].casefold(), *word.span()) for word in _TOKEN.finditer(text, position, start))
        if start < end:
            quantity = parse_quantity(text[start:end], evaluating=False)
            unit = f" in {quantity.unit}" if quantity and quantity.unit else ""
            yield Token(f"{quantity.value}{unit}" if quantity else text[start:end].replace(" ", ""), start, end)
        position = end


def _is_label(text: str, options: Container[str]) -> bool:
    """Return whether a text is a label of capitals. A set of classes may have their names as labels instead."""
    return text.isupper() and text in options
