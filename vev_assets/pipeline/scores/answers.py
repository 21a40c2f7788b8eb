"""Find which labels a checkpoint chooses on closed questions, and which it would choose without its prior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from vev_assets.benchmarks.base import Classes
from vev_assets.core.items import NO, YES, Kind
from vev_assets.pipeline.items.table import CANDIDATES
from vev_assets.stats.blocks import Indices
from vev_assets.stats.controls import Change
from vev_assets.stats.priors import MOST_LABELS, NONE, Answers, beyond_chance, choose_without_prior
from vev_assets.stats.rows import Mask

DEBIASED = "debiased"  # the column of the label that is chosen once the prior is taken from the logits
LEAST_ITEMS = 20  # On fewer, a run of one answer may be chance.
LEAST_EXCEPTIONS = 5  # items with another gold, to tell a collapse from being right
_NEARLY_ALL, _MOST_OTHERS = 0.9, 0.8
_USUAL = 0.05  # of the golds
_MISMATCHED = 0.05  # If more scores than this do not follow from the chosen label, a scorer of its own is at work.


@dataclass(frozen=True)
class AnswerSummary:
    """Says how a checkpoint answers a task's multiple-choice questions, or its yes/no questions."""

    kind: str
    n: int
    labels: list[str]  # or the names of classes; of very many, those that are most often chosen or right
    chosen: list[float]  # each label's share of the items; what they lack of 1 has no answer
    gold: list[float]
    commonest: str  # the label that is right most often
    commonest_accuracy: float  # what always giving it would score
    accuracy: float
    debiased_accuracy: float | None  # with the prior removed; None if the gold never varies
    low: float | None
    high: float | None
    collapsed_onto: str | None  # the label that it gives to nearly all items, also where another is right

    def share_of(self, label: str) -> float:
        return self.chosen[self.labels.index(label)] if label in self.labels else 0.0


@dataclass(frozen=True)
class Key:
    """A key is a task's gold answers, with a number for each label."""

    labels: list[str]
    blank: Answers  # with nothing chosen

    @classmethod
    def of(cls, items: pl.DataFrame, classes: Classes | None) -> "Key":
        is_closed = (pl.col("kind") != Kind.OPEN) & ~pl.col("faulty_key").fill_null(False)
        table = items.select(gold=pl.when(is_closed).then("answer"), offered=CANDIDATES)
        offered = table["offered"]
        if classes:
            labels = list(classes.options)
            group, options = np.zeros(len(items), np.intp), np.full(len(items), len(labels))
        else:
            letters = set(offered.explode().drop_nulls().unique()) - {YES, NO}
            labels, options = [*sorted(letters), YES, NO], offered.list.len().fill_null(0).to_numpy().astype(np.intp)
            group = offered.list.join(" ").fill_null("").rank("dense").to_numpy().astype(np.intp)
            # A bare answer key offers every label that any item may have. Its usual golds show how many most have.
            unknown = (items["options"].list.join("").eq_missing("") & (items["kind"] == Kind.CHOICE)).to_numpy()
            shares = table["gold"].filter(unknown).drop_nulls().value_counts(normalize=True)["proportion"]
            options = np.where(unknown, np.minimum(options, max(2, int((shares >= _USUAL).sum()))), options)
        return cls(labels, Answers(_numbers(table["gold"], labels), np.full(len(items), NONE), group, options))

    def answers(self, scores: pl.DataFrame, *, debiased: bool = False) -> Answers:
        """Return a cell's answers. Only the items that are scored by their chosen label count as closed."""
        values, given = scores["value"].to_numpy(), _numbers(scores["extracted"], self.labels)
        closed = self.blank.is_closed & ~np.isnan(values)
        follows = values == (given == self.blank.gold)
        closed &= follows & ((closed & ~follows).sum() <= _MISMATCHED * closed.sum())
        chosen = _numbers(scores[DEBIASED].fill_null(scores["extracted"]), self.labels) if debiased else given
        return replace(self.blank, chosen=chosen).closed_only_on(closed)


def with_debiased(key: Key, items: pl.DataFrame, scores: pl.DataFrame, logits: pl.Series) -> pl.DataFrame:
    """Add the column `DEBIASED` to the scores. Items that offer the same labels share their offsets."""
    chosen, blank = np.full(len(items), None), key.blank
    usable = blank.is_closed & (blank.options > 1) & (blank.options <= MOST_LABELS) & logits.is_not_null().to_numpy()
    for group in np.unique(blank.group[usable]):
        rows = np.flatnonzero(usable & (blank.group == group))
        labels = items[rows[:1]].select(CANDIDATES).item()
        labels = key.labels if labels is None else list(labels)
        matrix = logits.gather(rows).explode().to_numpy().astype(np.float64).reshape(len(rows), -1)
        chosen[rows] = np.array(labels)[choose_without_prior(matrix, _numbers(items["answer"][rows], labels))]
    return scores.with_columns(pl.Series(DEBIASED, chosen.tolist(), pl.String))


def summarise_answers(
    key: Key, items: pl.DataFrame, scores: pl.DataFrame, classes: Classes | None
) -> Iterator[AnswerSummary]:
    given, debiased = key.answers(scores), key.answers(scores, debiased=True)
    names = list(classes.options.values()) if classes else key.labels
    for kind in (Kind.CHOICE, Kind.NOUL):
        if not (inside := given.is_closed & (items["kind"] == kind).to_numpy()).any():
            continue
        answers, cluster = given.where(inside), items["cluster"].rank("dense").to_numpy()[inside]
        chosen, gold = (
            np.bincount(side + 1, minlength=len(names) + 1)[1:] / len(side) for side in (answers.chosen, answers.gold)
        )
        kept = [label for label in sorted(np.argsort(-chosen - gold)[:MOST_LABELS]) if chosen[label] + gold[label]]
        value = low = high = None
        if (values := beyond_chance(debiased.where(inside), np.zeros(len(cluster)))) is not None:
            value, freedom = float(values.mean().clip(0, 1)), len(np.unique(cluster[answers.exceptions])) - 1
            low, high = replace(Change.of(values, cluster), value=value, freedom=freedom).interval(least=0.0)
        favourite = int(chosen.argmax())
        yield AnswerSummary(
            kind.value,
            len(cluster),
            [names[label] for label in kept],
            chosen[kept].tolist(),
            gold[kept].tolist(),
            names[gold.argmax()],
            float(gold.max()),
            float(np.mean(answers.chosen == answers.gold)),
            value,
            low,
            high,
            names[favourite] if _has_collapsed(answers.chosen == favourite, answers.gold != favourite) else None,
        )


def _has_collapsed(is_given: Mask, is_wrong: Mask) -> bool:
    """Return whether one label is given to nearly all items, and to most of those on which it is wrong."""
    is_enough = len(is_given) >= LEAST_ITEMS and is_wrong.sum() >= LEAST_EXCEPTIONS
    return bool(is_enough and is_given.mean() >= _NEARLY_ALL and is_given[is_wrong].mean() > _MOST_OTHERS)


def _numbers(column: pl.Series, labels: list[str]) -> Indices:
    numbers = column.cast(pl.Enum(labels), strict=False).to_physical().cast(pl.Int64)
    return numbers.fill_null(NONE).to_numpy().astype(np.intp)
