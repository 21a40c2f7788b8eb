"""A benchmark's question, a reply to it, and that reply's score."""

import itertools
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import Any

YES, NO = "Yes", "No"


class Kind(StrEnum):
    CHOICE = "choice"
    NOUL = "noul"  # yes or no
    OPEN = "open"


@dataclass(frozen=True)
class Video:
    """A video stands among an item's images until a budget turns it into frames."""

    path: Path


@dataclass(frozen=True)
class Item:
    id: str
    kind: Kind
    question: str
    prompt: str  # the whole text that the model gets, options included
    answer: str  # an option's label, Yes or No, or free text
    options: Mapping[str, str] = field(default_factory=dict)  # label -> text
    images: tuple[bytes | Path | Video, ...] = ()
    cluster: str | None = None  # items that the bootstrap draws together; by default, those with the same images
    tags: Mapping[str, str] = field(default_factory=dict)
    faulty_key: bool = False  # the published answer is no candidate, and the official score counts the item anyway
    examples: int = 0  # so many of the first images belong to worked examples, and are never flagged
    answers: tuple[str, ...] = ()  # every annotator's answer, where a reply is scored against several
    wordings: Mapping[str, str] = field(default_factory=dict)  # other standard prompts, by name
    parts: tuple[str | int, ...] = ()  # where the images do not simply come first: texts, and indexes of `images`
    target: Mapping[str, Any] = field(default_factory=dict)  # what else its scorer needs, such as boxes; as JSON
    over_budget: bool = False  # it has more images than a model may be sent

    @property
    def candidates(self) -> tuple[str, ...]:
        return (YES, NO) if self.kind is Kind.NOUL else tuple(self.options)


@dataclass(frozen=True)
class Reply:
    """A reply as a model wrote it, or as another tool recorded it."""

    text: str | None
    grades: Sequence[float] = ()  # one for each run of that tool's judge
    recorded: Mapping[str, Any] = field(default_factory=dict)  # what else it noted, such as the point that it read
    truncated: bool | None = None  # the token budget cut it off; None where its file does not say

    @property
    def grade(self) -> float | None:
        return fmean(self.grades) if self.grades else None


class Status(StrEnum):
    SCORED = "scored"
    UNPARSED = "unparsed"  # the model replied unreadably: counts as wrong
    DEFAULTED = "defaulted"  # the reply is unreadable, and the official scorer takes one fixed answer
    UNSCORED = "unscored"  # there is no reply, or no judge's grade: counts as nothing
    WITHHELD = "withheld"  # its scorer may not run without the user's consent: counts as nothing
    UNASKED = "unasked"  # it is over the image budget: counts as wrong
    DEFERRED = "deferred"  # a quick run stopped before it: counts as nothing


class Form(StrEnum):
    """How a written reply gives its answer."""

    AS_ASKED = "as_asked"
    OTHER_WORDING = "other_wording"
    FREE_TEXT = "free_text"  # no answer was found in it
    CUT_OFF = "cut_off"  # it ends before its answer

    @property
    def is_unread(self) -> bool:
        return self in (Form.FREE_TEXT, Form.CUT_OFF)


@dataclass(frozen=True)
class Score:
    value: float | None
    status: Status = Status.SCORED
    extracted: str | None = None
    confidence: float | None = None
    measures: Mapping[str, float] = field(default_factory=dict)  # further scores of the same reply, by name
    # The pipeline sets these two for a written reply, and no scorer needs to.
    form: Form | None = None
    official: "Score | None" = None

    @classmethod
    def of(cls, item: Item, extracted: str | None, confidence: float | None = None) -> "Score":
        """Score an answer that must equal the item's. None stands for an unreadable reply."""
        if extracted is None:
            return cls(0.0, Status.UNPARSED)
        return cls(float(extracted == item.answer), Status.SCORED, extracted, confidence)

    @classmethod
    def graded(cls, reply: Reply) -> "Score | None":
        return None if reply.grade is None else cls(reply.grade, Status.SCORED)


UNSCORED = Score(None, Status.UNSCORED)


def label_options(texts: Sequence[str]) -> dict[str, str]:
    """Label options A, B, ... or, past 26, AA, AB, ... Labels have one width, so that none begins another."""
    width = next(width for width in itertools.count(1) if 26**width >= len(texts))
    labels = map("".join, itertools.product(string.ascii_uppercase, repeat=width))
    return dict(zip(labels, texts, strict=False))
